"""The group of one case in a store: its arrays, and reading them. docs/store.md has the format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.arrays import Region, StoredArray, chunk_shape, damaged, small_array
from theory.description import Description, attributes_of, read_json, report_damage
from theory.errors import Floats, StoreError
from theory.model import Model
from theory.sweeps import case_parameters, grid_name, group_name, kept, realization_count

VARIABLES = ("eigenvalues", "overlaps")

_CHUNK_BYTES = 2**20
_MOST_CHUNK_ROWS = 4096
_FLAG_ROWS = 2**16

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Group:
    path: Path
    study: dict[str, Any]
    parameters: dict[str, Any]

    @cached_property
    def model(self) -> Model:
        return Model.from_options(self.study | self.parameters)

    @property
    def count(self) -> int:
        return realization_count(self.study, self.parameters["n"])

    @property
    def metadata(self) -> dict[str, Any]:
        samples = round(self.model.gamma * self.parameters["n"])
        attributes = self.parameters | {"samples": samples}
        return {"attributes": attributes, "zarr_format": 3, "node_type": "group"}

    def has_metadata(self) -> bool:
        found, wanted = read_json(self.path / "zarr.json"), self.metadata
        own = wanted.pop("attributes")
        return wanted.items() <= found.items() and own.items() <= attributes_of(found).items()

    @cached_property
    def grids(self) -> dict[str, Floats]:
        name = grid_name(self.study)
        return {
            name: np.array(self.study[name], float),
            "time": np.array(self.study["times"], float),
        }

    @cached_property
    def variables(self) -> dict[str, StoredArray]:
        axes = ("realization", *self.grids, "index")
        shape = (self.count, *map(len, self.grids.values()), kept(self.study, self.parameters["n"]))
        rows, *rest = chunk_shape(shape, _CHUNK_BYTES)
        chunks = (min(rows, _MOST_CHUNK_ROWS), *rest)
        return {name: StoredArray(self.path / name, axes, shape, chunks) for name in VARIABLES}

    @cached_property
    def flags(self) -> StoredArray:
        rows = self.variables[VARIABLES[0]].chunk_shape[0]
        chunks = (rows * math.ceil(_FLAG_ROWS / rows),)
        return StoredArray(
            self.path / "done", ("realization",), (self.count,), chunks, "bool", False
        )

    @property
    def theta_at_w(self) -> StoredArray:
        shape = tuple(map(len, self.grids.values()))
        return small_array(self.path / "theta", ("w", "time"), shape)

    def small_arrays(self) -> Iterator[tuple[StoredArray, NDArray[Any]]]:
        """Those that say what the results are of, for readers without mcflow, and their values."""
        for name, values in self.grids.items():
            yield small_array(self.path / name, (name,), values.shape), values
        layout = self.model.layout(self.parameters["n"])
        names = ("singular_values", "block_sizes", "teacher_masses")
        for name, blocks in zip(names, layout[:3], strict=True):
            whole_numbers = blocks.dtype.kind == "i"
            yield small_array(self.path / name, ("block",), blocks.shape, whole_numbers), blocks

    def read_done(self) -> Flags:
        done = np.zeros(self.count, bool)
        for file, region in self.flags.chunks(self.flags.everything):
            if file.exists() or self._has_data(region[0]):
                done[region] = self.flags.read(file, region)
        return done

    def _has_data(self, rows: slice) -> bool:
        """Flags are laid down before any data in their rows, so data without them means a loss."""
        data = self.variables[VARIABLES[0]]
        return any(file.exists() for file, _ in data.chunks((rows, *data.everything[1:])))

    def checked_done(self) -> Flags:
        """`done`, after a look at every file but the results' chunks, which are checked as read."""
        done = self.read_done()
        if not done.any():
            return done
        self.require_same_study()
        rows = done.size - int(done[::-1].argmax())
        for array in (*self.variables.values(), self.flags):
            if not array.has_metadata(rows):
                raise damaged(array.path / "zarr.json", "is damaged or missing")
        if not self.has_metadata():
            report_damage(self.path / "zarr.json")
        if "w" in self.grids and not self.theta_at_w.has_metadata():
            report_damage(self.theta_at_w.path / "zarr.json")
        for array, _ in self.small_arrays():
            if not array.has_metadata():
                report_damage(array.path / "zarr.json")
            if whole_or_none(array) is None:
                report_damage(next(array.chunks(array.everything))[0])
        return done

    def require_same_study(self) -> None:
        """Descriptions of old formats have no checksum, but the arrays are witnesses to them."""
        for name, values in self.grids.items():
            found = whole_or_none(small_array(self.path / name, (name,), values.shape))
            if found is not None and (found != values).any():
                raise self._contradiction(name)
        shapes = [read_json(self.path / name / "zarr.json").get("shape") for name in self.variables]
        wanted = [list(array.shape[1:]) for array in self.variables.values()]
        if all(isinstance(a, list) and a[1:] != b for a, b in zip(shapes, wanted, strict=True)):
            raise self._contradiction(VARIABLES[0])

    def _contradiction(self, name: str) -> StoreError:
        return StoreError(
            f"{self.path.parent / 'zarr.json'} contradicts {self.path / name}, so it was damaged "
            "or edited; put its study right by hand"
        )


def groups(path: Path, description: Description) -> list[Group]:
    study = description["study"]
    return [Group(path / group_name(case), study, case) for case in case_parameters(study)]


def whole_or_none(array: StoredArray) -> NDArray[Any] | None:
    try:
        return array.read_whole()
    except StoreError:
        return None


def read_done_rows(array: StoredArray, file: Path, region: Region, done: Flags) -> Floats:
    values = array.read(file, region)[done[region[0]]]
    if np.isnan(values).any():
        raise damaged(file, "lacks results that are marked done")
    return values


@dataclass(frozen=True)
class StoredVariable:
    """One variable of one case, NaN where it is not done and beyond its own `index` range."""

    data: StoredArray
    done: Flags
    shape: tuple[int, ...]
    dtype = np.dtype(np.float64)
    ndim = 4

    def __getitem__(self, key: Region) -> Floats:
        bounds = [part.indices(size)[:2] for part, size in zip(key, self.shape, strict=True)]
        result = np.full([max(stop - start, 0) for start, stop in bounds], np.nan)
        if not self.done[key[0]].any():
            return result
        region = tuple(
            slice(start, min(stop, size))
            for (start, stop), size in zip(bounds, self.data.shape, strict=True)
        )
        for file, parts in self.data.chunks(region):
            rows = self.done[parts[0]]
            if rows.any() and all(part.stop > part.start for part in parts):
                target = tuple(
                    slice(part.start - start, part.stop - start)
                    for part, (start, _) in zip(parts, bounds, strict=True)
                )
                result[target][rows] = read_done_rows(self.data, file, parts, self.done)
        return result
