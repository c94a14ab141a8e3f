"""Opening a store on a disk for writing: locking it, upgrading it and recording study changes.

A store's *description* is the metadata that records its study.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mcflow.store.disk import require_disk
from mcflow.store.lock import locked
from mcflow.store.media import Disk, sync
from mcflow.store.provenance import new_description, require_same_stream
from mcflow.store.writer import Writer, with_chunks
from theory import InputError, StoreError
from theory.results import old_formats
from theory.results.description import COPY, intact, report_notes, stored_attributes
from theory.results.location import folder_at
from theory.results.reader import Reader, read_description
from theory.results.study import FORMAT_VERSION, Description, Study


def existing_description(path: Path) -> Description | None:
    """Returns the store's description, or None if there is no store yet."""
    if not path.exists() or (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        return None
    description = read_description(folder_at(path), report=False)
    require_same_stream(description, str(path))
    return description


def _is_leftover(entry: Path) -> bool:
    if entry.name == COPY and entry.is_dir():
        return all(map(_is_leftover, entry.iterdir()))
    return entry.match("zarr.*.partial")


@contextmanager
def exclusive(path: Path, existing: Description | None) -> Iterator[Disk]:
    """Holds the store's lock, and yields its `Disk`.

    Raises InputError if another run has changed the description since it was read as `existing`.
    """
    with locked(path):
        try:
            if existing_description(path) != existing:
                raise InputError(f"another run has just changed {path}; try again")
            for folder, folders, files in os.walk(path):
                for name in (name for name in (*folders, *files) if name.endswith(".partial")):
                    leftover = Path(folder, name)
                    shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
            yield Disk(path)
        except OSError as error:
            if error.errno is None:
                raise
            raise StoreError(f"{path} cannot be written: {error.strerror}") from error


@contextmanager
def open_writer(
    path: Path,
    study: Study,
    existing: Description | None,
    check: Callable[[], None] = lambda: None,
    **notes: Any,
) -> Iterator[Writer]:
    """Yields the store's one writer, once the store has the layout of `study`.

    `notes` are extra entries for a new store's description. Giving them here saves a second write.
    `check` is called often during a repair or an upgrade, and may raise to stop it.
    """
    with exclusive(path, existing) as disk:
        disk.between_blocks = check
        description = new_description(study) | notes
        if existing:
            existing = upgraded(disk, existing)
            report_notes(disk.location, existing | {"failed": {}})
            description |= _inherited(existing, description)
        description, known = with_chunks(description, study), (existing or description)["chunks"]
        old = {key.partition("/")[0] for key in known}
        for key in description["chunks"].keys() - known.keys():
            # A new array must start empty. Copying a store over an older one can leave stray data.
            disk.delete(key if (group := key.partition("/")[0]) in old else group)
        if is_new := any(intact(each) != description for each in stored_attributes(disk.location)):
            disk.describe(description)
        writer = Writer(disk, study, description, [*old])
        if not is_new and any(cube.has_changed for cube in writer.cubes.values()):
            # Rewriting the description drops Zarr's consolidated metadata, which is now stale.
            disk.describe(description)
        try:
            yield writer
        finally:
            writer.flush()


def _inherited(existing: Description, new: Description) -> Description:
    """Returns the entries of the `existing` description that carry over to the `new` one.

    If the study changed, its earlier options are added to `undo`, so the change can be withdrawn.
    """
    kept = {key: existing[key] for key in ("environments", "notices", "id", "undo", "chunks")}
    changed = {k: v for k, v in existing["study"].items() if v != new["study"][k]}
    if not changed:
        return kept | {"enough": existing["enough"]}
    earlier = {
        key: existing[key] for key in ("history", "methods", "enough", "witnesses", "failed")
    }
    return kept | {"undo": [*existing["undo"], earlier | {"study": changed}]}


def upgraded(disk: Disk, description: Description) -> Description:
    """Upgrades the store to the newest format if needed, and returns its description.

    The new arrays are written and synced first, then the description changes, and only then are the
    old arrays deleted. Results that are known to be wrong are dropped.
    """
    if description["format_version"] < FORMAT_VERSION:
        reader = Reader(disk.location, old_formats.to_be_upgraded(description))
        study, cubes = reader.study, reader.cubes.values()
        need = sum(
            reader.done(case).any(axis=1).sum() * case.realization_bytes for case in study.cases
        )
        for cube in cubes:
            disk.delete(cube.name)  # left by an interrupted upgrade
        require_disk(int(need), disk.path, "a copy in the new format needs")
        description = with_chunks(old_formats.once_upgraded(description), study)
        writer = Writer(disk, study, description)
        for n in reader.cubes:
            writer.copy([reader], n)
            if study.w:
                writer.cubes[n].keep_theta(reader.stored(n).theta())
        for cube in cubes:
            sync(*(disk.path / cube.name).rglob("*"), disk.path / cube.name)
        disk.describe(description)
    for group in disk.path.glob(old_formats.GROUPS):
        disk.delete(group.name)
    return description
