"""Creates, resizes and fills a cube: the result arrays for one matrix size N.

The axes are (case, realization, θ, time), where a case is one combination of the swept parameters.
A point is one index along all four axes, and has a flag that says if it is done. The flag is set
after the point's values are written, and cleared before they are deleted.

A study can be extended with more θ, times or measures. Its results are divided into boxes: the
first box is the original study, and each extension adds a box.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcflow.store.labels import attributes_of, labels_of
from mcflow.store.media import Medium
from theory.results.cube import DONE, DONE_AND_NAN, NOT_DONE, UNKNOWN, Arrays, Cube, StoredCube
from theory.results.location import Damage, StoredArray
from theory.results.tiles import Places, Region, chunk_shape, crossed, tiles, whole
from theory.results.variables import Values, Variable

CHUNK_BYTES = 2**20
# A chunk of results spans at most this many (case, realization) pairs. The limit is raised if one
# case already has more realizations than its share of the chunk.
_ROOM_TO_GROW = 4096

Chunks = Mapping[str, Sequence[int]]  # the shape of the chunks of each array, by its key


class Block(NamedTuple):
    """One case's results at the realization, θ and time indices in `where`."""

    slot: int
    where: tuple[Places, Places, Places]
    values: Values
    boxes: int | slice  # which of `Study.boxes` these results complete


def _shapes(cube: Cube) -> dict[str, tuple[int, ...]]:
    """Returns each array's shape by its name, with the arrays of flags before those of results."""
    results = {variable.name: cube.shape_of(variable) for variable in cube.cases[0].variables}
    return dict.fromkeys(cube.flagged, cube.shape) | results


