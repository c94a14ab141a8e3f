"""The commands that draw or print the theory."""

import json
from io import StringIO

import numpy as np
import pandas as pd
import pytest

from mcflow import notation
from mcflow.planes import scalar_plane
from mcflow.study.building import new_study
from theory import Model
from theory.setup.parameters import SCALARS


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


def test_predict_sweeps_into_tidy_rows(cli):
    rows = pd.read_csv(StringIO(cli("predict --noise 0.5,2 --times 1,10 --format csv").out))
    assert rows[["noise", "time"]].values.tolist() == [[0.5, 1], [0.5, 10], [2, 1], [2, 10]]
    for row in rows.itertuples():
        model = Model(noise=row.noise)
        assert (row.edge, row.overlap) == pytest.approx(
            (model.edge(row.time), model.overlap(6, row.time))
        )
        assert (row.t1, row.t2) == pytest.approx(model.windows(6)[0])


def test_phase(cli, tmp_path, pictures):
    line = "phase --lambda-minus 0.1,0.9 --width 0.002623427"
    found = json.loads(cli(f"{line} --json").out)
    assert found["final"][0] == pytest.approx(6.57674613)
    assert found["critical_lambda_minus"] == pytest.approx(0.9)
    assert not list(tmp_path.iterdir())
    assert "above lambda_minus = 0.9." in cli(line).out
    curves = [line.get_xydata().T.tolist() for line in pictures["phase.png"].axes[0].lines]
    assert all([[0.1, 0.9], found[name]] in curves for name in ("onset", "final"))


def test_phase_against_time(cli, pictures):
    found = json.loads(cli("phase --against time --theta 1,6 -o t.pdf --json").out)
    assert found["theta_c"] == pytest.approx(Model().theta_c(found["time"]))
    assert found["t_opt"] == [None, pytest.approx(Model().t_opt(6))]
    curves = [line.get_xydata().T.tolist() for line in pictures["t.pdf"].axes[0].lines]
    assert [found["time"], found["theta_c"]] in curves


@pytest.mark.parametrize("name", [name for name, row in SCALARS.items() if row.axis])
def test_phase_against_any_scalar(cli, name):
    flag, others = name.replace("_", "-"), {"step_size": 0.5} if name == "momentum" else {}
    line = f"phase --against {flag} --{flag} 0.25,0.5 --theta 1,6 {'--step-size 0.5' * len(others)}"
    found = json.loads(cli(f"{line} --json").out)
    models = [new_study({name: value, **others}).cases[0].model for value in (0.25, 0.5)]
    assert found[name] == [0.25, 0.5]
    assert found["final"] == pytest.approx([model.theta_c(np.inf) for model in models])


@pytest.mark.parametrize(
    ("options", "name", "limit"),
    [
        ({"blocks": "30:0.5,3:0.5"}, "step_size", 2 / 900),
        ({"momentum": 0.5}, "step_size", 3),
        ({"step_size": 0.5}, "weight_decay", 3),
    ],
)
def test_default_axes_are_stable(options, name, limit):
    values = scalar_plane(options, name).values
    assert values.size == len(notation.grid(SCALARS[name].axis))
    assert limit / 3 < values.max() < limit


def test_data_fixes_gamma(cli):
    np.savetxt("x.csv", np.random.default_rng(0).normal(size=(30, 6)), delimiter=",")
    for values in ("", "--gamma 1,2"):
        outcome = cli(f"phase --against gamma --data x.csv {values}")
        assert (outcome.status, "the data has 30 samples" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("predict --theta -1", "theta is -1"),
        ("phase --blocks 1:1", "no lambda_minus"),
        ("phase --lambda-minus 0.1", "two values"),
        ("phase --gamma 1,2", "one value"),
        ("phase --against momentum", "needs a step_size"),
        ("predict --json --format csv", "cannot both"),
        ("phase --width 0", "width is 0"),
        ("phase --against time --theta lin:0:1:1e5 --times lin:1:2:1e5", "at most"),
    ],
)
def test_bad_input(cli, tmp_path, line, named):
    outcome = cli(line)
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert named in outcome.err
