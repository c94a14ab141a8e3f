"""A Zarr array whose layout the store's description gives, and whose every chunk is checked."""

import asyncio
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore, StorePath

from theory.errors import StoreError
from theory.results.busy_files import when_free
from theory.results.description import read_json

Region = tuple[slice, ...]


class PatientStore(LocalStore):
    """Zarr's store of local files, made to wait for one that is busy."""

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        read = partial(self.get_sync, key, prototype=prototype, byte_range=byte_range)
        return await asyncio.to_thread(when_free, read)

    async def set(self, key: str, value: Any) -> None:
        await asyncio.to_thread(when_free, partial(self.set_sync, key, value))


@dataclass(frozen=True)
class StoredArray:
    """An array on disk. A missing chunk raises, where Zarr would read it as the fill value."""

    path: Path
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    data_type: str = "float64"
    fill_value: Any = "NaN"

    @property
    def metadata(self) -> dict[str, Any]:
        order = {} if self.data_type == "bool" else {"configuration": {"endian": "little"}}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.data_type,
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": [*self.chunk_shape]},
            },
            # With "/" every chunk would cost several inodes.
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": self.fill_value,
            # zstd is there for the unwritten rows of a chunk; results hardly compress.
            "codecs": [
                {"name": "bytes"} | order,
                {"name": "zstd", "configuration": {"level": 1, "checksum": False}},
                {"name": "crc32c"},
            ],
            "attributes": {},
            "dimension_names": list(self.axes),
            "storage_transformers": [],
        }

    def has_metadata(self, rows: int | None = None) -> bool:
        """Returns whether the metadata is intact. A growing array may be as short as `rows`."""
        found, wanted = read_json(self.path / "zarr.json"), self.metadata
        shape = found.get("shape")
        if rows and isinstance(shape, list) and shape and shape[0] in range(rows, self.shape[0]):
            wanted["shape"][0] = shape[0]
        # Users may add attributes.
        return "attributes" in found and found | {"attributes": {}} == wanted

    @cached_property
    def array(self) -> Any:
        opened = zarr.Array.from_dict(StorePath(PatientStore(self.path)), self.metadata)
        return opened.with_config({"write_empty_chunks": True})

    @property
    def everything(self) -> Region:
        return tuple(slice(0, size) for size in self.shape)

    def chunks(self, region: Region) -> Iterator[tuple[Path, Region]]:
        """Yields the file of each chunk that `region` touches, and the part of the region in it."""
        axes = [
            [
                (str(i), slice(max(i * size, part.start), min((i + 1) * size, part.stop)))
                for i in range(part.start // size, math.ceil(part.stop / size))
            ]
            for part, size in zip(region, self.chunk_shape, strict=True)
        ]
        for chunk in product(*axes):
            numbers, parts = zip(*chunk, strict=True)
            yield self.path / ".".join(("c", *numbers)), parts

    def read(self, file: Path, region: Region) -> NDArray[Any]:
        if not file.exists():
            raise damaged(file, "is missing")
        try:
            return np.asarray(self.array[region])
        except ValueError:
            raise damaged(file, "fails its checksum") from None

    def read_whole(self) -> NDArray[Any]:
        """Returns all of an array that has only one chunk."""
        return self.read(*next(self.chunks(self.everything)))

    def whole_or_none(self) -> NDArray[Any] | None:
        try:
            return self.read_whole()
        except StoreError:
            return None


def small_array(
    path: Path, axes: tuple[str, ...], shape: tuple[int, ...], whole_numbers: bool = False
) -> StoredArray:
    return StoredArray(path, axes, shape, shape, "int64" if whole_numbers else "float64", 0)


def damaged(file: Path, fault: str) -> StoreError:
    return StoreError(f"{file} {fault}; run the study again to repair it")


def chunk_shape(shape: tuple[int, ...], size_in_bytes: int) -> tuple[int, ...]:
    """Returns a shape that holds whole spectra, and as many times, θ and realizations as fit."""
    _, thetas, times, *rest = shape
    room = max(size_in_bytes // (8 * math.prod(rest)), 1)
    times = min(times, room)
    thetas = min(thetas, room // times)
    return room // (times * thetas), thetas, times, *rest