def chunks_for(cube: Cube) -> Chunks:
    """Returns each array's chunk shape. A chunk takes about 1 MB, and may span several cases."""
    chunks = {}
    for name, (cases, count, *rest) in _shapes(cube).items():
        scale = 8 if name in cube.flagged else 1  # a flag is one byte
        room, *points = chunk_shape((count, *rest), scale * CHUNK_BYTES)
        together = min(max(room // count, 1), cases)
        rows = min(room // together, max(scale * _ROOM_TO_GROW // together, count))
        chunks[f"{cube.name}/{name}"] = [together, rows, *points]
    return chunks


class CubeWriter:
    """Writes the results for one N. It first creates, grows or repairs the arrays as needed."""

    def __init__(self, medium: Medium, cube: Cube, chunks: Chunks, is_new: bool) -> None:
        self._medium, self.cube, self._arrays = medium, cube, dict[str, StoredArray]()
        self.has_changed = is_new  # whether any metadata was written
        self._held = list[Block]()
        own = {variable.name: variable.axes for variable in cube.cases[0].variables}
        for name, shape in _shapes(cube).items():
            fill = np.int8(UNKNOWN) if name in cube.flagged else np.float64(np.nan)
            axes, sizes = (*cube.axes, *own.get(name, ())), chunks[f"{cube.name}/{name}"]
            before = self._fit(name, axes, shape, tuple(sizes), fill)
            if name in cube.flagged and (is_new or any(before)):
                _fill_beyond(self._arrays[name], before, NOT_DONE)
        self._label(cube)
        arrays = Arrays(medium.location, cube)
        if is_new:
            done = np.zeros((*cube.shape[:2], len(cube.study.boxes)), bool)
        else:
            for name, variables in cube.flagged.items():
                self._repair(self._arrays[name], variables)
            done = arrays.done()
        self.stored = StoredCube(cube, arrays, done)

    def _fit(
        self, name: str, axes: tuple[str, ...], shape: Any, chunks: tuple[int, ...], fill: Any
    ) -> tuple[int, ...]:
        """Creates or resizes the array to `shape`. Returns its old shape, or zeros if it is new."""
        key, before = f"{self.cube.name}/{name}", (0,) * len(shape)
        if array := self._medium.opened(key, axes):
            if (before := array.array.shape) != shape:
                array.array.resize(shape)
        else:
            form = {"chunks": self._medium.fitted_chunks(chunks, shape), "fill_value": fill}
            array = self._medium.created(key, axes, shape=shape, dtype=fill.dtype, **form)
        self._arrays[name] = array
        self.has_changed |= before != shape
        return before

    def _label(self, cube: Cube) -> None:
        if not self._medium.is_kept and not cube.study.w:
            return
        for name, values in labels_of(cube).items():
            axes = cube.labels[name]
            chunks = max(_ROOM_TO_GROW // math.prod(values.shape[1:]), 1), *values.shape[1:]
            before = self._fit(name, axes, values.shape, chunks, np.float64(np.nan))
            stored = self._sound(self._arrays[name], whole(values.shape)) if any(before) else np.nan
            if "w" in axes[1:]:  # keep the θ that was simulated, even if the theory has changed
                values = np.where(np.isnan(stored), values, stored)
            if not np.array_equal(stored, values, equal_nan=True):
                self._arrays[name].array[...] = values
        try:
            found = self._medium.location.group(cube.name).attrs.asdict()
        except Damage:
            found = {}
        if self.has_changed or not attributes_of(cube).items() <= found.items():
            self._medium.set_attributes(cube.name, attributes_of(cube))

    def _sound(self, array: StoredArray, region: Region) -> NDArray[Any]:
        """Returns a region, after deleting any of its chunks that cannot be read."""
        deleted = set[str]()
        while True:
            try:
                return array.read(region)
            except Damage as damage:
                if damage.key in deleted or damage.key == array.key:
                    raise
                deleted.add(damage.key)
                self._medium.delete(damage.key)

    def _repair(self, flags: StoredArray, variables: list[Variable]) -> None:
        """Marks points with lost values as not done, and rebuilds lost flags from the values."""
        for tile in tiles(whole(self.cube.shape), flags.array.chunks):
            marked = self._sound(flags, tile)
            present = marked != NOT_DONE
            for variable in variables:
                array = self._arrays[variable.name]
                # A copied store may read missing chunks as numbers, so redo points with lost flags.
                if not np.isnan(array.array.fill_value):
                    present &= marked != UNKNOWN
                for part in tiles(tile, array.array.chunks[:4]):
                    self._medium.between_blocks()
                    blank = self.cube.blank(variable, self._sound(array, part), part[0])
                    pairs = zip(part, tile, strict=True)
                    present[
                        *(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)
                    ] &= ~blank
            right = np.where(marked == DONE_AND_NAN, DONE_AND_NAN, present)
            if (right != marked).any():
                flags.array[tile] = right

    def hold(self, *blocks: Block) -> None:
        """Buffers results until `flush`, but marks them as done in memory right away."""
        self._held += blocks
        for block in blocks:
            self.stored.done[block.slot, block.where[0], block.boxes] = True

    def flush(self) -> None:
        """Writes the results that are held, and then their flags."""
        blocks, self._held = self._held, []
        for variable in self.cube.cases[0].variables:
            _write(self._arrays[variable.name], blocks, variable.name)
        for name, (variable, *_) in reversed(self.cube.flagged.items()):
            own = (block for block in blocks if variable.name in block.values)
            flags = [block._replace(values={name: _flags(variable, block)}) for block in own]
            if name == "done" and len(self.cube.study.boxes) > 1:
                # Flag the first box last. If the process is killed before then, the realization
                # counts as not begun, and a resumed run computes all of its boxes together.
                whole_rows = (block for block in flags if block.boxes == slice(None))
                _write(self._arrays[name], [*map(self._without_first_box, whole_rows)], name)
            _write(self._arrays[name], flags, name)

    def _without_first_box(self, block: Block) -> Block:
        (_, grid, times), first = block.where, self.cube.study.boxes[0]
        is_later = (grid[:, None] >= first.grid.stop) | (times >= first.times.stop)
        return block._replace(values={"done": block.values["done"] * is_later})

    def keep_theta(self, theta: NDArray[Any]) -> None:
        """Overwrites the stored θ with `theta` wherever `theta` is not NaN.

        θ is stored in this way if the study's grid is w, a rescaled distance of θ from the BBP
        threshold. `theta` is indexed by (case, w, time).
        """
        array = self._arrays["theta"]
        array.array[...] = np.where(np.isnan(theta), array.read(), theta)

    def shrink(self, smaller: Cube) -> None:
        """Cuts the arrays back to `smaller`, an earlier state of this cube."""
        shapes = _shapes(smaller) | {name: v.shape for name, v in labels_of(smaller).items()}
        for name in self.cube.flagged:
            _fill_beyond(self._arrays[name], shapes.get(name, (0,) * 4), NOT_DONE)
        for name, array in reversed(self._arrays.items()):  # reversed, so the flags shrink last
            if (shape := shapes.get(name)) is None:
                self._medium.delete(array.key)
            elif shape != array.array.shape:
                # Resizing keeps partly used chunks whole. Erase their entries beyond the new shape,
                # or the old values would reappear if the array grew again.
                sizes = zip(shape, array.array.chunks, array.array.shape, strict=True)
                array.array.resize([min(-(-a // step) * step, b) for a, step, b in sizes])
                _fill_beyond(array, shape, array.array.fill_value)
                array.array.resize(shape)
        self._medium.set_attributes(smaller.name, attributes_of(smaller))


def _flags(variable: Variable, block: Block) -> NDArray[Any]:
    values = block.values[variable.name]
    if not variable.may_be_nan:
        return np.broadcast_to(np.int8(DONE), values.shape[:3])
    return np.where(np.isnan(values).reshape(*values.shape[:3], -1).all(-1), DONE_AND_NAN, DONE)


def _fill_beyond(stored: StoredArray, inner: Sequence[int], value: Any) -> None:
    """Sets every entry outside the leading corner of shape `inner` to `value`."""
    for axis, (start, stop) in enumerate(zip(inner, stored.array.shape, strict=True)):
        if start < stop and all(inner[:axis]):
            stored.array[*whole(inner[:axis]), start:] = value


def _write(stored: StoredArray, blocks: Sequence[Block], name: str) -> None:
    """Writes the variable `name` from all the blocks, grouping the writes that share a chunk."""
    array, sharing = stored.array, defaultdict[tuple[int, int], list[Any]](list)
    for slot, (rows, *points), values, _ in (block for block in blocks if name in block.values):
        for number, own in _by_chunk(rows, array.chunks[1]):
            where = np.array([slot]), rows[own], *points
            sharing[slot // array.chunks[0], number].append((where, values[name][None, own]))
    for parts in sharing.values():
        along = [np.concatenate(each) for each in zip(*(where for where, _ in parts), strict=True)]
        region = tuple(slice(int(each.min()), int(each.max()) + 1) for each in along)
        shape = [part.stop - part.start for part in region]
        if sum(math.prod(values.shape[:4]) for _, values in parts) < math.prod(shape):
            chunk = stored.read(region)
        else:
            chunk = np.full((*shape, *array.shape[4:]), array.fill_value, array.dtype)
        for where, values in parts:
            inside = (each - part.start for each, part in zip(where, region, strict=True))
            chunk[*crossed(*inside), *whole(values.shape[4:])] = values
        array[region] = chunk


def _by_chunk(rows: Places, size: int) -> Iterator[tuple[int, slice]]:
    """Splits the sorted `rows` among chunks of `size`. Yields (chunk number, slice of `rows`)."""
    start = 0
    while start < rows.size:
        number = int(rows[start]) // size
        yield number, slice(start, start := int(rows.searchsorted((number + 1) * size)))
