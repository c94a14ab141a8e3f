"""A group of a store: the arrays of one patch of one case. docs/store.md has the format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats, StoreError
from theory.results.arrays import Form, StoredArray, chunk_shape, damaged, small_form
from theory.results.case import Case
from theory.results.description import attributes_of, read_json, report_damage

_CHUNK_BYTES = 2**20
_MOST_CHUNK_ROWS = 4096
_FLAG_ROWS = 2**16

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Group:
    path: Path
    named: dict[str, Any]  # the parameters in its name
    case: Case  # with the patch's θ and times

    @property
    def metadata(self) -> dict[str, Any]:
        attributes = self.named | {"samples": round(self.case.model.gamma * self.case.n)}
        return {"attributes": attributes, "zarr_format": 3, "node_type": "group"}

    def has_metadata(self) -> bool:
        found, wanted = read_json(self.path / "zarr.json"), self.metadata
        own = wanted.pop("attributes")
        return wanted.items() <= found.items() and own.items() <= attributes_of(found).items()

    @cached_property
    def variables(self) -> dict[str, StoredArray]:
        arrays = {}
        for variable in self.case.variables:
            axes, shape = self.case.axes(variable), self.case.shape(variable)
            rows, *rest = chunk_shape(shape, _CHUNK_BYTES)
            chunks = (min(rows, _MOST_CHUNK_ROWS), *rest)
            arrays[variable.name] = StoredArray(
                self.path / variable.name, Form(axes, shape, chunks)
            )
        return arrays

    @cached_property
    def never_nan(self) -> set[str]:
        """The variables in which NaN shows a row that was not written."""
        return {variable.name for variable in self.case.variables if not variable.may_be_nan}

    @property
    def _first(self) -> StoredArray:
        return next(iter(self.variables.values()))

    @cached_property
    def flags(self) -> StoredArray:
        rows = self._first.form.chunk_shape[0]
        shape, chunks = (self.case.realizations,), (rows * math.ceil(_FLAG_ROWS / rows),)
        return StoredArray(self.path / "done", Form(("realization",), shape, chunks, "bool", False))

    @property
    def theta_at_w(self) -> StoredArray:
        return StoredArray(
            self.path / "theta", small_form(("w", "time"), self._first.form.shape[1:3])
        )

    def _grids(self) -> Iterator[tuple[StoredArray, Floats]]:
        grids = {self.case.grid_name: np.array(self.case.grid), "time": self.case.times}
        for name, values in grids.items():
            yield StoredArray(self.path / name, small_form((name,), values.shape)), values

    def small_arrays(self) -> Iterator[tuple[StoredArray, NDArray[Any]]]:
        """Yields each array that describes the case to readers without mcflow, and its values."""
        yield from self._grids()
        layout = self.case.model.layout(self.case.n)
        names = ("singular_values", "block_sizes", "teacher_masses")
        for name, blocks in zip(names, layout[:3], strict=True):
            yield (
                StoredArray(
                    self.path / name, small_form(("block",), blocks.shape, blocks.dtype.name)
                ),
                blocks,
            )

    def read_done(self) -> Flags:
        done = np.zeros(self.case.realizations, bool)
        for file, region in self.flags.chunks():
            if file.exists() or self._has_data(region[0]):
                done[region] = self.flags.read(file, region)
        return done

    def _has_data(self, rows: slice) -> bool:
        """Returns whether these rows have data. Their flags were written first, so must exist."""
        chunks = self._first.chunks((rows, *self._first.form.everything[1:]))
        return any(file.exists() for file, _ in chunks)

    def checked_done(self) -> Flags:
        """Returns `done` after checking every file but the results' chunks.

        Those are checked as they are read.
        """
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
        if self.case.by_w and not self.theta_at_w.has_metadata():
            report_damage(self.theta_at_w.path / "zarr.json")
        for array, _ in self.small_arrays():
            if not array.has_metadata():
                report_damage(array.path / "zarr.json")
            if array.whole_or_none() is None:
                report_damage(next(array.chunks())[0])
        return done

    def require_same_study(self) -> None:
        """Raises StoreError if the arrays contradict the description.

        Old formats have no checksum that would show an edited description.
        """
        for array, values in self._grids():
            if (found := array.whole_or_none()) is not None and (found != values).any():
                raise self._contradiction(array)
        arrays = self.variables.values()
        shapes = [
            (read_json(each.path / "zarr.json").get("shape"), each.form.shape) for each in arrays
        ]
        # One array that differs is itself damaged.
        if sum(isinstance(a, list) and a[1:] != list(b[1:]) for a, b in shapes) > 1:
            raise self._contradiction(self._first)

    def _contradiction(self, array: StoredArray) -> StoreError:
        return StoreError(
            f"{self.path.parent / 'zarr.json'} contradicts {array.path}, so it was damaged or "
            "edited; put its study right by hand"
        )
