"""Finds the windows of time with an outlier, for an optimizer that takes whole steps.

A window is given by its first and last step. While any mode oscillates, the outlier's threshold θ_c
is evaluated at every step. After that θ_c is smooth, and only the steps beside its extrema matter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from theory.dyson.outlier import top_outlier
from theory.errors import Floats, InputError
from theory.setup.definition import Setup
from theory.setup.optimizer import Steps
from theory.windows.timeline import Timeline, flow_times
from theory.windows.turning import FLAT, Points, Rows, turning_points

MAX_OSCILLATING = 200_000


def _neighbours(turns: Points) -> Points:
    steps = np.floor(np.exp(turns.x))
    return Points(
        np.repeat(turns.row, 2), np.column_stack([steps, steps + 1]).ravel(), np.repeat(turns.y, 2)
    )


@dataclass(frozen=True)
class StepTimeline(Timeline):
    """A timeline in whole steps: `knots.x` holds steps, not log t.

    `span` returns two step counts. θ_c is evaluated at every step up to the first count, and on a
    coarse grid from there to the second.
    """

    @staticmethod
    def span(model: Setup) -> tuple[float, float]:
        optimizer, (_, last, decays) = cast(Steps, model.optimizer), flow_times(model)
        steps = optimizer.oscillating_steps(model.modes.singular_values**2 + model.weight_decay)
        if steps > MAX_OSCILLATING:
            raise InputError(
                f"the weights oscillate for {steps:.0f} steps, and windows are found for up to "
                f"{MAX_OSCILLATING}; lower step_size or momentum"
            )
        singly = max(np.ceil(steps), 64)
        return singly, last / optimizer.step_size + singly * decays / 20

    def _candidates(self, member: int, turns: Points, row: int) -> Floats:
        first, last = self.spans[member]
        return np.unique([*np.arange(first + 1), *turns.x[turns.row == row], np.ceil(last)])

    @cached_property
    def knots(self) -> Points:
        turns, knots = _neighbours(self._turns()), []
        for member in range(len(self.spans)):
            steps = self._candidates(member, turns, member)
            members = np.full(steps.size, member)
            levels = self._log_threshold_at(members, steps)
            rise = np.diff(levels)
            moving = np.flatnonzero(np.abs(rise) > FLAT)
            turning = moving[1:][rise[moving[1:]] * rise[moving[:-1]] < 0]
            knots.append(Points(members, steps, levels).where(np.r_[0, turning, steps.size - 1]))
        return Points(*(np.concatenate(column) for column in zip(*knots, strict=True)))

    def _crossings(self, theta: Floats, piece: Rows) -> Floats:
        opening = self.knots.y[piece] > self.knots.y[piece + 1]
        outside, inside = self.knots.x[piece + ~opening], self.knots.x[piece + opening]
        while True:
            middle = np.floor((outside + inside) / 2)
            if ((middle == outside) | (middle == inside)).all():
                return inside
            fits = theta > np.exp(self._log_threshold_at(np.zeros_like(piece), middle))
            outside, inside = np.where(fits, outside, middle), np.where(fits, middle, inside)

    def best_stop(self, theta: Floats) -> tuple[Floats, Floats]:
        first, windows = self.spans[0, 0], self.windows(theta)
        smooth = [[(max(a - 1, first), b + 1) for a, b in own if b >= first] for own in windows]
        peaks = _neighbours(turning_points(*self._overlap_curves(theta, smooth)))
        times, best = np.empty((2, theta.size))
        for row, strength in enumerate(theta):
            ends = np.ravel(windows[row])
            steps = np.union1d(self._candidates(0, peaks, row), ends[np.isfinite(ends)])
            overlaps = self.family.map(top_outlier, 0, steps, strength)[1]
            best[row] = overlaps.max()
            growing = overlaps[-1] >= best[row] - FLAT
            times[row] = (
                np.nan if best[row] == 0 else np.inf if growing else steps[overlaps.argmax()]
            )
        return times, best
