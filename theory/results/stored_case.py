"""Reading one case from its groups, which each hold a patch of its θ and times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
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
    where = {value: i for i, value in enumerate(np.asarray(among).tolist())}
    return np.array([where.get(value, -1) for value in np.asarray(values).tolist()], np.intp)


def groups_of(path: Path, study: Study, case: Case) -> list[Group]:
    name = study.name_of(case)
    return [
        Group(path / (f"{name},patch={number}" if number else name), study.named(case), patch)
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
        return StoredCase(case, groups, [group.checked_done() for group in groups])

    @property
    def done(self) -> Flags:
        """The realizations that are there at every θ and time."""
        return reduce(np.logical_and, self.flags)

    def done_at(self, patch: Case) -> Flags:
        """Returns the realizations that have the patch's variables at all of its θ and times."""
        names, done = {v.name for v in patch.variables}, np.ones_like(self.flags[0])
        for group, flags in zip(self.groups, self.flags, strict=True):
            shared = (
                set(group.case.grid) & set(patch.grid),
                set(group.case.times) & set(patch.times),
            )
            if all(shared) and names & group.variables.keys():
                done &= flags
        return done

    def read(self, name: str, region: Region) -> Floats:
        """Returns a region of a variable, with NaN where it is not done or lies beyond the case.

        Each slice of the region must have a start and a stop.
        """
        result = np.full([part.stop - part.start for part in region], np.nan)
        grid, times = self.case.grid[region[1]], self.case.times[region[2]]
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


def _span(where: Places) -> slice:
    return slice(int(where.min()), int(where.max()) + 1)


def _read_group(group: Group, name: str, region: Region, done: Flags) -> Floats:
    array = group.variables[name]
    result = np.full([part.stop - part.start for part in region], np.nan)
    inside = tuple(
        slice(part.start, min(part.stop, size))
        for part, size in zip(region, array.form.shape, strict=True)
    )
    for file, parts in array.chunks(inside):
        rows = done[parts[0]]
        if rows.any() and all(part.stop > part.start for part in parts):
            values = array.read(file, parts)[rows]
            if name in group.never_nan and np.isnan(values).any():
                raise damaged(file, "lacks results that are marked done")
            target = tuple(
                slice(part.start - whole.start, part.stop - whole.start)
                for part, whole in zip(parts, region, strict=True)
            )
            result[target][rows] = values
    return result
