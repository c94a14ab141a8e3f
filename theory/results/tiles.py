"""Cutting arrays into pieces of a bounded size."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Region = tuple[slice, ...]
Places = NDArray[np.intp]


def chunk_shape(shape: Sequence[int], size_in_bytes: int) -> tuple[int, ...]:
    """Returns a chunk shape for an array whose axes are (realization, θ, time, ...).

    A chunk holds at least one whole spectrum. It grows along time, then θ, then realization, as far
    as `size_in_bytes` allows.
    """
    _, thetas, times, *rest = shape
    room = max(size_in_bytes // (8 * math.prod(rest)), 1)
    times = min(times, room)
    thetas = min(thetas, room // times)
    return room // (times * thetas), thetas, times, *rest


def whole(shape: Sequence[int]) -> Region:
    return tuple(slice(0, size) for size in shape)


def tiles(region: Region, sizes: Sequence[int]) -> Iterator[Region]:
    """Yields the pieces of `region`, cut along a regular grid with cells of the shape `sizes`."""
    axes = [
        [
            slice(max(start, part.start), min(start + size, part.stop))
            for start in range(part.start - part.start % size, part.stop, size)
        ]
        for part, size in zip(region, sizes, strict=True)
    ]
    return product(*axes)


def places(values: Any, among: Any) -> Places:
    """Returns the index of each of `values` in `among`, which must hold them all."""
    order = np.argsort(among)
    return order[np.searchsorted(among, values, sorter=order)]


def as_index(where: Places) -> Places | slice:
    """Returns consecutive indices as a slice, which is faster, and others unchanged."""
    first, count = int(where[0]), where.size
    return slice(first, first + count) if count == 1 or (np.diff(where) == 1).all() else where


def crossed(*where: Places) -> tuple[Any, ...]:
    """Returns an index for the outer product of `where`: slices if possible, else `np.ix_`."""
    index = tuple(map(as_index, where))
    return index if all(isinstance(each, slice) for each in index) else np.ix_(*where)
