"""The picture of where the teacher goes: bars are the stored overlaps, and curves the theory's."""

import numpy as np
import pytest
from drawn import curves, labelled
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mcflow
from theory import InputError, Model, Spectrum, plots


def simulate(model=None, **options):
    usual = {"n": 40, "theta": [2, 6], "times": [10, 2000], "realizations": 5, "seed": 1}
    return mcflow.simulate(model, **usual | options, workers=1)


def drawn(results, t, **options):
    return plots.plot_teacher(results, t, ax=Figure().subplots(), **options)


def assert_bars(patch, values, overlaps):
    heights, bins, _ = patch.get_data()
    values, overlaps = np.asarray(values), np.asarray(overlaps)
    inside = (bins[:-1, None, None] <= values) & (values < bins[1:, None, None])
    assert inside.sum() == values.size
    assert_allclose(
        heights * np.diff(bins), (inside * overlaps).sum(axis=2).mean(axis=1), atol=1e-12
    )


@pytest.fixture(scope="module")
def run():
    return simulate()


def test_the_bars_the_density_and_the_outliers(run):
    ax, own = drawn(run, 12), run.sel(theta=6, time=10)
    assert_bars(labelled(ax, "overlap"), own.eigenvalues, own.overlaps)
    x, density = labelled(ax, "teacher's density").get_data()
    assert_allclose(density, Model().teacher_density(6, x, 10))
    positions, overlaps = np.transpose(Model().outliers(6, 10))
    assert_allclose(labelled(ax, "predicted outlier").get_xdata(), positions)
    assert [text.get_text() for text in ax.texts] == [f"{each:.2g}" for each in overlaps]
    assert ax.get_title("left") == "$t$ = 10"


def test_an_outliers_bars_are_cut_and_counted(run):
    ax = drawn(run, 10)
    heights, bins, _ = labelled(ax, "overlap").get_data()
    cut = heights > ax.get_ylim()[1]
    assert (bins[:-1][cut] > Model().edge(10)).all()
    assert ax.get_title("right") == f"cut bars hold {np.diff(bins)[cut] @ heights[cut]:.2f}"
    assert not drawn(run, 2000, theta=2).get_title("right")


def test_both_sides_of_a_rectangle():
    ds = simulate(model := Model(aspect=2))
    ax, own = drawn(ds, 2000, theta=2.2), ds.sel(theta=2, time=2000)
    assert_bars(labelled(ax, "left overlap"), own.eigenvalues, own.overlaps)
    assert_bars(labelled(ax, "right overlap"), own.eigenvalues, own.right_overlaps)
    for side, (x, density) in zip(model.sides, curves(ax), strict=True):
        assert_allclose(density, side.teacher_density(2, x, 2000))
    ax = drawn(ds, 2000, theta=2, side="right", label="mine", color="red", linewidth=2)
    assert_bars(labelled(ax, "mine"), own.eigenvalues, own.right_overlaps)
    assert labelled(ax, "teacher's density").get_linewidth() == 2


def test_each_direction_has_its_own():
    model = Model(strengths=[1, 2], teacher=[[0.9, 0.1], [0.1, 0.9]])
    ds = simulate(model, theta=3, times=30).squeeze()
    ax = drawn(ds, 30)
    for a, (x, density) in enumerate(curves(ax)):
        own = ds.overlaps.sel(direction=a)
        assert_bars(labelled(ax, f"overlap, direction {a}"), ds.eigenvalues, own)
        assert_allclose(density, model.direction(a).teacher_density(3, x, 30))
    ((_, alone),) = curves(drawn(ds.sel(direction=1), 30))
    assert_allclose(alone, density)


@pytest.mark.parametrize(
    ("model", "t"),
    [(Model(step_size=0.05, batch_size=10), 20), (Model(Spectrum.gaussian()), np.inf)],
)
def test_bars_alone_where_there_is_no_theory(model, t):
    ds = simulate(model, theta=6, times=t).squeeze()
    ax = drawn(ds, t)
    assert_bars(labelled(ax, "overlap"), ds.eigenvalues, ds.overlaps)
    assert not ax.lines


def test_weights_with_no_model():
    weights, v = np.random.default_rng(0).standard_normal((3, 20, 30)), np.ones(30)
    ds = mcflow.spectra(weights, teacher=v)
    ax, own = drawn(ds, 1), ds.sel(time=1).squeeze("theta")
    assert_bars(labelled(ax, "right overlap"), own.eigenvalues, own.right_overlaps)
    assert (len(ax.patches), len(ax.lines)) == (1, 0)
    with pytest.raises(InputError, match="give output_teacher"):
        drawn(ds, 1, side="left")
    with pytest.raises(InputError, match="give teacher"):
        drawn(mcflow.spectra(weights), 1)


def test_what_cannot_be_drawn_says_why(run):
    with pytest.raises(InputError, match=r"needs all 40 eigenpairs, but these results hold 3; "):
        drawn(simulate(keep=3), 10)
    with pytest.raises(InputError, match="only left"):
        drawn(run, 10, side="right")
    with pytest.raises(InputError, match="t is nan"):
        drawn(run, np.nan)
