"""Pictures of simulations: points are the stored values, and curves the theory's."""

import numpy as np
import pytest
from drawn import assert_legends_clear, assert_means, curves, labelled, marks, plain, points
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model, Spectrum, plots
from theory.finite import edge_law
from theory.plots import finite_size

TIMES = [0.1, 0.3, 1, 3, 10, 30, 100, 1000]


def axes():
    return Figure().subplots()


def simulate(model=None, **options):
    usual = {"n": 40, "theta": 6, "times": TIMES, "realizations": 5, "seed": 1, "workers": 1}
    return mcflow.simulate(model, **usual | options)


@pytest.fixture(scope="module")
def sweep():
    return simulate(theta=[0, 6], sweep={"noise": [0.5, 1]})


@pytest.fixture(scope="module")
def run(sweep):
    return sweep.sel(noise=1, theta=6)


def test_the_spectrum(sweep, run):
    ax = plots.plot_spectrum(sweep.sel(noise=1), 12, ax=axes())
    values = run.eigenvalues.sel(time=10).values
    heights, bins, _ = labelled(ax, "simulation").get_data()
    assert_allclose(heights * np.diff(bins) * values.size, np.histogram(values, bins)[0])
    x, density = labelled(ax, "Dyson density").get_data()
    assert_allclose(density, Model().density(x, 10))
    assert_allclose(labelled(ax, "top eigenvalue").get_xdata(), values[:, 0])
    assert_allclose(labelled(ax, "predicted outlier").get_xdata(), [Model().outlier(6, 10)])
    assert ax.get_title() == "$t$ = 10"


def test_the_top_eigenvalue(run):
    ax = plots.plot_top(run, axes())
    assert_allclose(points(ax.containers[0])[0], TIMES)
    assert_means(ax.containers[0], run.eigenvalues.sel(index=0))
    ((t, outlier),), ((_, expected),) = curves(ax), curves(ax, "--")
    assert_allclose(outlier, Model().outlier(6, t))
    assert_allclose(expected, Model().expected(6, t, 40).top)
    t, height = labelled(ax, "bulk").get_paths()[0].vertices.T
    assert_allclose(height[height > 0], Model().edge(t[height > 0]))


def test_the_overlap(run):
    ax = plots.plot_overlap(run, axes())
    assert_means(ax.containers[0], run.overlaps.sel(index=0))
    ((t, overlap),), ((_, expected),) = curves(ax), curves(ax, "--")
    assert_allclose(overlap, Model().overlap(6, t))
    assert_allclose(expected, Model().expected(6, t, 40).overlap)
    (star,) = (line for line in ax.lines if line.get_marker() == "*")
    assert_allclose(star.get_xydata(), [Model().best_stop(6)])


def test_the_gap_is_open_between_the_marks(run):
    ax, model = plots.plot_gap(run, axes()), Model()
    assert_means(ax.containers[0], run.eigenvalues.sel(index=0), less=model.edge(TIMES))
    ((t, gap),), ((_, expected),), ((t1, t2),) = curves(ax), curves(ax, "--"), model.windows(6)
    assert_allclose(gap, np.nan_to_num(model.outlier(6, t) - model.edge(t)), atol=1e-12)
    assert_allclose(expected, model.expected(6, t, 40).top - model.edge(t), atol=1e-12)
    assert ((gap > 0) == ((t1 < t) & (t < t2))).all()
    assert_allclose(marks(ax), [t1, t2])
    assert_allclose([text.get_position()[0] for text in ax.texts], [t1, t2])
    assert [text.get_text() for text in ax.texts] == ["$t_1$", "$t_2$"]


def test_an_end_beyond_the_times_is_not_marked(run):
    ax = plots.plot_gap(run.sel(time=[3, 1000]), axes())
    assert_allclose(marks(ax), [Model().windows(6)[0][1]])
    assert [text.get_text() for text in ax.texts] == ["$t_2$"]


