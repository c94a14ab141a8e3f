"""The local extrema of many smooth curves at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize.elementwise import find_minimum

from theory.errors import ConvergenceError, Floats

Rows = NDArray[np.intp]
Curves = Callable[[Rows, Floats], Floats]

# A change smaller than this counts as rounding error. The curves are assumed to be of order 1.
FLAT = 1e-13


class Points(NamedTuple):
    """Points on several curves, ordered by curve and then by x."""

    row: Rows
    x: Floats
    y: Floats

    def merged(self, other: "Points") -> "Points":
        row, x, y = (np.concatenate(pair) for pair in zip(self, other, strict=True))
        order = np.lexsort((x, row))
        return Points(row[order], x[order], y[order])

    def where(self, chosen: NDArray[np.bool_] | Rows) -> "Points":
        return Points(self.row[chosen], self.x[chosen], self.y[chosen])


def turning_points(curves: Curves, row: Rows, x: Floats) -> Points:
    """Returns the local minima and maxima of `curves`, searching from a grid.

    The grid's point i is at `x[i]` on the curve `row[i]`. The grid must be sorted by curve and then
    by x, and be fine enough to resolve the slopes.
    """
    points = Points(row, x, curves(row, x))
    for _ in range(4):
        points = _refine_shoulders(curves, points)
    row, x, y = points
    rise = np.diff(y)
    moving = np.flatnonzero((np.abs(rise) > FLAT) & (row[1:] == row[:-1]))
    before, after = moving[:-1], moving[1:]
    turns = (row[before] == row[after]) & (rise[before] * rise[after] < 0)
    before, after = before[turns], after[turns]
    if not before.size:
        return points.where(before)
    sign = np.sign(rise[after])
    middle = [
        a + 1 + np.argmin(s * y[a + 1 : b + 1]) for a, b, s in zip(before, after, sign, strict=True)
    ]
    found = find_minimum(
        lambda x, row, sign: sign * curves(row.astype(np.intp), x),
        (x[before], x[middle], x[after + 1]),
        args=(row[before].astype(float), sign),
        tolerances={"xatol": 1e-8, "xrtol": 0, "fatol": 1e-16, "frtol": 1e-16},
    )
    # Status −1 means that the bracket is flat to within rounding. Its middle point is then used.
    if not np.isin(found.status, (0, -1)).all():
        raise ConvergenceError("a search for an extremum in time did not converge")
    return Points(
        row[before],
        np.where(found.success, found.x, x[middle]),
        np.where(found.success, sign * found.f_x, y[middle]),
    )


def _refine_shoulders(curves: Curves, points: Points) -> Points:
    """Returns `points` with more points added where the slope is close to 0.

    A minimum and a maximum could otherwise both lie unseen between two neighbouring points.
    """
    row, x, y = points
    width = np.where(row[1:] == row[:-1], np.diff(x), np.nan)
    slope = np.diff(y) / width
    left, here, right = (np.abs(part) for part in (slope[:-2], slope[1:-1], slope[2:]))
    shoulder = (here <= np.minimum(left, right)) & (3 * here < left + right)
    shoulder &= (slope[:-2] * slope[2:] > 0) & (np.minimum(left, right) * width[1:-1] > 100 * FLAT)
    cells = np.unique(np.flatnonzero(shoulder)[:, None] + np.arange(3))
    if not cells.size:
        return points
    new = (x[cells, None] + width[cells, None] * np.arange(1, 5) / 5).ravel()
    rows = np.repeat(row[cells], 4)
    return points.merged(Points(rows, new, curves(rows, new)))
