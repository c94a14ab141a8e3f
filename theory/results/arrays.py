"""A Zarr array whose layout the store's description gives, and whose every chunk is checked.

The chunks are decoded here, since a call to Zarr takes twenty times as long as a small chunk does.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import Zstd
from numpy.typing import NDArray

from theory.errors import StoreError
from theory.results.description import json_object, read_file

Region = tuple[slice, ...]

# zstd is there for the unwritten rows of a chunk. Results hardly compress, so they are written at a
# faster level than the metadata suggests. Readers need no level.
_ZSTD = Zstd(level=-1, checksum=False)
_DTYPES = {"float64": np.dtype("<f8"), "int64": np.dtype("<i8"), "bool": np.dtype(bool)}


def encoded(chunk: NDArray[Any]) -> bytes:
    """Returns the content of a chunk's file."""
    packed = _ZSTD.encode(chunk)
    return packed + _checksum(packed)


def _is_intact(content: bytes) -> bool:
    return len(content) > 4 and content[-4:] == _checksum(content[:-4])


def _checksum(packed: bytes) -> bytes:
    return google_crc32c.value(packed).to_bytes(4, "little")


class Form(NamedTuple):
    """All that an array's zarr.json says. The cases of a study mostly share it."""

    axes: tuple[str, ...]
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    data_type: str = "float64"
    fill_value: Any = "NaN"

    @property
    def dtype(self) -> np.dtype[Any]:
        return _DTYPES[self.data_type]

    @property
    def everything(self) -> Region:
        return tuple(slice(0, size) for size in self.shape)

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
            "codecs": [
                {"name": "bytes"} | order,
                {"name": "zstd", "configuration": {"level": 1, "checksum": False}},
                {"name": "crc32c"},
            ],
            "attributes": {},
            "dimension_names": list(self.axes),
            "storage_transformers": [],
        }

    @property
    def first_chunk(self) -> str:
        return "c" + ".0" * len(self.shape)

    def empty_chunk(self) -> NDArray[Any]:
        return np.full(self.chunk_shape, float(self.fill_value), self.dtype)

    def chunks(self, region: Region | None = None) -> Iterator[tuple[str, Region]]:
        """Yields the name of each chunk that `region` touches, and the part of the region in it."""
        region = region or self.everything
        if all(p.start < p.stop <= size for p, size in zip(region, self.chunk_shape, strict=True)):
            yield self.first_chunk, region
            return
        axes = [
            [
                (str(i), slice(max(i * size, part.start), min((i + 1) * size, part.stop)))
                for i in range(part.start // size, math.ceil(part.stop / size))
            ]
            for part, size in zip(region, self.chunk_shape, strict=True)
        ]
        for chunk in product(*axes):
            numbers, parts = zip(*chunk, strict=True)
            yield ".".join(("c", *numbers)), parts

    def within_chunk(self, region: Region) -> Region:
        """Returns a region that lies in one chunk, counted from that chunk's corner."""
        return tuple(
            slice(start := part.start % size, start + part.stop - part.start)
            for part, size in zip(region, self.chunk_shape, strict=True)
        )


def small_form(axes: tuple[str, ...], shape: tuple[int, ...], data_type: str = "float64") -> Form:
    """Returns the form of an array that has only one chunk."""
    return Form(axes, shape, shape, data_type, 0)


@lru_cache(maxsize=256)
def _describes(content: bytes | None, form: Form, rows: int | None) -> bool:
    found, wanted = json_object(content), form.metadata
    shape = found.get("shape")
    if rows and isinstance(shape, list) and shape and shape[0] in range(rows, form.shape[0]):
        wanted["shape"][0] = shape[0]
    # Users may add attributes.
    return "attributes" in found and found | {"attributes": {}} == wanted


class StoredArray(NamedTuple):
    """An array on disk. A missing chunk raises, where Zarr would read it as the fill value."""

    group: Path
    name: str
    form: Form

    @property
    def path(self) -> Path:
        return self.group / self.name

    def file(self, name: str) -> Path:
        """Returns the path of a chunk, or of "zarr.json"."""
        return self.group / f"{self.name}/{name}"

    def _content(self, name: str) -> bytes | None:
        return read_file(f"{self.group}/{self.name}/{name}")

    def has_metadata(self, rows: int | None = None) -> bool:
        """Returns whether the metadata is intact. A growing array may be as short as `rows`."""
        return _describes(self._content("zarr.json"), self.form, rows)

    def has_first_chunk(self) -> bool:
        return _is_intact(self._content(self.form.first_chunk) or b"")

    def chunk_or_none(self, chunk: str) -> NDArray[Any] | None:
        """Returns a whole chunk, which is read-only, or None if its file is missing."""
        if (content := self._content(chunk)) is None:
            return None
        values, form = _ZSTD.decode(content[:-4]) if _is_intact(content) else b"", self.form
        if len(values) != math.prod(form.chunk_shape) * form.dtype.itemsize:
            raise damaged(self.file(chunk), "fails its checksum")
        return np.frombuffer(values, form.dtype).reshape(form.chunk_shape)

    def read(self, chunk: str, region: Region | None = None) -> NDArray[Any]:
        """Returns a region that lies in this chunk, or else all of the chunk. It is read-only."""
        if (values := self.chunk_or_none(chunk)) is None:
            raise damaged(self.file(chunk), "is missing")
        return values[self.form.within_chunk(region)] if region else values

    def read_whole(self) -> NDArray[Any]:
        """Returns all of an array that has only one chunk."""
        return self.read(self.form.first_chunk)

    def whole_or_none(self) -> NDArray[Any] | None:
        try:
            return self.read_whole()
        except StoreError:
            return None


def damaged(file: Path, fault: str) -> StoreError:
    return StoreError(f"{file} {fault}; run the study again to repair it")


def chunk_shape(shape: tuple[int, ...], size_in_bytes: int) -> tuple[int, ...]:
    """Returns a shape that holds whole spectra, and as many times, θ and realizations as fit."""
    _, thetas, times, *rest = shape
    room = max(size_in_bytes // (8 * math.prod(rest)), 1)
    times = min(times, room)
    thetas = min(thetas, room // times)
    return room // (times * thetas), thetas, times, *rest
