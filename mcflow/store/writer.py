"""Opening a store under its lock, and writing results into it.

A kill at any moment leaves a store that can be resumed. The description is written first and says
what the store should hold; opening it makes the groups agree. Data is written before `done`.
"""

import math
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mcflow.store.creation import create_groups
from mcflow.store.files import Rows, write_flags, write_rows
from mcflow.store.lock import locked
from mcflow.store.metadata import write_description
from mcflow.store.provenance import new_description, require_same_stream
from mcflow.store.repair import recover_done, restore_layout
from theory import InputError, StoreError
from theory.errors import Floats
from theory.results.arrays import Region
from theory.results.busy_files import when_free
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
from theory.results.stored_case import StoredCase, as_index, groups_of, places
from theory.results.study import Study
from theory.results.variables import Values

# Results that come in quick succession are written together, since each write rewrites whole chunks
# of every patch. They wait this long at most, and only a run that is killed outright loses them.
_HELD_SECONDS = 1.0
_HELD_BYTES = 32 * 2**20

Environments = Sequence[dict[str, str]]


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


def _delete_leftovers(path: Path) -> None:
    for folder, folders, files in os.walk(path):
        for name in (name for name in (*folders, *files) if name.endswith(".partial")):
            leftover = Path(folder, name)
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink(missing_ok=True)


@contextmanager
def exclusive(path: Path, existing: Description | None) -> Iterator[None]:
    """Holds the store's lock. `existing` is the description that was read before it was held."""
    with locked(path):
        try:
            if existing_description(path) != existing:
                raise InputError(f"another run has just changed {path}; try again")
            _delete_leftovers(path)
            yield
        except OSError as error:
            if error.errno is None:
                raise
            raise StoreError(f"{path} cannot be written: {error.strerror}") from error


@contextmanager
def open_writer(
    path: Path, study: Study, existing: Description | None, environments: Environments = ()
) -> Iterator["Writer"]:
    """Yields the store's one writer, once the store has the layout of `study`.

    A new store lists `environments` from the start, which spares it a second synced description.
    """
    with exclusive(path := path.resolve(), existing):
        writer = Writer(path, study, existing, environments)
        try:
            yield writer
        finally:
            writer.flush()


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
    earlier = {key: existing[key] for key in ("methods", "enough", "witnesses", "failed")}
    earlier |= {"study": changed, "history": study_of(existing).history.to_json()}
    return kept | {"undo": [*existing["undo"], earlier]}


def delete_group(group: Group) -> None:
    """Renames the group first, so that it vanishes whole."""
    if group.path.exists():
        shutil.rmtree(when_free(lambda: group.path.replace(f"{group.path}.partial")))


def missing_pieces(
    study: Study, stored: StoredCase, outdated: bool = False
) -> list[tuple[Case, Flags]]:
    """Returns the realizations to compute whole, and then those that each later patch lacks."""
    first, *later = stored.flags
    if outdated or study.name_of(stored.case) in study.failed:
        return [(stored.case, np.full(first.size, outdated))]
    patches = zip(stored.groups[1:], later, strict=True)
    return [(stored.case, ~first), *((group.case, first & ~done) for group, done in patches)]


