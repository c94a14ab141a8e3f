"""The teacher's weight along the bulk, against reference values, sum rules and simulations."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import mcflow
from theory import InputError, Model, Spectrum

ONE_BLOCK = Spectrum.two_block(alpha=1)


def quadrature(model, t, cuts=(), count=40):
    """Returns nodes and weights on the support, which crowd at the ends of each interval."""
    ends = np.unique([0, *np.ravel(model.support(t))])
    steps = np.geomspace(1e-6, 0.03, 8)
    inner = np.unique([*steps, *(1 - steps), *np.linspace(0, 1, count)])
    cuts = np.union1d(ends[:-1, None] + np.diff(ends)[:, None] * inner, cuts)
    nodes, weights = np.polynomial.legendre.leggauss(5)
    widths = np.diff(cuts)[:, None]
    return (cuts[:-1, None] + widths * (nodes + 1) / 2).ravel(), (widths * weights / 2).ravel()


def measure(model, theta, t, nodes):
    """Returns the places and weights of the teacher, in the bulk and in the outliers."""
    x, weights = nodes
    outliers = np.reshape(model.outliers(theta, t), (-1, 2))
    bulk = model.teacher_density(theta, x, t) * weights
    return np.append(x, outliers[:, 0]), np.append(bulk, outliers[:, 1])


def test_reference_values():
    found = Model().teacher_density(6, [0, 10, 20], 2000)
    assert_allclose(found, [0.008680, 0.029194, 0.062085], atol=5e-7, rtol=0)
    found = [side.teacher_density(6, 10, 100) for side in Model(aspect=2).sides]
    assert_allclose(found, [0.058523, 0.091529], atol=5e-7, rtol=0)


@pytest.mark.parametrize(
    ("model", "theta", "t"),
    [
        (Model(), 6, 2000),
        (Model(), 20, 10),  # with a negative outlier
        (Model(Spectrum.two_block(0.99, 0.01)), 6, np.inf),  # with an outlier in a gap
        (Model(init="iid", teacher=[0.1, 0.9], strengths=[2]), 3, 30),
        (Model(gamma=0.4, teacher=[0.2, 0.3, 0.5]), 5, 20),
        (Model(gamma=0.7, init_scale=0, weight_decay=0.05), 2, 5),
        (Model(temperature=0.1), 6, 200),
        (Model(step_size=1.5, momentum=0.5), 4, 3),
        (Model(observable="singular"), 4, 100),
        (Model(aspect=1, temperature=0.1, teacher=[0.9, 0.1]), 4, 10),
    ],
)
def test_it_adds_up_to_one_with_the_outliers(model, theta, t):
    nodes = quadrature(model, t, count=60)
    for side in model.sides:
        assert measure(side, theta, t, nodes)[1].sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        Model(Spectrum.power_law(1.5, 0.3), gamma=0.8),
        Model(Spectrum.gaussian(Spectrum.two_block(0.5, 0.3)), 2, [0.8, 0.2]),
        Model(Spectrum.gaussian(), 2, observable="singular"),
    ],
)
def test_so_does_that_of_a_continuum(model):
    nodes = quadrature(model, 10, count=12)
    for side in model.sides:
        assert measure(side, 3, 10, nodes)[1].sum() == pytest.approx(1, abs=2e-4)


@pytest.mark.parametrize(("aspect", "theta"), [(0.25, 0), (0.25, 3), (4, 0), (4, 3)])
def test_the_null_vectors_of_a_rectangle_hold_the_rest(aspect, theta):
    """At t = ∞ one block is iid noise plus θ a vᵀ, whose null vectors have a closed form."""
    model = Model(ONE_BLOCK, aspect=aspect)
    nodes = quadrature(model, np.inf)
    shorter, longer = model.sides if aspect < 1 else model.sides[::-1]
    ratio = max(aspect, 1 / aspect)
    null = (1 - 1 / ratio) / (1 + theta**2 / max(aspect, 1))
    assert measure(shorter, theta, np.inf, nodes)[1].sum() == pytest.approx(1, abs=1e-6)
    assert measure(longer, theta, np.inf, nodes)[1].sum() == pytest.approx(1 - null, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "t"),
    [
        (Model(), 2000),
        (Model(gamma=0.6, teacher=[0.1, 0.6, 0.3], temperature=0.05, init="iid"), 30),
        (Model(aspect=2, step_size=0.5), 200),
        (Model(aspect=0.5, teacher=[0.2, 0.8]), 100),
        (Model(Spectrum.power_law(0.5, 0.3)), 30),
    ],
)
def test_against_the_overlaps_of_all_simulated_eigenvectors(model, t):
    """The twins have a θ that is a third too large, and the other side."""
    ds = mcflow.simulate(model, n=150, theta=3, times=t, realizations=30, seed=1, workers=1)
    ds, edge = ds.squeeze(), model.edge(t)
    cuts = edge * np.array([0.2, 0.4, 0.6, 0.8])
    cuts = np.append(-cuts, cuts) if model.setup.observed.is_signed else cuts
    nodes = quadrature(model, t, cuts, count=12)

    def misfit(name, side, theta):
        """Returns the worst error of the weight above a cut, over what is allowed."""
        drawn = np.array([ds[name].where(ds.eigenvalues > cut).sum("index") for cut in cuts])
        x, weights = measure(side, theta, t, nodes)
        errors = drawn.mean(axis=1) - (x > cuts[:, None]) @ weights
        return np.max(np.abs(errors) / (4 * drawn.std(axis=1) / np.sqrt(30) + 1 / 150))

    names = dict(zip(("overlaps", "right_overlaps"), model.sides, strict=False))
    for name, side in names.items():
        assert misfit(name, side, 3) < 1 < misfit(name, side, 4)
    if "right_overlaps" in names:
        assert misfit("right_overlaps", model, 3) > 1


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
def test_an_atom_at_zero_holds_the_rest(observable):
    """The twin has no teacher."""
    model = Model(gamma=0.3, init_scale=0, observable=observable)
    ds = mcflow.simulate(model, n=100, theta=3, times=7, realizations=30, seed=1, workers=1)
    nodes = quadrature(model, 7, count=12)
    null = ds.overlaps.where(abs(ds.eigenvalues) < 1e-6).sum("index").values
    rest, twin = (1 - measure(model, theta, 7, nodes)[1].sum() for theta in (3, 0))
    assert abs(null.mean() - rest) < 4 * null.std() / np.sqrt(30) < abs(null.mean() - twin)


def test_an_even_teacher_with_no_strength_has_the_bulks_density():
    x = np.linspace(-20, 20, 41)
    assert_allclose(Model().teacher_density(0, x, 100), Model().density(x, 100), atol=1e-14)
    assert_allclose(Model().teacher_density(6, x, 0), Model().density(x, 0), atol=1e-14)


@pytest.mark.parametrize("theta", [0.3, 3, 1e4, 1e60])
def test_one_block_is_the_spiked_goe_at_any_strength(theta):
    x, spike = np.linspace(-1.9, 1.9, 9), 2 * theta / np.sqrt(2)
    expected = np.sqrt(4 - x**2) / (2 * np.pi * (1 - spike * x + spike**2))
    found = Model(ONE_BLOCK).teacher_density(theta, x * np.sqrt(2), np.inf)
    assert_allclose(found * np.sqrt(2), expected, rtol=1e-9, atol=1e-15 / theta)


def test_it_is_zero_off_the_bulk():
    assert not Model().teacher_density(6, [-np.inf, -5, Model().outlier(6, 10)], 10).any()
    for side in Model(aspect=4).sides:
        assert not side.teacher_density(6, [-2, 0, 1e-3], 10).any()
    assert not Model(noise=0, init_scale=0).teacher_density([0, 6], [[0], [1]], 10).any()


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Model(gamma=0.5, init_scale=0), [np.inf, np.inf]),
        (Model(gamma=0.5, init_scale=0, teacher=[0.5, 0.5, 0]), [0, 0]),
        (Model(gamma=0.5, noise=0), [np.inf, 0]),
    ],
)
def test_the_pole_where_half_the_modes_have_no_noise(model, expected):
    at_zero, close, near = model.teacher_density([0, 3], [[0], [1e-9], [1e-6]], np.inf)
    assert at_zero.tolist() == expected
    assert ((close > near) == np.isinf(expected)).all()


def test_it_broadcasts_by_place_and_by_name():
    theta, x, t = [0, 6], [-1, 1, 2], [1, np.inf]
    each = [[[Model().teacher_density(a, b, c) for c in t] for b in x] for a in theta]
    assert_allclose(Model().teacher_density(*np.ix_(theta, x, t)), each)
    named = xr.Dataset(coords={"theta": theta, "x": x, "time": t})
    found = Model().teacher_density(named.theta, named.x, t=named.time)
    assert (found.name, found.dims) == ("teacher_density", ("theta", "x", "time"))
    assert_allclose(found, each)
    assert Model().teacher_density(6, [], 1).shape == (0,)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Model(), (-1, 0, 1), "theta is -1"),
        (Model(), (1, np.nan, 1), "x is nan"),
        (Model(), (1, 0, -1), "a time is -1"),
        (Model(gamma=0.5, temperature=1), (1, 0, np.inf), "no law there"),
        (Model(strengths=[1, 2]), (1, 0, 1), "assumes one direction"),
    ],
)
def test_bad_input(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.teacher_density(*arguments)
