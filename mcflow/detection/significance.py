"""The data's rank among its cyclic shifts. These keep the autocorrelation that shuffles destroy."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from theory import InputError
from theory.errors import Floats

# Rounding must not break a tie, as between the shifts of periodic data.
_SAME_SCORE, _SAME_TOP = 1e-5, 1e-8


def require_resolution(samples: int, shifts: int, level: float) -> None:
    least = math.ceil(1 / level - 1e-9)
    if samples < least:
        raise InputError(
            f"{samples} samples are too few for a p-value of {level:g}, which takes {least}"
        )
    if shifts + 1 < least:
        raise InputError(
            f"{shifts} shifts are too few for a p-value of {level:g}, which takes {least - 1}"
        )


def draw_shifts(samples: int, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """0 and then `count` others, or all there are.

    Any may be drawn, even the nearest: only so is the data exchangeable with its shifts.
    """
    return np.append(0, 1 + rng.choice(samples - 1, min(count, samples - 1), replace=False))


@dataclass(frozen=True)
class Significance:
    scores: Floats  # the data's, at each time
    critical: float  # a score above it is significant, allowing for the scan over time
    p_value: float

    @classmethod
    def of(cls, tops: Floats, level: float) -> Self:
        """`tops` is over (shift, time), with the data first."""
        size = np.abs(tops).max(axis=0)
        tops = tops / np.where(size > 0, size, 1)
        spread = tops.std(axis=0)
        scores = (tops - tops.mean(axis=0)) / np.where(spread > _SAME_TOP, spread, np.inf)
        rivals = np.sort(scores[1:].max(axis=1)) + _SAME_SCORE
        p_value = (1 + np.count_nonzero(rivals >= scores[0].max())) / len(tops)
        return cls(scores[0], rivals[-int(level * len(tops) + 1e-9)], p_value)

    @property
    def stands_out(self) -> NDArray[np.bool_]:
        return self.scores > self.critical