def test_no_gap_is_drawn_where_the_bulk_has_no_edge():
    ax = plots.plot_gap(simulate(Model(Spectrum.gaussian()), times=[0, 1, 10, np.inf]), axes())
    assert np.isnan(points(ax.containers[0])[1]).tolist() == [False, False, False, True]


def test_singular_values_after_whole_steps():
    model = Model(step_size=0.5, observable="singular")
    ds = simulate(model, times=[0, 1, 30, np.inf])
    ax = plots.plot_top(ds, axes())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("step $t$", "top singular value")
    assert_allclose(curves(ax), [[np.arange(1, 31), model.outlier(6, np.arange(1, 31))]])
    assert curves(ax, "--")
    assert_means(ax.containers[0], ds.eigenvalues.sel(theta=6, index=0))
    ticks = {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}
    assert_allclose(points(ax.containers[0])[0], [ticks["0"], 1, 30, ticks["∞"]])
    assert labelled(plots.plot_spectrum(ds, 30, ax=axes()), "Dyson density").get_xdata()[0] == 0


def test_the_summary_of_one_case_of_a_sweep(sweep):
    with pytest.raises(InputError, match="one case"):
        plots.summary_figure(sweep)
    figure = plots.summary_figure(own := sweep.sel(noise=0.5), [10])
    assert plain(figure.get_suptitle()) == (
        "N = 40, 5 realizations; two blocks, gamma = 1, alpha = 0.5, lambda_- = 0.1, noise = 0.5; "
        "spectra at theta = 6"
    )
    overlaps = figure.axes[-1]
    for theta, bars, (t, curve) in zip([0, 6], overlaps.containers, curves(overlaps), strict=True):
        assert_means(bars, own.overlaps.sel(theta=theta, index=0))
        assert_allclose(curve, Model(noise=0.5).overlap(theta, t))
    assert_legends_clear(figure)


def test_passages_have_a_panel_for_each_case_and_theta(sweep):
    passages = theory.trajectories(sweep)
    figure = plots.passages_figure(passages, most=2)
    assert figure.get_suptitle() == "The first 2 of 4 panels"
    assert [plain(ax.get_title()) for ax in figure.axes] == [
        f"N = 40, noise = 0.5, theta = {theta}; 5 realizations" for theta in (0, 6)
    ]
    own = passages.sel(noise=0.5, theta=6)
    for name, line in zip(("t1", "t_opt", "t2"), figure.axes[1].lines, strict=True):
        t, share = line.get_xydata()[1:].T
        assert_allclose(t, np.sort(own[name].dropna("realization")))
        assert_allclose(share, [(own[name] <= each).mean() for each in t])
    assert own.t1.notnull().all()
    (alone,) = plots.passages_figure(own).axes
    assert plain(alone.get_title()) == "N = 40, theta = 6; 5 realizations"


def test_many_passages_are_drawn_in_fewer_steps_on_the_same_curve(sweep, monkeypatch):
    own = theory.trajectories(sweep).sel(noise=0.5, theta=6)
    every = plots.plot_passages(own).lines[0].get_xydata()
    monkeypatch.setattr(finite_size, "MOST_STEPS", 3)
    assert_allclose(plots.plot_passages(own).lines[0].get_xydata(), every[[0, 1, 3, 5]])


def test_the_collapse():
    collapsed = theory.collapse(simulate(n=[40, 80], theta=None, w=[-1, 0, 1], times=10))
    for ax, name, moment in zip(
        plots.collapse_figure(collapsed).axes, "xq", ("mean", "mean_overlap"), strict=True
    ):
        for n in (40, 80):
            own = collapsed.sel(n=n).squeeze()
            stored = [[-1, 0, 1], own[name], own[f"{name}_error"]]
            assert_allclose(points(labelled(ax, f"$N$ = {n}")), stored, atol=1e-9)
        ((w, law),) = curves(ax)
        assert_allclose(law, getattr(edge_law.moments(w), moment))
