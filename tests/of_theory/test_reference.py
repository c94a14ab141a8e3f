"""The theory against values from an independent solver, and against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import cumulative_trapezoid, trapezoid

import theory
from theory import EdgeLaw, Model, Spectrum
from theory.finite import edge_law

INF, NAN = np.inf, np.nan

# t, edge, θ_c, outlier, overlap
PAPER = [
    (0.1, 3.82351894, 17.2177888, NAN, 0),
    (1, 3.31119889, 2.74798808, 5.05704149, 0.781760716),
    (10, 3.73274247, 1.85707154, 7.90191074, 0.848440785),
    (100, 14.5118164, 5.35827542, 14.6787329, 0.30188252),
    (INF, 22.8332, 6.57674613, NAN, 0),
]
NULL_BLOCK = [
    (1, 3.73854382, 4.67065125, 4.59067196, 0.602043589),
    (10, 4.30156207, 3.20102696, 6.85537202, 0.695773934),
    (INF, 26.8891602, 12.6526673, NAN, 0),
]


@pytest.mark.parametrize(
    ("model", "theta", "table"), [(Model(), 6, PAPER), (Model(gamma=0.5), 8, NULL_BLOCK)]
)
def test_edge_threshold_outlier_and_overlap(model, theta, table):
    t, *expected = np.transpose(table)
    found = [model.edge(t), model.theta_c(t), model.outlier(theta, t), model.overlap(theta, t)]
    assert_allclose(found, expected, rtol=1e-8)


def test_density():
    expected = [0.190178057, 0.17705872, 0.138934296, 0.0852190736, 0.0177415819]
    assert_allclose(Model().density([0, 1, -2, 3, 3.7], 10), expected, rtol=1e-8)


@pytest.mark.parametrize("t", [0.01, 1, INF])
@pytest.mark.parametrize("gamma", [1, 7])
def test_isotropic_closed_forms(t, gamma):
    model = Model(Spectrum.two_block(0.3, 1), gamma=gamma)
    f = -np.expm1(-t)
    root = np.sqrt(4 * (1 - f) ** 2 + 2 * f**2 / gamma)
    strength = np.array([1 + 1e-9, 1.001, 2, 1e3, 1e12])
    theta = strength * root / (2 * f)
    assert_allclose([model.edge(t), model.theta_c(t)], [2 * root, root / (2 * f)], rtol=1e-13)
    assert_allclose(model.outlier(theta, t), root * (strength + 1 / strength), rtol=1e-12)
    assert_allclose(model.overlap(theta, t), 1 - strength**-2, atol=1e-11)
    x = np.array([0, 0.5, 1 - 1e-4, 1 - 1e-8, 1 + 1e-8, 3])
    semicircle = np.sqrt(np.maximum(1 - x**2, 0)) / (np.pi * root)
    assert_allclose(model.density(2 * root * x, t), semicircle, rtol=1e-5, atol=0)


def test_with_no_noise_the_spike_stands_alone():
    model, f = Model(init_scale=0, noise=0), -np.expm1(-np.array([1, 0.01]))
    along, length = f.mean(), np.sqrt((f**2).mean())
    assert (model.edge(1), model.theta_c(1), model.theta_c(0)) == (0, 0, INF)
    assert model.outlier(2, 1) == pytest.approx(2 * (along + length))
    assert model.overlap(2, 1) == pytest.approx((1 + along / length) / 2)


def test_broadcasting():
    model, theta, t = Model(), np.array([[3], [6]]), np.array([10, 0, 1, 10])
    one_by_one = [[model.overlap(a, b) for b in t] for a in theta[:, 0]]
    assert_allclose(model.overlap(theta, t), one_by_one, rtol=1e-12)
    assert isinstance(model.edge(1), float)
    assert model.edge([]).shape == (0,)


TWO_WINDOWS = Model(Spectrum.two_block(0.98, 0.01), gamma=1.5, teacher=[0.05, 0.95])


@pytest.mark.parametrize(
    ("model", "theta", "regime", "windows"),
    [
        (Model(), 6, "transient", [(0.326295133, 159.935469)]),
        (Model(Spectrum.two_block(0.5, 0.02)), 29, "transient", [(0.0585031539, 3372.76066)]),
        (TWO_WINDOWS, 3.6, "reentrant", [(1.82069557, 3.12785577), (41.3267799, 181.489606)]),
        (Model(), 1, "weak", []),
    ],
)
def test_windows(model, theta, regime, windows):
    assert_allclose(model.windows(theta), windows, rtol=1e-8)
    assert model.regime(theta) == regime


def test_best_stop():
    assert Model().t_opt(6) == pytest.approx(16.9426, abs=1e-4)
    assert Model().best_stop(6).overlap == pytest.approx(0.854040633, abs=1e-9)
    assert np.isnan(Model().t_opt(1))
    # With this much noise in A₀ and so little in the labels, the overlap only grows.
    assert Model(Spectrum.two_block(1, 1), noise=0).t_opt(2) == INF


def test_a_very_narrow_window_is_found():
    least = theory.phase_diagram(Model(), [], lambda_minus=0.1).onset[0]
    ((start, stop),) = Model().windows(least * (1 + 1e-10))
    assert 1 < stop / start < 1.001
    assert Model().theta_c(start) == pytest.approx(least * (1 + 1e-10), rel=1e-13)
    assert start < Model().t_opt(least * (1 + 1e-10)) < stop
    assert Model().windows(least * (1 - 1e-10)) == []


def test_negative_and_gap_outliers():
    top, negative = Model().outliers(20, 10)
    assert_allclose(top, [Model().outlier(20, 10), Model().overlap(20, 10)])
    assert_allclose(negative, [-4.34602857, 0.0801176785], rtol=1e-8)
    model = Model(Spectrum.two_block(0.9, 0.1))
    _, inner, outer = model.support(INF)
    assert_allclose([inner[1], outer[0]], [2.52239, 4.98096], atol=1e-5)
    assert_allclose(model.outliers(2, INF), [(3.56676915, 0.565655107)], rtol=1e-8)
    assert np.isnan(model.outlier(2, INF))


def test_the_wedge_thins_but_does_not_close():
    diagram = theory.phase_diagram(Model(), [0.5, 3, 8], lambda_minus=[0.1, 0.8, 0.9, 0.99])
    assert_allclose(diagram.wedge_width[1:], [1.7e-2, 2.6e-3, 1.4e-6], rtol=0.03)
    assert diagram.regime[:, 0].tolist() == ["weak", "transient", "strong"]
    width = diagram.wedge_width[2]
    assert theory.critical_lambda_minus(Model(), width) == pytest.approx(0.9)


def test_edge_scales():
    expected = [(0.30798, 0.036547), (0.23349, 0.050581), (0.63752, 0.78793)]
    assert_allclose(Model().edge_scales([10, 100]), expected, rtol=3e-5)
    theta = Model().theta_at_w([-2, 0, 3], 10, 1000)
    assert_allclose(Model().w(theta, 10, 1000), [-2, 0, 3], atol=1e-12)
    assert theta[1] == pytest.approx(1.85707154)
    assert np.isnan(Model().theta_at_w(100, 10, 1000))


def test_tracy_widom_has_bornemanns_moments():
    law = EdgeLaw()
    found = [law.mean, law.variance, law.skewness]
    assert_allclose(found, [-1.206533574582, 1.607781034581, 0.29346452408], atol=1e-6, rtol=0)
    assert law.excess_kurtosis == pytest.approx(0.1652429384, abs=1e-4)


@pytest.mark.parametrize(
    ("w", "expected"),
    [(-2, (-0.7671, 1.2961, 0.1693)), (0, (0.0463, 1.5325, 0.8479)), (2, (4.2751, 2.7528, 3.8561))],
)
def test_critical_law(w, expected):
    law = EdgeLaw(w)
    assert_allclose([law.mean, law.std, law.mean_overlap], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("w", [-INF, -30, 0, 4.9, 5.1, 40])
def test_quantiles_invert_the_cdf_and_have_the_mean(w):
    law, p = EdgeLaw(w), (np.arange(20_000) + 0.5) / 20_000
    assert_allclose(law.cdf(law.quantile(p)), p, atol=1e-7)
    assert law.quantile(p).mean() == pytest.approx(law.mean, abs=1e-3)
    assert law.quantile(p).std() == pytest.approx(law.std, rel=1e-3)


@pytest.mark.parametrize("w", [-INF, -30, 0, 2, 4.9, 5.1, 40])
def test_the_pdf_integrates_to_the_cdf_and_the_moments(w):
    law = EdgeLaw(w)
    x = law.mean + law.std * np.linspace(-10, 10, 20_001)
    density = law.pdf(x)
    assert density.min() == 0
    assert_allclose(cumulative_trapezoid(density, x, initial=0), law.cdf(x), atol=2e-7)
    scores = (x - law.mean) / law.std
    found = [trapezoid(density * scores**k, x) for k in range(4)]
    # Each tail lacks a probability of 2e-8, within 10 deviations. Beyond w = 5 it is an expansion.
    tolerances = 1e-7 * 10.0 ** np.arange(4) if w < 5 else 1e-3
    assert (np.abs(np.subtract(found, [1, 0, 1, law.skewness])) < tolerances).all()
    assert law.pdf([-INF, INF]).tolist() == [0, 0]


def test_the_stored_moments_of_the_edge_law_are_what_its_equation_gives():
    stored, nodes = np.loadtxt(edge_law.MOMENTS_FILE), edge_law._node(np.linspace(-30, 5, 200))
    moments = (
        np.polynomial.chebyshev.chebval(nodes, c) for c in (stored, edge_law.solved_moments())
    )
    # The far tail of the solved P is rounding of about 1e-12, which differs with the BLAS kernel.
    # The k-th moment weighs it by xᵏ.
    for k, (table, solved) in enumerate(zip(*moments, strict=True), 1):
        assert_allclose(table, solved, rtol=1e-8, atol=1e-12 * edge_law._X_START**k)


def assert_digits(found, expected):
    """`expected` is text, and each value must round to the digits that it gives."""
    for value, text in zip(found, expected.split(), strict=True):
        assert f"{float(value):.{len(text.partition('.')[2])}f}" == text


def test_an_iid_start():
    model = Model(init="iid")
    found = *model.windows(6)[0], model.edge(1), model.outlier(6, 1), model.overlap(6, 1)
    assert_digits(found, "0.216205 160.2106 2.519400 4.908004 0.806457")


@pytest.mark.parametrize(
    ("aspect", "theta", "at_ten", "in_time"),
    [
        (0.25, 3, "1.778976 1.297429 2.503372 0.923211 0.445674",
         "0.401610 34.14373 3.8435 0.934225 9.2592 0.445957"),
        (1, 4, "2.403529 1.998777 3.271835 0.857756 0.493764",
         "0.491202 25.86996 3.8784 0.873173 10.973 0.494383"),
        (4, 6, "3.675356 3.262087 4.904358 0.792378 0.546677",
         "0.566381 21.74059 3.9609 0.806674 13.417 0.559125"),
    ],
)  # fmt: skip
def test_rectangles(aspect, theta, at_ten, in_time):
    model = Model(aspect=aspect)
    overlaps = model.overlap(theta, 10), model.right_overlap(theta, 10)
    assert_digits([model.edge(10), model.theta_c(10), model.outlier(theta, 10), *overlaps], at_ten)
    stops = *model.best_stop(theta), *model.right.best_stop(theta)
    assert_digits([*model.windows(theta)[0], *stops], in_time)


def test_a_sampled_population():
    population = Spectrum.blocks([1, 0.3], [0.5, 0.5])
    model = Model(Spectrum.gaussian(population), gamma=2, teacher=[0.8, 0.2])
    found = model.edge(10), model.theta_c(10), model.outlier(3, 10), model.overlap(3, 10)
    assert_digits(
        [*model.windows(3)[0], *found], "0.551898 123.9920 3.505387 1.281217 5.752199 0.904953"
    )


def test_a_temperature():
    model = Model(temperature=0.1)
    found = *model.windows(6)[0], model.outlier(6, 10), model.overlap(6, 10)
    assert_digits(found, "0.332644 107.1896 8.097645 0.828211")
