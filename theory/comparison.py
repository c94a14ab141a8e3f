"""Simulation beside theory, for each case, θ and time."""

import numpy as np
import xarray as xr

from theory.errors import Floats, InputError
from theory.model import Model
from theory.results import CaseResults, Results, as_dataset, finished_cases

_GRID = ("theta", "time")


def compare(results: Results, model: Model | None = None) -> xr.Dataset:
    """The mean top eigenvalue and overlap, with standard errors, beside the N = ∞ predictions."""
    dataset = as_dataset(results)
    tables = [(case.parameters, _compare_case(case)) for case in finished_cases(dataset, model)]
    if not tables:
        raise InputError("no realization is finished yet")
    sweeps = [name for name in tables[0][0] if name in dataset.dims]
    coords = {name: np.atleast_1d(dataset[name]) for name in (*sweeps, *_GRID)}
    shape = [values.size for values in coords.values()]
    columns = {}
    for name, first in tables[0][1].items():
        columns[name] = np.full(shape, np.nan if first.dtype.kind == "f" else 0, first.dtype)
        for parameters, table in tables:
            where = tuple(coords[sweep].tolist().index(parameters[sweep]) for sweep in sweeps)
            columns[name][where] = table[name]
    variables = {name: (tuple(coords), column) for name, column in columns.items()}
    return xr.Dataset(variables, coords=tables[0][0] | coords)


def top_statistics(case: CaseResults) -> dict[str, Floats]:
    """Means over realizations and their standard errors, over (theta, time)."""
    top = case.data.isel(index=0).rename(eigenvalues="top", overlaps="overlap")
    count = top.sizes["realization"]
    spread = top.std("realization", skipna=False).rename(top="top_error", overlap="overlap_error")
    table = top.mean("realization", skipna=False).merge(spread, compat="override").compute()
    scale = 1 / np.sqrt(count - 1) if count > 1 else np.nan
    return {
        name: table[name].to_numpy() * (scale if name.endswith("_error") else 1)
        for name in ("top", "top_error", "overlap", "overlap_error")
    }


def _compare_case(case: CaseResults) -> dict[str, np.ndarray]:
    model = case.model.at_size(case.n)
    theta, time = case.data["theta"].to_numpy()[:, None], case.data["time"].to_numpy()
    edge, outlier = model.edge(time), model.outlier(theta, time)
    return {
        "realizations": np.array(case.data.sizes["realization"]),
        **top_statistics(case),
        "top_limit": np.fmax(outlier, edge),
        "overlap_limit": model.overlap(theta, time),
        "edge": edge,
        "theta_c": model.theta_c(time),
        "detached": np.isfinite(outlier),
    }
