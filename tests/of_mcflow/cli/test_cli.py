import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from helpers import assert_same_bits, files

import mcflow

SMALL = "--n 20 --times 0,1,10,inf --realizations 3 --seed 1"


def test_run_status_compare_plot(cli, tmp_path):
    run = cli(f"run 'my $run.zarr' {SMALL}")
    assert run.status == 0
    assert "3/3 realizations" in run.err
    assert shlex.split(run.out.splitlines()[-1])[-2:] == ["plot", "my $run.zarr"]
    assert "Complete" in cli("status 'my $run.zarr'").out
    assert json.loads(cli("status 'my $run.zarr' --json").out)["cases"][0]["done"] == 3
    assert "±" in cli("compare 'my $run.zarr'").out
    rows = json.loads(cli("compare 'my $run.zarr' --json").out)
    top = mcflow.load("my $run.zarr").eigenvalues.sel(theta=6, time=10, index=0).values
    assert rows[2]["top"] == pytest.approx(top.mean())
    assert rows[2]["top_error"] == pytest.approx(top.std(ddof=1) / 3**0.5)
    assert rows[2]["top_limit"] == pytest.approx(7.90191074)
    assert rows[3]["time"] == "inf"
    for _ in range(2):
        assert cli("plot 'my $run.zarr'").status == 0
    assert {path.name for path in tmp_path.glob("*.png")} == {"my $run.png", "my $run-2.png"}


