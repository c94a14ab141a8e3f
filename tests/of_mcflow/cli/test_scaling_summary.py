"""`scaling` opens with the answer on one screen, and its LaTeX is one table for a paper."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import mcflow
import theory
from theory import Model

MODEL = Model(aspect=2)


@pytest.fixture(autouse=True)
def without_pictures(monkeypatch):
    monkeypatch.setattr("mcflow.cli.scaling.wants_picture", lambda *_: False)


@pytest.fixture(scope="module")
def ends(tmp_path_factory):
    store = tmp_path_factory.mktemp("ends") / "s.zarr"
    job = {"n": [100, 200, 400], "theta": 6, "times": "log:0.2:0.8:7,4,log:12:80:7"}
    mcflow.simulate(MODEL, **job, realizations=120, method="implicit", seed=1, store=store)
    return store


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    store = tmp_path_factory.mktemp("wide") / "s.zarr"
    job = {"n": [12, 20, 30], "theta": "log:0.1:30:3", "times": [1e-5, 3.14159265, "inf"]}
    sweep = {"noise": [0.5, 1], "weight_decay": [0.001]}
    mcflow.simulate(MODEL, **job, sweep=sweep, realizations=5, keep=1, seed=1, store=store)
    return store


def test_the_ends_come_first_with_their_theory(cli, ends):
    lines = cli(f"scaling {ends}").out.splitlines()
    assert lines[0].startswith("The sizes resolve 2 ends of windows, no threshold, ")
    assert any("aspect = 2" in line for line in lines)
    table, fits = theory.scaling_with_fits(ends)
    table, rows = table.squeeze(), [line.split() for line in lines if "±" in line]
    for row, name, at, end in zip(rows, ("t1", "t2"), (0, -1), MODEL.windows(6)[0], strict=False):
        assert row[0] == name
        assert float(row[2]) == pytest.approx(table.t_c[at].item(), abs=float(row[4]) / 10)
        assert float(row[5]) == pytest.approx(end, rel=1e-5)
    assert ["right", "overlap", "exponent"] in [row[:3] for row in rows]
    titles = [ax.get_title() for ax in theory.plots.fits_figure(fits, most=1).axes]
    assert any(title.startswith("right overlap") for title in titles)


@pytest.mark.parametrize("name", ["ends", "wide"])
def test_one_screen_and_all_the_rest(cli, request, name):
    store = request.getfixturevalue(name)
    text = cli(f"scaling {store}").out
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= 100
    shown, total = map(int, re.search(r"This is (\d+) of (\d+) fits", text).groups())
    assert text.count("±") == shown < total
    assert cli(f"scaling {store} --all").out.count(" ± ") == total
    assert len(json.loads(cli(f"scaling {store} --json").out)) == theory.scaling(store).limit.size


def test_a_fit_that_is_far_from_the_theory_is_not_hidden(cli, ends):
    ds = mcflow.load(ends).load()
    ds.right_overlaps.loc[{"time": 4}] *= (ds.n / 100) ** -0.5
    ds.to_zarr("spoiled", consolidated=False)
    assert "None is beyond 3" in cli(f"scaling {ends}").out
    text = cli("scaling spoiled").out
    assert "marked with !: 1." in text
    assert re.search(r"right overlap exponent +6 +4 +! 0\.[45]", text)


def test_latex_is_one_table_with_the_model(cli, ends):
    text = cli(f"scaling {ends} --format latex").out
    assert text.count(r"\begin{tabular}") == text.count(r"\begin{table}") == 1
    (caption,) = re.findall(r"\\caption{(.*)}", text)
    assert "aspect~$K/N$~=~2" in caption
    assert "100, 200, 400, with 120 realizations" in caption
    rows = [line.split(" & ") for line in text.splitlines() if " & " in line]
    assert rows[0][3:5] == ["fit", "theory"]
    assert [row[0] for row in rows[1:3]] == ["$t_1$", "$t_2$"]
    assert [float(row[4]) for row in rows[1:3]] == pytest.approx(MODEL.windows(6)[0], rel=1e-5)
    assert all(row[4][0].isdigit() for row in rows[1:])


def a_learner(problem):
    for _ in problem.times:
        yield problem.targets @ problem.inputs.T


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs pdflatex")
def test_each_table_compiles_and_fits_a_page(cli, ends, wide):
    job = {"n": [8, 12, 16], "theta": [0, 8], "times": 1, "realizations": 8, "workers": 1}
    mcflow.simulate(**job, learner=a_learner, seed=1, store="own")
    tables = [cli(f"scaling {s} --assume-limit --format latex").out for s in (ends, wide, "own")]
    assert [table.count(r"\begin{tabular}") for table in tables] == [1, 1, 1]
    body = "\\clearpage\n".join(tables)
    Path("all.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "all.tex"], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
    assert not re.search(b"Overfull|too large", done.stdout)
