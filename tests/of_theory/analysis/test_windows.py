"""Windows that noise neither opens nor closes, and quantiles of times beyond the grid."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mcflow
import theory
from theory import Model, plots
from theory.analysis.detectors import Sightings, edge_bar
from theory.analysis.stretches import patience_of
from theory.results.selection import some_cases

JOB = {"keep": 1, "seed": 1}
HEATED = Model(gamma=2, temperature=0.5)


@pytest.fixture(scope="module")
def heated():
    """Returns the windows at θ = 0 and 10, and where each time alone sees an outlier."""
    job = {"n": 100, "theta": [0, 10], "times": "log:1:2000:60", "realizations": 40}
    ds = mcflow.simulate(HEATED, **job, **JOB)
    seen = ds.eigenvalues.squeeze("index") > edge_bar(some_cases(ds)[0], 0.99)
    return theory.trajectories(ds), seen


def test_the_level_holds_for_a_whole_run(heated):
    found, seen = (each.sel(theta=0) for each in heated)
    assert found.detected.mean() <= 0.05 < seen.any("time").mean()


def test_a_strong_window_outlasts_its_dips(heated):
    found, seen = (each.sel(theta=10) for each in heated)
    assert found.detected.all()
    assert found.closed.mean() < 0.2 < 1 - seen.all("time").mean()


@pytest.mark.parametrize(
    ("dips", "run", "last", "shown", "windows"),
    [
        (True, "##.###..###.....", 10, True, 1),
        (True, "####...+........", 3, True, 1),
        (True, "###############.", 14, False, 1),
        (True, "############----", 11, False, 1),
        (True, "####------------", 3, True, 1),
        (True, "###.....########", 2, True, 2),
        (False, "##-#############", 1, True, 2),
        (False, "###############-", 14, True, 1),
    ],
)
def test_where_a_window_ends(dips, run, last, shown, windows):
    """The outlier is sure at #, seen at +, nearly seen at - and gone at a dot."""
    marks = np.array([[*run]])
    found = Sightings(np.isin(marks, [*"#+"]) - 0.5, marks == "#", marks == ".")
    patience, back = patience_of(dips, len(run)), np.arange(len(run))[::-1]
    end, start = patience.end(found, np.array([0])), patience.start(found.at(back), back[:1])
    assert (end.last, end.shown, patience.windows(found)) == (last, shown, windows)
    assert (start.last, start.shown) == (back[last], shown)


@pytest.mark.parametrize(
    "options",
    [{"aspect": 0.1}, {"spectrum": theory.Spectrum.two_block(0.9, 0.1), "teacher": [0, 1]}],
    ids=["wide", "a teacher in few modes"],
)
def test_an_overlap_by_chance_is_no_window(options):
    model = Model(**options, gamma=2, step_size=0.5, batch_size=100)
    job = {"n": 50, "theta": [0, 100], "times": "steps:1:1000:10", "realizations": 40}
    ds = mcflow.simulate(model, **job, **JOB)
    found = theory.trajectories(ds).detected.mean("realization")
    above = (ds.overlaps > model.setup.spectrum_size(50) ** (-1 / 3)).any("time")
    assert found.sel(theta=0) <= 0.05 < above.sel(theta=0).mean()
    assert found.sel(theta=100) == 1


@pytest.fixture(scope="module")
def whole():
    times = [0.1, 0.2, 0.3, 0.45, 0.7, 2, 5, 10, 20, 40, 60, 80, 120, 400, 1000]
    return mcflow.simulate(n=100, theta=6, times=times, realizations=30, **JOB)


@pytest.mark.parametrize(
    ("name", "kept", "side", "bound"),
    [
        ("t1", slice(0.45, None), "below", 0.45),
        ("t2", slice(60), "above", 60),
        ("t_opt", slice(20), "above", 10),
        ("t_opt", slice(10, None), "below", 20),
    ],
)
def test_a_shorter_grid_gives_the_same_quantile_or_a_true_bound(whole, name, kept, side, bound):
    levels = np.linspace(0, 0.9, 30)
    full = theory.window_quantiles(theory.trajectories(whole), levels)[name].to_numpy()
    short = theory.window_quantiles(theory.trajectories(whole.sel(time=kept)), levels)
    beyond = short[name].isnull().to_numpy()
    assert beyond.any()
    assert_array_equal(short[name].to_numpy()[~beyond], full[~beyond])
    assert_array_equal(short[f"{name}_{side}"], np.where(beyond, bound, np.nan))
    assert ((full[beyond] > bound) == (side == "above")).all()


def test_tables_and_plots_show_the_times_beyond_the_grid(whole, cli):
    short = whole.sel(time=slice(0.45, 60))
    short.to_netcdf("s.nc")
    text = cli("trajectories s.nc").out
    assert re.search(r"t1 +\d+ +< 0.45 ", text)
    assert re.search(r"t2 .* > 60 +> 60 ", text)
    assert "$>$ 60" in cli("trajectories s.nc --format latex").out
    found = theory.trajectories(short)
    ax = plots.plot_passages(found)
    assert ax.lines[0].get_ydata()[[0, -1]].tolist() == [(~found.opened).mean(), 1]
    assert f"> 60 in {int((~found.closed).sum())}" in ax.texts[0].get_text()


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
def test_large_entries_of_the_noise_make_no_window(observable):
    model = Model(noise_law="student:3", observable=observable)
    job = {"n": 100, "times": "log:0.1:1000:20", "keep": 1, "realizations": 200, "seed": 1}
    ds = mcflow.simulate(model, theta=[0, 30], **job)
    without, with_teacher = theory.trajectories(ds).detected.mean("realization")
    assert without <= 0.05
    assert with_teacher > 0.9
