"""Results as an `xarray.Dataset`: building one, and loading one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from theory.errors import Floats, StoreError
from theory.results import old_formats
from theory.results.cube import BLOCK_BYTES
from theory.results.joins import seed_mark
from theory.results.location import Location, StoreLike, locate
from theory.results.marks import model_marks
from theory.results.origin import origin_of
from theory.results.origin import study_in as study_in
from theory.results.reader import NoStore, Reader
from theory.results.shelf import cases_at_once
from theory.results.study import Study
from theory.results.tiles import Region, chunk_shape, places, tiles, whole
from theory.results.unfinished import finished_part, with_patch_flags, without_patch_flags
from theory.results.variables import BY_PATCH, Variable

GIVEN = "given_weights"  # the attribute that marks what `mcflow.spectra` returns

ResultsOrStore = xr.Dataset | StoreLike


def padded_shapes(study: Study) -> dict[Variable, tuple[int, ...]]:
    """Returns a shape for each variable that is large enough for every case."""
    of_each_size = {(case.n, case.keep): case for case in study.cases}.values()
    return {
        variable: tuple(np.max([case.shape_of(variable) for case in of_each_size], 0).tolist())
        for variable in study.cases[0].variables
    }


def load(store: StoreLike) -> xr.Dataset:
    """Open a store. Results are read lazily, and checked when they are read.

    Args:
        store: The store's folder, a zip file of it, its URL or a Zarr store object. A result of
            `simulate` or `spectra` that was saved with `to_zarr` or `to_netcdf` will do too.

    Returns:
        `eigenvalues` and `overlaps` over (swept parameters, realization, theta, time, index), and
        `done` over (swept parameters, realization). What is not computed yet is NaN.
    """
    try:
        reader = Reader(location := locate(store))
    except NoStore as refusal:
        return _saved_dataset(location, refusal)
    reader.check()
    return lazy_dataset(reader)


def _saved_dataset(location: Location, refusal: NoStore) -> xr.Dataset:
    try:
        if location.path and location.path.is_file():
            dataset = xr.open_dataset(location.path, chunks={})
        else:
            dataset = xr.open_zarr(location.store, group=location.prefix, consolidated=False)
    except (ValueError, FileNotFoundError):
        raise refusal from None
    except OSError:
        raise
    except Exception as error:  # zip files and servers raise their own types
        raise StoreError(f"{location.name} cannot be read: {error}") from None
    if GIVEN in dataset.attrs:
        return dataset
    if not isinstance(dataset.attrs.get("study"), str):
        raise refusal
    old_formats.check_saved(location.name, dataset.attrs)
    return dataset


def lazy_dataset(reader: Reader) -> xr.Dataset:
    return dataset_of(reader, {each.variable: each.lazy() for each in swept_arrays(reader)})


def dataset_of(reader: Reader, arrays: Mapping[Variable, Any]) -> xr.Dataset:
    """Returns a store's dataset, given the values of each variable in `arrays`."""
    study, description = reader.study, reader.description
    first, sweeps = study.cases[0], study.sweeps
    count, lengths = max(case.realizations for case in study.cases), [*map(len, sweeps.values())]
    flags = np.zeros((len(study.cases), count, len(study.boxes)), bool)
    for own, case in zip(flags, study.cases, strict=True):
        own[: case.realizations] = reader.done(case)

    coords: dict[str, Any] = first.parameters | {name: list(v) for name, v in sweeps.items()}
    if study.w:
        coords["theta"] = (*sweeps, "w", "time"), _theta(reader).reshape(*lengths, len(study.w), -1)
    variables = {}
    for variable, array in arrays.items():
        axes = first.axes(variable)
        variables[variable.name] = (*sweeps, *axes), array
        coords |= dict(zip(axes, map(np.arange, array.shape[len(sweeps) :]), strict=True))
    coords |= {study.grid_name: np.array(study.grid), "time": np.array(study.times)}
    coords |= dict.fromkeys(model_marks(study), 1)
    variables["done"] = (*sweeps, "realization"), flags.all(axis=2).reshape(*lengths, count)
    mark = seed_mark(study.seed, description["independent_times"])
    variables[mark] = ("realization",), coords["realization"]
    return with_patch_flags(xr.Dataset(variables, coords, _attributes(reader)), study, flags)


