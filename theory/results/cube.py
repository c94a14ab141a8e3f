"""A cube: the results at one size N, as arrays over (case, realization, θ or w, time).

A case is one combination of the swept parameters, and a point is one index along all four axes.
w is θ's scaled distance above the threshold (`Model.w`).

A study can grow by new θ, times or measures. Each axis keeps its values in the order of addition.
A box (`study.Box`) is the set of results from one addition. docs/reference/store.md has the format.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats
from theory.results.case import Case, Flags
from theory.results.description import report_damage
from theory.results.location import Damage, Location, StoredArray
from theory.results.study import Study
from theory.results.tiles import Places, Region, crossed, places, tiles, whole
from theory.results.variables import SPECTRUM, Variable

# A flag says whether a point is stored. Every flag is written, so UNKNOWN means a missing chunk.
UNKNOWN, NOT_DONE, DONE, DONE_AND_NAN = -1, 0, 1, 2
BLOCK_BYTES = 4 * 2**20
BLOCK_LABELS = ("singular_values", "block_sizes", "teacher_masses")

Index = tuple[Places, Places, Places, Places]  # the indices along each of a cube's four axes


@dataclass(frozen=True, eq=False)
class Cube:
    """The names and shapes of the arrays in one size's Zarr group."""

    study: Study
    cases: Sequence[Case]

    @property
    def name(self) -> str:
        return f"n={self.cases[0].n}"

    @property
    def axes(self) -> tuple[str, ...]:
        return "case", "realization", self.study.grid_name, "time"

    @property
    def shape(self) -> tuple[int, ...]:
        first = self.cases[0]
        return len(self.cases), first.realizations, len(first.grid), first.times.size

    def shape_of(self, variable: Variable) -> tuple[int, ...]:
        return len(self.cases), *self._widest.shape_of(variable)

    @cached_property
    def _widest(self) -> Case:
        return max(self.cases, key=lambda case: case.keep)

    @cached_property
    def slots(self) -> dict[str, int]:
        """Each case's index along the first axis, by its name."""
        return {case.name: slot for slot, case in enumerate(self.cases)}

    @cached_property
    def flagged(self) -> dict[str, list[Variable]]:
        """Maps the name of each array of "done" flags to the variables that it tracks."""
        spectrum, flagged = {v.name for v in SPECTRUM}, dict[str, list[Variable]]()
        for variable in self.cases[0].variables:
            name = "done" if variable.name in spectrum else f"done-{variable.name}"
            flagged.setdefault(name, []).append(variable)
        return flagged

    def flags_of(self, variable: Variable) -> str:
        return next(name for name, own in self.flagged.items() if variable in own)

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each coordinate array, by its name."""
        swept = [name for name in self.study.sweeps if name != "n"]
        labels: dict[str, tuple[str, ...]] = {name: (name,) for name in self.axes[2:]}
        labels |= dict.fromkeys([*swept, "samples"], ("case",))
        labels |= dict.fromkeys(BLOCK_LABELS, ("case", "block"))
        return labels | ({"theta": ("case", "w", "time")} if self.study.w else {})

    def blocks(self, point_bytes: int, region: Region = ()) -> Iterator[Region]:
        """Yields the region in blocks of a few MB. Only the case and realization axes are split."""
        _, count, *points = self.shape
        rows = max(BLOCK_BYTES // (point_bytes * math.prod(points)), 1)
        return tiles(region or whole(self.shape), (max(rows // count, 1), rows, *points))

    def blank(self, variable: Variable, values: Floats, slots: Any) -> Flags:
        """Returns a mask of the points that look unwritten, because their values are NaN."""
        nan, own = np.isnan(values), tuple(range(4, values.ndim))
        if variable.may_be_nan:
            return np.asarray(nan.all(axis=own))
        if not nan.any():
            return np.zeros(values.shape[:4], bool)
        if "index" in variable.axes:  # ignore the NaN that pads cases with fewer eigenvalues
            kept = np.array([case.keep for case in self.cases])[slots]
            padding = np.arange(values.shape[4]) >= kept[:, None]
            nan &= ~padding.reshape(len(kept), 1, 1, 1, -1, *[1] * (values.ndim - 5))
        return np.asarray(nan.any(axis=own))


def cubes_of(study: Study) -> dict[int, Cube]:
    """Returns the cube of each size."""
    order = {name: place for place, name in enumerate(study.history.cases)}
    by_size = dict[int, list[Case]]()
    for case in sorted(study.cases, key=lambda case: order.get(case.name, 0)):
        by_size.setdefault(case.n, []).append(case)
    return {n: Cube(study, cases) for n, cases in by_size.items()}


class Arrays:
    """Reads a cube's arrays. They may be too small or absent while the store is made or grown."""

    def __init__(self, location: Location, cube: Cube) -> None:
        self.location, self.cube, self._opened = location, cube, dict[str, StoredArray]()

    def _open(self, name: str, axes: tuple[str, ...]) -> StoredArray:
        if name not in self._opened:
            self._opened[name] = self.location.array(f"{self.cube.name}/{name}", axes)
        return self._opened[name]

    def _of(self, variable: Variable) -> StoredArray:
        return self._open(variable.name, (*self.cube.axes, *variable.axes))

    def done(self) -> Flags:
        """Returns which results are stored, over (case, realization, box)."""
        cube, boxes = self.cube, self.cube.study.boxes
        done = np.ones((*cube.shape[:2], len(boxes)), bool)
        for name, (variable, *_) in cube.flagged.items():
            for block in cube.blocks(1):
                flags = self._flags(name, variable, block) > NOT_DONE
                for k, box in enumerate(boxes):
                    if variable.name in box.variables:
                        done[block[:2]][..., k] &= flags[:, :, box.grid, box.times].all(axis=(2, 3))
        return done

    def _flags(self, name: str, variable: Variable, block: Region) -> NDArray[np.int8]:
        """Returns a block of flags. Raises `Damage` if a stored result has no flag."""
        flags = self._flags_or_unknown(name, block)
        point_bytes = 8 * math.prod(self.cube.shape_of(variable)[4:])
        for part in self.cube.blocks(point_bytes, block) if (flags == UNKNOWN).any() else ():
            has_results: Any = False
            with suppress(Damage):
                region = (*part, *whole(self.cube.shape_of(variable)[4:]))
                values = self._of(variable).padded(region, np.nan)
                has_results = ~self.cube.blank(variable, values, part[0])
            # Reopen the arrays, since a running writer may have written the flags meanwhile.
            self._opened.clear()
            for point in np.argwhere(has_results & (self._flags_or_unknown(name, part) < 0))[:1]:
                raise self._open(name, self.cube.axes).missing(point + [p.start for p in part])
        return flags

    def _flags_or_unknown(self, name: str, region: Region) -> NDArray[np.int8]:
        try:
            array = self._open(name, self.cube.axes)
        except Damage:
            return np.full([part.stop - part.start for part in region], UNKNOWN, np.int8)
        return array.padded(region, UNKNOWN)

    def values(self, variable: Variable, index: Index, wanted: Flags) -> Floats:
        """Returns the values at this index. Raises `Damage` if a point in `wanted` is missing."""
        array = self._of(variable)
        own = np.minimum(array.array.shape[4:], self.cube.shape_of(variable)[4:]).tolist()
        values = array.read((*index, *whole(own)))
        lost = wanted & self.cube.blank(variable, values, index[0])
        if variable.may_be_nan and lost.any():
            lost &= self._open(self.cube.flags_of(variable), self.cube.axes).read(index) == DONE
        for point in np.argwhere(lost)[:1] if lost.any() else ():
            within = np.argwhere(np.isnan(values[*point]))[0]
            place = [along[i] for along, i in zip(index, point, strict=True)]
            raise array.missing([*place, *within])
        return values

    def theta(self, wanted: Flags) -> Floats:
        """Returns θ over (case, w, time), for a study whose grid is the scaling variable w."""
        array = self._open("theta", self.cube.labels["theta"])
        theta = array.padded(whole(wanted.shape), np.nan)
        for point in np.argwhere(wanted & np.isnan(theta))[:1]:
            raise array.missing(point)
        return theta

    def check(self) -> None:
        """Warns if the group's metadata or a coordinate array is damaged."""
        try:
            self.location.group(self.cube.name)
            for name, axes in self.cube.labels.items():
                array = self._open(name, axes)
                firsts = array.read()[:, 0] if "block" in axes else array.read()
                for point in np.argwhere(~(firsts >= -np.inf) | (firsts == array.array.fill_value)):
                    raise array.missing([*point, 0][: len(axes)])
        except Damage as damage:
            report_damage(self.location, damage.key)


