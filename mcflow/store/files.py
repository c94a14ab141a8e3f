"""Writing a store's files, each whole or not at all."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from theory.results.arrays import Region, StoredArray, encoded
from theory.results.busy_files import when_free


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


def write_rows(array: StoredArray, rows: slice, values: Any) -> None:
    """Writes `values` into these rows of an array, and keeps what its chunks hold beside them."""
    form = array.form
    region: Region = (rows, *form.everything[1:])
    values = np.broadcast_to(values, (rows.stop - rows.start, *form.shape[1:]))
    for file, part in array.chunks(region):
        is_whole = part[0].stop - part[0].start == form.chunk_shape[0]
        before = None if is_whole else array.chunk_or_none(file)
        chunk = form.empty_chunk() if before is None else before.copy()
        own = slice(part[0].start - rows.start, part[0].stop - rows.start)
        chunk[form.within_chunk(part)] = values[own, *part[1:]]
        write_file(file, encoded(chunk))
