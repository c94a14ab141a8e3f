"""The spacing ratio's law, against counted draws and against its own table."""

import numpy as np
from numpy.testing import assert_allclose

from theory.finite.spacing import ratio_quantile, solved_tail, spacing_ratios


def test_the_ratios_are_those_of_the_formula():
    x = -np.sort(-np.random.default_rng(0).standard_normal((3, 11)))
    wanted = [[(row[j] - row[j + 1]) / (row[j + 1] - row[j + 7]) for j in range(4)] for row in x]
    assert_allclose(spacing_ratios(x), wanted)
    assert_allclose(spacing_ratios(1e-200 * (x - 9)), wanted)


def test_rounding_makes_no_gap():
    assert not spacing_ratios(np.zeros(9)).any()
    first, second = spacing_ratios(np.array([1, 1e-16, *[0] * 7]))
    assert second < 1e-3 < 1e6 < first < np.inf


def test_the_solver_gives_the_share_of_counted_draws():
    rng, n, draws, bars = np.random.default_rng(1), 16, 20_000, np.array([0.2, 0.4, 0.6])
    a, b = rng.standard_normal((2, draws, n, n))
    solved = np.interp(bars, *solved_tail(150, n, rng))

    def errors_off(matrices):
        ratios = spacing_ratios(np.linalg.eigvalsh(matrices)[:, ::-1])[:, :1]
        return abs((ratios > bars).mean(axis=0) - solved) / np.sqrt(solved / len(matrices))

    assert errors_off(a + a.mT).max() < 4
    assert errors_off((a + a.mT + 1j * (b - b.mT))[:5000]).max() > 4


def test_the_table_is_the_solvers_law():
    ratios, tail = solved_tail(60, 500, np.random.default_rng(2))
    for chance in (0.5, 1e-2, 1e-4, 1e-7):
        assert_allclose(ratio_quantile(1 - chance), np.interp(-chance, -tail, ratios), rtol=0.05)
