"""Where the outlier appears along a grid of θ or of time, from the overlap's moments alone.

For the overlap q, the ratio ⟨q²⟩/⟨q⟩² is 3 in the bulk and 1 for an outlier. The point where it
crosses a fixed level tends to the transition as N^(−1/3). The scaling variable w is the distance
above the BBP threshold, in units of the transition's width.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory.analysis.extrapolation import FEWEST_SIZES, Extrapolation, extrapolate
from theory.analysis.resampling import standard_errors
from theory.errors import Floats

# The ratio that defines a crossing. It is reached near w = 0, so little is left to extrapolate,
# even at late times, where w is far from linear along the grid.
_LEVEL = 1.6
# The grid is fine enough if the ratios at both points around a crossing lie between _DETACHED and
# _MERGED, or if both are below _NEAR.
_DETACHED, _MERGED, _NEAR = 1.05, 2.8, 2.3
_SLOPE = 0.5  # roughly |d ratio / dw| where the ratio equals _LEVEL

_ONE_SIDED = "the grid does not reach both sides of the transition"
_COARSE = "the grid is too coarse at the transition"
_NOISY = "the realizations are too few to keep the transition within the grid"


class Passage(NamedTuple):
    points: NDArray[np.intp]  # indices of the grid, from the bulk's side to the outlier's
    centre: float
    opens: bool


def passages(x: Floats, ratio: Floats) -> list[Passage]:
    """Returns each place along the grid `x` where `ratio` crosses `_LEVEL` by more than noise.

    `ratio` is over (bootstrap sample, grid point), and sample 0 is the data.
    """
    distance = np.log(ratio / _LEVEL)
    clear = np.flatnonzero(np.abs(distance[0]) > 2 * standard_errors(distance.T))
    steps = [(a, b) for a, b in pairwise(clear.tolist()) if distance[0, a] * distance[0, b] < 0]
    between = [(b + a) // 2 for (_, b), (a, _) in pairwise(steps)]
    found = []
    for (a, b), (low, high) in zip(steps, pairwise([0, *between, x.size - 1]), strict=False):
        points, opens = np.arange(low, high + 1), bool(distance[0, a] > 0)
        found.append(Passage(points if opens else points[::-1], (x[a] + x[b]) / 2, opens))
    return found


class Transition(NamedTuple):
    line: Extrapolation | None  # None if too few sizes are left
    left_out: dict[str, list[int]]  # the sizes that show no crossing, by reason


def transition(sizes: Floats, x: Floats, ratio: Floats) -> Transition:
    """Returns the crossing extrapolated to N = ∞, from the sizes that show one.

    The grid `x` is over (n, point), and `ratio` over (n, bootstrap sample, point). The points must
    run from the side with no outlier to the side with one.
    """
    samples, doubts, widths, reasons = zip(*map(_crossing, x, ratio), strict=True)
    errors = np.hypot(standard_errors(np.array(samples)), doubts)
    used = np.isfinite(errors)
    left_out: dict[str, list[int]] = {}
    for k in np.flatnonzero(~used):
        left_out.setdefault(reasons[k] or _NOISY, []).append(int(sizes[k]))
    if used.sum() < FEWEST_SIZES:
        return Transition(None, left_out)
    eps = sizes[used] ** (-1 / 3)
    width = np.median(np.array(widths)[used] / eps) * eps
    terms, corrections = np.c_[eps**0, eps], np.c_[width * eps, width * eps**2]
    line = extrapolate(sizes[used], np.array(samples)[used, 0], errors[used], terms, corrections)
    return Transition(line, left_out)


def _crossing(x: Floats, ratio: Floats) -> tuple[Floats, float, float, str]:
    """Returns (crossing in each bootstrap sample, interpolation error, transition width, reason).

    If the grid does not show the crossing, the numbers are NaN and the reason says why.
    """
    known = np.isfinite(x) & np.isfinite(ratio[0])
    x, ratio, unresolved = x[known], ratio[:, known], (np.full(len(ratio), np.nan), np.nan, np.nan)
    above = ratio[0] > _LEVEL
    if x.size < 2 or not above[0] or above[-1]:
        return *unresolved, _ONE_SIDED
    i = int(above.sum()) - 1
    if ratio[0, i] > (_MERGED if ratio[0, i + 1] > _DETACHED else _NEAR):
        return *unresolved, _COARSE
    # The ratio and log(ratio − 1) bend opposite ways, so the crossings of the two are averaged.
    straight = _first_point_plus_length_above(x, ratio - _LEVEL)
    curved = _first_point_plus_length_above(x, np.log(np.maximum(ratio - 1, 1e-9) / (_LEVEL - 1)))
    # Take the slope between points far from _LEVEL, since neighbours may differ only by noise.
    high = np.flatnonzero(ratio[0, : i + 1] > _LEVEL + 0.2).max(initial=0)
    low = i + 1 + np.flatnonzero(np.append(ratio[0, i + 1 : -1], 0) < _LEVEL - 0.2)[0]
    width = _SLOPE * abs(x[low] - x[high]) / (ratio[0, high] - ratio[0, low])
    inside = (ratio[:, 0] > _LEVEL) & (ratio[:, -1] < _LEVEL)
    return (
        np.where(inside, (straight + curved) / 2, np.nan),
        abs(straight[0] - curved[0]) / 2,
        width,
        "",
    )


def _first_point_plus_length_above(x: Floats, y: Floats) -> Floats:
    """Returns the x at which each falling row of `y` crosses 0.

    It is x[0] plus the total length over which y > 0. That is unbiased even if noise makes the row
    cross several times.
    """
    left, right = y[:, :-1], y[:, 1:]
    total = np.maximum(np.abs(left) + np.abs(right), 1e-300)
    return x[0] + (np.maximum(left, 0) + np.maximum(right, 0)) / total @ np.diff(x)
