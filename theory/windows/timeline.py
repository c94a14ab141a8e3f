"""Finds the windows of time with an outlier, the regime and the best stopping time.

A teacher of strength θ gives an outlier while θ exceeds the threshold θ_c(t). Such a stretch is a
window. The knots are θ_c's turning points and the first and last time. Between knots θ_c is
monotone, so it crosses θ at most once. All searches are in log t. Several models are searched
together, as a `Family`, and each is called a member.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize.elementwise import find_root

from theory.dyson.family import Family
from theory.dyson.outlier import threshold, top_outlier
from theory.errors import ConvergenceError, Floats
from theory.setup.definition import Setup
from theory.windows.turning import FLAT, Curves, Points, Rows, turning_points

REGIMES = ("weak", "transient", "strong", "reentrant")

_GRID_STEP = 0.2
_INSTANT = np.log(1e-150)  # added to the grid's first log t, to stand for t → 0⁺


def _just_inside(windows: list[list[tuple[float, float]]]) -> tuple[Rows, Floats]:
    """Returns two arrays: the index of θ, and log t, for a point just inside each window end.

    `windows` has a list of (start, stop) for each θ. Ends at t = 0 and t = ∞ are skipped.
    """
    rows = np.repeat(np.arange(len(windows)), [2 * len(own) for own in windows])
    ends = np.reshape([pair for own in windows for pair in own], (-1, 2))
    times = (ends * [1 + 1e-9, 1 - 1e-9]).ravel()
    real = (times > 0) & np.isfinite(times)
    return rows[real], np.log(times[real])


def regimes_of(seen: NDArray[np.bool_]) -> NDArray[np.str_]:
    """Returns the regime, given whether an outlier is `seen` at each time (the last axis)."""
    count = seen[..., 0] + (seen[..., 1:] & ~seen[..., :-1]).sum(axis=-1)
    return np.array(REGIMES)[np.where(count > 1, 3, count + seen[..., -1])]


def flow_times(model: Setup) -> tuple[float, float, float]:
    """Returns gradient flow's shortest time scale, its settling time, and `decays`.

    `decays` is the number of e-foldings that the slowest mode needs to settle.
    """
    smallest, largest = model.spectrum.extremes()
    slowest = model.weight_decay + (
        0 if model.weight_decay and model.null_fraction else smallest**2
    )
    first, decays = 1 / (largest**2 + model.weight_decay), 40.0
    if model.init_scale and model.noise:
        # This ratio sets when the label noise in the weights outgrows the initial weights.
        ratio = model.init_scale * np.sqrt(model.gamma) / model.noise
        first = min(first, ratio / largest)
        decays += np.log1p(ratio * (largest + model.weight_decay / smallest))
    elif model.init_scale:
        decays = 750
    last = float(decays / slowest)
    if model.no_limit and model.spectrum.reaches_zero:
        last = model.spectrum.last_time * (1 - model.momentum)
    elif model.no_limit:
        # Wait until the null modes' thermal noise is 10⁶ times the other terms in the weights.
        others = 1 + model.init_scale**2 + (model.noise / smallest) ** 2 / model.gamma
        last = max(last, min(1e12 * others / model.temperature, 1e300))
    return first, last, decays


@dataclass(frozen=True)
class Timeline:
    family: Family
    spans: Floats  # each row holds one member's two times from `span`

    @staticmethod
    def span(model: Setup) -> tuple[float, float]:
        """Returns the first and the last time to search.

        θ_c is decreasing before the first time. By the last time, θ_c has reached any finite limit.
        """
        first, last, _ = flow_times(model)
        return 1e-4 * first, last

    def _log_threshold_at(self, members: Rows, t: Floats) -> Floats:
        (theta_c,) = self.family.map(lambda *p: [threshold(*p)], members, t)
        return np.log(np.clip(theta_c, 1e-300, 1e300))

    def _log_threshold(self, members: Rows, log_t: Floats) -> Floats:
        return self._log_threshold_at(members, np.exp(log_t))

    def _grid(self, member: int) -> Floats:
        first, last = np.log(self.spans[member])
        return np.linspace(first, last, int((last - first) / _GRID_STEP) + 2)

    def _turns(self) -> Points:
        grids = [self._grid(member) for member in range(len(self.spans))]
        members = np.repeat(np.arange(len(grids)), [grid.size for grid in grids])
        return turning_points(self._log_threshold, members, np.concatenate(grids))

    @cached_property
    def knots(self) -> Points:
        """The points (log t, log θ_c) at t → 0⁺, at each turning point, and at the last time."""
        members = np.repeat(np.arange(len(self.spans)), 2)
        ends = (np.log(self.spans) + np.array([_INSTANT, 0])).ravel()
        return self._turns().merged(Points(members, ends, self._log_threshold(members, ends)))

    def levels(self, member: int) -> Floats:
        """Returns θ_c at the knots of one member."""
        levels = np.exp(self.knots.y[self.knots.row == member])
        return np.where(levels > 1e299, np.inf, np.where(levels < 1e-299, 0, levels))

    def regimes(self, member: int, theta: Floats) -> NDArray[np.str_]:
        return regimes_of(theta[..., None] > self.levels(member))

    def windows(self, theta: Floats) -> list[list[tuple[float, float]]]:
        """Returns the first member's windows at each θ."""
        fitting = theta[:, None] > self.levels(0)
        which, piece = np.nonzero(fitting[:, 1:] != fitting[:, :-1])
        crossings = self._crossings(theta[which], piece) if which.size else np.empty(0)
        result = []
        per_theta = np.split(crossings, np.searchsorted(which, np.arange(1, theta.size)))
        for fits, inner in zip(fitting, per_theta, strict=False):
            ends = [0.0] * int(fits[0]) + inner.tolist() + [np.inf] * int(fits[-1])
            result.append(list(zip(ends[::2], ends[1::2], strict=True)))
        return result

    def _crossings(self, theta: Floats, piece: Rows) -> Floats:
        # Rounding in exp and log could put log θ outside the bracket, so it is clipped.
        bounds = np.sort([self.knots.y[piece], self.knots.y[piece + 1]], axis=0)
        found = find_root(
            lambda x, target: self._log_threshold(np.zeros(x.shape, np.intp), x) - target,
            (self.knots.x[piece], self.knots.x[piece + 1]),
            args=(np.clip(np.log(np.maximum(theta, 1e-300)), *bounds),),
            tolerances={"xatol": 1e-13, "xrtol": 1e-15, "fatol": 2e-15},
        )
        if not found.success.all():
            raise ConvergenceError("the end of a window did not converge")
        return np.exp(found.x)

    def _overlap_curves(
        self, theta: Floats, windows: list[list[tuple[float, float]]]
    ) -> tuple[Curves, Rows, Floats]:
        def overlap(which: Rows, log_t: Floats) -> Floats:
            return self.family.map(top_outlier, 0, np.exp(log_t), theta[which])[1]

        grids = [self._grid_inside(own) for own in windows]
        which = np.repeat(np.arange(theta.size), [grid.size for grid in grids])
        return overlap, which, np.concatenate([[], *grids])

    def best_stop(self, theta: Floats) -> tuple[Floats, Floats]:
        """Returns for each θ the time of the first member's largest overlap, and that overlap."""
        windows = self.windows(theta)
        overlap, which, log_times = self._overlap_curves(theta, windows)
        # If very few modes set the bulk's edge, the overlap jumps at a window's end and can peak
        # there. So the points just inside the ends are candidates too.
        rows, inside = _just_inside(windows)
        peaks = turning_points(overlap, which, log_times).merged(
            Points(rows, inside, overlap(rows, inside))
        )
        every = np.arange(theta.size)
        at_start, at_end = (overlap(every, np.full(theta.size, x)) for x in self.knots.x[[0, -1]])
        times, best = np.where(at_start > 0, 0, np.nan), at_start
        for row, log_t, value in zip(*peaks, strict=True):
            if value > best[row] + FLAT:
                times[row], best[row] = np.exp(log_t), value
        growing = (at_end > 0) & (at_end >= best - FLAT)
        return np.where(growing, np.inf, times), np.where(growing, at_end, best)

    def _grid_inside(self, windows: list[tuple[float, float]]) -> Floats:
        grid, parts = self._grid(0), [np.empty(0)]
        for start, stop in windows:
            low, high = np.log(start) if start else grid[0], min(np.log(stop), grid[-1])
            parts.append(np.linspace(low, high, int(abs(high - low) / _GRID_STEP) + 16))
        return np.unique(np.concatenate(parts))
