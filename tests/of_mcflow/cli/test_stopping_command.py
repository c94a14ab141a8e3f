"""`mcflow stopping`, and the measures in the other verbs."""

import json
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mcflow
import theory
from mcflow.reports import for_programs, records
from theory import InputError, Model, plots
from theory.results import tally

RUN = "run s.zarr --n 30 --theta 0,6 --times 0,1,10,100,inf --realizations 4 --seed 1 --workers 1"


def test_stopping_says_how_to_add_the_measures_and_then_has_every_rule(cli, pictures):
    cli(RUN)
    assert "run s.zarr --measure losses,blind" in cli("stopping s.zarr --format csv").err
    assert not pictures
    assert "stopping s.zarr" in cli("run s.zarr --measure losses,blind --workers 1").out
    outcome = cli("stopping s.zarr")
    assert "--measure" not in outcome.err
    assert outcome.out.count("blind sees nothing in") == 1
    assert len(pictures["s-stopping.png"].axes) == 6
    rows = json.loads(cli("stopping s.zarr --theta 6 --json").out)
    assert len(rows) == 6 * 4
    assert all(row["stopped"] and row["loss"] >= 0 for row in rows)
    assert r"test\_loss" in cli("stopping s.zarr --format latex").out


def test_the_hint_for_a_store_with_a_function_is_python_that_works(cli):
    def late(snapshot):
        return snapshot.time

    mcflow.simulate(store="s.zarr", n=10, times=[1, 10], realizations=2, workers=1, measure=[late])
    exec(
        cli("stopping s.zarr --json").err.splitlines()[-1].strip(), {"mcflow": mcflow, "late": late}
    )
    assert not cli("stopping s.zarr --json").err


def test_predict_and_compare_show_the_exact_losses(cli):
    cli(f"{RUN} --measure losses")
    exact = Model().test_loss(6, 10, 30)
    for verb in ("compare s.zarr", "predict --n 30"):
        for form, text in (("table", "latex"), f"{exact:.3f}"[:-1]), (("csv", "json"), str(exact)):
            for each in form:
                assert text in cli(f"{verb} --theta 6 --times 10 --format {each}").out


def test_every_measure_is_drawn_under_its_plain_name():
    def _late(snapshot):
        return snapshot.time if snapshot.time > 1 else np.nan

    def pair(snapshot):
        return snapshot.eigenvalues[:2]

    def top_vector(snapshot):
        return snapshot.eigenvectors[:, 0] ** 2

    job = {"n": [10, 12], "times": [0, 1, 10], "realizations": 3, "seed": 1, "workers": 1}
    ds = mcflow.simulate(**job, measure=["losses", _late, pair, top_vector]).sel(n=10)
    figure = plots.summary_figure(ds.rename(pair="$p^$"))
    figure.draw_without_rendering()
    axes = {ax.get_ylabel(): ax for ax in figure.axes}
    assert {"training loss", "test loss", "_late", "$p^$", "top_vector"} <= set(axes)
    assert axes["entry"].get_ylim() == (-0.5, 9.5)
    curve, points = axes["test loss"].lines[1], axes["test loss"].containers[0][0]
    assert_allclose(curve.get_ydata(), Model().test_loss(6, curve.get_xdata(), 10))
    assert_allclose(points.get_ydata().astype(float), ds.test_loss.mean("realization")[0])
    with pytest.raises(InputError, match="train_loss, test_loss"):
        plots.plot_measure(ds, "loss", Figure().subplots())


@pytest.mark.parametrize("verb", ["stopping", "trajectories"])
def test_streamed_rows_are_those_of_the_dataset(cli, verb, monkeypatch):
    cli(f"{RUN} --noise 0.5,1 --measure losses")
    table = getattr(theory, verb)("s.zarr").to_dataframe().reset_index()
    monkeypatch.setattr(tally, "PIECE_VALUES", 30)
    monkeypatch.setattr(records, "AT_ONCE", 5)
    monkeypatch.setattr(for_programs, "RECORDS_AT_ONCE", 7)
    printed = pd.read_csv(StringIO(cli(f"{verb} s.zarr --format csv").out))
    pd.testing.assert_frame_equal(printed, table, rtol=1e-12, check_like=True)
    text = cli(f"{verb} s.zarr --json").out
    assert text == json.dumps(rows := json.loads(text), indent=2) + "\n"
    assert [row["realization"] for row in rows] == table["realization"].tolist()


def test_long_captions_stay_inside_the_stopping_figure():
    x = np.random.default_rng(0).standard_normal((24, 12))
    options = {"init_scale": 0.125, "step_size": 0.125, "momentum": 0.25, "weight_decay": 0.015}
    model = Model(theory.Spectrum.from_data(x), teacher=np.ones(12), **options)
    figure = plots.stopping_figure(mcflow.simulate(model, times=[1, 9], realizations=2, seed=1))
    figure.draw_without_rendering()
    (part,) = figure.subfigs
    caption, panel = part.texts[0].get_window_extent(), part.axes[0].get_window_extent()
    assert 0 <= caption.x0 < caption.x1 <= figure.bbox.x1
    assert panel.y1 <= caption.y0
