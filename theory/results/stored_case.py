"""Reading one case from its groups, which each hold a patch of its θ and times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats
from theory.results.arrays import Region, damaged
from theory.results.case import Case
from theory.results.group import Flags, Group
from theory.results.study import Study

Places = NDArray[np.intp]


def places(values: Any, among: Any) -> Places:
    """Returns the index of each of `values` in `among`, or −1 where it is absent."""
    return _places(np.asarray(values, float).tobytes(), np.asarray(among, float).tobytes())


@lru_cache(maxsize=256)
def _places(values: bytes, among: bytes) -> Places:
    """Every case and every task of a study asks for the same."""
    wanted, there = np.frombuffer(values), np.frombuffer(among)
    order = np.argsort(there)
    nearest = order[np.searchsorted(there, wanted, sorter=order).clip(max=there.size - 1)]
    return np.where(there[nearest] == wanted, nearest, -1)


def as_index(where: Places) -> Places | slice:
    """Returns a slice where the places are consecutive, since NumPy then copies nothing."""
    first, count = int(where[0]), where.size
    return slice(first, first + count) if count == 1 or (np.diff(where) == 1).all() else where


def groups_of(path: Path, study: Study, case: Case) -> list[Group]:
    name, named = study.name_of(case), study.named(case)
    return [
        Group(path / (f"{name},patch={number}" if number else name), named, patch, not number)
        for number, patch in enumerate(study.patches_of(case))
    ]


@dataclass(frozen=True, eq=False)
class StoredCase:
    case: Case
    groups: Sequence[Group]
    flags: Sequence[Flags]  # of each group

    @staticmethod
    def open(path: Path, study: Study, case: Case) -> "StoredCase":
        groups = groups_of(path, study, case)
        flags = [group.checked_done() for group in groups]
        return StoredCase(case, groups, _without_survivors(study, case, flags))

    @staticmethod
    def unchecked(path: Path, study: Study, case: Case) -> "StoredCase":
        """Returns the case after reading only its flags. Results are checked as they are read."""
        groups = groups_of(path, study, case)
        flags = [group.read_done() for group in groups]
        return StoredCase(case, groups, _without_survivors(study, case, flags))

    @property
    def done(self) -> Flags:
        """The realizations that are there at every θ and time."""
        return reduce(np.logical_and, self.flags)

    def narrowed(self, patch: Case) -> "StoredCase":
        """Returns the case with only the θ, times and variables of `patch`, and their groups."""
        names, grid, times = {v.name for v in patch.variables}, {*patch.grid}, {*patch.times}
        shared = [
            (group, flags)
            for group, flags in zip(self.groups, self.flags, strict=True)
            if not times.isdisjoint(group.case.times.tolist())
            and not grid.isdisjoint(group.case.grid)
            and not names.isdisjoint(group.variables)
        ]
        return StoredCase(patch, *zip(*shared, strict=True))

    def read(self, name: str, region: Region) -> Floats:
        """Returns a region of a variable, with NaN where it is not done or lies beyond the case.

        Each slice of the region must have a start and a stop.
        """
        if self.groups[0].case is self.case:
            return _read_group(self.groups[0], name, region, self.flags[0])
        result = np.full([part.stop - part.start for part in region], np.nan)
        grid, times = np.array(self.case.grid[region[1]]), self.case.times[region[2]]
        for group, done in zip(self.groups, self.flags, strict=True):
            rows, columns = places(grid, group.case.grid), places(times, group.case.times)
            i, j = np.flatnonzero(rows >= 0), np.flatnonzero(columns >= 0)
            if not (i.size and j.size and name in group.variables and done[region[0]].any()):
                continue
            own = (region[0], _span(rows[i]), _span(columns[j]), *region[3:])
            block = _read_group(group, name, own, done)
            result[:, i[:, None], j] = block[
                :, rows[i, None] - own[1].start, columns[j] - own[2].start
            ]
        return result

    def stored_theta(self) -> Floats:
        """Returns θ over (w, time), for a study by the scaling variable."""
        theta = np.full((len(self.case.grid), self.case.times.size), np.nan)
        for group, done in zip(self.groups, self.flags, strict=True):
            if done.any():
                rows = places(group.case.grid, self.case.grid)
                columns = places(group.case.times, self.case.times)
                theta[rows[:, None], columns] = group.theta_at_w.read_whole()
        return theta


def _without_survivors(study: Study, case: Case, flags: list[Flags]) -> list[Flags]:
    """Returns the flags less a failed case's realizations, which are a biased sample."""
    if failure := study.failed.get(study.name_of(case)):
        for number, own in enumerate(flags):
            own[failure["realizations"] if number < failure["patches"] else 0 :] = False
    return flags


def _span(where: Places) -> slice:
    return slice(int(where.min()), int(where.max()) + 1)


def _read_group(group: Group, name: str, region: Region, done: Flags) -> Floats:
    array = group.variables[name]
    result = np.full([part.stop - part.start for part in region], np.nan)
    inside = tuple(
        slice(part.start, min(part.stop, size))
        for part, size in zip(region, array.form.shape, strict=True)
    )
    for chunk, parts in array.form.chunks(inside):
        rows = done[parts[0]]
        if rows.any() and all(part.stop > part.start for part in parts):
            values = array.read(chunk, parts)[rows]
            if name in group.never_nan and np.isnan(values).any():
                raise damaged(array.file(chunk), "lacks results that are marked done")
            target = tuple(
                slice(part.start - whole.start, part.stop - whole.start)
                for part, whole in zip(parts, region, strict=True)
            )
            result[target][rows] = values
    return result
