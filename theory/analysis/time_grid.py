"""Brackets the best time to stop, which is known only on a grid of stored times."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats

GRID_ENDS = ("at_first_time", "at_last_time")


class Bracket(NamedTuple):
    """The stored times just before and after the best one. A single peak must lie between them."""

    low: Floats  # 0 if the best time is the first
    high: Floats  # inf if it is the last
    # Whether the best time is the first or the last, so that the peak may lie beyond the grid.
    # A first time of 0 or a last time of inf does not count.
    at_first_time: NDArray[np.bool_]
    at_last_time: NDArray[np.bool_]

    def columns(self, name: str) -> dict[str, Any]:
        """Returns the four fields as result columns, with `name` prefixed to `low` and `high`."""
        ends = {"at_first_time": self.at_first_time, "at_last_time": self.at_last_time}
        return {f"{name}_low": self.low, f"{name}_high": self.high, **ends}


def bracket(times: Floats, best: NDArray[np.intp], found: NDArray[np.bool_]) -> Bracket:
    """Returns the neighbours of `times[best]`, or NaN where not `found`. `times` must be sorted."""
    padded = np.r_[0, times, np.inf]
    return Bracket(
        np.where(found, padded[best], np.nan),
        np.where(found, padded[best + 2], np.nan),
        found & (best == 0) & (times[0] > 0),
        found & (best == times.size - 1) & (times[-1] < np.inf),
    )
