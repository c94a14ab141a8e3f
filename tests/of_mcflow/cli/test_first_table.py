"""`compare` opens with the answer and fits a screen, and every report compiles as LaTeX."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcflow
import theory


def test_the_answer_comes_first_and_fits_a_screen(cli):
    cli("run s --n 100 --seed 1")
    lines = cli("compare s").out.splitlines()
    assert lines[0] == "The run agrees with the theory: 0 of 50 rows differ."
    assert lines[1].endswith("transient, outlier at t = 0.326 to 160, best at 16.9.")
    assert len(lines) < 20
    assert max(map(len, lines)) <= 100
    assert len(cli("compare s --all").out.splitlines()) > 50
    assert len(json.loads(cli("compare s --json").out)) == 50


def test_the_draws_that_it_asks_for_resolve_the_overlap(cli):
    cli("run s --n 300 --times 2000 --keep 1 --seed 1")
    (count,) = re.findall(
        r"About (\d+) draws would resolve it", " ".join(cli("compare s").out.split())
    )
    cli(f"run s --realizations {int(count) // 4}")
    assert "too small to resolve" in cli("compare s").out
    cli(f"run s --realizations {count}")
    assert "in every row: top eigenvalue, overlap." in cli("compare s").out


def test_rows_that_differ_come_first_also_in_a_wide_sweep(cli):
    job = {"n": [30, 40], "sweep": {"noise": [0.5, 1]}, "theta": [2, 6], "times": "log:1:100:6"}
    ds = mcflow.simulate(theory.Model(aspect=2), **job, measure="losses", seed=1)
    ds.test_loss.loc[{"n": 40, "noise": 1, "theta": 2, "time": 100}] *= 2
    ds.to_zarr("s", consolidated=False)
    lines = cli("compare s").out.splitlines()
    assert lines[0].startswith("The run differs from the theory in 1 of 48 rows")
    assert any(line.startswith("- The test loss differs in 1 of 48") for line in lines)
    first = lines[lines.index("") + 3].split()
    assert first[:5] == ["40", "1", "2", "100", "!"]
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100


def test_steps_are_called_steps(cli):
    cli("run s --n 20 --step-size 0.5 --times 1,10,100 --seed 1")
    for line in ("compare s", "compare s --all", "stopping s", "predict --step-size 0.5 --times 1"):
        assert re.search(r"(?m)^ *step  |median step", cli(line).out), line


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs pdflatex")
def test_every_report_compiles_and_fits_the_line(cli):
    names = ["θ_1", "Δµ²", "naïve & 5%", "名前", "Ω$^~\\", "a very long name " * 8]
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 6)), columns=names)
    table.to_csv("x.csv", index=False)
    (table + table.sample(frac=1, random_state=0).to_numpy()).to_csv("y.csv", index=False)
    job = "--theta 0,6,12 --times log:1:100:3,inf --seed 1 --realizations 5 --measure losses"
    cli(f"run s --n 12,20,30 --aspect 2 --noise 0.5,1 {job}")
    cli(f"run several --n 20 --strengths 1,2 {job}")
    lines = [f"{verb} s" for verb in ("status", "compare", "scaling", "phase")]
    lines += [
        f"{verb} s --n 20 --noise 1" for verb in ("trajectories", "stopping", "compare --all")
    ]
    lines += [
        "compare several --all",
        "predict --aspect 2 --times 1,inf --n 100",
        "run t --dry-run",
    ]
    lines += [
        "phase --against weight-decay --weight-decay 0,1",
        "detect --data x.csv --targets y.csv",
    ]
    reports = [cli(f"{line} --format latex") for line in lines]
    assert not any(report.status for report in reports)
    body = "\n\n\\clearpage\n".join(report.out for report in reports)
    Path("all.tex").write_text(
        f"\\documentclass{{article}}\\begin{{document}}\n{body}\\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "all.tex"], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
    assert b"Overfull" not in done.stdout
