"""Groups stored times into windows, bridging gaps where noise hides the outlier."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory.analysis.detectors import Sightings

Flags = NDArray[np.bool_]
Places = NDArray[np.intp]


class End(NamedTuple):
    last: Places  # the index of the window's outermost time
    shown: Flags  # false if the window may go on beyond the grid
    settled: Places  # no time from this index on can prolong the window


class Patience(NamedTuple):
    """How many misses end a window.

    Going outwards, sightings vote +1 and clear misses −1. The window ends at the running sum's
    peak, once the sum falls by `within_grid`, or by `at_grid_end` where the times run out.
    """

    within_grid: int
    at_grid_end: int
    near_miss: float  # the vote of a time at which the outlier is neither seen nor gone

    def end(self, found: Sightings, start: Places) -> End:
        """Returns the end of the window that holds the time index `start`."""
        seen, index = found.excess > 0, np.arange(size := found.excess.shape[-1])
        votes = np.select([seen, found.gone], [1, -1], self.near_miss)
        lead = np.cumsum(votes * (index >= start[..., None]), axis=-1)
        fall = np.maximum.accumulate(lead, axis=-1) - lead
        settled = np.where(fall >= self.within_grid, index, size).min(axis=-1)
        shown = (settled < size) | (fall[..., -1] >= self.at_grid_end)
        inside = seen & ((fall == 0) | ~shown[..., None]) & (index < settled[..., None])
        return End(np.where(inside, index, 0).max(axis=-1), shown, settled)

    def start(self, found: Sightings, start: Places) -> End:
        """Returns the beginning of the window that holds the time index `start`."""
        last = found.excess.shape[-1] - 1
        mirrored = self.end(found.at(np.arange(last, -1, -1)), last - start)
        return End(last - mirrored.last, mirrored.shown, last - mirrored.settled)

    def windows(self, found: Sightings) -> Places:
        """Returns the number of windows with a `sure` sighting."""
        sure = found.sure
        count, index = np.zeros(sure.shape[:-1], np.intp), np.arange(sure.shape[-1])
        while (more := sure.any(axis=-1)).any():
            count += more
            sure = sure & (index > self.end(found, sure.argmax(axis=-1)).settled[..., None])
        return count


def patience_of(dips: bool, times: int) -> Patience:
    """Returns the patience for `times` stored times. Without `dips`, one miss ends a window."""
    if not dips:
        return Patience(within_grid=1, at_grid_end=1, near_miss=-1)
    # The longest dip that chance makes grows as the logarithm of the number of times.
    return Patience(within_grid=math.ceil(math.log2(times)), at_grid_end=2, near_miss=-0.25)
