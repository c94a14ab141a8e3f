"""The inputs' and targets' autocorrelation ("memory"), and how it affects the test for a signal."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from theory.errors import Floats

# Chance alone may raise `Memory.length` to 1 + `_BY_CHANCE` / √samples. That margin is over five
# standard deviations if each table has one column.
_BY_CHANCE = 6
# The fewest effectively independent samples that the test accepts. A linear trend has about 5.
_FEWEST_STRETCHES = 20


@dataclass(frozen=True)
class Memory:
    samples: int
    products: Floats  # the inputs' autocorrelation times the targets', at lags 1 to samples / 2

    @classmethod
    def of(cls, inputs: Floats, targets: Floats) -> Self:
        return cls(len(inputs), _autocorrelation(inputs) * _autocorrelation(targets))

    @property
    def length(self) -> float:
        """How many consecutive samples are worth one independent sample, by Bartlett's formula."""
        return 1 + 2 * abs(self.products.sum())

    @property
    def by_chance(self) -> float:
        """The `length` that unrelated tables of independent samples seldom exceed by chance."""
        return 1 + _BY_CHANCE / np.sqrt(self.samples)

    @property
    def too_long(self) -> bool:
        return self.length > max(self.by_chance, self.samples / _FEWEST_STRETCHES)

    def seam_factors(self, shifts: NDArray[np.intp]) -> Floats:
        """Returns a factor for each cyclic shift, to make its null variance match the data's.

        A shift joins the last targets to the first, which cuts their autocorrelation there. Chance
        correlations with the inputs then vary less, which would cause false alarms if uncorrected.
        """
        # Keep the lags before the first product that is not positive. Later ones are only noise.
        both = self.products[: np.append(self.products > 0, False).argmin()]
        lags = np.arange(1, both.size + 1)
        variance = self.samples + 2 * both @ (self.samples - lags)
        # `lost[d]` is the variance lost in a shift by d. At each lag, the shift separates
        # min(lag, d) pairs of targets.
        lost = np.append(0, 2 * np.cumsum(np.cumsum(both[::-1])[::-1]))
        distances = np.minimum(shifts, self.samples - shifts)
        return np.sqrt(variance / (variance - lost[np.minimum(distances, both.size)]))


def may_be_drift(first: Floats, second: Floats) -> bool:
    """Returns whether two centred series may owe their correlation to a few slow swings.

    It is True if they are autocorrelated, and their squared correlation times the effective number
    of independent samples is small. This catches a trend that is too faint, or in too few columns,
    to show in a whole table's autocorrelation.
    """
    memory = Memory.of(first[:, None], second[:, None])
    shared = np.corrcoef(first, second)[0, 1] ** 2
    # Correlated series also share their chance autocorrelation, so raise the threshold by `shared`.
    # For identical series, this effect adds about 1 to `length`.
    remembers = memory.length > memory.by_chance + shared
    return remembers and shared * len(first) / memory.length < _FEWEST_STRETCHES


def _autocorrelation(table: Floats) -> Floats:
    """Returns the autocorrelation pooled over all columns, from lag 1 to half the samples."""
    size, unit = fft.next_fast_len(2 * len(table)), np.abs(table).max()
    power = sum(np.abs(fft.rfft((column - column.mean()) / unit, size)) ** 2 for column in table.T)
    covariance = fft.irfft(power, size)
    return covariance[1 : len(table) // 2] / (covariance[0] or 1)
