"""Edges that are set by a very small share of the modes, and the checks on every solve."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from theory import ConvergenceError, InputError, Model, Spectrum
from theory.dyson import edge, outlier, thin_tail


def powers(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


@st.composite
def tiny_blocks(draw):
    small = draw(st.lists(powers(-100, -1) | powers(-16, -1), min_size=1, max_size=3))
    values = [draw(powers(-4, 0)) for _ in range(len(small) + 1)]
    return Spectrum.blocks(values, [1 - sum(small), *small])


def models_of(spectra):
    noises = st.sampled_from([{}, {"noise": 0}, {"init_scale": 0}, {"noise": 1e-3}])
    optimizers = st.sampled_from([{}, {}, {"step_size": 0.1}, {"step_size": 0.2, "momentum": 0.9}])
    return st.builds(
        lambda spectrum, noise, optimizer, **rest: Model(spectrum, **noise, **optimizer, **rest),
        spectra,
        noises,
        optimizers,
        gamma=st.sampled_from([1, 0.5, 1 - 1e-12, 4]),
        weight_decay=st.just(0) | powers(-10, 0),
        observable=st.sampled_from(["symmetric", "singular"]),
    )


power_laws = st.builds(Spectrum.power_law, st.floats(-10, 10), powers(-8, 0) | st.just(1e-8))
steps = powers(0, 9).map(round)


def slow_solution(model, t):
    """L and θ_c from the whole matrix of variances, by bisection on whether g exists at z."""
    values, alpha, masses = model.setup.modes
    d, f, c, _ = model.setup.filters(values, t)
    u = d**2 + c**2 / model.gamma
    if model.observable == "singular":
        variances = np.zeros((u.size + 1, u.size + 1))
        variances[-1, :-1], variances[:-1, -1] = alpha * u, u
    else:
        variances = alpha * (np.add.outer(u, u) + 2 * np.outer(d, d))

    def solution(z):
        # From 0, Newton's method rises to the solution if there is one.
        g = np.zeros(len(variances))
        while (inverse := z - variances @ g).min() > 0:
            slopes = variances / inverse[:, None] ** 2
            if np.abs(np.linalg.eigvals(slopes)).max() >= 1:
                break
            if np.abs(g * inverse - 1).max() < 1e-14 * z / inverse.min():
                return g
            g = g + np.linalg.solve(np.eye(g.size) - slopes, 1 / inverse - g)
        return None

    low, high = 0, 5 * np.sqrt(u.max())
    for _ in range(38):
        middle = (low + high) / 2
        low, high = (middle, high) if solution(middle) is None else (low, middle)
    g = solution(high)
    phi, psi, chi = (masses @ (g[: u.size] * f**k) for k in range(3))
    return high, 1 / (
        np.sqrt(g[-1] * chi) if model.observable == "singular" else psi + np.sqrt(phi * chi)
    )


@settings(max_examples=50)
@given(models_of(power_laws | tiny_blocks() | st.just(Spectrum.gaussian())), steps)
def test_every_edge_and_threshold_is_finite(model, step):
    # With no edge at t = inf, the latest finite times are refused too.
    t = np.array([1, 14, min(step, 10**8)] if model.setup.no_limit else [1, 14, step, np.inf])
    d, _, c, _ = model.setup.filters(model.setup.modes.singular_values, t)
    noisiest = np.hypot(d, c / np.sqrt(model.gamma)).max(axis=1)
    top, theta_c = model.edge(t), model.theta_c(t)
    assert ((top >= 0.05 * noisiest) & (top <= 4.001 * noisiest)).all()
    assert np.isfinite(theta_c).all()
    noisy = noisiest > 1e-100
    assert (theta_c[noisy] > 0).all()
    last = np.flatnonzero(noisy)[-1:]
    assert (model.outlier(2 * theta_c[last], t[last]) > top[last]).all()


@given(models_of(tiny_blocks()), steps)
def test_tiny_blocks_agree_with_the_slow_solver(model, t):
    if model.edge(t) > 1e-50:
        top, theta_c = slow_solution(model, t)
        assert model.edge(t) == pytest.approx(top, rel=1e-9, abs=0)
        assert model.theta_c(t) == pytest.approx(theta_c, rel=1e-4, abs=0)


@pytest.mark.parametrize(
    ("exponent", "lambda_minus", "noise", "t", "top", "theta_c"),
    [
        (-2, 1e-4, 0, 13, 1.0034909, 0.5027209),
        (-2, 1e-4, 0, 14, 1.0027947, 0.5021783),
        (-2, 1e-4, 0, 15, 1.0022719, 0.5017708),
        (-3, 1e-6, 1, 1e7, None, None),
        (-10, 1e-8, 1, 1000, None, None),
    ],
)
def test_power_laws_agree_with_plain_iteration(exponent, lambda_minus, noise, t, top, theta_c):
    ends = np.geomspace(lambda_minus**2, 1, 8001)
    s, alpha = np.sqrt(ends[1:] * ends[:-1]), np.diff(ends ** (1 - exponent))
    d, f = np.exp(-s * t), -np.expm1(-s * t)
    u = d**2 + noise**2 * f**2 / s
    low, high = 0, 5 * np.sqrt(u.max())
    for _ in range(26):
        z, g = (low + high) / 2, np.zeros(s.size)
        for _ in range(12):
            g = 1 / (z - u * (alpha @ g) - 2 * d * (alpha @ (d * g)) - alpha @ (u * g))
            if g.min() < 0:
                low = z
                break
        else:
            high, (phi, psi, chi) = z, (alpha @ (g * f**k) for k in range(3))
    model = Model(Spectrum.power_law(exponent, lambda_minus), noise=noise)
    found = [model.edge(t), model.theta_c(t)]
    assert_allclose(found, [high, 1 / (psi + np.sqrt(phi * chi))], rtol=5e-6)
    if top:
        assert_allclose(found, [top, theta_c], rtol=1e-7)


@pytest.mark.parametrize("alpha", [1e-18, 1e-40, 1e-150])
def test_a_teacher_in_a_vanishing_block(alpha):
    # The variances are (0, 1; 1, 4). With m the small block's 1/g, z = 1 + (m + 5α/m)/2.
    model = Model(Spectrum.blocks([1, 1e-9], [1, alpha]), teacher=[0, 1], noise=0)
    t, f, m = 1000, 1e-15, np.sqrt(5 * alpha)
    assert_allclose(model.edge(t), 1 + m, rtol=1e-14)
    assert_allclose(model.theta_c(t), m / (2 * f), rtol=1e-7)
    assert_allclose(model.edge_scales(t).kappa, 0.4 * np.sqrt(2 * m), rtol=1e-7)
    ratio = np.array([1.001, 2, 10])
    assert_allclose(model.overlap(ratio * m / (2 * f), t), (1 - ratio**-2) / 2, rtol=1e-6)


def test_a_tail_whose_modes_are_equal_to_rounding():
    model = Model(Spectrum.power_law(-10, 1e-8), gamma=13_000, observable="singular")
    cut_short = Model(Spectrum.power_law(-10, 1e-4), gamma=13_000, observable="singular")
    t = np.linspace(0.5, 1, 6)
    assert_allclose(model.edge(t), cut_short.edge(t), rtol=1e-7)


def test_a_thin_tail_is_one_band_with_one_window():
    model = Model(Spectrum.power_law(-10, 0.3), noise=0)
    top = model.edge(30)
    assert model.support(30) == [(-top, top)]
    assert model.density(0.9 * top, 30) > 0
    ((start, stop),) = model.windows(0.2)
    assert (model.theta_c(start), stop) == (pytest.approx(0.2), np.inf)


@pytest.mark.parametrize("step_size", [None, 1, 1e-14])
def test_the_best_stop_can_be_where_the_overlap_jumps(step_size):
    model = Model(Spectrum.blocks([0.093, 0.0033], [1, 1e-60]), step_size=step_size)
    one_block = Model(Spectrum.blocks([0.093], [1]))
    for theta in (9, 9.5, 10, 10.5):
        stop = model.best_stop(theta)
        assert stop.overlap == pytest.approx(one_block.overlap(theta, np.inf))
        assert model.overlap(theta, stop.time) == pytest.approx(stop.overlap)


def test_a_fraction_too_small_to_solve_is_refused():
    with pytest.raises(InputError, match="1e-200"):
        Spectrum.blocks([1, 0.1], [1, 1e-200])
    with pytest.raises(InputError, match="1e-200"):
        Spectrum.two_block(1e-200)


@pytest.mark.parametrize("spoil", [lambda g: -g, lambda g: g * 1.00001, lambda g: g * np.nan])
def test_a_wrong_edge_raises(monkeypatch, spoil):
    def spoiled(*arguments, right=thin_tail.find_fold):
        y, g, perron = right(*arguments)
        return y, spoil(g), perron

    monkeypatch.setattr(thin_tail, "find_fold", spoiled)
    with pytest.raises(ConvergenceError):
        Model(Spectrum.blocks([1, 0.1], [1, 1e-30])).edge(np.inf)


def test_a_wrong_branch_above_the_edge_raises(monkeypatch):
    def mirrored(profile, fold, root):
        return edge.above_edge(profile, fold, -root)

    monkeypatch.setattr(outlier, "above_edge", mirrored)
    with pytest.raises(ConvergenceError, match="left its branch"):
        Model().outlier(6, 10)


def test_a_jump_is_not_taken_for_an_outlier(monkeypatch):
    def jumping(profile, fold, root):
        return edge.above_edge(profile, fold, np.where(root < 0.1, 0.0, 10.0))

    monkeypatch.setattr(outlier, "above_edge", jumping)
    with pytest.raises(ConvergenceError):
        Model().outlier(6, 10)


def test_a_tail_of_less_than_one_mode_gives_way_to_the_realized_spectrum():
    model, times, n = Model(Spectrum.power_law(-2, 1e-4), noise=0), np.array([1, 14]), 1000
    realized = model.at_size(n)
    assert model.expected(0.3, 14, n).top == pytest.approx(0.59997, abs=1e-5)
    for method in (Model.prediction, Model.w, Model.theta_at_w):
        found, wanted = (np.array(method(each, 0.3, times, n)) for each in (model, realized))
        np.testing.assert_allclose(found[..., 1], wanted[..., 1], rtol=1e-12)
        assert (found[..., 0] != wanted[..., 0]).any()  # a thick edge keeps the limit's formulas
    sizes = np.array([[300], [n]])
    theta = model.theta_at_w(-1, times, sizes)
    np.testing.assert_allclose(model.w(theta, times, sizes), -1, rtol=1e-9)


@pytest.mark.parametrize("method", [Model.expected, Model.prediction, Model.w, Model.theta_at_w])
@pytest.mark.parametrize("n", [1000, 1000.5, 1e7])
def test_a_block_of_less_than_one_mode_that_sets_the_edge_is_refused(method, n):
    with pytest.raises(InputError, match="edge is set by less than one of"):
        method(Model(Spectrum.two_block(1 - 1e-12), noise=0), 0.3, 14, n)
