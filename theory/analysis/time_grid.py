"""How closely a grid of times locates the best time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats

GRID_ENDS = ("at_first_time", "at_last_time")


class Bracket(NamedTuple):
    """The stored times on either side of the best one. A single peak lies between them."""

    low: Floats  # 0 if the best time is the first
    high: Floats  # inf if it is the last
    at_first_time: NDArray[np.bool_]  # the peak may lie before the grid; false if that starts at 0
    at_last_time: NDArray[np.bool_]  # the peak may lie after the grid; false if that ends at inf

    def columns(self, name: str) -> dict[str, Any]:
        """Returns the variables that go with the time called `name` in a result."""
        ends = {"at_first_time": self.at_first_time, "at_last_time": self.at_last_time}
        return {f"{name}_low": self.low, f"{name}_high": self.high, **ends}


def bracket(times: Floats, best: NDArray[np.intp], found: NDArray[np.bool_]) -> Bracket:
    """Returns the bracket of each index `best` into the rising `times`, or NaN if not `found`."""
    padded = np.r_[0, times, np.inf]
    return Bracket(
        np.where(found, padded[best], np.nan),
        np.where(found, padded[best + 2], np.nan),
        found & (best == 0) & (times[0] > 0),
        found & (best == times.size - 1) & (times[-1] < np.inf),
    )