@pytest.mark.parametrize(
    "options",
    [
        "--n 8,12 --lambda-minus 0.1,0.5 --theta 0,3",
        "--n 12 --power-law 1.5 --gamma 0.5 --keep 2",
        "--n 12 --blocks 1:0.25,0.2:0.75 --teacher 0.5,0.5",
        "--n 12 --init-scale 0 --noise 0",
        "--n 1 --alpha 1 --teacher random",
        "--n 12 --noise 0.5,1 --step-size 0.5",
    ],
)
def test_other_studies_compare_and_plot(cli, pictures, options):
    cli(f"run s {options} --times 0,2 --realizations 1")
    top = mcflow.load("s").eigenvalues.isel(index=0, realization=0).compute()
    cases = json.loads(cli("status s --json").out)["cases"]
    assert {(case["done"], case["of"]) for case in cases} == {(1, 1)}
    rows = json.loads(cli("compare s --json").out)
    assert [row["top"] for row in rows] == pytest.approx(top.values.ravel())
    assert f"of {top.size} rows" in cli("compare s").out.splitlines()[0]
    cli("plot s")
    for figure, tops in zip(pictures.values(), top.values.reshape(len(cases), -1), strict=True):
        drawn = np.concatenate([line.get_ydata() for ax in figure.axes for line in ax.lines])
        assert all(np.isclose(drawn.astype(float), value).any() for value in tops)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--lambda-minus 0", "lambda_minus is 0"),
        ("--times 1,-2", "time is -2"),
        ("--theta nan", "theta is nan"),
        ("--gamma nan", "gamma is nan"),
        ("--noise inf", "noise is inf"),
        ("--blocks 1:0.3,0.2:0.6", "sum to 0.9"),
        ("--alpha 0.0001", "rounds to no modes"),
        ("--gamma 0.9999", "null block"),
        ("--n 3000000", "of memory"),
        ("--n 1e12 --power-law 1 --keep 1", "of memory"),
        ("--n 2000 --memory 10MB", "of memory"),
        ("--n 1e5", "the implicit method with keep 1 would fit"),
        ("--n 8000 --times 1 --memory 500MB", "the lanczos method with keep 1 would fit"),
        ("--n 1e12 --method implicit", "no other method"),
        ("--n 1e9 --method implicit --power-law 1", "of memory"),
        ("--method lanczos --keep all", "at most 200"),
        ("--w 0 --theta 1", "cannot both"),
        ("--w 50", "no theta gives w = 50"),
        ("--w 0 --times 0", "no theta gives"),
        ("--n 10,20 --realizations 1,2,3", "3 counts"),
        ("--theta lin:0:1:1e5 --times lin:0:1:1e5", "at most"),
        ("--n lin:1:200:200 --gamma lin:1:2:200", "at most"),
        ("--n 1e16", "n is 1e+16"),
        ("--part 3/16", "explicit seed"),
        ("--part 0/16 --seed 1", "like 3/16"),
        ("--part 1/2 --seed 1 --target-error 0.1", "cannot both"),
        ("--max-time soon", "a duration"),
        ("--scheduler gone.json", "must be threads, processes, a file"),
        ("--n 2.5", "whole number"),
        ("--times log:0:1:5", "above 0"),
        ("--times lin:0:1:1e12", "points"),
        ("--theta 1,1", "twice"),
        ("--teacher 0.2,0.3,0.5", "needs 2"),
        ("--teacher odd", "even, random"),
        ("--blocks 1:1 --alpha 0.3", "cannot both"),
        ("--keep 501", "keep is 501"),
        ("--realizations 0", "realizations is 0"),
        ("--realizations 1e12", "at most"),
        ("--realizations 1e8", "of disk"),
        ("--seed -1", "seed is -1"),
        ("--workers 0", "workers is 0"),
        ("--method magic", "method is magic"),
        ("--config none.toml", "none.toml"),
        ("--lambda 1", "--lambda"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, tmp_path, options, named):
    outcome = cli(f"run sub/s.zarr {options}")
    assert outcome.status == 2
    assert named in outcome.err
    assert len(outcome.err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("verb", ["run", "status", "compare", "plot"])
@pytest.mark.parametrize("target", ["thesis", "thesis/draft.tex"])
def test_something_else_is_left_alone(cli, tmp_path, verb, target):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/draft.tex").write_text("precious")
    before = files(tmp_path)
    outcome = cli(f"{verb} {target}")
    assert (outcome.status, files(tmp_path)) == (2, before)
    assert "not an mcflow store" in outcome.err


def test_config_equals_flags_and_flags_win(cli, tmp_path):
    text = 'n = 20\r\ntimes = [0, 1, 10, inf]\r\nrealizations = 9\r\nblocks = "1:1"\r\nseed = 1'
    (tmp_path / "study.toml").write_bytes(f"\ufeff{text}\r\ninit-scale = 0.5".encode())
    assert cli("run a --config study.toml --realizations 3 --alpha 0.3").status == 0
    assert cli(f"run b {SMALL} --init-scale 0.5 --alpha 0.3").status == 0
    assert_same_bits(mcflow.load("a"), mcflow.load("b"))


@pytest.mark.parametrize(
    ("text", "named"),
    [("thetas = 6", "did you mean theta"), ("n = ", "not valid TOML"), ("n = true", "n is True")],
)
def test_bad_config(cli, tmp_path, text, named):
    (tmp_path / "study.toml").write_text(text)
    outcome = cli("run s --config study.toml")
    assert outcome.status == 2
    assert named in outcome.err
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("method", ["dense", "lanczos", "implicit"])
def test_dry_run(cli, tmp_path, method):
    assert "memory" in cli(f"run s --method {method} --dry-run").out
    found = json.loads(cli(f"run s --method {method} --keep 2 --dry-run --json").out)
    assert (found["realizations"], found["disk"]) == (20, 20 * 50 * 2 * 16)
    assert not list(tmp_path.iterdir())


def test_module_shim(tmp_path):
    subprocess.run([sys.executable, "-m", "mcflow.run", tmp_path / "s", *SMALL.split()], check=True)
    assert mcflow.load(tmp_path / "s").done.all()


def test_help_loads_no_heavy_library():
    program = "import sys, mcflow.cli; mcflow.cli.main(['--help']); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert {"export", "figures"} <= words
    assert not words & {"xarray", "numba", "pandas", "matplotlib"}


def test_a_grid_of_whole_steps(cli):
    run = "run s --n 6 --realizations 1 --step-size 0.1 --times"
    assert "steps:1:1000:20" in cli(f"{run} log:1:10:8").err
    cli(f"{run} 0,steps:1:10:8")
    assert mcflow.load("s").time.values.tolist() == [0, 1, 2, 3, 4, 5, 7, 10]
