"""Results as an `xarray.Dataset`: building one, and loading one."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from theory.errors import Floats, InputError
from theory.results.arrays import Region, chunk_shape
from theory.results.description import Description, store_path
from theory.results.identity import model_marks
from theory.results.joins import is_joined, require_one_model, seed_mark
from theory.results.reader import Reader
from theory.results.saved import is_saved_dataset, saved_dataset, unzipped
from theory.results.stored_case import StoredCase
from theory.results.study import Study
from theory.results.unfinished import finished_part, with_patch_flags, without_patch_flags
from theory.results.variables import BY_PATCH

BLOCK_BYTES = 4 * 2**20
GIVEN = "given_weights"  # the attribute that marks what `mcflow.spectra` returns

ResultsOrStore = xr.Dataset | str | os.PathLike[str]


def study_in(dataset: xr.Dataset) -> Study:
    return Study.from_json(json.loads(dataset.attrs["study"]))


def padded_shapes(study: Study) -> dict[str, tuple[int, ...]]:
    """Returns a shape for each variable that is large enough for every case."""
    of_each_size = {(case.n, case.keep): case for case in study.cases}.values()
    return {
        variable.name: tuple(np.max([case.shape_of(variable) for case in of_each_size], 0).tolist())
        for variable in study.cases[0].variables
    }


def build_dataset(
    study: Study, description: Description, arrays: Mapping[str, Any], theta: Floats | None
) -> xr.Dataset:
    """Returns the dataset of a study's results.

    `arrays` has the variables and `done`, and `theta` is given for a study by w. Each starts with
    one axis over the cases, or with an axis for each sweep.
    """
    first, sweeps = study.cases[0], study.sweeps
    axes = {variable.name: first.axes(variable) for variable in first.variables}
    axes["done"] = ("realization",)

    def over_cases(array: Any, names: tuple[str, ...]) -> tuple[Any, Any]:
        shape = (*map(len, sweeps.values()), *array.shape[-len(names) :])
        return (*sweeps, *names), array.reshape(shape)

    coords: dict[str, Any] = first.parameters | {name: list(v) for name, v in sweeps.items()}
    if theta is not None:
        coords["theta"] = over_cases(theta, ("w", "time"))
    for name, array in arrays.items():
        coords |= dict(
            zip(axes[name], map(np.arange, array.shape[-len(axes[name]) :]), strict=True)
        )
    coords |= {study.grid_name: np.array(study.grid), "time": np.array(study.times)}
    coords |= dict.fromkeys(model_marks(study), 1)
    # Nested values are JSON text and flags are numbers, so that NetCDF can hold the dataset too.
    attrs = {"seed": str(study.seed), "independent_times": int(description["independent_times"])}
    attrs |= {
        name: json.dumps(description[name], sort_keys=True)
        for name in ("study", "stream", "environments")
    }
    if first.model.learner:  # by which `replay` tells an edited one
        attrs["witnesses"] = json.dumps(study.witnesses, sort_keys=True)
    if failed := description["failed"]:
        cases = [case.parameters for case in study.cases if study.name_of(case) in failed]
        attrs["failed"] = json.dumps(cases)
    attrs["methods"] = json.dumps([case.method for case in study.cases])
    variables = {name: over_cases(array, axes[name]) for name, array in arrays.items()}
    mark = seed_mark(study.seed, description["independent_times"])
    variables[mark] = "realization", coords["realization"]
    return xr.Dataset(variables, coords=coords, attrs=attrs)


def load(store: str | os.PathLike[str]) -> xr.Dataset:
    """Open a store. Its results are read lazily, and checked as they are.

    Args:
        store: The store's folder, a zip file of it, or a result that was saved with `to_zarr` or
            `to_netcdf`.

    Returns:
        `eigenvalues` and `overlaps` over (swept parameters, realization, theta, time, index), and
        `done` over (swept parameters, realization). What is not computed yet is NaN.
    """
    if is_saved_dataset(path := unzipped(store_path(store))):
        return saved_dataset(path)
    reader = Reader(path)
    return _dataset_of(reader, [reader.open(case) for case in reader.study.cases])


def load_written(store: str | os.PathLike[str]) -> xr.Dataset:
    """Returns what `load` does, for a store whose every file a writer has just checked."""
    reader = Reader(store_path(store))
    path, study = reader.path, reader.study
    return _dataset_of(reader, [StoredCase.unchecked(path, study, case) for case in study.cases])


def _dataset_of(reader: Reader, cases: Sequence[StoredCase]) -> xr.Dataset:
    study = reader.study
    sweeps = tuple(map(len, study.sweeps.values()))
    arrays = {
        name: _lazy(_Padded(reader, cases, name, sweeps, shape))
        for name, shape in padded_shapes(study).items()
    }
    count = max(case.realizations for case in study.cases)
    flags = np.zeros((len(cases), count, len(study.patches)), bool)
    for own, case in zip(flags, cases, strict=True):
        own[: case.case.realizations] = np.transpose(case.flags)
    arrays["done"] = flags.all(axis=2)
    theta = np.array([case.stored_theta() for case in cases]) if study.w else None
    return with_patch_flags(build_dataset(study, reader.description, arrays, theta), study, flags)


@dataclass(frozen=True, eq=False, repr=False)
class _Padded:
    """One variable of all the cases, as much like an array as Dask needs."""

    reader: Reader
    cases: Sequence[StoredCase]
    name: str
    sweeps: tuple[int, ...]  # the length of each
    case_shape: tuple[int, ...]
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.sweeps, *self.case_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)


def _lazy(array: _Padded) -> Any:
    """Returns a Dask array. No block spans two cases, so selecting one case reads no other."""
    chunks = (*(1 for _ in array.sweeps), *chunk_shape(array.case_shape, BLOCK_BYTES))
    meta = np.empty((0,) * array.ndim)
    return da.from_array(array, chunks, name=False, fancy=False, meta=meta, getitem=_read)


def _read(array: _Padded, key: Region) -> Floats:
    # A getter of our own stops Dask from fusing users' strides and integers into the region.
    count = len(array.sweeps)
    case = array.cases[np.ravel_multi_index([part.start for part in key[:count]], array.sweeps)]
    with array.reader.unreplaced():
        return case.read(array.name, key[count:])[(None,) * count]


def checked_dataset(results: ResultsOrStore) -> xr.Dataset:
    """Returns the results as a dataset, after refusing a join of different models."""
    dataset = results if isinstance(results, xr.Dataset) else load(results)
    if "study" not in dataset.attrs and GIVEN in dataset.attrs:
        raise InputError("this needs the weights' model, theta and teacher; give those to spectra")
    if "study" not in dataset.attrs:
        raise InputError("this dataset has no study attribute; pass what simulate or load returns")
    require_one_model(dataset, study := study_in(dataset))
    if BY_PATCH in dataset and is_joined(dataset, study):
        return without_patch_flags(dataset)  # they describe only one of the runs
    return dataset


def as_dataset(results: ResultsOrStore) -> xr.Dataset:
    """Returns `checked_dataset`, less the points and measures of a growth that lags behind."""
    dataset = checked_dataset(results)
    return finished_part(dataset, study_in(dataset)) if BY_PATCH in dataset else dataset
