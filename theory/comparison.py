"""Simulation beside theory, for each case, θ and time."""

import numpy as np
import xarray as xr

from theory.cases import CaseResults, some_cases, tabulate
from theory.errors import Floats
from theory.model import Model
from theory.results import Results, as_dataset
from theory.tally import fractions_below, top_statistics
from theory.tolerance import bulk_tolerance, mean_tolerance, resolved

# In units of the edge. Quiet modes make a narrow peak at zero, so the points crowd there.
_BULK_POINTS = np.append(np.geomspace(1e-4, 0.03, 8), np.linspace(0.05, 1, 32))


def compare(results: Results, model: Model | None = None) -> xr.Dataset:
    """The simulation in a dataset or a store beside the theory, over the sweeps, θ and time.

    `flagged` marks what differs by more than sampling error plus a finite-size allowance.
    `model` replaces the stored one, apart from swept parameters.
    """
    dataset = as_dataset(results)
    cases = some_cases(dataset, model)
    tests = 3 * len(cases) * cases[0].theta.size
    return tabulate(dataset, cases, lambda case: _compare_case(case, tests))


def _compare_case(case: CaseResults, tests: int) -> dict[str, np.ndarray]:
    model, count = case.realized, case.data.sizes["realization"]
    theta, time = case.theta, case.times
    edge, outlier = case.limit.edge(time), case.limit.outlier(theta, time)
    table = {
        "realizations": np.array(count),
        **top_statistics(case),
        "top_limit": np.fmax(outlier, edge),
        "overlap_limit": case.limit.overlap(theta, time),
        "edge": edge,
        "theta_c": case.limit.theta_c(time),
        "detached": np.isfinite(outlier),
    }
    if case.grid.name == "w":
        table["theta"] = theta
    prediction = model.formal_prediction(theta, time, case.n)
    judged = np.isfinite(edge) & resolved(prediction, case.model.spectrum.drawn)
    for name in ("top", "overlap"):
        expected = np.where(judged, getattr(prediction, name), np.nan)
        difference = table[name] - (table[f"{name}_limit"] if model.singular else expected)
        tolerance = np.where(
            judged, mean_tolerance(prediction, name, difference, count, tests), np.nan
        )
        if model.singular:
            tolerance = 2 * tolerance + np.abs(expected - table[f"{name}_limit"])
            expected = np.full_like(expected, np.nan)
        table[f"{name}_expected"], table[f"{name}_tolerance"] = expected, tolerance
        table[f"{name}_flagged"] = np.abs(difference) > tolerance
    table["bulk_distance"] = _bulk_distance(case, model, model.edge(time))
    table["bulk_tolerance"] = np.array(bulk_tolerance(case.n, count, 2 * _BULK_POINTS.size * tests))
    table["bulk_flagged"] = table["bulk_distance"] > table["bulk_tolerance"]
    table["flagged"] = table["top_flagged"] | table["overlap_flagged"] | table["bulk_flagged"]
    return table


def _bulk_distance(case: CaseResults, model: Model, edge: Floats) -> Floats:
    """Kolmogorov's distance on fixed points; NaN without all eigenvalues or without a bulk."""
    if case.data.sizes["index"] < case.n:
        return np.array(np.nan)
    points = edge[:, None] * _BULK_POINTS
    law = model.cdf(points, case.times[:, None])
    found = fractions_below(case, np.hstack([-points[:, ::-1], points]))
    distance = np.abs(found - np.hstack([(1 - law[:, ::-1]) * (not model.singular), law])).max(
        axis=-1
    )
    return np.where(edge > 0, distance, np.nan)
