"""The one writer of a store.

A run that is killed at any moment leaves a store that can be resumed. The store's description (its
metadata) is written first, and opening the store makes the arrays match that description.

A *case* is one combination of the swept parameters. A `Box` is the range of θ, times and measures
that the study began with, or that one growth (an extension of the study) added.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcflow.store.cube_writer import Block, CubeWriter, chunks_for
from mcflow.store.media import Medium
from theory.errors import Floats
from theory.results.case import Case, Flags
from theory.results.cube import StoredCube, cubes_of
from theory.results.description import study_of
from theory.results.reader import Reader
from theory.results.study import Box, Description, Study
from theory.results.tiles import Places, places
from theory.results.variables import Values, Variable

# Results are buffered up to these limits and written together, since each write rewrites whole
# chunks. Only a run that is killed outright loses the buffer.
HELD_SECONDS = 1.0
HELD_BYTES = 32 * 2**20

Environments = Sequence[dict[str, str]]


def with_chunks(description: Description, study: Study) -> Description:
    """Returns the description with a chunk shape for every array. Stored shapes are kept."""
    new = {key: own for cube in cubes_of(study).values() for key, own in chunks_for(cube).items()}
    return description | {"chunks": {key: description["chunks"].get(key, new[key]) for key in new}}


def missing_parts(study: Study, case: Case, done: Flags) -> list[tuple[Case, Flags]]:
    """Returns the work left, as pairs of a case and a mask of its realizations.

    The first pair is the whole case, with the realizations that are not begun. Each later pair is
    the case cut down to one box, with the realizations that are begun but lack that box.
    """
    if case.name in study.failed:
        return [(case, np.zeros(len(done), bool))]
    begun = done[:, 0]
    lacking = begun & ~done.T
    boxes = np.flatnonzero(lacking.any(axis=1)).tolist()
    return [(case, ~begun), *((_within_box(study, case, k), lacking[k]) for k in boxes)]


def _within_box(study: Study, case: Case, k: int) -> Case:
    box = study.boxes[k]
    grid, times = study.stored_grid[box.grid], study.stored_times[box.times]
    own: dict[str, Any] = {"measures": box.measures, "with_spectrum": box.with_spectrum}
    others = len(study.grid) > 1
    return replace(case, grid=(*grid.tolist(),), times=times, among_other_theta=others, **own)


def _box_of(study: Study, case: Case, grid: Places, times: Places) -> int | None:
    """Returns the index of the `Box` that `case` was cut down to, or None for an uncut case."""
    own = slice(grid[0], grid[0] + grid.size), slice(times[0], times[0] + times.size)
    box = Box(*own, case.measures, case.with_spectrum, case.numbers)
    return study.boxes.index(box) if box in study.boxes[1:] else None


class Writer:
    """Buffers and writes a study's results. The description must be stored already.

    `old` names the Zarr groups (one for each size n) that may already have arrays.
    """

    def __init__(
        self, medium: Medium, study: Study, description: Description, old: Sequence[str] = ()
    ) -> None:
        self._medium, self.study, self.description = medium, study, description
        self.cubes = {
            n: CubeWriter(medium, cube, description["chunks"], cube.name not in old)
            for n, cube in cubes_of(study).items()
        }
        self._held_bytes, self._flushed_at = 0, -math.inf

    def _describe(self, **changes: Any) -> None:
        self.description = self.description | changes
        self._medium.describe(self.description)

    def _flags(self, case: Case) -> Flags:
        writer = self.cubes[case.n]
        return writer.stored.done[writer.cube.slots[case.name]]

    def done(self, case: Case) -> Flags:
        return np.asarray(self._flags(case).all(axis=1))

    def missing(self, case: Case) -> list[tuple[Case, Flags]]:
        return missing_parts(self.study, case, self._flags(case))

    def read(self, case: Case, variable: Variable, rows: slice) -> Floats:
        self.flush()
        stored = self.cubes[case.n].stored
        return stored.read(variable, stored.index([case], rows, case.grid, case.times))[0]

    def write(self, case: Case, rows: range, values: Values) -> None:
        """Buffers `values` for the realizations `rows`. `case` must come from `missing`."""
        writer, study = self.cubes[case.n], self.study
        slot, numbers = writer.cube.slots[case.name], np.asarray(rows)
        grid, times = places(case.grid, study.stored_grid), places(case.times, study.stored_times)
        if (k := _box_of(study, case, grid, times)) is not None:
            writer.hold(Block(slot, (numbers, grid, times), values, k))
        elif not (done := writer.stored.done[slot, numbers]).any():
            writer.hold(Block(slot, (numbers, grid, times), values, slice(None)))
        else:  # a repair or a merge left these rows partly stored, so write only what they lack
            values = {k: v[:, grid.argsort()][:, :, times.argsort()] for k, v in values.items()}
            writer.hold(*_blocks(study, slot, numbers, ~done, values))
        self._held_bytes += sum(each.nbytes for each in values.values())
        self.flush_if_due()

    def copy(self, readers: Sequence[Reader], n: int) -> None:
        """Copies from `readers` all the results of size `n` that this store still lacks."""
        writer, study = self.cubes[n], self.study
        cube, points = writer.cube, (study.stored_grid, study.stored_times)
        variables = cube.cases[0].variables
        point_bytes = sum(8 * math.prod(cube.shape_of(each)[4:]) for each in variables)
        # Gather each block from all the readers before flushing, so its chunks are written once.
        for slots, rows, *_ in cube.blocks(point_bytes):
            self._medium.between_blocks()
            for reader in readers:
                index = reader.stored(n).index(cases := cube.cases[slots], rows, *points)
                wanted = _in_boxes(reader.stored(n), index, study, variables)
                wanted &= ~writer.stored.done[slots, rows][:, : index[1].size]
                if not wanted.any():
                    continue
                values = {v.name: reader.read(v, cases, rows, *points) for v in variables}
                for i, slot in enumerate(range(slots.start, slots.stop)):
                    own = {name: each[i] for name, each in values.items()}
                    writer.hold(*_blocks(study, slot, index[1], wanted[i], own))
            writer.flush()

    def flush_if_due(self) -> None:
        """Writes the buffered results after `HELD_SECONDS`, or once they exceed `HELD_BYTES`."""
        is_late = time.monotonic() > self._flushed_at + HELD_SECONDS
        if is_late or self._held_bytes > HELD_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._held_bytes:
            for writer in self.cubes.values():
                writer.flush()
            self._held_bytes, self._flushed_at = 0, time.monotonic()

    def record(self, environments: Environments, notices: Sequence[str] = ()) -> None:
        for key, entries in (("environments", environments), ("notices", notices)):
            if new := [each for each in entries if each not in self.description[key]]:
                self._describe(**{key: self.description[key] + new})

    def mark_finished(self) -> None:
        """Makes the study's growth permanent, by dropping its `undo` records.

        The records are kept if a case failed during the growth, so the growth can be withdrawn.
        """
        self.flush()
        undo = self.description["undo"]
        if undo and undo[0]["failed"] == self.description["failed"]:
            self._describe(undo=[])

    def mark_enough(self, counts: dict[str, int]) -> None:
        """Records how many realizations each case took to meet the target error."""
        self.flush()
        if not counts.items() <= self.description["enough"].items():
            self._describe(enough=self.description["enough"] | counts)

    def mark_failed(self, name: str, reason: str) -> None:
        """Records that a case cannot be finished. `missing` then reports no work for it."""
        failure = {"reason": reason, "boxes": 0, "realizations": 0}
        if self.description["undo"]:
            before = study_of(before_growth(self.description))
            for case in (case for case in before.cases if case.name == name):
                failure |= {"boxes": len(before.boxes), "realizations": case.realizations}
        self.study = self.study.updated(failed={name: failure, **self.study.failed})
        self._describe(failed=dict(self.study.failed))


def before_growth(description: Description) -> Description:
    """Returns the description as it was before the latest growth."""
    *undo, earlier = description["undo"]
    return description | earlier | {"study": description["study"] | earlier["study"], "undo": undo}


def _in_boxes(source: StoredCube, index: Any, study: Study, variables: Sequence[Variable]) -> Flags:
    """Returns whether `source` has all the results of each `Box`, over (case, realization, box)."""
    has = np.ones((index[0].size, index[1].size, len(study.boxes)), bool)
    for variable in variables:
        done = source.done_at(variable, index)
        for k, box in enumerate(study.boxes):
            if variable.name in box.variables:
                has[:, :, k] &= done[:, :, box.grid, box.times].all(axis=(2, 3))
    return has


def _blocks(
    study: Study, slot: int, rows: Places, wanted: Flags, values: Values
) -> Iterator[Block]:
    """Yields the `Block`s to write for one case, whose index in the store is `slot`.

    `wanted` is a mask over (row, box). `values` must have θ and times in the store's order.
    """
    grid, times, every = np.arange(len(study.grid)), np.arange(len(study.times)), wanted.all(axis=1)
    if every.any():
        taken = {name: own[every] for name, own in values.items()}
        yield Block(slot, (rows[every], grid, times), taken, slice(None))
    for k in np.flatnonzero(wanted[~every].any(axis=0)).tolist():
        box, some = study.boxes[k], wanted[:, k] & ~every
        taken = {
            v: own[some, box.grid, box.times] for v, own in values.items() if v in box.variables
        }
        yield Block(slot, (rows[some], grid[box.grid], times[box.times]), taken, k)
