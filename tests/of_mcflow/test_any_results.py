"""The analyses, the plots and the verbs on weights that lack a model, θ or a teacher."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
import theory
from theory import InputError, Model, plots
from theory.setup.shape import Shape

MODEL, TIMES = Model(aspect=2), [0, 0.3, 3, 10, 100, 1000]
LEFT, RIGHT = "output_teacher", "teacher"


@pytest.fixture(scope="module")
def given():
    """Returns a function that analyses one run's weights, and leaves out the named arguments."""
    ds = mcflow.simulate(MODEL, n=24, theta=9, times=TIMES, realizations=2, seed=1, workers=1)
    runs = [[mcflow.replay(ds, realization=r, theta=9, time=t) for t in TIMES] for r in range(2)]
    weights = [[a for a, _ in run] for run in runs]
    job = {
        "model": MODEL,
        "theta": 9,
        RIGHT: runs[0][0][1],
        LEFT: Shape(48, 24).own_directions(1)[0],
    }
    return lambda *lacks: mcflow.spectra(weights, times=TIMES, **job | dict.fromkeys(lacks))


def axes():
    return Figure().subplots()


def labels(ax):
    return " ".join(ax.get_legend_handles_labels()[1])


@pytest.mark.parametrize("lacks", [("model",), ("theta",), (LEFT, RIGHT), ("model", LEFT, RIGHT)])
def test_what_is_left_gives_the_same_times(given, lacks):
    whole, ds = (each.assign_coords(theta=[9]) for each in (given(), given(*lacks)))
    found, wanted = (theory.trajectories(each, rule="spacing") for each in (ds, whole))
    assert wanted.detected.all()
    assert ("t_opt" in found) == (LEFT not in lacks)
    for name in found:  # a teacher turns the solver's basis, which changes the rounding
        assert_allclose(found[name], wanted[name], rtol=1e-9)
    assert theory.trajectories(ds).rule == ("spacing" if "model" in lacks else "edge")
    stops, rules = theory.stopping(ds), ["spacing", "end"]
    rules += ["oracle"] * (LEFT not in lacks) + ["gap"] * ("model" not in lacks)
    assert_array_equal(stops.time.sel(rule=rules), theory.stopping(whole).time.sel(rule=rules))
    assert stops.time.drop_sel(rule=rules).isnull().all()
    assert stops.overlap.isnull().all() == (LEFT in lacks)


def test_the_right_overlaps_serve_where_there_are_no_left_ones(given):
    whole, ds = given(), given(LEFT)
    assert_allclose(theory.trajectories(ds).t_opt, theory.trajectories(whole).right_t_opt)
    assert_allclose(theory.stopping(ds).overlap, theory.stopping(whole).right_overlap)
    table, wanted = theory.compare(ds), theory.compare(whole)
    assert "overlap" not in table
    for name in ("top", "top_tolerance", "right_overlap", "right_overlap_expected"):
        assert_allclose(table[name], wanted[name], rtol=0.1 if "tolerance" in name else 1e-9)
    assert plots.plot_overlap(ds, axes()).get_ylabel() == "right overlap"


@pytest.mark.parametrize(
    ("lacks", "analysis", "message"),
    [
        (["model"], theory.compare, "weights' model;"),
        (["theta"], theory.compare, "weights' theta;"),
        (["model", "theta"], theory.compare, "weights' model and theta;"),
        (["model"], lambda ds: theory.compare(ds, MODEL), "weights' model;"),
        (["model"], theory.collapse, "weights' model;"),
        (["model"], plots.plot_gap, "weights' model;"),
        ([LEFT, RIGHT], plots.plot_overlap, "give teacher"),
        ([LEFT], lambda ds: plots.plot_overlap(ds, side="left"), "give output_teacher"),
        ([RIGHT], lambda ds: plots.plot_overlap(ds, side="right"), "give teacher"),
        ([LEFT, RIGHT], lambda ds: theory.trajectories(ds, rule="overlap"), "needs a teacher"),
        (["model"], lambda ds: theory.trajectories(ds, rule="edge"), "weights' model"),
    ],
)
def test_an_error_names_what_is_missing(given, lacks, analysis, message):
    with pytest.raises(InputError, match=message):
        analysis(given(*lacks))


@pytest.mark.parametrize("lacks", [(), ("theta",), ("model",)])
def test_a_theory_is_drawn_only_where_there_is_one(given, lacks):
    ds, has_bulk = given(*lacks), "model" not in lacks
    spectrum, top = plots.plot_spectrum(ds, 10, ax=axes()), plots.plot_top(ds, axes())
    assert ("Dyson" in labels(spectrum), "predicted" in labels(spectrum)) == (has_bulk, not lacks)
    assert ("bulk" in labels(top), "theory" in labels(top)) == (has_bulk, not lacks)
    assert ("edge" in labels(plots.plot_evolution(ds, axes()))) == has_bulk
    points = top.containers[0][0].get_ydata().astype(float)
    assert_allclose(points, ds.eigenvalues[:, 0, :, 0].mean("realization"))


