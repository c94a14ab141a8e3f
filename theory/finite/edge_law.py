"""The universal law of the scaled top eigenvalue x, near the threshold where an outlier appears.

w is the teacher's scaled distance above that threshold, and Q is the top eigenvector's scaled
overlap with the teacher. The distribution function P(x, w) solves P_x + 2 P_ww − (x − w²) P_w = 0
(Bloemendal and Virág, arXiv:1011.1877, whose w has the other sign).

The solver integrates from large x downwards. It writes w as a linear function of cot a, and uses
Chebyshev points in the angle a. So the grid includes w = −∞, where the law is Tracy–Widom.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from theory.errors import ConvergenceError, Floats, checked_array, checked_number

# The moments are stored because solving takes a second. A test compares them with the solver's.
MOMENTS_FILE = Path(__file__).with_name("edge_moments.txt")

_DEGREE = 208
# The grid is w = `_CENTRE` + `_STRETCH` cot a. It is dense near √`_X_START`, where P is steepest.
_CENTRE, _STRETCH = 5.0, 2.5
_X_START, _X_STOP, _X_STEP = 56.0, -10.0, 0.02
# Above this w, expansions in 1/w replace the solution. The mean of x would come within 6 standard
# deviations of `_X_START`, and then the solver's Gaussian guess for P at `_X_START` is too rough.
_W_MAX = 5.0
# The equation does not give Q's skewness, so `scripts/check.py skewness` measured it to about 0.1
# at each w listed. At w = −∞, Q is χ²₁. At larger w than listed, the skewness turns negative and
# depends on N.
SKEWED_AT = np.array([-np.inf, -16, -8, -4, -2, -1, -0.5, 0, 0.25])
_OVERLAP_SKEWNESS = (np.sqrt(8), 2.81, 2.71, 2.48, 1.99, 1.49, 1.15, 0.76, 0.55)


class EdgeMoments(NamedTuple):
    """The moments of x and of the scaled overlap Q. Some have their growth in w subtracted."""

    w: Floats
    shift: Floats  # E x − w² for w > 0, and E x otherwise
    excess_variance: Floats  # Var x − 4w for w > 0, and Var x otherwise
    skewness: Floats
    excess_kurtosis: Floats
    excess_overlap: Floats  # E Q − 2w for w > 0, and E Q otherwise
    tail_overlap: Floats  # w² E Q, for w ≤ 0

    @property
    def mean(self) -> Floats:
        return self.shift + np.maximum(self.w, 0) ** 2

    @property
    def mean_overlap(self) -> Floats:
        return self.excess_overlap + 2 * np.maximum(self.w, 0)

    @property
    def overlap_shape(self) -> Floats:
        """The shape parameter of a gamma distribution for Q, which is about (E Q)²/Var Q.

        It matches two limits: Q is χ²₁ as w → −∞, and Var Q → 2/w as w → ∞.
        """
        return 0.5 + self.mean_overlap / 2 + self.mean_overlap**3 / 4

    @property
    def overlap_skewness(self) -> Floats:
        """The skewness of Q, or NaN for w beyond the last of `SKEWED_AT`."""
        return np.interp(-_node(self.w), -_node(SKEWED_AT), _OVERLAP_SKEWNESS, right=np.nan)


def _node(w: Floats) -> Floats:
    return 2 * np.arctan2(_STRETCH, w - _CENTRE) / np.pi - 1


def _minus_w2_by_w(angle: Floats) -> Floats:
    """Returns −w² da/dw, which stays finite as w → ±∞."""
    return (_CENTRE * np.sin(angle) + _STRETCH * np.cos(angle)) ** 2 / _STRETCH


@cache
def _solution() -> tuple[Floats, Floats]:
    """Returns x, and the Chebyshev coefficients of P at each x."""
    from scipy.integrate import solve_ivp

    nodes = chebyshev.chebpts2(_DEGREE + 1)
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, _DEGREE))
    slopes = chebyshev.chebvander(nodes, _DEGREE - 1) @ chebyshev.chebder(to_series) * 2 / np.pi
    angle = (nodes + 1) * np.pi / 2
    by_w = -(np.sin(angle) ** 2 / _STRETCH)[:, None] * slopes
    # Drop the first node, which is w = +∞, where P = 0.
    fixed = (_minus_w2_by_w(angle)[:, None] * slopes - 2 * by_w @ by_w)[1:, 1:].copy()
    by_w = by_w[1:, 1:].copy()
    w = np.maximum(_CENTRE + _STRETCH / np.tan(angle[1:]), 1e-9)
    x = np.linspace(_X_START, _X_STOP, round((_X_START - _X_STOP) / _X_STEP) + 1)
    marched = solve_ivp(
        lambda x, p: fixed @ p + x * (by_w @ p),
        (_X_START, _X_STOP),
        ndtr((_X_START - w**2) / np.sqrt(4 * w)),
        method="Radau",  # BDF is unstable here: the operator has nearly imaginary eigenvalues
        t_eval=x,
        jac=lambda x, _: fixed + x * by_w,
        rtol=1e-8,
        atol=1e-8,
    )
    if not marched.success:
        raise ConvergenceError(f"the edge law did not converge: {marched.message}")
    return x[::-1], to_series[:, 1:] @ marched.y[:, ::-1]


def solved_moments() -> Floats:
    """Solves the equation, and returns the Chebyshev series of E xᵏ over w, for k = 1 to 4."""
    from scipy.integrate import simpson

    x, series = _solution()
    # Integrate by parts to get E xᵏ from 1 − P, which is small where xᵏ is large.
    above = np.eye(_DEGREE + 1, 1) - series
    raw = np.stack([simpson(k * x ** (k - 1) * above, x=x) for k in range(1, 5)], axis=1)
    raw[0] += _X_STOP ** np.arange(1, 5)
    return raw


@cache
def _stored_moments() -> Floats:
    return np.loadtxt(MOMENTS_FILE)


def moments(w: ArrayLike) -> EdgeMoments:
    w = np.asarray(w, float)
    near = np.minimum(w, _W_MAX)
    raw, node, above = _stored_moments(), _node(near), np.maximum(near, 0)
    m1, m2, m3, m4 = chebyshev.chebval(node, raw)
    variance = m2 - m1**2
    third = m3 - 3 * m1 * m2 + 2 * m1**3
    fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    fall = -chebyshev.chebval(node, chebyshev.chebder(raw[:, 0])) * 2 / np.pi
    angle = (node + 1) * np.pi / 2
    far = _W_MAX / np.maximum(w, _W_MAX)

    def continued(value: Floats, lead: float, power: float) -> Floats:
        """Returns `value`, extended beyond `_W_MAX` as (lead + constant/w³) / w^power."""
        first = lead / _W_MAX**power
        return np.where(far < 1, (first + (value - first) * far**3) * far**power, value)

    return EdgeMoments(
        w,
        continued(m1 - above**2, 0.5, 1),
        continued(variance - 4 * above, -1.5, 2),
        continued(third / variance**1.5, 1, 1.5),
        continued(fourth / variance**2 - 3, 0, 3),
        continued(fall * np.sin(angle) ** 2 / _STRETCH - 2 * above, -0.5, 2),
        fall * _minus_w2_by_w(angle),
    )


@dataclass(frozen=True)
class EdgeLaw:
    """The law of x at `w`. The default is Tracy–Widom (β = 1), and w = 0 is the critical law.

    >>> round(EdgeLaw().mean, 6), round(EdgeLaw(0).mean_overlap, 3)
    (-1.206534, 0.848)
    """

    w: float = -np.inf

    def __post_init__(self) -> None:
        checked_number("w", self.w, -np.inf, 1e100)

    @property
    def mean(self) -> float:
        return float(moments(self.w).mean)

    @property
    def variance(self) -> float:
        return float(moments(self.w).excess_variance + 4 * max(self.w, 0))

    @property
    def std(self) -> float:
        return float(np.sqrt(self.variance))

    @property
    def skewness(self) -> float:
        return float(moments(self.w).skewness)

    @property
    def excess_kurtosis(self) -> float:
        return float(moments(self.w).excess_kurtosis)

    @property
    def mean_overlap(self) -> float:
        """The mean scaled overlap E Q, which equals d(E x)/dw."""
        return float(moments(self.w).mean_overlap)

    def pdf(self, x: ArrayLike) -> Floats:
        """Returns the density of x, which is the slope of `cdf`.

        It is 0 in the tails beyond a probability of about 2e-8, which are not resolved.

        >>> round(float(EdgeLaw().pdf(-1.2)), 3)
        0.315
        """
        from scipy.interpolate import CubicSpline

        points, scores = self._table
        x = checked_array("x", x)
        score, inner = CubicSpline(points, scores), np.clip(x, points[0], points[-1])
        density = np.exp(-(score(inner) ** 2) / 2) / np.sqrt(2 * np.pi) * score(inner, 1)
        return np.where(x == inner, density, 0)[()]

    def cdf(self, x: ArrayLike) -> Floats:
        """Returns the probability that the scaled top eigenvalue is at most x."""
        from scipy.interpolate import CubicSpline

        points, scores = self._table
        x = checked_array("x", x)
        inner = ndtr(CubicSpline(points, scores)(np.clip(x, points[0], points[-1])))
        return np.where(x < points[0], 0, np.where(x > points[-1], 1, inner))[()]

    def quantile(self, p: ArrayLike) -> Floats:
        """Returns the quantile at `p`, which must be in the resolved range, 1e-7 to 1 − 1e-7."""
        from scipy.interpolate import CubicSpline

        points, scores = self._table
        return CubicSpline(scores, points)(ndtri(checked_array("p", p, 1e-7, 1 - 1e-7)))[()]

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """Returns points x and their normal scores Φ⁻¹(P), which are nearly linear in x."""
        if self.w > _W_MAX:
            near = EdgeLaw(_W_MAX)
            points, scores = near._table
            bend = ((points - near.mean) / near.std - scores) * (_W_MAX / self.w) ** 1.5
            return self.mean + self.std * (scores + bend), scores
        x, series = _solution()
        p = chebyshev.chebvander(_node(np.array(self.w)), _DEGREE)[0] @ series
        start, stop = np.flatnonzero(p < 2e-8)[-1], np.argmax(np.append(p, 1) > 1 - 2e-8)
        return x[start + 1 : stop : 2], ndtri(p[start + 1 : stop : 2])
