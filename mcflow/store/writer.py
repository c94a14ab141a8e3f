"""Opening a store under its lock, and writing results into it.

A kill at any moment leaves a store that can be resumed. The description is written first and says
what the store should hold; opening it makes the groups agree. Data is written before `done`.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mcflow.store.files import write_rows
from mcflow.store.lock import locked
from mcflow.store.metadata import write_description
from mcflow.store.provenance import new_description, require_same_stream
from mcflow.store.repair import recover_done, restore_layout
from theory import InputError, StoreError
from theory.errors import Floats
from theory.results.arrays import Region
from theory.results.case import Case
from theory.results.description import (
    COPY,
    ROOT,
    Description,
    intact_copy,
    read_description,
    report_notices,
)
from theory.results.group import Flags, Group
from theory.results.reader import study_of
from theory.results.stored_case import StoredCase, groups_of, places
from theory.results.study import Study
from theory.results.variables import Values


def existing_description(path: Path) -> Description | None:
    """None where a new store may be made: nothing is there, or only the start of one."""
    if not path.exists() or (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        return None
    description = read_description(path, report=False)
    require_same_stream(description, str(path))
    return description


def _is_leftover(entry: Path) -> bool:
    if entry.name == Path(COPY).parent.name and entry.is_dir():
        return all(map(_is_leftover, entry.iterdir()))
    return entry.match("zarr.*.partial")


@contextmanager
def exclusive(path: Path, existing: Description | None) -> Iterator[None]:
    """Holds the store's lock. `existing` is the description that was read before it was held."""
    with locked(path):
        try:
            if existing_description(path) != existing:
                raise InputError(f"another run has just changed {path}; try again")
            for leftover in list(path.rglob("*.partial")):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink(missing_ok=True)
            yield
        except OSError as error:
            if error.errno is None:
                raise
            raise StoreError(f"{path} cannot be written: {error.strerror}") from error


@contextmanager
def open_writer(path: Path, study: Study, existing: Description | None) -> Iterator["Writer"]:
    """Yields the store's one writer, once the store has the layout of `study`."""
    with exclusive(path := path.resolve(), existing):
        yield Writer(path, study, existing)


def _require_same_study(path: Path, study: Study) -> None:
    for case in study.cases:
        for group in groups_of(path, study, case):
            group.require_same_study()


def _inherited(existing: Description, new: Description) -> Description:
    """Returns what a description takes from the one before. A growth notes how to undo it."""
    kept = {key: existing[key] for key in ("environments", "notices", "id", "undo")}
    changed = {k: v for k, v in existing["study"].items() if v != new["study"][k]}
    if not changed:
        return kept | {"enough": existing["enough"]}
    earlier = {key: existing[key] for key in ("methods", "enough", "witnesses")}
    earlier |= {"study": changed, "history": study_of(existing).history.to_json()}
    return kept | {"undo": [*existing["undo"], earlier]}


def missing_pieces(stored: StoredCase) -> list[tuple[Case, Flags]]:
    """Returns the realizations to compute whole, and then those that each later patch lacks."""
    first, *later = stored.flags
    patches = zip(stored.groups[1:], later, strict=True)
    return [(stored.case, ~first), *((group.case, first & ~done) for group, done in patches)]


class Writer:
    def __init__(self, path: Path, study: Study, existing: Description | None) -> None:
        self._path, self._study, self._description = path, study, new_description(study)
        if existing:
            if existing["format_version"] < 4:
                _require_same_study(path, study_of(existing))
            report_notices(path, existing)
            self._description |= _inherited(existing, self._description)
        if any(intact_copy(path, name) != self._description for name in (ROOT, COPY)):
            self._describe()
        groups = [groups_of(path, study, case) for case in study.cases]
        changed = [restore_layout(group) for own in groups for group in own]
        if existing and any(changed):
            self._describe()  # which drops consolidated metadata
        self._cases = [
            StoredCase(case, own, [recover_done(group) for group in own])
            for case, own in zip(study.cases, groups, strict=True)
        ]

    def _describe(self, **changes: Any) -> None:
        self._description |= changes
        write_description(self._path, self._description)

    def done(self, number: int) -> Flags:
        return self._cases[number].done

    def missing(self, number: int) -> list[tuple[Case, Flags]]:
        return missing_pieces(self._cases[number])

    def stored(self, number: int) -> StoredCase:
        return self._cases[number]

    def read(self, number: int, name: str, region: Region) -> Floats:
        return self._cases[number].read(name, region)

    def write(self, number: int, case: Case, rows: range, values: Values) -> None:
        """`values` are of `case`, which is all of that case or one of its patches."""
        stored, where = self._cases[number], slice(rows.start, rows.stop)
        # The first patch is written last, so that a kill leaves a new realization wholly to do.
        for group, done in list(zip(stored.groups, stored.flags, strict=True))[::-1]:
            if not done[where].all() and (part := _part_for(group, case, values)):
                # Those that can stand in for lost flags go last.
                for name in sorted(group.variables, key=group.never_nan.__contains__):
                    write_rows(group.variables[name], where, part[name])
                write_rows(group.flags, where, True)
                done[where] = True

    def record(self, environments: Sequence[dict[str, str]], notices: Sequence[str] = ()) -> None:
        for key, entries in (("environments", environments), ("notices", notices)):
            if new := [each for each in entries if each not in self._description[key]]:
                self._describe(**{key: self._description[key] + new})

    def mark_finished(self) -> None:
        """Notes that nothing is left to compute, so that no growth can be withdrawn any more."""
        if self._description["undo"]:
            self._describe(undo=[])

    def mark_enough(self, counts: dict[int, int]) -> None:
        """Notes the counts at which cases met the target error."""
        study, before = self._study, self._description["enough"]
        marked = before | {study.name_of(study.cases[i]): count for i, count in counts.items()}
        if marked != before:
            self._describe(enough=marked)


def _part_for(group: Group, case: Case, values: Values) -> Values | None:
    if group.case is case:
        return values
    rows, columns = places(group.case.grid, case.grid), places(group.case.times, case.times)
    if min(rows.min(), columns.min()) < 0 or not group.variables.keys() <= values.keys():
        return None
    return {name: np.asarray(values[name][:, rows[:, None], columns]) for name in group.variables}
