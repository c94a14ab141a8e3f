"""Statistics over realizations, taken a block at a time so that memory stays small."""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
import xarray as xr

from theory.errors import Floats
from theory.results.arrays import Region, chunk_shape
from theory.results.dataset import BLOCK_BYTES
from theory.results.selection import CaseResults
from theory.results.variables import SPECTRUM


def blocks(variable: xr.DataArray, indices: int) -> Iterator[tuple[Region, Floats]]:
    """Yields regions of (realization, theta, time), each with its first `indices` values."""
    sizes = chunk_shape(variable.shape, BLOCK_BYTES)[:3]
    axes = [
        [slice(start, start + size) for start in range(0, length, size)]
        for length, size in zip(variable.shape, sizes, strict=False)
    ]
    for region in product(*axes):
        block = variable[*region, :indices].compute(scheduler="synchronous")
        yield region, block.to_numpy()


def _with_entries(variable: xr.DataArray) -> xr.DataArray:
    """Returns the variable over (realization, theta, time, entry). It may hold one direction."""
    variable = variable.squeeze("direction") if "direction" in variable.dims else variable
    return variable if variable.ndim > 3 else variable.expand_dims("index", axis=3)


def first_values(variable: xr.DataArray) -> Floats:
    """Returns the first entry, which for a spectrum is the top, over (realization, theta, time)."""
    values = np.empty(variable.shape[:3])
    for region, block in blocks(_with_entries(variable), 1):
        values[region] = block[..., 0]
    return values


def tops(case: CaseResults) -> Floats:
    """Returns the top eigenvalue and its overlap, over (2, realization, theta, time)."""
    return np.array([first_values(case.data[variable.name]) for variable in SPECTRUM])


def statistics(variable: xr.DataArray, indices: int) -> tuple[Floats, Floats]:
    """Returns the finite realizations' mean and its standard error, over (theta, time, index)."""
    return pooled(blocks(_with_entries(variable), indices), (*variable.shape[1:3], indices))


def pooled(parts: Iterable[tuple[Region, Floats]], shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Returns the mean of the blocks' finite values and its standard error, each in `shape`."""
    count, mean, squares = np.zeros((3, *shape))
    for (_, *cell), block in parts:
        where, finite = tuple(cell), np.isfinite(block)
        added = finite.sum(axis=0)
        own = np.where(finite, block, 0).sum(axis=0) / np.maximum(added, 1)
        # Chan's update, since a sum of squares would cancel at large θ or N.
        change, share = own - mean[where], added / np.maximum(count[where] + added, 1)
        mean[where] += change * share
        squares[where] += (np.where(finite, block - own, 0) ** 2).sum(axis=0)
        squares[where] += change**2 * share * count[where]
        count[where] += added
    pairs = np.where(count > 1, count * (count - 1), np.nan)
    return np.where(count > 0, mean, np.nan), np.sqrt(squares / pairs)


def top_statistics(case: CaseResults) -> dict[str, Floats]:
    """Returns the mean top value and overlap, and their standard errors, over (theta, time)."""
    table: dict[str, Floats] = {}
    for name, variable in zip(("top", "overlap"), SPECTRUM, strict=True):
        mean, error = statistics(case.data[variable.name], 1)
        table |= {name: mean[..., 0], f"{name}_error": error[..., 0]}
    return table


def fractions_below(case: CaseResults, points: Floats) -> Floats:
    """Returns the share of all eigenvalues at or below `points`, which are over (time, point)."""
    variable = case.data["eigenvalues"]
    count, thetas, times, width = variable.shape
    below = np.zeros((thetas, times, points.shape[1]))
    for (_, rows, columns), block in blocks(variable, width):
        for i, j in np.ndindex(block.shape[1:3]):
            ordered, time = np.sort(block[:, i, j], axis=None), columns.start + j
            found = ordered.searchsorted(points[time], "right")
            # In a join, some runs may have kept only their top eigenvalues.
            below[rows.start + i, time] += np.nan if np.isnan(ordered[-1]) else found
    return below / (count * width)
