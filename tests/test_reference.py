"""The theory against values from an independent solver, and against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from theory import Model, Spectrum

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
