"""Where a run writes: a folder on a disk, or memory.

A store's *description* is the metadata that records its study.
"""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import MemoryStore

from theory.results.description import COPY, checksum
from theory.results.location import Damage, Folder, Location, StoredArray, folder_at
from theory.results.study import Description


class Medium(ABC):
    location: Location  # for reading what was written
    is_kept: bool  # whether the store outlasts the run, to be opened by other programs
    _compressors: Any
    # A long repair or copy calls this hook often. The hook may raise to stop the work.
    between_blocks: Callable[[], None] = staticmethod(lambda: None)

    @abstractmethod
    def _node(self, key: str) -> dict[str, Any]:
        """Returns the arguments `store` and `path` that make Zarr write at `key`."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Deletes a file, an array or a group, if it is there."""

    @abstractmethod
    def describe(self, description: Description) -> None: ...

    def fitted_chunks(self, chunks: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
        return chunks

    def opened(self, key: str, axes: tuple[str, ...]) -> StoredArray | None:
        """Returns an array to write to, or None if it is missing or damaged."""
        with suppress(Damage):
            self.location.array(key, axes)
            array = zarr.open_array(**self._node(key), mode="r+", zarr_format=3)
            return StoredArray(self.location, key, array)
        return None

    def created(self, key: str, axes: tuple[str, ...], **form: Any) -> StoredArray:
        """Creates and returns an array. Existing chunks at this key are kept."""
        self.delete(f"{key}/zarr.json")
        node = self._node(key)
        array = zarr.create_array(
            node["store"],
            name=node["path"],
            dimension_names=axes,
            compressors=self._compressors,
            # The default separator "/" would nest folders, using several inodes for each chunk.
            chunk_key_encoding={"name": "default", "separator": "."},
            **form,
        )
        return StoredArray(self.location, key, array)

    def set_attributes(self, key: str, attributes: dict[str, Any]) -> None:
        """Sets a group's attributes, and creates the group if it is missing or damaged.

        The group's other attributes are kept. Zarr's consolidated metadata is dropped.
        """
        try:
            self.location.group(key)
        except Damage:
            self.delete(f"{key}/zarr.json".lstrip("/"))
            zarr.create_group(**self._node(key), attributes=attributes)
        else:
            group = zarr.open_group(**self._node(key), mode="r+", use_consolidated=False)
            group.update_attributes(attributes)


class Disk(Medium):
    is_kept = True
    # Results hardly compress, so zstd is here only to shrink the unwritten part of a chunk.
    _compressors = ZstdCodec(level=-1), Crc32cCodec()

    def __init__(self, path: Path) -> None:
        self.path, self.location = path.resolve(), folder_at(path)

    def _node(self, key: str) -> dict[str, Any]:
        # Make the node the root of its own store. With a nonempty `path` argument, Zarr would also
        # write the parent groups, using hard links, which some file systems lack.
        return {"store": Folder(self.path / key), "path": ""}

    def delete(self, key: str) -> None:
        if (path := self.path / key).is_dir():
            # Rename the folder first, so that a crash cannot leave it half deleted at `key`.
            shutil.rmtree(path.replace(f"{path}.partial"))
        else:
            path.unlink(missing_ok=True)

    def describe(self, description: Description) -> None:
        """Writes and syncs the description, first to its backup and then to the root group."""
        attributes = description | {"checksum": checksum(description)}
        if copy := self.opened(COPY, ()):
            copy.array.update_attributes(attributes)
        else:
            self.created(COPY, (), shape=(), dtype=bool, attributes=attributes)
        sync(self.path / COPY / "zarr.json", self.path / COPY)
        self.set_attributes("", attributes)
        sync(self.path / "zarr.json", self.path)


class Memory(Medium):
    """A store in memory. It has no description, and its arrays never grow."""

    is_kept, _compressors = False, None

    def __init__(self) -> None:
        self._files = dict[str, Any]()
        self.location = Location(MemoryStore(self._files), "memory")

    def _node(self, key: str) -> dict[str, Any]:
        return {"store": self.location.store, "path": key}

    def delete(self, key: str) -> None:
        for name in [name for name in self._files if f"{name}/".startswith(f"{key}/")]:
            del self._files[name]

    def describe(self, description: Description) -> None:
        pass

    def fitted_chunks(self, chunks: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the shape `chunks`, shrunk as far as possible without adding any chunks."""
        counts = (-(-length // size) for length, size in zip(shape, chunks, strict=True))
        return tuple(-(-length // count) for length, count in zip(shape, counts, strict=True))


def sync(*paths: Path) -> None:
    """Flushes these files and folders to the disk, which Zarr does not do."""
    for path in paths:
        is_folder = path.is_dir()
        with suppress(*[OSError] * is_folder):  # Windows and some networks cannot sync a folder
            descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
