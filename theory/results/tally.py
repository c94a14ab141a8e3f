"""Statistics over realizations, taken a block at a time so that memory does not grow with a
store."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import xarray as xr

from theory.errors import Floats
from theory.results.arrays import Region, chunk_shape
from theory.results.dataset import BLOCK_BYTES
from theory.results.selection import CaseResults
from theory.results.variables import SPECTRUM


def blocks(variable: xr.DataArray, indices: int) -> Iterator[tuple[Region, Floats]]:
    """Regions of (realization, theta, time), each with its first `indices` values."""
    sizes = chunk_shape(variable.shape, BLOCK_BYTES)[:3]
    axes = [
        [slice(start, start + size) for start in range(0, length, size)]
        for length, size in zip(variable.shape, sizes, strict=False)
    ]
    for region in product(*axes):
        block = variable[*region, :indices].compute(scheduler="synchronous")
        yield region, block.to_numpy()


def tops(case: CaseResults) -> Floats:
    """The top eigenvalue and its overlap, over (2, realization, theta, time)."""
    values = np.empty((2, *case.data["eigenvalues"].shape[:3]))
    for out, variable in zip(values, SPECTRUM, strict=True):
        for region, block in blocks(case.data[variable.name], 1):
            out[region] = block[..., 0]
    return values


def top_statistics(case: CaseResults) -> dict[str, Floats]:
    """Means over realizations and their standard errors, over (theta, time)."""
    table = {}
    for name, variable in (("top", "eigenvalues"), ("overlap", "overlaps")):
        count, *grid, _ = case.data[variable].shape
        mean, squares = np.zeros((2, *grid))
        for (rows, *cell), block in blocks(case.data[variable], 1):
            # Chan's update, since a sum of squares would cancel at large θ or N.
            where, own = tuple(cell), block[..., 0].mean(axis=0)
            change, share = own - mean[where], len(block) / (rows.start + len(block))
            mean[where] += change * share
            squares[where] += ((block[..., 0] - own) ** 2).sum(axis=0)
            squares[where] += change**2 * share * rows.start
        table[name] = mean
        table[f"{name}_error"] = np.sqrt(squares / (count * (count - 1) or np.nan))
    return table


def fractions_below(case: CaseResults, points: Floats) -> Floats:
    """The share of all eigenvalues at or below `points`, which rise along (time, point)."""
    variable = case.data["eigenvalues"]
    count, thetas, times, width = variable.shape
    below = np.zeros((thetas, times, points.shape[1]))
    for (_, rows, columns), block in blocks(variable, width):
        for i, j in np.ndindex(block.shape[1:3]):
            ordered, time = np.sort(block[:, i, j], axis=None), columns.start + j
            below[rows.start + i, time] += ordered.searchsorted(points[time], "right")
    return below / (count * width)
