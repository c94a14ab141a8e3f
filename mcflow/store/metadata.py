"""Writing a store's zarr.json files, each whole or not at all."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from theory.results.busy_files import when_free
from theory.results.description import (
    COPY,
    ROOT,
    Description,
    attributes_of,
    checksum,
    envelope,
    intact_copy,
    read_json,
)


def write_metadata(folder: Path, document: Mapping[str, Any], sync: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / "zarr.json.partial"
    with partial.open("w", encoding="ascii") as file:
        file.write(json.dumps(document, indent=2, allow_nan=False))
        if sync:
            file.flush()
            os.fsync(file.fileno())
    when_free(lambda: partial.replace(folder / "zarr.json"))
    if sync:
        _sync_folder(folder)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_description(path: Path, description: Description) -> None:
    """Attributes that users added stay. Consolidated metadata goes, since it would be stale."""
    for name in (COPY, ROOT):
        before = attributes_of(read_json(path / name)) if intact_copy(path, name) else {}
        attributes = before | description | {"checksum": checksum(description)}
        write_metadata((path / name).parent, envelope(name) | {"attributes": attributes}, sync=True)


def delete_file(file: Path) -> None:
    when_free(lambda: file.unlink(missing_ok=True))
