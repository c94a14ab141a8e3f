"""A randomization test, which ranks the data among copies whose targets are rearranged.

Rearranging destroys any signal. Cyclic shifts preserve the autocorrelation, but not any link
between the sizes of a sample's input and target. Sign flips preserve that link, but cut the
autocorrelation. A signal must stand out among both kinds of copy. The test statistic is the "top
value": the largest eigenvalue or singular value of the learned weights.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mcflow.detection.flow import Rearrangement
from theory import InputError
from theory.errors import Floats

# Scores or top values this close count as ties. Shifts of periodic data tie, apart from rounding.
_SAME_SCORE, _SAME_TOP = 1e-5, 1e-8
_FEWEST_BLOCKS, _BLOCK_PER_MEMORY = 12, 20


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
    """Returns 0, followed by min(`count`, `samples` − 1) distinct random distances to shift by.

    Short distances are allowed too, since the data must be exchangeable with its shifted copies.
    """
    return np.append(0, 1 + rng.choice(samples - 1, min(count, samples - 1), replace=False))


def shifted(distances: NDArray[np.intp]) -> list[Rearrangement]:
    """Returns a cyclic shift for each distance d, which pairs input i with target i + d."""
    return [partial(np.roll, shift=-distance, axis=0) for distance in distances]


def draw_flips(
    samples: int, memory: float, count: int, rng: np.random.Generator
) -> list[Rearrangement]:
    """Returns `count` flips, each of which gives random signs to whole blocks of the targets.

    Blocks are much longer than `memory`, the autocorrelation length in samples. They are shortened
    if there would otherwise be too few blocks for the flips to differ from each other.
    """
    fewest = max(_FEWEST_BLOCKS, math.log2(count) + 5)
    blocks = min(round(max(samples / (1 + _BLOCK_PER_MEMORY * (memory - 1)), fewest)), samples)
    block = np.arange(samples) * blocks // samples

    def flipped(seed: int, targets: Floats) -> Floats:
        return targets * np.random.default_rng(seed).choice([-1.0, 1.0], blocks)[block, None]

    return [partial(flipped, seed) for seed in rng.integers(2**63, size=count)]


@dataclass(frozen=True)
class Significance:
    scores: Floats  # the z-score of the data's top value among the copies, at each time
    critical: float  # the threshold for a significant z-score, corrected for testing at many times
    p_value: float

    @classmethod
    def of(cls, tops: Floats, level: float) -> Self:
        """Returns the test of top values over (copy, time). Row 0 of `tops` is the real data."""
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
