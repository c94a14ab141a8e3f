"""A cyclic shift joins the last targets to the first, which cuts their autocorrelation there.

So chance correlations with autocorrelated inputs are smaller in a shift than in the data, by a
share of about the memory over the samples. Left alone, that raises false alarms.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from theory.errors import Floats


def seam_factors(inputs: Floats, targets: Floats, shifts: NDArray[np.intp]) -> Floats:
    """The standard deviation of such a correlation in the data, over that in each shift."""
    samples = len(inputs)
    both = _autocorrelation(inputs) * _autocorrelation(targets)
    # From the first lag at which it is not positive, the estimate is only noise.
    both = both[: np.append(both > 0, False).argmin()]
    lags = np.arange(1, both.size + 1)
    variance = samples + 2 * both @ (samples - lags)
    # The seam parts min(lag, distance) of the pairs at each lag.
    lost = np.append(0, 2 * np.cumsum(np.cumsum(both[::-1])[::-1]))
    distances = np.minimum(shifts, samples - shifts)
    return np.sqrt(variance / (variance - lost[np.minimum(distances, both.size)]))


def _autocorrelation(table: Floats) -> Floats:
    """Of all columns together, from lag 1 to half the samples."""
    size, unit = fft.next_fast_len(2 * len(table)), np.abs(table).max()
    power = sum(np.abs(fft.rfft((column - column.mean()) / unit, size)) ** 2 for column in table.T)
    covariance = fft.irfft(power, size)
    return covariance[1 : len(table) // 2] / (covariance[0] or 1)
