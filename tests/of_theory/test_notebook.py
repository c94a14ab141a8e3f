"""What people do in a notebook: labelled arrays, help, saved results and restyled plots."""

import inspect
import shutil
import sys
from io import StringIO
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
import xarray as xr
from helpers import backlog_of
from matplotlib import rc_context, rcsetup
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mcflow
import theory
from mcflow.execution.progress import Progress
from mcflow.study.building import new_study
from theory import InputError, Model, Spectrum, plots

JOB = {"n": 20, "theta": [2, 6], "times": "log:30:110:7", "realizations": 3, "seed": 1}


@pytest.fixture(scope="module")
def results():
    return mcflow.simulate(**JOB, measure="losses")


def test_labelled_arrays_broadcast_by_name(results):
    model, theta, t = Model(), results.theta, results.time
    found = model.overlap(theta, t=t)
    assert found.dims == ("theta", "time")
    assert_allclose(found, model.overlap(theta.values[:, None], t.values))
    assert found.sel(theta=6, time=30) == model.overlap(6, 30)
    assert model.expected(theta, t, results.n).top.dims == ("theta", "time")
    assert model.test_loss(theta, t, results.n).dims == ("theta", "time")
    assert model.regime(theta).sel(theta=6) == "transient"
    assert model.best_stop(theta).time.dims == ("theta",)
    assert type(model.overlap([[2], [6]], t)) is np.ndarray
    with pytest.raises(InputError, match="labels differ"):
        model.overlap(t[:3] / 10, t[1:4])


@pytest.mark.parametrize(
    "model", [Model(gamma=0.5, temperature=0.1), Model(Spectrum.power_law(1.5))]
)
def test_stieltjes_solves_the_dyson_equation(model):
    z = np.array([0.3 + 0.2j, -2 + 1j, 1 - 0.5j, 40j, 30, -1e12, 3e4 + 1e5j])
    values, shares, _ = model.setup.modes
    d, _, c, h = model.setup.filters(values, 10)
    power = d**2 + c**2 / model.gamma + h**2
    g = model.stieltjes(z, 10, by_block=True)
    assert_allclose(1 / g, z[:, None] - shares * g @ (power + power[:, None] + 2 * np.outer(d, d)))
    assert_allclose(model.stieltjes(z, 10), g @ shares, rtol=1e-4)
    x = np.linspace(-3, 3, 8)
    assert_allclose(-model.stieltjes(x, 10).imag / np.pi, model.density(x, 10), atol=1e-9)


@pytest.mark.parametrize("model", [Model(), Model(aspect=0.5), Model(aspect=3)])
def test_stieltjes_is_the_mean_resolvent(model):
    values = mcflow.simulate(model, n=200, theta=0, times=10, realizations=5, seed=1).eigenvalues
    z = np.array([1 + 0.5j, -0.5 + 1j])
    found = (z / (z**2 - values.values.reshape(-1, 1) ** 2)).mean(axis=0)
    assert_allclose(model.stieltjes(z, 10), found, rtol=0.02)
    assert Model(init_scale=0).stieltjes(2j, 0) == pytest.approx(-0.5j)


def test_names_are_listed_and_signatures_read_plainly():
    assert {"compare", "scaling", "stopping", "plots"} <= {*dir(theory)}
    public = [getattr(each, name) for each in (mcflow, theory, plots) for name in each.__all__]
    public += [
        getattr(each, name) for each in (Model, Spectrum) for name in dir(each) if name[0] != "_"
    ]
    for function in (each for each in public if inspect.isfunction(each) or each is Model):
        text = str(inspect.signature(function))
        assert not any(noise in text for noise in ("numpy.", "typing.", "theory.")), function


def test_load_reads_a_zip_and_what_xarray_saved(cli):
    stored = mcflow.simulate(**JOB, store="s.zarr")
    stored.to_zarr("saved.zarr", consolidated=False)
    stored.to_netcdf("saved.nc")
    shutil.make_archive("inside", "zip", "s.zarr")
    shutil.make_archive("around", "zip", ".", "s.zarr")
    point = {"realization": 1, "theta": 6, "time": 30}
    for name in ("inside.zip", "around.zip", "saved.zarr", "saved.nc"):
        xr.testing.assert_equal(mcflow.load(name), stored)
        assert cli(f"compare {name}").out == cli("compare s.zarr").out
        assert_allclose(mcflow.replay(name, **point)[0], mcflow.replay(stored, **point)[0])
        assert cli(f"run {name}").status == 2
    shutil.make_archive("both", "zip", ".")
    assert "holds 2 stores" in cli("compare both.zip").err
    shutil.copy("s.zarr/zarr.json", "text.nc")
    assert "not an mcflow store" in cli("compare text.nc").err


def test_a_notebook_gets_a_bar(monkeypatch):
    work = backlog_of(new_study(JOB).cases[:1], 3)
    for module, disabled in ("ipykernel.iostream", False), ("other", True):
        monkeypatch.setattr(sys, "stderr", type("Stream", (StringIO,), {"__module__": module})())
        with patch("mcflow.execution.progress.tqdm") as bar, Progress(work, 0, None):
            assert bar.call_args.kwargs["disable"] == disabled


def test_plots_follow_the_colour_cycle_and_take_line_keywords(results):
    with rc_context({"axes.prop_cycle": rcsetup.cycler(color=["red", "green", "blue"])}):
        ax = Figure().subplots()
        plots.plot_overlap(results.sel(theta=2), ax)
        plots.plot_overlap(results.sel(theta=6), ax, label="mine", lw=3, marker="x")
    assert same_color([bars[0].get_color() for bars in ax.containers], ["red", "green"])
    named = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    assert named["mine, theory at $N$ = ∞"].get_linewidth() == 3
    assert named["mine"][0].get_marker() == "x"
    assert {"mine, theory at this $N$", r"$\theta$ = 2"} < {*named}


def test_every_plot_takes_a_colour_and_no_tick_labels_collide(results):
    one = results.sel(theta=6)
    for plot, *arguments in [
        (plots.plot_top, one),
        (plots.plot_gap, one),
        (plots.plot_overlap, one),
        (plots.plot_measure, one, "test_loss"),
        (plots.plot_passages, theory.trajectories(one)),
        (plots.plot_collapse, theory.collapse(one)),
        (plots.plot_threshold, Model(), results.time),
        (plots.plot_time_diagram, theory.time_diagram(Model(), [2, 6], results.time)),
        (plots.plot_phase_diagram, theory.phase_diagram(Model(), [2, 6], noise=[1, 2])),
    ]:
        ax = plot(*arguments, ax=Figure(figsize=(3.4, 2.6)).subplots(), c="purple", ls=":")
        assert any(same_color(line.get_color(), "purple") for line in ax.lines), plot
        ax.figure.draw_without_rendering()
        low, high = ax.get_xlim()
        labels = ax.get_xticklabels(which="both")
        shown = [
            each for each in labels if each.get_text() and low <= each.get_position()[0] <= high
        ]
        boxes = sorted((each.get_window_extent() for each in shown), key=lambda box: box.x0)
        assert len(boxes) > 1
        assert not any(left.overlaps(right) for left, right in pairwise(boxes)), plot


def test_a_store_names_its_version(results):
    assert f'"mcflow": "{mcflow.__version__}"' in results.attrs["environments"]