def test_the_histograms_hold_every_value(given):
    ds = given("model")
    heights, bins, _ = plots.plot_spectrum(ds, 10, ax=axes()).patches[0].get_data()
    assert_allclose(heights @ np.diff(bins), 1)
    for keep in (24, 6):
        ax = plots.plot_evolution(ds.isel(time=[3, 0, 5], index=slice(keep)), axes())
        mesh, tops = ax.collections[0], ds.eigenvalues[:, 0, [0, 3, 5], 0]
        bins, density = np.array(mesh.get_coordinates()[:, 0, 1]), mesh.get_array().filled(0)
        assert_allclose(np.diff(bins) @ density, keep / 24)
        highest = [bins[1:][own > 0][-1] for own in density.T]
        assert_allclose(highest, tops.max("realization"), atol=bins[1] - bins[0])
        assert_allclose(ax.lines[0].get_ydata(), tops.mean("realization"))


@pytest.mark.parametrize("lacks", [("model", "theta", LEFT, RIGHT), ("theta", LEFT), (LEFT,)])
def test_saved_results_serve_the_verbs(given, lacks, cli, monkeypatch):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    (ds := given(*lacks)).to_netcdf("s.nc")
    ds.to_zarr("s.zarr", consolidated=False)
    for name in ("s.nc", "s.zarr"):
        xr.testing.assert_identical(mcflow.load(name).compute(), ds)
    for verb in ("plot", "plot --evolution", "trajectories", "stopping"):
        outcome = cli(f"{verb} s.nc")
        assert outcome.status == 0, outcome.err
        assert "= nan" not in outcome.out
        assert "mcflow run" not in outcome.err
    assert len(drawn) == 4
    assert cli("compare s.nc").status == (2 if "theta" in lacks else 0)
    assert cli("export s.zarr s.csv --times 3,10").status == 0
    assert_allclose(pd.read_csv("s.csv").eigenvalues, ds.eigenvalues[:, :, 2:4].values.ravel())
    rows = pd.read_csv(StringIO(cli("stopping s.zarr --format csv").out))
    assert_array_equal(rows.time, theory.stopping(ds).time.values.ravel())


def test_a_layer_of_another_shape_has_no_theory(cli):
    def learner(problem):
        for _ in problem.times:
            weights = problem.rng.standard_normal((9, 12))
            yield mcflow.Layer(weights, problem.teacher, numbers={"test_loss": weights.std()})

    model = Model(observable="singular")
    ds = mcflow.simulate(model, learner=learner, n=12, times=TIMES, realizations=2, seed=1)
    ds.to_netcdf("s.nc")
    assert theory.trajectories(ds).rule == "spacing"
    stops = theory.stopping(ds).time
    assert_array_equal(stops.sel(rule="test_loss"), ds.test_loss.idxmin("time"))
    assert stops.sel(rule="gap").isnull().all()
    assert labels(plots.plot_measure(ds, "test_loss", axes())) == "$\\theta$ = 6"
    assert f"Wrote {ds.eigenvalues.size} rows" in cli("export s.nc s.csv").err
    with pytest.raises(InputError, match="none for a learner's layer"):
        theory.compare(ds)


def test_several_directions_with_no_model():
    weights = np.random.default_rng(0).standard_normal((4, 9, 9))
    ds = mcflow.spectra(weights, teacher=np.eye(9)[:, :2])
    points = [own[0].get_ydata() for own in plots.plot_overlap(ds, axes()).containers]
    assert_allclose(np.array(points, float).T, ds.overlaps[0, 0, :, 0])
    with pytest.raises(InputError, match=r"sel\(direction=0\)"):
        theory.stopping(ds)
    best = theory.stopping(ds.sel(direction=1)).overlap.sel(rule="oracle")
    assert best == ds.overlaps[..., 0, 1].max()


def test_joins_that_do_not_fit_are_refused(given):
    bare, other = given("model"), mcflow.spectra(np.ones((6, 30, 24)), times=TIMES, theta=9)
    for runs in ([bare, given()], [given(), bare], [bare[["eigenvalues", "done"]], other]):
        joined = xr.concat(
            runs,
            "realization",
            coords="different" if runs[1] is other else "minimal",
            compat="equals",
        )
        with pytest.raises(InputError, match=r"joins results|no single shape"):
            theory.count_outliers(joined)
