"""Statistics over realizations, taken a block at a time so that memory stays small."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats
from theory.finite.spacing import SPAN, spacing_ratios
from theory.results.cube import BLOCK_BYTES
from theory.results.selection import CaseResults
from theory.results.shelf import Stored, computed
from theory.results.tiles import Region, chunk_shape, tiles, whole
from theory.results.variables import EIGENVALUES, TOP_PAIR

PIECE_VALUES = 2**16  # `whole_runs` yields about this many values of each variable at once
TOP_RATIO = "the top spacing ratio"  # `whole_runs` accepts this name, and computes the ratio


def blocks(variable: Stored, indices: int) -> Iterator[tuple[Region, Floats]]:
    """Yields the variable in blocks, as pairs of (realization, theta, time) slices and values.

    Only the first `indices` entries of the axis after time are read. A variable that has no such
    axis gets one of length 1.
    """
    sizes = chunk_shape(variable.shape, BLOCK_BYTES)[:3]
    for region in tiles(whole(variable.shape[:3]), sizes):
        if variable.ndim > 3:
            yield region, computed(variable[*region, :indices])
        else:
            yield region, computed(variable[region])[..., None]


def _without_direction(variable: Stored) -> Stored:
    return variable[..., 0] if variable.ndim > 4 else variable


def first_values(variable: Stored) -> Floats:
    """Returns the first value at each (realization, theta, time), such as the top eigenvalue."""
    values = np.empty(variable.shape[:3])
    for region, block in blocks(_without_direction(variable), 1):
        values[region] = block[..., 0]
    return values


def _top_ratios(eigenvalues: Stored) -> Floats:
    ratios = np.empty(eigenvalues.shape[:3])
    for region, block in blocks(eigenvalues, SPAN):
        ratios[region] = spacing_ratios(block)[..., 0]
    return ratios


def why_no_spacings(case: CaseResults) -> str:
    """Returns why a case has no spacing ratio, as the end of a sentence, or "" if it has one."""
    if case.leading >= SPAN:
        return ""
    advice = f"; set keep to {SPAN} or more" * (case.spectrum_size >= SPAN)
    return f"needs the top {SPAN} {case.observed.noun}s, but there are {case.leading}{advice}"


def tops(case: CaseResults) -> Floats:
    """Returns the top eigenvalue and its overlap, over (2, realization, theta, time)."""
    return np.array([first_values(case.data[name]) for name in TOP_PAIR])


def whole_runs(
    case: CaseResults, names: Sequence[str]
) -> Iterator[tuple[NDArray[np.intp], dict[str, Floats]]]:
    """Yields a few realizations at a time, with all their θ and times.

    Each item is (the realizations' indices in the dataset, {name: `first_values` of the variable}).
    """
    step, rows = max(PIECE_VALUES // case.theta.size, 1), np.flatnonzero(case.done)
    sources = (
        (case.data[EIGENVALUES.name], _top_ratios)
        if name == TOP_RATIO
        else (case.data[name], first_values)
        for name in names
    )
    pieces = zip(*(_in_pieces(values, read, step) for values, read in sources), strict=True)
    for start, values in zip(range(0, rows.size, step), pieces, strict=True):
        yield rows[start : start + step], dict(zip(names, values, strict=True))


def _in_pieces(variable: Stored, read: Callable[[Stored], Floats], step: int) -> Iterator[Floats]:
    """Yields `read(variable)` in pieces of `step` realizations, whatever the size of a chunk."""
    held, size = np.empty((0, *variable.shape[1:3])), chunk_shape(variable.shape, BLOCK_BYTES)[0]
    for start in range(0, variable.shape[0], size):
        held = np.concatenate([held, read(variable[start : start + size])])
        while len(held) >= step:
            yield held[:step].copy()  # copy, since a view would keep the whole block in memory
            held = held[step:]
        held = held.copy()
    if len(held):
        yield held


def statistics(variable: Stored, indices: int) -> tuple[Floats, Floats]:
    """Returns the mean over realizations and its standard error, each over (theta, time, index).

    Only finite values count, and only the first `indices` entries along `index` are read.
    """
    return pooled(blocks(_without_direction(variable), indices), (*variable.shape[1:3], indices))


class Pool:
    """A running mean and standard error of finite values, over the first axis of each block."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._sums = np.zeros((3, *shape))

    def add(self, block: Floats, cell: Region = ()) -> None:
        (count, mean, squares), finite = self._sums[:, *cell], np.isfinite(block)
        added = finite.sum(axis=0)
        own = np.where(finite, block, 0).sum(axis=0) / np.maximum(added, 1)
        # Use Chan's variance update, since a plain sum of squares loses precision at large θ or N.
        change, share = own - mean, added / np.maximum(count + added, 1)
        mean += change * share
        squares += (np.where(finite, block - own, 0) ** 2).sum(axis=0)
        squares += change**2 * share * count
        count += added

    def mean_and_error(self) -> tuple[Floats, Floats]:
        count, mean, squares = self._sums
        pairs = np.where(count > 1, count * (count - 1), np.nan)
        return np.where(count > 0, mean, np.nan), np.sqrt(squares / pairs)


def pooled(parts: Iterable[tuple[Region, Floats]], shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Returns the mean of the blocks' finite values and its standard error, each in `shape`."""
    pool = Pool(shape)
    for region, block in parts:
        pool.add(block, region[1:])
    return pool.mean_and_error()


def top_statistics(case: CaseResults) -> dict[str, Floats]:
    """Returns the mean top value and overlap, and their standard errors, over (theta, time)."""
    table: dict[str, Floats] = {}
    for name, variable in (("top", case.data[EIGENVALUES.name]), ("overlap", case.overlaps)):
        mean, error = statistics(variable, 1)
        table |= {name: mean[..., 0], f"{name}_error": error[..., 0]}
    return table


def fractions_below(case: CaseResults, points: Floats) -> Floats:
    """Returns the share of eigenvalues at or below each point, over (theta, time, point).

    `points` has one row for each time.
    """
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
