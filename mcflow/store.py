"""The only writer of Zarr. docs/store.md describes the format.

A kill at any moment leaves a store that can be resumed. The root's attributes are written first and
say what the store should hold; opening it makes the groups agree. Data is written before `done`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from zarr.codecs import Crc32cCodec, ZstdCodec

from mcflow.case import Case
from mcflow.provenance import new_header, require_same_stream
from mcflow.study import Study
from mcflow.tasks import Result
from theory import InputError, StoreError
from theory.errors import Floats
from theory.results import chunk_shape, dimensions
from theory.stored import (
    FORMAT_VERSION,
    VARIABLES,
    CheckedArray,
    StoredVariable,
    has_results,
    read_header,
    read_whole,
)
from theory.sweeps import group_name

_CHUNK_BYTES = 2**20
_MOST_CHUNK_ROWS = 4096
_FLAG_ROWS = 2**16


def existing_header(path: Path) -> dict[str, Any] | None:
    """None where a new store may be made: nothing is there, or only the start of one."""
    if not path.exists() or (
        path.is_dir() and all(entry.match("zarr.*.partial") for entry in path.iterdir())
    ):
        return None
    header = read_header(path)
    require_same_stream(header, str(path))
    return header


@contextmanager
def open_writer(path: Path, study: Study, header: dict[str, Any] | None) -> Iterator["Writer"]:
    """`header` is what `study` was checked against, before the lock was held."""
    path = path.resolve()
    lock_file = path.with_name(path.name + ".lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another run is writing to {path}") from None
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
    def __init__(self, path: Path, study: Study, header: dict[str, Any] | None) -> None:
        for leftover in list(path.rglob("*.partial")):
            leftover.unlink()
        self._path, self._cases = path, study.cases
        self._header = header or new_header(study)
        if header is None or header["study"] != study.to_json():
            self._write_header({"study": study.to_json(), "enough": {}})
        self._groups = [path / group_name(case.parameters) for case in study.cases]
        self._open: dict[int, list[CheckedArray]] = {}
        self.done = []
        for case, group in zip(study.cases, self._groups, strict=True):
            if has_results(group):
                _describe_case(group, case)
            else:
                _create_case(group, case)
            self.done.append(_extend_and_repair(group, case.realizations))

    def _write_header(self, changes: dict[str, Any]) -> None:
        self._header = (
            self._header | changes | {"format": "mcflow", "format_version": FORMAT_VERSION}
        )
        if (self._path / "zarr.json").exists():
            zarr.open_group(self._path, mode="r+").update_attributes(self._header)
        else:
            zarr.create_group(self._path, zarr_format=3, attributes=self._header)

    def record(self, environments: list[dict[str, str]]) -> None:
        known = self._header["environments"]
        if new := [each for each in environments if each and each not in known]:
            self._write_header({"environments": known + new})

    def write(self, case_number: int, rows: range, result: Result) -> None:
        self.record([result.environment])
        if case_number not in self._open:
            self._open[case_number] = _open_case(self._groups[case_number])
        *variables, flags = self._open[case_number]
        where = slice(rows.start, rows.stop)
        for variable, values in zip(variables, result.values, strict=True):
            variable.array[where] = values
        flags.array[where] = self.done[case_number][where] = True

    def top_overlaps(self, case_number: int, rows: slice) -> Floats:
        path, shape = self._groups[case_number] / "overlaps", self._cases[case_number].shape
        variable = StoredVariable(path, self.done[case_number], shape)
        return variable[rows, slice(None), slice(None), slice(1)][..., 0]

    def mark_enough(self, counts: dict[int, int]) -> None:
        """Notes the counts at which cases met the target error."""
        marked = self._header["enough"] | {self._groups[i].name: n for i, n in counts.items()}
        if marked != self._header["enough"]:
            self._write_header({"enough": marked})


def _open_case(group: Path) -> list[CheckedArray]:
    return [CheckedArray(group / name, writable=True) for name in (*VARIABLES, "done")]


def _create_array(path: Path, axes: tuple[str, ...], **details: Any) -> None:
    zarr.create_array(
        path,
        dimension_names=axes,
        # zstd is there for the unwritten rows of a chunk; results hardly compress.
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
        overwrite=True,
        **details,
    )


def _describe_case(path: Path, case: Case) -> None:
    """Writes each small array that is not there whole."""
    layout, grid = case.model.layout(case.n), "w" if case.by_w else "theta"
    arrays: dict[str, tuple[tuple[str, ...], Any]] = {
        grid: ((grid,), np.array(case.grid)),
        "time": (("time",), case.times),
        "singular_values": (("block",), layout.singular_values),
        "block_sizes": (("block",), layout.sizes),
        "teacher_masses": (("block",), layout.masses),
    }
    if case.by_w:
        arrays["theta"] = ((grid, "time"), case.theta)
    for name, (axes, values) in arrays.items():
        try:
            read_whole(path / name)
        except StoreError:
            _create_array(path / name, axes, data=values, chunks=values.shape)


def _create_case(path: Path, case: Case) -> None:
    attributes = case.parameters | {"samples": round(case.model.gamma * case.n)}
    zarr.create_group(path, zarr_format=3, attributes=attributes, overwrite=True)
    _describe_case(path, case)
    axes = dimensions("w" if case.by_w else "theta")
    rows, *rest = chunk_shape(case.shape, _CHUNK_BYTES)
    rows = min(rows, _MOST_CHUNK_ROWS)
    for name in VARIABLES:
        _create_array(
            path / name, axes, shape=case.shape, chunks=(rows, *rest), dtype="f8", fill_value=np.nan
        )
    flag_rows = rows * math.ceil(_FLAG_ROWS / rows)
    _create_array(path / "done", axes[:1], shape=case.shape[:1], chunks=(flag_rows,), dtype=bool)


def _extend_and_repair(group: Path, realizations: int) -> NDArray[np.bool_]:
    """Returns `done`, cleared wherever a chunk is damaged or missing."""
    for target in _open_case(group):
        if target.array.shape[0] < realizations:
            target.array.resize((realizations, *target.array.shape[1:]))
    *variables, flags = _open_case(group)  # handles from before a resize can drop rows
    done = np.zeros(realizations, bool)
    for file, region in flags.chunks(flags.everything()):
        try:
            done[region] = flags.read(file, region)
        except StoreError:
            file.unlink(missing_ok=True)
            flags.array[region] = False
    for variable in variables:
        for file, region in variable.chunks(variable.everything()):
            if not (done[region[0]].any() or file.exists()):
                continue
            try:
                variable.read_done_rows(file, region, done)
            except StoreError:
                flags.array[region[0]] = done[region[0]] = False
                file.unlink(missing_ok=True)
    return done
