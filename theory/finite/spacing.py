"""Ratios of spacings at the top of a spectrum, and their law where there is no outlier.

At a regular edge the leading values are the Airy₁ process, up to a shift and a scale. So a ratio of
their spacings has one law for every model, as in Onatski's test for the number of factors
(Econometrica 77, 2009).
"""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.linalg import eigvalsh_tridiagonal

from theory.errors import Floats

SPAN = 8  # the number of values in one ratio
# The law is stored because solving takes a minute. A test compares it with the solver's.
LAW_FILE = Path(__file__).with_name("spacing_law.txt")

_ROUNDING = 1e-12  # a difference below this share of the largest value counts as rounding
# These are integration grids for the top ratio r₁, the spread λ₂ − λ₈, and an eigenvalue's height
# above λ₈. Spreads and heights are in units of N^(−1/6).
_RATIOS = np.linspace(0, 6, 601)
_SPREADS = np.linspace(0.5, 16, 63)[:, None]
_HEIGHTS = np.linspace(0, 6, 120) ** 2


def spacing_ratios(values: Floats) -> Floats:
    """Returns rⱼ = (λⱼ − λⱼ₊₁)/(λⱼ₊₁ − λⱼ₊₇) along the last axis, which gets shorter by 7.

    The values must be in descending order. Where all eight are equal, the ratio is 0.
    """
    count = values.shape[-1] - SPAN + 1
    upper, middle, lower = (values[..., k : k + count] for k in (0, 1, SPAN - 1))
    spread = np.maximum(middle - lower, _ROUNDING * np.abs(values[..., :1]))
    return (upper - middle) / np.where(spread == 0, 1, spread)


def ratio_quantile(level: float) -> float:
    """Returns the quantile of the top ratio r₁ at `level`, if there is no outlier."""
    return float(_quantiles()(-np.log1p(-level)))


@cache
def _quantiles() -> PchipInterpolator:
    ratios, tail = np.loadtxt(LAW_FILE).T
    return PchipInterpolator(-np.log(tail), ratios, extrapolate=False)


def solved_tail(draws: int, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Returns a grid of ratios, and the chance that r₁ of the GOE of size `n` exceeds each.

    The chance is the mean of `_conditional_tail` over the draws. A count could not resolve 1e-7.
    """
    total = np.zeros(_RATIOS.size)
    for _ in range(draws):
        # Dumitriu and Edelman's tridiagonal model of the GOE, scaled for the weight exp(−λ²/4).
        diagonal, beside = rng.normal(0, 2**0.5, n), np.sqrt(rng.chisquare(np.arange(n - 1, 0, -1)))
        total += _conditional_tail(eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf"))
    return _RATIOS, total / draws


def _conditional_tail(rising: Floats) -> Floats:
    """Returns the chance that r₁ exceeds each of `_RATIOS`, given most of a GOE's eigenvalues.

    λ₈, the eigenvalues below it, and the relative positions of λ₂ to λ₈ are held fixed. The joint
    density is integrated over the two free variables, r₁ and the spread s = λ₂ − λ₈.
    """
    rest, base, inner = rising[:-SPAN], rising[-SPAN], rising[-SPAN:-1]
    shares = (inner - base) / (inner[-1] - base)
    places = base + _HEIGHTS * rising.size ** (-1 / 6)
    field = CubicSpline(_HEIGHTS, np.log(places[:, None] - rest).sum(axis=1) - places**2 / 4)
    # The density has a factor s³⁴: one s for each of the 28 pairs of values, and s⁶ as Jacobian.
    of_spread = 34 * np.log(_SPREADS) + field(_SPREADS * shares).sum(axis=1, keepdims=True)
    of_top = field(np.minimum(_SPREADS * (1 + _RATIOS), _HEIGHTS[-1]))
    weight = np.exp(of_spread + of_top - (of_spread + of_top).max()).sum(axis=0)
    density = weight * (1 + _RATIOS[:, None] - shares).prod(axis=1)
    tail = cumulative_trapezoid(density[::-1], initial=0)[::-1]
    return np.asarray(tail / tail[0])