@dataclass(eq=False)
class StoredCube:
    """The finished results of one size. `done` is over (case, realization, box)."""

    cube: Cube
    arrays: Arrays
    done: Flags

    def index(self, cases: Sequence[Case], rows: slice, grid: Any, times: Any) -> Index:
        """Returns the cube's indices for these cases, realizations, θ and times."""
        study, slots = self.cube.study, np.array([self.cube.slots[case.name] for case in cases])
        numbers = np.arange(rows.start, min(rows.stop, self.cube.shape[1]))
        return slots, numbers, places(grid, study.stored_grid), places(times, study.stored_times)

    def done_at(self, variable: Variable, index: Index) -> Flags:
        """Returns whether the variable is stored at each point of the index."""
        numbers = np.empty(self.cube.shape[2:], np.intp)
        for k, box in enumerate(self.cube.study.boxes):
            if variable.name in box.variables:
                numbers[box.grid, box.times] = k
        return self.done[np.ix_(*index[:2])][:, :, numbers[np.ix_(*index[2:])]]

    def read(self, variable: Variable, index: Index) -> Floats:
        """Returns the values at each point of the index, with NaN where it is not done."""
        done, own = self.done_at(variable, index), self.cube.shape_of(variable)[4:]
        if done.size and done.all():
            values = self.arrays.values(variable, index, done)
            if values.shape[4:] == own:
                return values
        result = np.full((*done.shape, *own), np.nan)
        if done.any():
            used = [np.flatnonzero(done.any(axis=tuple({0, 1, 2, 3} - {i}))) for i in range(4)]
            used[1] = np.arange(used[1][0], used[1][-1] + 1)
            part: Any = tuple(along[picked] for along, picked in zip(index, used, strict=True))
            values = self.arrays.values(variable, part, done[crossed(*used)])
            result[*crossed(*used), *whole(values.shape[4:])] = values
            result[~done] = np.nan
        return result

    def theta(self) -> Floats:
        """Returns θ over (case, w, time), with NaN where a case has no results."""
        cases, _, *points = self.cube.shape
        known = np.zeros((cases, *points), bool)
        for k, box in enumerate(self.cube.study.boxes):
            known[self.done[:, :, k].any(axis=1), box.grid, box.times] = True
        return np.where(known, self.arrays.theta(known) if known.any() else 0, np.nan)
