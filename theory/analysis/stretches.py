"""Groups the times with an outlier into windows, bridging gaps where noise hides it."""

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
    settled: Places  # the time index from which no further sighting can extend the window


class Patience(NamedTuple):
    """Sets how long an outlier must be missing before its window ends.

    A running score starts inside the window and moves outwards in time. It adds 1 where the outlier
    is seen and subtracts 1 where it is clearly absent. The window ends at the score's peak, once
    the score has dropped from it by `within_grid` points. If the stored times run out first, a drop
    of `at_grid_end` points is enough.
    """

    within_grid: int
    at_grid_end: int
    near_miss: float  # the score added where the outlier is neither seen nor clearly absent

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
        """Returns the number of windows that contain a time at which `found.sure` is true."""
        sure = found.sure
        count, index = np.zeros(sure.shape[:-1], np.intp), np.arange(sure.shape[-1])
        while (more := sure.any(axis=-1)).any():
            count += more
            sure = sure & (index > self.end(found, sure.argmax(axis=-1)).settled[..., None])
        return count


def patience_of(dips: bool, times: int) -> Patience:
    """Returns the `Patience` for a run with `times` stored times.

    `dips` says whether noise can briefly hide an outlier. If not, one miss ends a window.
    """
    if not dips:
        return Patience(within_grid=1, at_grid_end=1, near_miss=-1)
    # By chance, an outlier can be missed at a number of consecutive times that grows as log(times).
    return Patience(within_grid=math.ceil(math.log2(times)), at_grid_end=2, near_miss=-0.25)
