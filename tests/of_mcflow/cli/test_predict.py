"""The commands and the script that draw or print the theory."""

import json
import subprocess
import sys

import pytest
from helpers import ROOT


def test_predict(cli):
    assert "0.3263 to 159.94" in cli("predict").out
    (row,) = json.loads(cli("predict --theta 8 --times 10,inf --n 500 --json").out)
    assert (row["regime"], row["windows"][0][1]) == ("strong", "inf")
    assert row["times"][0]["theta_c"] == pytest.approx(1.85707154)
    assert row["times"][0]["top_expected"] == pytest.approx(row["times"][0]["outlier"], rel=1e-3)
    assert (
        "reentrant"
        in cli(
            "predict --alpha 0.98 --lambda-minus 0.01 --gamma 1.5 --teacher 0.05,0.95 --theta 3.6"
        ).out
    )


def test_means_at_a_size_come_with_their_uncertainty(cli):
    (entry,) = json.loads(cli("predict --times 50 --n 500 --json").out)
    (row,) = entry["times"]
    miss = abs(row["overlap_expected"] - 0.7216)  # simulation gives 0.7216 ± 0.0008
    assert miss < row["overlap_uncertainty"] < 5 * miss
    assert cli("predict --times 50 --n 500").out.count("±") == 2
    assert cli("predict --gaussian --times 1000 --n 100").out.count("± ?") == 2


def test_phase(cli, tmp_path):
    found = json.loads(cli("phase --lambda-minus 0.1,0.9 --width 0.002623427 --json").out)
    assert found["final"][0] == pytest.approx(6.57674613)
    assert found["critical_lambda_minus"] == pytest.approx(0.9)
    assert not list(tmp_path.iterdir())
    assert cli("phase").status == cli("phase --against time --theta 1,6 -o t.pdf").status == 0
    assert {path.name for path in tmp_path.iterdir()} == {"phase.png", "t.pdf"}


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("predict --theta -1", "theta is -1"),
        ("phase --blocks 1:1", "no lambda_minus"),
        ("phase --lambda-minus 0.1", "two values"),
        ("phase --gamma 1,2", "one value"),
        ("phase --width 0", "width is 0"),
        ("phase --against time --theta lin:0:1:1e5 --times lin:1:2:1e5", "at most"),
    ],
)
def test_bad_input(cli, tmp_path, line, named):
    outcome = cli(line)
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert named in outcome.err


def test_paper_figures(tmp_path):
    script = ROOT / "scripts/paper_figures.py"
    subprocess.run([sys.executable, script, tmp_path, "--n=24", "--realizations=2"], check=True)
    assert len(list(tmp_path.glob("*.png"))) == len(list(tmp_path.glob("*.pdf"))) == 7
