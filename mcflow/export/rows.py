"""A dataset as the rows of a table, a bounded number at a time.

There is a row for each combination of case, realization, θ, time and eigenvalue index. If the study
sweeps w, a rescaled distance of θ from its threshold, then w takes the place of θ as an axis.
A variable that lacks one of these axes is repeated along it. A variable with further axes gets a
column for each position along them.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from theory import InputError
from theory.results.origin import Origin, origin_of
from theory.results.shelf import cases_at_once
from theory.results.unfinished import done_at_points
from theory.results.variables import is_result

PIECE_ROWS = 2**16


class Column(NamedTuple):
    """The column `values[places]`, kept in two parts so that a repeated value is formatted once."""

    values: NDArray[Any]
    places: NDArray[np.intp]


Piece = Mapping[str, Column]


def pieces(dataset: Any) -> Iterator[Piece]:
    """Yields the table's rows in pieces.

    NaN can be a real result, so it does not mark a missing row. A row exists if the dataset's
    `done` flag is set and its index is less than the number of eigenvalues.
    """
    origin = origin_of(dataset)
    sweeps = [name for name in origin.sweeps if name in dataset.coords]
    axes = [*sweeps, "realization", origin.grid_name, "time", "index"]
    dataset = _with_axes(dataset, axes)
    kept = (dataset["index"] < _spectrum_sizes(dataset, origin)).sum("index")
    names = [*axes, *(["theta"] if origin.grid_name == "w" else [])]
    names += [name for name in dataset.data_vars if is_result(name)]
    for region in _regions(dataset, sweeps, axes[len(sweeps) : -1]):
        block = dataset.isel(region)
        own = kept.variable.isel(region, missing_dims="ignore")
        widths = (done_at_points(block).variable * own).set_dims(
            {axis: block.sizes[axis] for axis in axes[:-1]}
        )
        rows = widths.any([axis for axis in widths.dims if axis != "realization"]).to_numpy()
        if rows.any():
            block = block.isel(index=slice(int(widths.max()))).compute(scheduler="synchronous")
            if not rows.all():
                block, widths = block.isel(realization=rows), widths.isel(realization=rows)
            yield from _pieces_of(block, names, axes, widths.to_numpy())


def _spectrum_sizes(dataset: Any, origin: Origin) -> Any:
    """Returns how many eigenvalues or singular values the weights have, at each n and aspect."""
    names = [k for k in ("n", "aspect") if k in origin.sweeps or k in dataset.dims]
    dataset = _with_axes(dataset, [*names, "index"])
    points = product(*(dataset[name].to_numpy().tolist() for name in names))
    sizes = [min(origin.matrices(dict(zip(names, own, strict=True))).shape) for own in points]
    return xr.DataArray(np.reshape(sizes, [dataset.sizes[name] for name in names]), dims=names)


def _with_axes(dataset: Any, axes: Sequence[str]) -> Any:
    """Returns the dataset sorted by `index`, and restores the `axes` that `sel` has dropped."""
    for axis in (axis for axis in axes if axis not in dataset.coords):
        raise InputError(f"this dataset has no {axis}; export takes results or a selection of them")
    dropped = [axis for axis in axes if axis not in dataset.dims]
    dataset = dataset.assign_coords({axis: [dataset[axis].item()] for axis in dropped})
    is_rising = (np.diff(dataset["index"]) > 0).all()
    return dataset if is_rising else dataset.sortby("index")


def _regions(dataset: Any, sweeps: list[str], points: list[str]) -> Iterator[dict[str, slice]]:
    """Yields the slices to load together: several small cases, or one chunk of a large case."""
    results = (variable for name, variable in dataset.data_vars.items() if is_result(name))
    largest = max(results, key=lambda variable: variable.nbytes)
    lengths = [dataset.sizes[name] for name in sweeps]
    sizes = cases_at_once(lengths, largest.nbytes // math.prod(lengths))
    chunks = largest.chunksizes if math.prod(sizes) == 1 else {}
    ends: list[Iterable[int]]
    ends = [range(0, length + size, size) for length, size in zip(lengths, sizes, strict=True)]
    ends += (accumulate(chunks.get(axis, [dataset.sizes[axis]]), initial=0) for axis in points)
    for region in product(*map(pairwise, ends)):
        yield {axis: slice(*bounds) for axis, bounds in zip(sweeps + points, region, strict=True)}


def _pieces_of(
    block: Any, names: Sequence[str], axes: Sequence[str], widths: NDArray[np.intp]
) -> Iterator[Piece]:
    """Yields the rows of `block`, a loaded part of the dataset, in pieces.

    `widths` holds the number of eigenvalues to write for each case, realization, θ and time.
    """
    arrays: dict[str, tuple[NDArray[Any], Mapping[str, int]]] = {}
    for name in names:
        for column, variable in _spread(name, block[name].variable, axes):
            if column in arrays:
                raise InputError(f"two variables would both fill the column {column}")
            arrays[column] = variable.to_numpy().ravel(), variable.sizes
    shape = [block.sizes[axis] for axis in axes]
    for start in range(0, count := math.prod(shape), PIECE_ROWS):
        rows = np.arange(start, min(start + PIECE_ROWS, count))
        point, index = np.divmod(rows, shape[-1])
        if not (rows := rows[index < widths.flat[point]]).size:
            continue
        along = dict(zip(axes, np.unravel_index(rows, shape), strict=True))
        piece = {}
        for column, (values, sizes) in arrays.items():
            places = np.zeros_like(rows)
            for axis, size in sizes.items():
                places = places * size + along[axis]
            piece[column] = Column(values[places.min() : places.max() + 1], places - places.min())
        yield piece


def _spread(name: str, variable: Any, axes: Sequence[str]) -> Iterator[tuple[str, Any]]:
    own = [axis for axis in variable.dims if axis not in axes]
    for place in np.ndindex(*(variable.sizes[axis] for axis in own)):
        yield "_".join(map(str, (name, *place))), variable.isel(dict(zip(own, place, strict=True)))
