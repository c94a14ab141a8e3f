"""What must hold for every model and time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from theory import ConvergenceError, Model, Spectrum
from theory.dyson import bulk, edge
from theory.dyson.family import Family


def spread_over(low, high):
    return st.floats(np.log(low), np.log(high)).map(lambda x: float(np.clip(np.exp(x), low, high)))


alphas = st.floats(0.001, 0.999) | spread_over(0.001, 0.5).map(lambda rest: 1 - rest)
two_blocks = st.builds(Spectrum.two_block, alphas, spread_over(0.001, 1))
models = st.builds(Model, two_blocks, spread_over(0.05, 100))
times = spread_over(1e-6, 1e9) | st.sampled_from([0, np.inf])
thetas = spread_over(0.01, 1e4)


def variances(model, t):
    d, _, c, _ = model.setup.filters(model.setup.modes.singular_values, t)
    return np.add.outer(d, d) ** 2 + np.add.outer(c**2, c**2) / model.gamma


def quadrature(model, t, even_cuts):
    """Nodes that crowd at the ends of each interval and at zero, where quiet modes peak."""
    ends = np.unique(np.abs([0, *np.ravel(model.support(t))]))
    steps = np.geomspace(1e-7, 0.5, 24)
    cuts = np.unique([0, 1, *steps, *(1 - steps), *np.linspace(0, 1, even_cuts)])
    cuts = np.unique(ends[:-1, None] + np.diff(ends)[:, None] * cuts)
    nodes, weights = np.polynomial.legendre.leggauss(6)
    widths = np.diff(cuts)[:, None]
    return (cuts[:-1, None] + widths * (nodes + 1) / 2).ravel(), (widths * weights).ravel()


@given(models, times)
def test_unit_mass_and_second_moment(model, t):
    for even_cuts in (30, 240):  # The finer rule is for a density with a sharp dip.
        x, weights = quadrature(model, t, even_cuts)
        mass, fractions = model.density(x, t) * weights, model.setup.modes.fractions
        if abs(mass.sum() - 1) < 1e-5:
            break
    assert mass.min() >= 0
    assert mass.sum() == pytest.approx(1, abs=1e-4)
    assert mass @ x**2 == pytest.approx(fractions @ variances(model, t) @ fractions, rel=1e-4)
    middle = x[x.size // 2]
    assert model.cdf(middle, t) == pytest.approx(0.5 + mass[x < middle].sum() / 2, abs=0.02)


@given(models, times)
def test_g_solves_the_block_equation_with_the_right_sign(model, t):
    solver = bulk.bulk_at(Family.of([model.setup]), t)
    x = np.linspace(0.01, 1.2, 15) * model.edge(t)
    (unit,) = solver.profile.unit
    g = 1 / (solver.solve(x / unit).y @ solver.basis[0]) / unit
    assert (g.imag < 0).all()
    assert_allclose(
        g * (x[:, None] - model.setup.modes.fractions * g @ variances(model, t)), 1, atol=1e-7
    )


@given(models, times, thetas)
def test_outliers_are_off_the_support_and_share_one_teacher(model, t, theta):
    found, support = model.outliers(theta, t), model.support(t)
    assert all(0 <= overlap <= 1 for _, overlap in found)
    assert sum(overlap for _, overlap in found) <= 1 + 1e-9
    assert not any(low < x < high for x, _ in found for low, high in support)
    assert (model.overlap(theta, t) > 0) == (theta > model.theta_c(t))
    expected = model.expected(theta, t, 1000)
    assert 0 <= expected.overlap <= 1
    assert np.isfinite(expected.top)


@settings(max_examples=20)
@given(models, times, thetas, st.floats(0.1, 0.9))
def test_splitting_a_block_changes_nothing(model, t, theta, share):
    alpha, low = model.spectrum.alpha, model.spectrum.lambda_minus
    fractions = [alpha, share * (1 - alpha), (1 - share) * (1 - alpha)]
    split = Model(Spectrum.blocks([1, low, low], fractions), model.gamma)
    x = np.array([0.1, 0.7]) * model.edge(t)
    for ask in (
        lambda m: [m.edge(t), m.theta_c(t), m.overlap(theta, t), *m.density(x, t)],
        lambda m: m.support(t),
        lambda m: m.outliers(theta, t),
        lambda m: m.windows(theta),
    ):
        assert_allclose(ask(split), ask(model), rtol=1e-6, atol=1e-9)


@given(models, spread_over(0.3, 300))
def test_windows_and_t_opt_agree_with_a_fine_scan(model, theta):
    t = np.geomspace(1e-6, 1e9, 600)
    inside = np.zeros(t.size, bool)
    for start, stop in model.windows(theta):
        inside |= (start < t) & (t < stop)
    assert (inside == (theta > model.theta_c(t))).all()
    assert model.best_stop(theta).overlap >= model.overlap(theta, t).max() - 1e-12


@pytest.mark.parametrize("exponent", [-1, 1.5])
@pytest.mark.parametrize("t", [3, np.inf])
def test_a_power_law_is_the_limit_of_its_quantiles(exponent, t):
    model = Model(Spectrum.power_law(exponent, 0.3), gamma=0.8)
    fine = model.at_size(20_000)
    assert_allclose(model.theta_c(t), fine.theta_c(t), rtol=2e-3)
    assert_allclose(model.density([0.5, 2], t), fine.density([0.5, 2], t), rtol=1e-3)
    assert len(model.support(t)) == 1


@pytest.mark.parametrize(
    ("module", "ask"), [(edge, lambda m: m.theta_c(100)), (bulk, lambda m: m.density(1, 100))]
)
def test_a_solve_that_does_not_converge_raises(monkeypatch, module, ask):
    monkeypatch.setattr(module, "MAX_STEPS", 2)
    with pytest.raises(ConvergenceError):
        ask(Model())