def _theta(reader: Reader) -> Floats:
    """Returns θ over (case, w, time), for a study whose grid is the scaling variable w."""
    study, by_size = reader.study, {n: reader.stored(n).theta() for n in reader.cubes}
    theta = np.array([by_size[c.n][reader.cubes[c.n].slots[c.name]] for c in study.cases])
    grid, times = places(study.grid, study.stored_grid), places(study.times, study.stored_times)
    return theta[:, grid][:, :, times]


def _attributes(reader: Reader) -> dict[str, Any]:
    """Returns the dataset's attributes as text and numbers, which NetCDF can hold."""
    study, description = reader.study, reader.description
    attrs = {"seed": str(study.seed), "independent_times": int(description["independent_times"])}
    for name in ("study", "stream", "environments"):
        attrs[name] = json.dumps(description[name], sort_keys=True)
    if study.model["learner"]:  # `replay` uses these to notice an edited learner
        attrs["witnesses"] = json.dumps(study.witnesses, sort_keys=True)
    if study.failed:
        attrs["failed"] = json.dumps([c.parameters for c in study.cases if c.name in study.failed])
    return attrs | {"methods": json.dumps([case.method for case in study.cases])}


def swept_arrays(reader: Reader) -> list[SweptArray]:
    sweeps = tuple(map(len, reader.study.sweeps.values()))
    shapes = padded_shapes(reader.study).items()
    return [SweptArray(reader, variable, sweeps, shape) for variable, shape in shapes]


@dataclass(frozen=True, eq=False, repr=False)
class SweptArray:
    """One variable over (swept parameters, realization, …), for `dask.array.from_array`."""

    reader: Reader
    variable: Variable
    sweeps: tuple[int, ...]  # each sweep's length
    case_shape: tuple[int, ...]
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.sweeps, *self.case_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def _blocks(self) -> tuple[int, ...]:
        """The shape of a Dask chunk. It may span several points of the sweep, but only one N."""
        cases = cases_at_once(self.sweeps, 8 * int(np.prod(self.case_shape)))
        if "n" in self.reader.study.sweeps:
            cases[0] = 1
        return *cases, *chunk_shape(self.case_shape, BLOCK_BYTES)

    def lazy(self) -> Any:
        # `read` takes only plain slices. A custom `getitem` stops Dask from passing a user's
        # strided or integer indices to `read`.
        meta, getter = np.empty((0,) * self.ndim), SweptArray.read
        return da.from_array(self, self._blocks, name=False, fancy=False, meta=meta, getitem=getter)

    def computed(self) -> Floats:
        values = np.empty(self.shape)
        for region in tiles(whole(self.shape), self._blocks):
            values[region] = self.read(region)
        return values

    def read(self, region: Region) -> Floats:
        study, count = self.reader.study, len(self.sweeps)
        numbers = np.arange(len(study.cases)).reshape(self.sweeps)[region[:count]]
        cases, (rows, grid, times, *_) = [study.cases[i] for i in numbers.flat], region[count:]
        values = self.reader.read(self.variable, cases, rows, study.grid[grid], study.times[times])
        shape = [part.stop - part.start for part in region]
        if values.size == np.prod(shape):
            return values.reshape(shape)
        padded = np.full((len(cases), *shape[count:]), np.nan)
        padded[whole(values.shape)] = values
        return padded.reshape(shape)


def checked_dataset(results: ResultsOrStore) -> xr.Dataset:
    """Returns the results as a dataset. Raises InputError if it combines different models."""
    dataset = results if isinstance(results, xr.Dataset) else load(results)
    (origin := origin_of(dataset)).require_alone(dataset)
    if BY_PATCH in dataset and origin.may_be_padded(dataset):
        # xarray may have joined several runs, but `BY_PATCH` records the progress of only one.
        return without_patch_flags(dataset)
    return dataset


def as_dataset(results: ResultsOrStore) -> xr.Dataset:
    """Like `checked_dataset`, but drops newly added θ, times and measures that are unfinished."""
    dataset = checked_dataset(results)
    return finished_part(dataset, study_in(dataset)) if BY_PATCH in dataset else dataset
