"""Writing a store's zarr.json files."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from mcflow.store.files import write_file
from theory.results.arrays import Form, StoredArray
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


def metadata_content(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document, indent=2, allow_nan=False).encode("ascii")


@lru_cache(maxsize=256)
def array_metadata(form: Form) -> bytes:
    return metadata_content(form.metadata)


def write_array_metadata(array: StoredArray) -> None:
    """Attributes that users added stay."""
    file = array.file("zarr.json")
    if own := attributes_of(read_json(file)):
        write_metadata(array.path, array.form.metadata | {"attributes": own})
    else:
        array.path.mkdir(parents=True, exist_ok=True)
        write_file(file, array_metadata(array.form))


def write_metadata(folder: Path, document: Mapping[str, Any], sync: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_file(folder / "zarr.json", metadata_content(document), sync)


def write_description(path: Path, description: Description) -> None:
    """Attributes that users added stay. Consolidated metadata goes, since it would be stale."""
    for name in (COPY, ROOT):
        before = attributes_of(read_json(path / name)) if intact_copy(path, name) else {}
        attributes = before | description | {"checksum": checksum(description)}
        write_metadata((path / name).parent, envelope(name) | {"attributes": attributes}, sync=True)