class Writer:
    def __init__(
        self, path: Path, study: Study, existing: Description | None, environments: Environments
    ) -> None:
        self._path, self._study = path, study
        self._description = new_description(study)
        self._description["environments"] += environments
        if existing:
            if existing["format_version"] < 4:
                _require_same_study(path, study_of(existing))
            report_notices(path, existing)
            self._description |= _inherited(existing, self._description)
        if study.outdated:
            for case in study.cases:
                for group in groups_of(path, study, case):
                    delete_group(group)
            self._description["outdated"] = False
        if is_new := any(intact_copy(path, name) != self._description for name in (ROOT, COPY)):
            self._describe()
        groups = [groups_of(path, study, case) for case in study.cases]
        # They go patch by patch, so that each new group follows one that is like it.
        ordered = list(chain(*zip(*groups, strict=True)))
        names = {entry.name for entry in path.iterdir()}
        old = [group for group in ordered if group.path.name in names]
        changed = [restore_layout(group) for group in old]
        if not is_new and (any(changed) or old != ordered):
            self._describe()  # which drops consolidated metadata
        create_groups(group for group in ordered if group.path.name not in names)
        flags = {group: np.zeros(group.case.realizations, bool) for group in ordered}
        flags |= {group: recover_done(group) for group in old}
        self._cases = [
            StoredCase(case, own, [flags[group] for group in own])
            for case, own in zip(study.cases, groups, strict=True)
        ]
        self._held: dict[Group, list[tuple[Rows, Values]]] = {}
        self._held_bytes, self._flushed_at = 0, -math.inf

    def _describe(self, **changes: Any) -> None:
        self._description |= changes
        write_description(self._path, self._description)

    def done(self, number: int) -> Flags:
        return self._cases[number].done

    def missing(self, number: int) -> list[tuple[Case, Flags]]:
        return missing_pieces(self._study, self._cases[number])

    def stored(self, number: int) -> StoredCase:
        return self._cases[number]

    def read(self, number: int, name: str, region: Region) -> Floats:
        self.flush()
        return self._cases[number].read(name, region)

    def write(self, number: int, case: Case, rows: range | Rows, values: Values) -> None:
        """Takes the results of `case`, which is all of that case or one of its patches."""
        stored, rows = self._cases[number], np.asarray(rows)
        for group, done in list(zip(stored.groups, stored.flags, strict=True))[::-1]:
            if (new := ~done[rows]).any() and (part := _part_for(group, case, values)):
                part = part if new.all() else {name: own[new] for name, own in part.items()}
                self._held.setdefault(group, []).append((rows[new], part))
                self._held_bytes += sum(own.nbytes for own in part.values())
                done[rows] = True
        self.flush_if_due()

    def flush_if_due(self) -> None:
        """Writes the results that are held, if they are large or the last write is long ago."""
        is_late = time.monotonic() > self._flushed_at + _HELD_SECONDS
        if self._held and (is_late or self._held_bytes > _HELD_BYTES):
            self.flush()

    def flush(self) -> None:
        """Writes the results that are held."""
        # First patches are written last, so that a kill leaves a new realization wholly to do.
        for group in sorted(self._held, key=lambda group: group.is_first):
            rows = np.concatenate([rows for rows, _ in self._held[group]])
            # Variables that can stand in for lost flags go last.
            for name in sorted(group.variables, key=group.never_nan.__contains__):
                values = np.concatenate([part[name] for _, part in self._held[group]])
                write_rows(group.variables[name], rows, values)
            write_flags(group.flags, rows, True)
            del self._held[group]
        self._held_bytes, self._flushed_at = 0, time.monotonic()

    def record(self, environments: Environments, notices: Sequence[str] = ()) -> None:
        for key, entries in (("environments", environments), ("notices", notices)):
            if new := [each for each in entries if each not in self._description[key]]:
                self._describe(**{key: self._description[key] + new})

    def mark_finished(self) -> None:
        """Notes that nothing is left to compute, so that no growth can be withdrawn any more."""
        self.flush()
        undo = self._description["undo"]
        if undo and undo[0]["failed"] == self._description["failed"]:
            self._describe(undo=[])

    def mark_failed(self, number: int, reason: str) -> None:
        study, kept = self._study, {"patches": 0, "realizations": 0}
        name = study.name_of(study.cases[number])
        if self._description["undo"]:
            earlier = self._description["undo"][-1]
            options = self._description["study"] | earlier["study"]
            before = Study.from_json(options, earlier["history"])
            for case in (case for case in before.cases if before.name_of(case) == name):
                kept = {"patches": len(before.patches), "realizations": case.realizations}
        self._study = study.updated(failed={name: {"reason": reason} | kept, **study.failed})
        self._describe(failed=dict(self._study.failed))

    def failure(self, number: int) -> str | None:
        name = self._study.name_of(self._cases[number].case)
        return self._study.failed.get(name, {}).get("reason")

    def mark_enough(self, counts: dict[int, int]) -> None:
        """Notes the counts at which cases met the target error."""
        self.flush()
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
    i, j = as_index(rows), as_index(columns)
    return {name: values[name][:, i][:, :, j] for name in group.variables}
