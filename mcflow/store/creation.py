"""Making new groups, each whole or not at all, with as few files as Zarr allows."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from mcflow.store.metadata import array_metadata, metadata_content
from theory.results.arrays import Form, encoded
from theory.results.busy_files import when_free
from theory.results.group import Group


def create_groups(groups: Iterable[Group]) -> None:
    """Writes each group under another name, and then renames it. They hold no results yet.

    Cases mostly have the same grids and metadata. A file that is like that of the group before is a
    hard link to it, which does not count against a quota of files. No file of a store is ever
    changed in place, so writing to one group cannot change another.
    """
    before: dict[str, bytes] = {}
    previous = None
    for group in groups:
        folder, files = f"{group.path}.partial", dict(_files(group))
        for name in ("", *dict.fromkeys(filter(None, map(os.path.dirname, files)))):
            os.mkdir(f"{folder}/{name}")
        for name, content in files.items():
            file = f"{folder}/{name}"
            if content != before.get(name) or not _linked(f"{previous}/{name}", file):
                with open(file, "wb") as opened:
                    opened.write(content)
        when_free(partial(Path(folder).replace, group.path))
        before, previous = files, group.path


def _linked(source: str, file: str) -> bool:
    """Returns whether the link was made. Some file systems have none, and all limit their count."""
    try:
        os.link(source, file)
    except OSError:
        return False
    return True


def _files(group: Group) -> Iterator[tuple[str, bytes]]:
    """Yields the name and the content of each file of a group that holds no results."""
    for array, values in group.small_arrays():
        yield f"{array.name}/zarr.json", array_metadata(array.form)
        chunk = np.ascontiguousarray(values, array.form.dtype)
        yield f"{array.name}/{array.form.first_chunk}", encoded(chunk)
    for array in (*group.variables.values(), group.flags):
        yield f"{array.name}/zarr.json", array_metadata(array.form)
    for name, _ in group.flags.form.chunks():
        yield f"{group.flags.name}/{name}", _empty_chunk(group.flags.form)
    yield "zarr.json", metadata_content(group.metadata)


@lru_cache(maxsize=256)
def _empty_chunk(form: Form) -> bytes:
    return encoded(form.empty_chunk())
