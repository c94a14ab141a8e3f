"""Writing a store's files, each whole or not at all."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.results.arrays import StoredArray, encoded
from theory.results.busy_files import when_free
from theory.results.stored_case import as_index

Rows = NDArray[np.intp]  # numbers of realizations, each once


def write_file(file: Path, content: bytes, sync: bool = False) -> None:
    """Writes under another name, and then renames. The folder must exist."""
    partial = file.with_name(f"{file.name}.partial")
    with partial.open("wb") as opened:
        opened.write(content)
        if sync:
            opened.flush()
            os.fsync(opened.fileno())
    when_free(lambda: partial.replace(file))
    if sync:
        _sync_folder(file.parent)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def delete_file(file: Path) -> None:
    when_free(lambda: file.unlink(missing_ok=True))


def by_number(numbers: Rows) -> list[Rows]:
    """Returns, for each different number, the places that hold it."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if order.size else []


def write_rows(array: StoredArray, rows: Rows, values: NDArray[Any]) -> None:
    """Writes `values` into these rows of an array, and keeps what its chunks hold beside them."""
    form = array.form
    numbers, inside = np.divmod(rows, size := form.chunk_shape[0])
    for own in by_number(numbers):
        number = int(numbers[own[0]])
        source, target = as_index(own), as_index(inside[own])
        span = slice(number * size, (number + 1) * size)
        for name, (_, *rest) in form.chunks((span, *form.everything[1:])):
            chunk = new = values[:, *rest][source]
            if new.shape != form.chunk_shape or not isinstance(target, slice):
                before = None if own.size == size else array.chunk_or_none(name)
                chunk = form.empty_chunk() if before is None else before.copy()
                chunk[:, *map(slice, new.shape[1:])][target] = new
            write_file(array.file(name), encoded(np.ascontiguousarray(chunk, form.dtype)))


def write_flags(flags: StoredArray, rows: Rows, done: bool) -> None:
    write_rows(flags, rows, np.full(rows.size, done))
