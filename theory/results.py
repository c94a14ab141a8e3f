"""Results as an `xarray.Dataset`: building one, loading one, and going through its cases."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from theory import stored
from theory.errors import InputError
from theory.model import Model
from theory.sweeps import SWEEPABLE, case_parameters, group_name, result_shape, swept

DIMENSIONS = ("realization", "theta", "time", "index")
BLOCK_BYTES = 16 * 2**20

Results = xr.Dataset | str | os.PathLike[str]


def build_dataset(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> xr.Dataset:
    """`arrays` has the variables and `done`, with the cases along the first axis."""
    study = header["study"]
    sweeps = swept(study)
    sizes = tuple(len(values) for values in sweeps.values())
    realizations, _, _, width = result_shape(study)
    return xr.Dataset(
        {
            name: ((*sweeps, *DIMENSIONS[: array.ndim - 1]), array.reshape(sizes + array.shape[1:]))
            for name, array in arrays.items()
        },
        coords=case_parameters(study)[0]
        | sweeps
        | {
            "realization": range(realizations),
            "theta": np.array(study["theta"], float),
            "time": np.array(study["times"], float),
            "index": range(width),
        },
        # Nested values are JSON text, so that the dataset can be saved as NetCDF too.
        attrs={"seed": study["seed"]}
        | {name: json.dumps(header[name]) for name in ("study", "stream", "environments")},
    )


def load(store: str | os.PathLike[str]) -> xr.Dataset:
    """The results in a store, read lazily. Realizations that are not `done` are NaN."""
    header = stored.read_header(store)
    study = header["study"]
    shape = result_shape(study)
    groups = [Path(store).resolve() / group_name(case) for case in case_parameters(study)]
    done = [stored.read_done(group, shape[0]) for group in groups]
    chunks = chunk_shape(shape, BLOCK_BYTES)

    def lazy(path: Path, flags: Any) -> Any:
        variable = stored.StoredVariable(path, flags, shape)
        meta = np.empty((0,) * 4)
        return da.from_array(variable, chunks, name=False, fancy=False, meta=meta, getitem=_read)

    arrays = {
        name: da.stack(
            [lazy(group / name, flags) for group, flags in zip(groups, done, strict=True)]
        )
        for name in stored.VARIABLES
    }
    return build_dataset(header, arrays | {"done": np.stack(done)})


def _read(variable: stored.StoredVariable, region: stored.Region) -> Any:
    # A getter of our own stops Dask from fusing users' strides and integers into the region.
    return variable[region]


def chunk_shape(shape: tuple[int, ...], size_in_bytes: int) -> tuple[int, ...]:
    """Whole spectra, and as many times, then θ, then realizations as fit."""
    _, thetas, times, width = shape
    room = max(size_in_bytes // (8 * width), 1)
    times = min(times, room)
    thetas = min(thetas, room // times)
    return room // (times * thetas), thetas, times, width


@dataclass(frozen=True)
class CaseResults:
    parameters: dict[str, Any]
    model: Model
    data: xr.Dataset  # the realizations that are done, over DIMENSIONS

    @property
    def n(self) -> int:
        return int(self.parameters["n"])


def as_dataset(results: Results) -> xr.Dataset:
    dataset = results if isinstance(results, xr.Dataset) else load(results)
    if "study" not in dataset.attrs:
        raise InputError("this dataset has no study attribute; pass what simulate or load returns")
    return dataset


def finished_cases(results: Results, model: Model | None = None) -> Iterator[CaseResults]:
    """The cases with any finished realization. Selections made with `sel` are respected."""
    dataset = as_dataset(results)
    study = json.loads(dataset.attrs["study"])
    names = [name for name in SWEEPABLE if name in dataset.coords]
    for values in product(*(np.atleast_1d(dataset[name]).tolist() for name in names)):
        parameters = dict(zip(names, values, strict=True))
        case = dataset.sel({name: parameters[name] for name in names if name in dataset.dims})
        done = np.atleast_1d(case["done"])
        if not done.any():
            continue
        data = case[list(stored.VARIABLES)]
        data = data.expand_dims([name for name in DIMENSIONS if name not in data.dims])
        if not done.all():
            data = data.isel(realization=np.flatnonzero(done))
        data = data.isel(index=slice(0, int((data["index"] < parameters["n"]).sum())))
        if data.sizes["index"] == 0 or data["index"][0] != 0:
            raise InputError("this selection lacks index 0, the top eigenvalue")
        options = study | parameters
        if model is not None:
            options = model.options() | {name: parameters[name] for name in swept(study)}
        own = Model.from_options(options)
        yield CaseResults(parameters, own, data.transpose(*DIMENSIONS))
