"""Reading a store, with every chunk checked. docs/store.md describes the format."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from theory.errors import Floats, InputError, StoreError

FORMAT_VERSION = 3
# What each format added to the attributes and to the study, with the values that older ones imply.
_ADDED: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {
    2: ({"independent_times": False, "enough": {}}, dict.fromkeys(["w", "part", "target_error"])),
    3: (
        {},
        dict.fromkeys(["gaussian", "measured", "samples", "step_size"])
        | {"momentum": 0.0, "weight_decay": 0.0, "observable": "symmetric"},
    ),
}
VARIABLES = ("eigenvalues", "overlaps")

Region = tuple[slice, ...]


def read_header(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The attributes of the root group."""
    metadata = Path(path, "zarr.json")
    if not Path(path).exists():
        raise InputError(f"there is no store at {path}")
    if not metadata.is_file():
        raise InputError(f"{path} exists and is not an mcflow store")
    try:
        header = dict(json.loads(metadata.read_bytes())["attributes"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{metadata} is damaged, or {path} is not an mcflow store") from None
    if header.get("format") != "mcflow":
        raise InputError(f"{path} holds Zarr data, but is not an mcflow store")
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has store format {header['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade mcflow"
        )
    for version in range(header["format_version"] + 1, FORMAT_VERSION + 1):
        attributes, options = _ADDED[version]
        header |= attributes | {"study": header["study"] | options}
    return header


class CheckedArray:
    """A Zarr array whose damaged or missing chunks raise, where Zarr would read a fill value."""

    def __init__(self, path: Path, writable: bool = False) -> None:
        self.path = path
        try:
            array = zarr.open_array(path, mode="r+" if writable else "r", zarr_format=3)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            advice = f"delete {path.parent} and run the study again to recompute that case"
            raise StoreError(f"{path / 'zarr.json'} is damaged or missing; {advice}") from None
        self.array = array.with_config({"write_empty_chunks": True})

    def chunks(self, region: Region) -> Iterator[tuple[Path, Region]]:
        """The file of each chunk that `region` touches, and the part of the region in it."""
        axes = [
            [
                (str(i), slice(max(i * size, part.start), min((i + 1) * size, part.stop)))
                for i in range(part.start // size, math.ceil(part.stop / size))
            ]
            for part, size in zip(region, self.array.chunks, strict=True)
        ]
        for chunk in product(*axes):
            numbers, parts = zip(*chunk, strict=True)
            yield self.path / ".".join(("c", *numbers)), parts

    def read(self, file: Path, region: Region) -> NDArray[Any]:
        if not file.exists():
            raise _damaged(file, "is missing")
        try:
            return np.asarray(self.array[region])
        except ValueError:
            raise _damaged(file, "fails its checksum") from None

    def read_done_rows(self, file: Path, region: Region, done: NDArray[np.bool_]) -> Floats:
        values = self.read(file, region)[done[region[0]]]
        if np.isnan(values).any():
            raise _damaged(file, "lacks results that are marked done")
        return values

    def everything(self) -> Region:
        return tuple(slice(0, size) for size in self.array.shape)


def _damaged(file: Path, fault: str) -> StoreError:
    return StoreError(f"the chunk {file} {fault}; run the study again to recompute it")


def has_results(group: Path) -> bool:
    """`done` is the last array of a case to be made, so without it nothing was computed."""
    return (group / "done" / "zarr.json").exists()


def read_done(group: Path, realizations: int) -> NDArray[np.bool_]:
    done = np.zeros(realizations, bool)
    if has_results(group):
        flags = CheckedArray(group / "done")
        for file, region in flags.chunks((slice(0, min(realizations, flags.array.shape[0])),)):
            if file.exists() or _has_data(group, region[0]):
                done[region] = flags.read(file, region)
    return done


def read_whole(path: Path) -> NDArray[Any]:
    """An array of one chunk."""
    array = CheckedArray(path)
    return array.read(*next(array.chunks(array.everything())))


def read_theta(group: Path, shape: tuple[int, ...]) -> Floats:
    """Over (w, time), in a study by the scaling variable."""
    return read_whole(group / "theta") if has_results(group) else np.full(shape, np.nan)


def _has_data(group: Path, rows: slice) -> bool:
    """Flags are laid down before any data in their rows, so data without them means a loss."""
    data = CheckedArray(group / VARIABLES[0])
    return any(file.exists() for file, _ in data.chunks((rows, *data.everything()[1:])))


@dataclass(frozen=True)
class StoredVariable:
    """One variable of one case, NaN where it is not done and beyond its own `index` range."""

    path: Path
    done: NDArray[np.bool_]
    shape: tuple[int, ...]
    dtype = np.dtype(np.float64)
    ndim = 4

    def __getitem__(self, key: Region) -> Floats:
        bounds = [part.indices(size)[:2] for part, size in zip(key, self.shape, strict=True)]
        result = np.full([max(stop - start, 0) for start, stop in bounds], np.nan)
        if not self.done[key[0]].any():
            return result
        data = CheckedArray(self.path)
        region = tuple(
            slice(start, min(stop, size))
            for (start, stop), size in zip(bounds, data.array.shape, strict=True)
        )
        for file, parts in data.chunks(region):
            rows = self.done[parts[0]]
            if rows.any() and all(part.stop > part.start for part in parts):
                target = tuple(
                    slice(part.start - start, part.stop - start)
                    for part, (start, _) in zip(parts, bounds, strict=True)
                )
                result[target][rows] = data.read_done_rows(file, parts, self.done)
        return result
