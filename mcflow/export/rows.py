"""A dataset as the rows of a table, a bounded number at a time.

A row is a case, a realization, a θ or w, a time and an index. A variable that lacks one of these is
repeated along it, and one with further dimensions has a column for each of their values.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory import InputError
from theory.results.dataset import study_in
from theory.results.unfinished import done_at_points
from theory.results.variables import is_result

PIECE_ROWS = 2**16


class Column(NamedTuple):
    """It reads `values[places]`. A writer of text need format a repeated value only once."""

    values: NDArray[Any]
    places: NDArray[np.intp]


Piece = Mapping[str, Column]


def pieces(dataset: Any) -> Iterator[Piece]:
    """Rows are left out by `done` and by the case's size, since NaN can be a stored value."""
    study = study_in(dataset)
    sweeps = [name for name in study.sweeps if name in dataset.dims]
    axes = ["realization", study.grid_name, "time", "index"]
    names = [*sweeps, *axes, *(["theta"] if study.w else [])]
    names += [name for name in dataset.data_vars if is_result(name)]
    for values in product(*(dataset[name].to_numpy() for name in sweeps)):
        case = dataset.sel(dict(zip(sweeps, values, strict=True)))
        case = case.isel(index=slice(study.kept_at(int(case["n"]))))
        for region in _regions(case, axes[:-1]):
            block = case.isel(region)
            done = done_at_points(block).variable.set_dims({a: block.sizes[a] for a in axes[:-1]})
            if (rows := done.to_numpy().any(axis=(1, 2))).any():
                block = block.compute(scheduler="synchronous").isel(realization=rows)
                yield from _pieces_of(block, names, axes, done.to_numpy()[rows])


def _regions(case: Any, axes: Sequence[str]) -> Iterator[dict[str, slice]]:
    """The chunks of the largest variable, so that it is read once."""
    results = (variable for name, variable in case.data_vars.items() if is_result(name))
    chunks = max(results, key=lambda variable: variable.nbytes).chunksizes
    ends = (accumulate(chunks.get(axis, [case.sizes[axis]]), initial=0) for axis in axes)
    for region in product(*map(pairwise, ends)):
        yield {axis: slice(*bounds) for axis, bounds in zip(axes, region, strict=True)}


def _pieces_of(
    block: Any, names: Sequence[str], axes: Sequence[str], done: NDArray[np.bool_]
) -> Iterator[Piece]:
    arrays: dict[str, tuple[NDArray[Any], Mapping[str, int]]] = {}
    for name in names:
        for column, variable in _spread(name, block[name].variable, axes):
            if column in arrays:
                raise InputError(f"two variables would both fill the column {column}")
            arrays[column] = variable.to_numpy().ravel(), variable.sizes
    shape = [block.sizes[axis] for axis in axes]
    for start in range(0, count := math.prod(shape), PIECE_ROWS):
        rows = np.arange(start, min(start + PIECE_ROWS, count))
        if not (rows := rows[done.ravel()[rows // shape[-1]]]).size:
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
