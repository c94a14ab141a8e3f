"""Results as an `xarray.Dataset`: building one, and loading one."""

import json
import os
from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from theory import stored
from theory.arrays import Region, StoredArray, chunk_shape
from theory.description import read_description, store_path
from theory.errors import Floats, InputError
from theory.joins import model_mark, require_one_model
from theory.sweeps import case_parameters, grid_name, result_shape, swept

BLOCK_BYTES = 16 * 2**20

Results = xr.Dataset | str | os.PathLike[str]


def dimensions(grid: str) -> tuple[str, ...]:
    """`grid` is "theta" or "w"."""
    return "realization", grid, "time", "index"


def build_dataset(
    header: Mapping[str, Any], arrays: Mapping[str, Any], theta: Floats | None
) -> xr.Dataset:
    """`arrays` has the variables and `done`, and `theta` is for a study by w. Cases come first."""
    study = header["study"]
    sweeps, grid = swept(study), grid_name(study)
    sizes = tuple(len(values) for values in sweeps.values())
    realizations, _, _, width = result_shape(study)

    def over_cases(array: Any, names: tuple[str, ...]) -> tuple[Any, Any]:
        return (*sweeps, *names[: array.ndim - 1]), array.reshape(sizes + array.shape[1:])

    return xr.Dataset(
        {name: over_cases(array, dimensions(grid)) for name, array in arrays.items()},
        coords=case_parameters(study)[0]
        | sweeps
        | ({} if theta is None else {"theta": over_cases(theta, (grid, "time"))})
        | {
            "realization": range(realizations),
            grid: np.array(study[grid], float),
            "time": np.array(study["times"], float),
            "index": range(width),
            model_mark(study): 1,
        },
        # Nested values are JSON text and flags are numbers, so that NetCDF can hold the dataset
        # too.
        attrs={"seed": study["seed"], "independent_times": int(header["independent_times"])}
        | {name: json.dumps(header[name]) for name in ("study", "stream", "environments")},
    )


def load(store: str | os.PathLike[str]) -> xr.Dataset:
    """The results in a store, read lazily. Realizations that are not `done` are NaN."""
    path = store_path(store)
    header = read_description(path)
    study, groups = header["study"], stored.groups(path.resolve(), header)
    shape = result_shape(study)
    done = [np.pad(group.checked_done(), (0, shape[0] - group.count)) for group in groups]
    chunks = chunk_shape(shape, BLOCK_BYTES)

    def lazy(data: StoredArray, flags: Any) -> Any:
        variable = stored.StoredVariable(data, flags, shape)
        meta = np.empty((0,) * 4)
        return da.from_array(variable, chunks, name=False, fancy=False, meta=meta, getitem=_read)

    pairs = list(zip(groups, done, strict=True))
    arrays = {
        name: da.stack([lazy(group.variables[name], flags) for group, flags in pairs])
        for name in stored.VARIABLES
    }
    theta = None
    if study["w"]:
        unknown = np.full(shape[1:3], np.nan)
        theta = np.array([g.theta_at_w.read_whole() if d.any() else unknown for g, d in pairs])
    return build_dataset(header, arrays | {"done": np.stack(done)}, theta)


def _read(variable: stored.StoredVariable, region: Region) -> Any:
    # A getter of our own stops Dask from fusing users' strides and integers into the region.
    return variable[region]


def as_dataset(results: Results) -> xr.Dataset:
    dataset = results if isinstance(results, xr.Dataset) else load(results)
    if "study" not in dataset.attrs:
        raise InputError("this dataset has no study attribute; pass what simulate or load returns")
    require_one_model(dataset)
    return dataset
