"""Reading a dataset's variable one case (one point of the parameter sweep) at a time.

Several cases are read at once, to avoid the overhead of xarray and Dask for each.
"""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from theory.errors import Floats

SHELF_BYTES = 4 * 2**20

# A case's values: an array if small, or else a variable to be read with `computed`.
Stored = Floats | xr.Variable


def computed(values: Stored) -> Floats:
    if isinstance(values, xr.Variable):
        return values.compute(scheduler="synchronous").to_numpy()
    return values


def cases_at_once(sweeps: Sequence[int], case_bytes: int) -> list[int]:
    """Returns how many cases to read at once along each swept axis, to fit in `SHELF_BYTES`."""
    room, sizes = SHELF_BYTES // max(case_bytes, 1), []
    for length in reversed(sweeps):
        sizes.append(max(min(length, room), 1))
        room //= max(length, 1)
    return sizes[::-1]


class Shelf:
    """Reads one case at a time from a variable whose first `sweeps` axes index the cases.

    Small cases are read in blocks, and the last block is cached. So ask for the cases in order.
    """

    def __init__(self, variable: xr.Variable, sweeps: int) -> None:
        self.variable, self.axes = variable, variable.dims[sweeps:]
        case_bytes = 8 * math.prod(variable.shape[sweeps:])
        self._large = case_bytes > SHELF_BYTES
        self._sizes = cases_at_once(variable.shape[:sweeps], case_bytes)
        self._held: tuple[tuple[slice, ...] | None, Floats] = None, np.empty(0)

    def __getitem__(self, place: tuple[int, ...]) -> Stored:
        if self._large:
            return self.variable[place]
        pairs = list(zip(place, self._sizes, strict=True))
        region = tuple(slice(i - i % size, i - i % size + size) for i, size in pairs)
        if region != self._held[0]:
            self._held = region, computed(self.variable[region])
        return self._held[1][tuple(i % size for i, size in pairs)]
