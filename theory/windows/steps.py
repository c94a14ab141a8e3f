"""The timeline of an optimizer that takes whole steps. A window is its first and its last step.

While any mode oscillates, every step is looked at. After that θ_c is smooth, and only the steps on
either side of its turning points are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theory.dyson.family import Family
from theory.dyson.outlier import top_outlier
from theory.errors import Floats, InputError
from theory.setup.definition import Definition
from theory.setup.optimizer import Steps
from theory.setup.spectra import gaussian
from theory.windows.timeline import Timeline
from theory.windows.turning import FLAT, Points, Rows, turning_points

MAX_OSCILLATING = 200_000


def _neighbours(turns: Points) -> Points:
    steps = np.floor(np.exp(turns.x))
    return Points(
        np.repeat(turns.row, 2), np.column_stack([steps, steps + 1]).ravel(), np.repeat(turns.y, 2)
    )


@dataclass(frozen=True)
class StepTimeline(Timeline):
    """The spans start at the last step that is looked at singly. The knots' x is the step."""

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


def timeline(models: Sequence[Definition]) -> Timeline:
    """For models that differ only in their spectra and weight decay."""
    kind = StepTimeline if models[0].step_size else Timeline
    return kind(Family.of(models), np.array([_span(model) for model in models]))


def _span(model: Definition) -> tuple[float, float]:
    """Before the first time θ_c only falls, and after the last it is θ_c(∞) to rounding."""
    smallest, largest = model.spectrum.extremes()
    slowest = model.weight_decay + (
        0 if model.weight_decay and model.null_fraction else smallest**2
    )
    first, decays = 1 / (largest**2 + model.weight_decay), 40.0
    if model.init_scale and model.noise:
        # The initial weights and the fitted noise change places at times that this sets.
        ratio = model.init_scale * np.sqrt(model.gamma) / model.noise
        first = min(first, ratio / largest)
        decays += np.log1p(ratio * (largest + model.weight_decay / smallest))
    elif model.init_scale:
        decays = 750
    last = float(decays / slowest)
    if model.spectrum.reaches_zero and model.noise and not model.weight_decay:
        last = gaussian.LAST_TIME * (1 - model.momentum)
    if not isinstance(model.optimizer, Steps):
        return 1e-4 * first, last
    steps = model.optimizer.oscillating_steps(model.modes.singular_values**2 + model.weight_decay)
    if steps > MAX_OSCILLATING:
        raise InputError(
            f"the weights oscillate for {steps:.0f} steps, and windows are found for up to "
            f"{MAX_OSCILLATING}; lower step_size or momentum"
        )
    singly = max(np.ceil(steps), 64)
    return singly, last / model.optimizer.step_size + singly * decays / 20
