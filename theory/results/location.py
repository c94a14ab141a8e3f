"""Opens a store from a folder, a zip file, a URL or a store object, and reads its Zarr arrays."""

import asyncio
import os
import sys
import time
import zipfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, ZipStore

from theory.errors import InputError, StoreError
from theory.results.addresses import store_address
from theory.results.tiles import Places, Region, as_index, tiles, whole

StoreLike = str | os.PathLike[str] | Store

# How long to retry after a PermissionError. Only on Windows can that error mean a busy file.
PATIENCE_SECONDS = 60 if sys.platform == "win32" else 0


class Folder(LocalStore):
    """A local store that retries while a file is busy, which Zarr does not.

    Windows cannot replace a file that is open, nor open one that is being replaced.
    """

    async def get(self, *arguments: Any, **keywords: Any) -> Any:
        return await _when_free(partial(super().get, *arguments, **keywords))

    async def set(self, *arguments: Any, **keywords: Any) -> None:
        await _when_free(partial(super().set, *arguments, **keywords))


async def _when_free(action: Callable[[], Awaitable[Any]]) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return await action()
        await asyncio.sleep(0.01)
    return await action()


class Damage(StoreError):
    """A file of a store is missing or cannot be decoded. `key` is its path within the store."""

    key: str


@dataclass(frozen=True)
class Location:
    store: Store
    name: str  # the store's name in messages
    prefix: str = ""  # the path to the root group within `store`, such as a zip file's subfolder
    path: Path | None = None  # None for a zip file, a URL or a store object

    def damage(self, key: str, fault: str) -> Damage:
        error = Damage(f"{self.file(key)} {fault}; run the study again to repair it")
        error.key = key
        return error

    def file(self, key: str) -> str:
        return str(Path(self.name, key)) if self.path else f"{self.name}/{key}"

    @contextmanager
    def decoding(self, key: str) -> Iterator[None]:
        """Raises `Damage` for a missing or undecodable file. Any other OSError is re-raised."""
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            raise self.damage(key, "is missing") from None
        except (OSError, MemoryError):
            raise
        except Exception as error:
            raise self.damage(key, f"cannot be read ({error})") from error

    def group(self, key: str = "") -> zarr.Group:
        # Ignore consolidated metadata, which would hide anything added after it was written.
        with self.decoding(f"{key}/zarr.json".lstrip("/")):
            options: dict[str, Any] = {"zarr_format": 3, "use_consolidated": False}
            return zarr.open_group(self.store, path=self.prefix + key, mode="r", **options)

    def array(self, key: str, axes: Sequence[str]) -> "StoredArray":
        """Returns the array at this key, which must have these dimensions."""
        with self.decoding(f"{key}/zarr.json"):
            array: Any = zarr.open_array(
                self.store, path=self.prefix + key, mode="r", zarr_format=3
            )
            if tuple(array.metadata.dimension_names or ()) != tuple(axes):
                raise ValueError("it has other dimensions")
        return StoredArray(self, key, array)


@dataclass(frozen=True)
class StoredArray:
    """A Zarr array whose errors name the file. A missing chunk reads as the fill value."""

    location: Location
    key: str
    array: Any

    def read(self, index: Sequence[slice | Places] = ()) -> NDArray[Any]:
        """Returns the values at `index`, combined as by `np.ix_`. Further axes are read whole."""
        index = (*index, *whole(self.array.shape)[len(index) :])
        span = [i if isinstance(i, slice) else slice(i.min(), i.max() + 1) for i in index]
        if any(part.stop > size for part, size in zip(span, self.array.shape, strict=True)):
            raise self.location.damage(f"{self.key}/zarr.json", "gives too small a shape")
        index = tuple(i if isinstance(i, slice) else as_index(i) for i in index)
        is_plain = all(isinstance(i, slice) for i in index)
        try:
            with self.location.decoding(self.key):
                return np.asarray((self.array if is_plain else self.array.oindex)[index])
        except Damage:
            for tile in tiles(tuple(span), self.array.chunks):  # find which chunk is damaged
                with self.location.decoding(self.chunk_key([part.start for part in tile])):
                    self.array[tile]
            raise

    def padded(self, region: Region, fill: float) -> NDArray[Any]:
        """Returns a region, with `fill` where it lies outside the array."""
        result = np.full([part.stop - part.start for part in region], fill, self.array.dtype)
        pairs = zip(region, self.array.shape, strict=True)
        inside = tuple(slice(part.start, min(part.stop, size)) for part, size in pairs)
        if all(part.start < part.stop for part in inside):
            values = self.read(inside)
            result[whole(values.shape)] = values
        return result

    def chunk_key(self, point: Sequence[int]) -> str:
        """Returns the key of the chunk that holds this entry."""
        numbers = tuple(int(i) // size for i, size in zip(point, self.array.chunks, strict=True))
        return f"{self.key}/{self.array.metadata.encode_chunk_key(numbers)}"

    def missing(self, point: Sequence[int]) -> Damage:
        """Returns the error for an entry that should have been stored."""
        if any(i >= size for i, size in zip(point, self.array.shape, strict=True)):
            return self.location.damage(f"{self.key}/zarr.json", "gives too small a shape")
        return self.location.damage(self.chunk_key(point), "is missing, or lacks what was stored")


def folder_at(path: Path) -> Location:
    return Location(Folder(path.resolve(), read_only=True), str(path), path=path.resolve())


def locate(store: StoreLike) -> Location:
    """Returns the store's location. Raises InputError for a missing path or a bad URL."""
    if isinstance(store, Store):
        return Location(store, str(store))
    if isinstance(address := store_address(store), str):
        try:
            return Location(FsspecStore.from_url(address.rstrip("/"), read_only=True), address)
        except (ImportError, ValueError) as error:
            raise InputError(f"{address} cannot be opened: {error}") from None
    if not address.exists():
        raise InputError(f"there is no store at {address}")
    if address.suffix.lower() == ".zip" and address.is_file():
        return Location(ZipStore(address.resolve(), mode="r"), str(address), _root_in(address))
    return folder_at(address)


def _root_in(path: Path) -> str:
    """Returns the folder of the one store in a zip file."""
    try:
        with zipfile.ZipFile(path) as archive:
            files = [PurePosixPath(name) for name in archive.namelist()]
            # If a length in the zip's directory is damaged, later entries are silently read as an
            # entry's extra field or comment. The bytes below, which begin every entry, reveal this.
            for entry in archive.infolist():
                if any(b"PK\x01\x02" in part for part in (entry.extra, entry.comment)):
                    raise zipfile.BadZipFile("its directory is garbled")
                # Opening a file checks that its header and the directory agree on its name.
                archive.open(entry).close()
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise StoreError(f"{path} is damaged: {error}") from None
    groups = {file.parent for file in files if file.name in ("zarr.json", ".zgroup")}
    if len(roots := [group for group in groups if groups.isdisjoint(group.parents)]) != 1:
        raise InputError(f"{path} holds {len(roots)} stores, but must hold one")
    return "".join(f"{part}/" for part in roots[0].parts)
