"""Which asymptotic law a sweep over n should follow at each θ or w and time, if any.

w is the scaled distance above the BBP threshold.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats
from theory.results.selection import CaseResults

BELOW, CRITICAL, ABOVE, CROSSOVER = range(4)
EXPONENTS = {
    "shift_exponent": np.array([2 / 3, 2 / 3, 1, np.nan]),
    "fluctuation_exponent": np.array([2 / 3, 2 / 3, 1 / 2, np.nan]),
    "overlap_exponent": np.array([1, 1 / 3, 0, np.nan]),
}
# A point is CRITICAL if |w| < _AT_THRESHOLD, which changes the exponents by less than 0.01. It is
# BELOW or ABOVE the threshold if |w| > _CLEAR.
_AT_THRESHOLD, _CLEAR = 0.03, 2.0
# With no theory, a point whose overlap decays as N^−a is BELOW if a > _FADING, and is ABOVE if
# |a| < _STEADY.
_FADING, _STEADY = 0.8, 0.05


class Regimes(NamedTuple):
    kind: NDArray[np.intp]  # BELOW, CRITICAL, ABOVE or CROSSOVER, over (theta or w, time)
    correction: Floats  # the leading correction's relative size, over (n, theta or w, time)


def regimes(cases: Sequence[CaseResults], overlaps: Floats) -> Regimes:
    """Returns each point's regime. `overlaps` are mean overlaps over (n, theta or w, time)."""
    model, (kind, correction) = cases[0].model, _with_light_tails(cases, overlaps)
    return Regimes(
        np.where(model.setup.has_heavy_tails & (cases[0].times > 0), CROSSOVER, kind), correction
    )


def _with_light_tails(cases: Sequence[CaseResults], overlaps: Floats) -> Regimes:
    first, eps = cases[0], np.array([case.n for case in cases])[:, None, None] ** (-1 / 3)
    if not first.setup.has_closed_form:  # with no theory, judge by how the overlap decays with n
        with np.errstate(divide="ignore", invalid="ignore"):
            decay = np.log(overlaps[0] / overlaps[-1]) / np.log(cases[-1].n / first.n)
        kind = np.select([decay > _FADING, abs(decay) < _STEADY], [BELOW, ABOVE], CROSSOVER)
        return Regimes(kind, np.where(kind == ABOVE, eps**3, eps))
    lawless = np.any([case.limit.nearly_symmetric(case.times, case.n) for case in cases], axis=0)
    if first.grid.name == "w":
        w = first.grid.to_numpy()[:, None] + np.zeros(first.times.size)
        held = np.isfinite(w)
        kind = np.where(lawless, CROSSOVER, np.where(held, CRITICAL, BELOW))
        return Regimes(kind, eps * np.hypot(1, np.where(held, w, 0)))
    with np.errstate(invalid="ignore"):
        w = np.array([case.model.w(case.theta, case.times, case.n) for case in cases])
    w = np.where(np.isnan(w), -np.inf, w)
    kind = np.select(
        [(abs(w) < _AT_THRESHOLD).all(axis=0), (w < -_CLEAR).all(axis=0), (w > _CLEAR).all(axis=0)],
        [CRITICAL, BELOW, ABOVE],
        CROSSOVER,
    )
    kind = np.where(lawless & (kind != ABOVE), CROSSOVER, kind)
    away = eps + 1 / np.maximum(abs(w), _CLEAR)
    return Regimes(kind, np.select([kind == BELOW, kind == ABOVE], [away, away**3], eps))
