"""Simulation beside theory, for each case, θ and time."""

import numpy as np
import xarray as xr

from theory.errors import Floats, InputError
from theory.model import Model
from theory.results import CaseResults, Results, as_dataset, finished_cases
from theory.tally import fractions_below, top_statistics
from theory.tolerance import bulk_tolerance, mean_tolerance

_GRID = ("theta", "time")
# In units of the edge. Quiet modes make a narrow peak at zero, so the points crowd there.
_BULK_POINTS = np.append(np.geomspace(1e-4, 0.03, 8), np.linspace(0.05, 1, 32))


def compare(results: Results, model: Model | None = None) -> xr.Dataset:
    """The simulation in a dataset or a store beside the theory, over the sweeps, θ and time.

    `flagged` marks what differs by more than sampling error plus a finite-size allowance.
    `model` replaces the stored one, apart from swept parameters.
    """
    dataset = as_dataset(results)
    cases = list(finished_cases(dataset, model))
    if not cases:
        raise InputError("no realization is finished yet")
    sweeps = [name for name in cases[0].parameters if name in dataset.dims]
    coords = {name: np.atleast_1d(dataset[name]) for name in (*sweeps, *_GRID)}
    shape = [values.size for values in coords.values()]
    tests = 3 * len(cases) * shape[-2] * shape[-1]
    columns: dict[str, np.ndarray] = {}
    for case in cases:
        where = tuple(coords[sweep].tolist().index(case.parameters[sweep]) for sweep in sweeps)
        for name, values in _compare_case(case, tests).items():
            if name not in columns:
                blank = np.nan if values.dtype.kind == "f" else 0
                columns[name] = np.full(shape, blank, values.dtype)
            columns[name][where] = values
    variables = {name: (tuple(coords), column) for name, column in columns.items()}
    return xr.Dataset(variables, coords=cases[0].parameters | coords)


def _compare_case(case: CaseResults, tests: int) -> dict[str, np.ndarray]:
    model, count = case.model.at_size(case.n), case.data.sizes["realization"]
    theta, time = case.data["theta"].to_numpy()[:, None], case.data["time"].to_numpy()
    edge, outlier = model.edge(time), model.outlier(theta, time)
    table = {
        "realizations": np.array(count),
        **top_statistics(case),
        "top_limit": np.fmax(outlier, edge),
        "overlap_limit": model.overlap(theta, time),
        "edge": edge,
        "theta_c": model.theta_c(time),
        "detached": np.isfinite(outlier),
    }
    prediction = model.prediction(theta, time, case.n)
    for name in ("top", "overlap"):
        expected = getattr(prediction, name)
        difference = table[name] - expected
        tolerance = mean_tolerance(prediction, name, difference, count, tests)
        table[f"{name}_expected"], table[f"{name}_tolerance"] = expected, tolerance
        table[f"{name}_flagged"] = np.abs(difference) > tolerance
    table["bulk_distance"] = _bulk_distance(case, model, edge)
    table["bulk_tolerance"] = np.array(bulk_tolerance(case.n, count, 2 * _BULK_POINTS.size * tests))
    table["bulk_flagged"] = table["bulk_distance"] > table["bulk_tolerance"]
    table["flagged"] = table["top_flagged"] | table["overlap_flagged"] | table["bulk_flagged"]
    return table


def _bulk_distance(case: CaseResults, model: Model, edge: Floats) -> Floats:
    """Kolmogorov's distance on fixed points; NaN without all eigenvalues or without a bulk."""
    if case.data.sizes["index"] < case.n:
        return np.array(np.nan)
    points = edge[:, None] * _BULK_POINTS
    law = model.cdf(points, case.data["time"].to_numpy()[:, None])
    found = fractions_below(case, np.hstack([-points[:, ::-1], points]))
    distance = np.abs(found - np.hstack([1 - law[:, ::-1], law])).max(axis=-1)
    return np.where(edge > 0, distance, np.nan)
