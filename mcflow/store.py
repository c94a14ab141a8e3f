"""The only writer of Zarr. docs/store.md describes the format.

A kill at any moment leaves a store that can be resumed. The description is written first and says
what the store should hold; opening it makes the groups agree. Data is written before `done`.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mcflow.metadata import write_description
from mcflow.provenance import new_header, require_same_stream
from mcflow.repair import recover_done, restore_layout
from mcflow.study import Study
from mcflow.tasks import Result
from theory import InputError, StoreError, stored
from theory.description import (
    COPY,
    FORMAT_VERSION,
    ROOT,
    Description,
    intact_copy,
    read_description,
)
from theory.errors import Floats


def existing_header(path: Path) -> Description | None:
    """None where a new store may be made: nothing is there, or only the start of one."""
    if not path.exists() or (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        return None
    header = read_description(path, report=False)
    require_same_stream(header, str(path))
    return header


def _is_leftover(entry: Path) -> bool:
    if entry.name == Path(COPY).parent.name and entry.is_dir():
        return all(map(_is_leftover, entry.iterdir()))
    return entry.match("zarr.*.partial")


@contextmanager
def open_writer(path: Path, study: Study, header: Description | None) -> Iterator["Writer"]:
    """`header` is what `study` was checked against, before the lock was held."""
    path = path.resolve()
    lock_file = path.with_name(path.name + ".lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        # With no flock the file itself is the lock, and one left by another host stays.
        raise InputError(
            f"another run is writing to {path}; if none is, {lock_file} is stale, so delete it"
        ) from None
    except OSError as error:
        raise InputError(f"a store cannot be made at {path}: {error.strerror}") from None
    with lock:
        try:
            if existing_header(path) != header:
                raise InputError(f"another run has just changed {path}; try again")
            yield Writer(path, study, header)
        except OSError as error:
            if error.errno is None:
                raise
            raise StoreError(f"{path} cannot be written: {error.strerror}") from error
        finally:
            with suppress(OSError):  # Windows cannot delete an open file
                lock_file.unlink()


class Writer:
    def __init__(self, path: Path, study: Study, header: Description | None) -> None:
        for leftover in list(path.rglob("*.partial")):
            leftover.unlink()
        self._path = path
        if header and header["format_version"] < FORMAT_VERSION:
            for group in stored.groups(path, header):
                group.require_same_study()
        fresh = new_header(study) | {"format": "mcflow", "format_version": FORMAT_VERSION}
        self._header: Description = fresh | {
            "environments": header["environments"] if header else []
        }
        if header and header["study"] == fresh["study"]:
            self._header["enough"] = header["enough"]
        if any(intact_copy(path, name) != self._header for name in (ROOT, COPY)):
            self._write_header({})
        self._groups = stored.groups(path, self._header)
        cases = zip(self._groups, study.cases, strict=True)
        changed = [restore_layout(group, case.theta) for group, case in cases]
        if header and any(changed):
            self._write_header({})  # which drops consolidated metadata
        self.done = [recover_done(group) for group in self._groups]

    def _write_header(self, changes: dict[str, Any]) -> None:
        self._header = self._header | changes
        write_description(self._path, self._header)

    def record(self, environments: list[dict[str, str]]) -> None:
        known = self._header["environments"]
        if new := [each for each in environments if each and each not in known]:
            self._write_header({"environments": known + new})

    def write(self, case_number: int, rows: range, result: Result) -> None:
        self.record([result.environment])
        group, where = self._groups[case_number], slice(rows.start, rows.stop)
        for variable, values in zip(group.variables.values(), result.values, strict=True):
            variable.array[where] = values
        group.flags.array[where] = self.done[case_number][where] = True

    def top_overlaps(self, case_number: int, rows: slice) -> Floats:
        data = self._groups[case_number].variables["overlaps"]
        variable = stored.StoredVariable(data, self.done[case_number], data.shape)
        return variable[rows, slice(None), slice(None), slice(1)][..., 0]

    def mark_enough(self, counts: dict[int, int]) -> None:
        """Notes the counts at which cases met the target error."""
        marked = self._header["enough"] | {self._groups[i].path.name: n for i, n in counts.items()}
        if marked != self._header["enough"]:
            self._write_header({"enough": marked})
