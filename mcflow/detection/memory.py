"""The autocorrelation ("memory") of the inputs and targets, and its effect on the test."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from theory.errors import Floats

_BY_CHANCE = 6  # about four standard deviations, for a single pair of columns
_FEWEST_STRETCHES = 20  # of independent data; a straight trend of any length has about 5


@dataclass(frozen=True)
class Memory:
    samples: int
    products: Floats  # of the two tables' autocorrelations, from lag 1 to half the samples

    @classmethod
    def of(cls, inputs: Floats, targets: Floats) -> Self:
        return cls(len(inputs), _autocorrelation(inputs) * _autocorrelation(targets))

    @property
    def length(self) -> float:
        """The number of samples that count as one in a correlation, by Bartlett's formula."""
        return 1 + 2 * abs(self.products.sum())

    @property
    def by_chance(self) -> float:
        """The `length` that unrelated tables of independent samples seldom exceed by chance."""
        return 1 + _BY_CHANCE / np.sqrt(self.samples)

    @property
    def too_long(self) -> bool:
        return self.length > max(self.by_chance, self.samples / _FEWEST_STRETCHES)

    def seam_factors(self, shifts: NDArray[np.intp]) -> Floats:
        """Returns the spread of a chance correlation in the data, divided by that in each shift.

        A cyclic shift joins the last targets to the first, which cuts their autocorrelation there.
        So chance correlations are smaller in a shift, which would raise false alarms.
        """
        # From the first lag at which it is not positive, the estimate is only noise.
        both = self.products[: np.append(self.products > 0, False).argmin()]
        lags = np.arange(1, both.size + 1)
        variance = self.samples + 2 * both @ (self.samples - lags)
        # At each lag, the join breaks min(lag, distance) pairs of samples.
        lost = np.append(0, 2 * np.cumsum(np.cumsum(both[::-1])[::-1]))
        distances = np.minimum(shifts, self.samples - shifts)
        return np.sqrt(variance / (variance - lost[np.minimum(distances, both.size)]))


def may_be_drift(first: Floats, second: Floats) -> bool:
    """Returns whether two centred series may owe their correlation to a few slow swings.

    This finds a trend that is too faint, or in too few columns, to show in a whole table's memory.
    The squared correlation is the share of the independent stretches that count as evidence.
    """
    memory = Memory.of(first[:, None], second[:, None])
    shared = np.corrcoef(first, second)[0, 1] ** 2
    # Series that are alike share their chance autocorrelation too, which adds up to about 1.
    remembers = memory.length > memory.by_chance + shared
    return remembers and shared * len(first) / memory.length < _FEWEST_STRETCHES


def _autocorrelation(table: Floats) -> Floats:
    """Returns the autocorrelation pooled over all columns, from lag 1 to half the samples."""
    size, unit = fft.next_fast_len(2 * len(table)), np.abs(table).max()
    power = sum(np.abs(fft.rfft((column - column.mean()) / unit, size)) ** 2 for column in table.T)
    covariance = fft.irfft(power, size)
    return covariance[1 : len(table) // 2] / (covariance[0] or 1)
