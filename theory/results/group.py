"""The arrays of one patch of one case. docs/reference/store.md has the format."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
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
_BLOCK_ARRAYS = ("singular_values", "block_sizes", "teacher_masses")

Flags = NDArray[np.bool_]


@lru_cache(maxsize=256)
def _results_form(axes: tuple[str, ...], shape: tuple[int, ...]) -> Form:
    rows, *rest = chunk_shape(shape, _CHUNK_BYTES)
    return Form(axes, shape, (min(rows, _MOST_CHUNK_ROWS), *rest))


@dataclass(frozen=True, eq=False)
class Group:
    path: Path
    named: dict[str, Any]  # the parameters in its name
    case: Case  # with the patch's θ and times
    is_first: bool = True  # of its case's groups

    @property
    def metadata(self) -> dict[str, Any]:
        attributes = self.named | {"samples": self.case.samples}
        return {"attributes": attributes, "zarr_format": 3, "node_type": "group"}

    def has_metadata(self) -> bool:
        found, wanted = read_json(f"{self.path}/zarr.json"), self.metadata
        own = wanted.pop("attributes")
        return wanted.items() <= found.items() and own.items() <= attributes_of(found).items()

    @cached_property
    def variables(self) -> dict[str, StoredArray]:
        case = self.case
        return {
            v.name: StoredArray(self.path, v.name, _results_form(case.axes(v), case.shape_of(v)))
            for v in case.variables
        }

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
        return StoredArray(self.path, "done", Form(("realization",), shape, chunks, "bool", False))

    @property
    def theta_at_w(self) -> StoredArray:
        form = small_form(("w", "time"), self._first.form.shape[1:3])
        return StoredArray(self.path, "theta", form)

    def _grids(self) -> Iterator[tuple[StoredArray, Floats]]:
        grids = {self.case.grid_name: np.array(self.case.grid), "time": self.case.times}
        for name, values in grids.items():
            yield StoredArray(self.path, name, small_form((name,), values.shape)), values

    def _blocks(self) -> Iterator[tuple[StoredArray, NDArray[Any]]]:
        """Yields the arrays of the model's blocks, which only a case's first group has."""
        if self.is_first:
            layout = self.case.model.layout(self.case.n)
            for name, values in zip(_BLOCK_ARRAYS, layout[:3], strict=True):
                data_type = "int64" if values.dtype.kind == "i" else "float64"
                form = small_form(("block",), values.shape, data_type)
                yield StoredArray(self.path, name, form), values

    def small_arrays(self) -> Iterator[tuple[StoredArray, NDArray[Any]]]:
        """Yields each array that describes the case to readers without mcflow, and its values."""
        yield from self._grids()
        yield from self._blocks()
        if self.case.by_w:
            yield self.theta_at_w, self.case.theta

    def read_done(self) -> Flags:
        done = np.zeros(self.case.realizations, bool)
        for chunk, region in self.flags.form.chunks():
            try:
                done[region] = self.flags.read(chunk, region)
            except StoreError:
                # A run may be making the group, and then writes the flags before any data.
                if self._has_data(region[0]) or self.flags.file(chunk).exists():
                    done[region] = self.flags.read(chunk, region)
        return done

    def _has_data(self, rows: slice) -> bool:
        first = self._first
        chunks = first.form.chunks((rows, *first.form.everything[1:]))
        return any(first.file(chunk).exists() for chunk, _ in chunks)

    def checked_done(self) -> Flags:
        """Returns `done` after checking every file but the results' chunks.

        Those are checked as they are read.
        """
        done = self.read_done()
        if not done.any():
            return done
        rows = done.size - int(done[::-1].argmax())
        for array in (*self.variables.values(), self.flags):
            if not array.has_metadata(rows):
                self.require_same_study()
                raise damaged(array.file("zarr.json"), "is damaged or missing")
        self._require_same_grids()
        if not self.has_metadata():
            report_damage(self.path / "zarr.json")
        if self.case.by_w and not self.theta_at_w.has_metadata():
            report_damage(self.theta_at_w.file("zarr.json"))
        for array, _ in (*self._grids(), *self._blocks()):
            if not array.has_metadata():
                report_damage(array.file("zarr.json"))
            if not array.has_first_chunk():
                report_damage(array.file(array.form.first_chunk))
        return done

    def require_same_study(self) -> None:
        """Raises StoreError if the arrays contradict the description.

        Old formats have no checksum that would show an edited description.
        """
        self._require_same_grids()
        arrays = self.variables.values()
        shapes = [(read_json(a.file("zarr.json")).get("shape"), a.form.shape) for a in arrays]
        # One array that differs is itself damaged.
        if sum(isinstance(a, list) and a[1:] != list(b[1:]) for a, b in shapes) > 1:
            raise self._contradiction(self._first)

    def _require_same_grids(self) -> None:
        for array, values in self._grids():
            if (found := array.whole_or_none()) is not None and (found != values).any():
                raise self._contradiction(array)

    def _contradiction(self, array: StoredArray) -> StoreError:
        return StoreError(
            f"{self.path.parent / 'zarr.json'} contradicts {array.path}, so it was damaged or "
            "edited; put its study right by hand"
        )
