"""The phase diagram that a simulation shows, beside the theory's at N = ∞ and at its own N.

A boundary is the θ at which half of the draws have an outlier that can be detected.
"""

from __future__ import annotations

from functools import cache

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq
from scipy.special import bdtr

from theory.analysis.comparison import cases_with_theory
from theory.analysis.detectors import bulk_quantile, edge_bar
from theory.errors import Floats, InputError, checked_number
from theory.finite.edge_law import EdgeLaw
from theory.model import realized_prediction
from theory.phases import phase_diagram
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import CaseResults, CaseTable
from theory.results.tally import whole_runs
from theory.results.variables import EIGENVALUES
from theory.windows.timeline import regimes_of

Places = dict[str, np.intp]  # for "onset" and "final", the time index where that boundary is read

_FINER = 8  # the grid of θ is made this many times finer by interpolation
_BY_CHANCE = 0.05  # the accepted chance, at each θ, that noise fakes a time window with an outlier


def simulated_phases(results: ResultsOrStore, level: float = 0.99) -> xr.Dataset:
    """Returns the regime at each stored θ, and the boundaries between the regimes.

    An outlier is detected where the top eigenvalue exceeds the Tracy–Widom quantile at `level`.
    At each stored time, a boundary is the θ at which half of the draws show an outlier. `onset` is
    the boundary at the time when the predicted boundary is lowest. `final` is the boundary at the
    last stored time, which should be t = inf.

    Args:
        results: A store or a dataset with 3 or more values of θ.
        level: The chance that a spectrum with no outlier gives no detection.

    Returns:
        Over the swept parameters, `onset` and `final`. Each also has its `_error`, the theory at
        this N in `_expected` with its `_uncertainty`, and the theory at N = ∞ in `_limit`. The
        error combines the sampling error and the error due to the grid of θ. A boundary outside the
        grid is NaN. `regime` is over the swept parameters and theta.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=60, theta=[0, 5, 15], times=[10, np.inf], keep=1, seed=1)
    >>> simulated_phases(ds).regime.values.tolist()
    ['weak', 'transient', 'strong']
    """
    dataset, level = as_dataset(results), checked_number("level", level, 0.6, 1 - 1e-7)
    if dataset.sizes.get("theta", 1) < 3:
        raise InputError("a phase diagram needs 3 or more values of theta, like lin:0:12:25")
    cases = cases_with_theory(dataset)
    cases[0].model.setup.require_one_direction("a phase diagram")
    cases[0].model.setup.require_theory("a phase diagram")
    boundaries = CaseTable(dataset, cases[0], {})
    regimes = CaseTable(dataset, cases[0], {"theta": cases[0].grid.to_numpy()})
    for case in cases:
        counts, crossings = _detections(case, edge_bar(case, level))
        expected, doubt = _predicted(case, level)
        # Let the theory pick the onset's time. The least of many noisy medians would be biased low.
        best = np.lexsort([case.limit.theta_c(case.times), expected])[0]
        places = {"onset": best, "final": case.times.argmax()}
        regimes.put(case, {"regime": regimes_of(_mostly_detected(case, counts, places))})
        boundaries.put(case, _boundaries(case, crossings, expected, doubt, places))
    return boundaries.dataset().assign(regimes.dataset().data_vars)


def swept_scalar(found: xr.Dataset) -> str | None:
    """Returns the swept parameter's name if exactly one is swept and it is not n, else None."""
    varied = [str(name) for name, size in found["onset"].sizes.items() if size > 1]
    return varied[0] if len(varied) == 1 and varied != ["n"] else None


def _detections(case: CaseResults, bar: Floats) -> tuple[Floats, Floats]:
    """Returns the number of draws whose top eigenvalue exceeds `bar`, and the draws' `_crossings`.

    The counts are over (θ, time). The crossings are values of θ, over (realization, time).
    """
    count, crossings = np.zeros(case.theta.shape), []
    for _, values in whole_runs(case, [EIGENVALUES.name]):
        tops = values[EIGENVALUES.name]
        count += (tops > bar).sum(axis=0)
        crossings.append(_crossings(case.grid.to_numpy(), tops, bar))
    return count, np.concatenate(crossings)


def _mostly_detected(case: CaseResults, counts: Floats, places: Places) -> NDArray[np.bool_]:
    """Returns where at least half of the draws show an outlier, over (θ, sorted time).

    If a count does not differ significantly from half, the previous time's answer is kept, except
    at the times in `places`.
    """
    fewer = np.minimum(counts, case.count - counts)
    clear = bdtr(fewer, case.count, 0.5) < _BY_CHANCE / case.times.size
    clear[:, list(places.values())] = True
    order = np.argsort(case.times)
    seen, clear = (2 * counts >= case.count)[:, order], clear[:, order]
    latest = np.maximum.accumulate(np.where(clear, np.arange(order.size), 0), axis=1)
    return np.take_along_axis(seen & clear, latest, axis=1)


def _crossings(stored: Floats, tops: Floats, bar: Floats) -> Floats:
    """Returns the θ at which each draw's top eigenvalue last rises above the cutoff `bar`.

    `tops` is over (draw, θ, time), and is interpolated between the `stored` values of θ. The result
    is over (draw, time), and is ±inf if the crossing lies outside the grid.
    """
    order = np.argsort(stored)
    places = np.linspace(0, order.size - 1, _FINER * (order.size - 1) + 1)
    fine = np.interp(places, np.arange(order.size), stored[order])
    excess = PchipInterpolator(stored[order], tops[:, order], axis=1)(fine) - bar
    last = np.where(excess <= 0, np.arange(fine.size)[:, None], -1).max(axis=1)
    at = last.clip(0, fine.size - 2)
    low, high = (np.take_along_axis(excess, at[:, None] + k, axis=1)[:, 0] for k in (0, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = fine[at] + np.diff(fine)[at] * low / (low - high)
    return np.select([last < 0, last > at], [-np.inf, np.inf], inside)


def _as_interpolated(case: CaseResults, expected: Floats) -> Floats:
    """Returns where interpolating the theory on the stored grid of θ would put the boundary.

    Its distance from `expected`, the theory's exact boundary, is the error due to the grid.
    """
    theta = np.vstack([case.theta, np.where(np.isfinite(expected), expected, 0)])
    tops = realized_prediction(case.model, theta, case.times, case.n).top
    known = np.isfinite(expected) & np.isfinite(tops).all(axis=0)
    tops = np.where(known, tops, 0)
    return np.where(known, _crossings(case.grid.to_numpy(), tops[None, :-1], tops[-1])[0], np.inf)


def _boundaries(
    case: CaseResults, crossings: Floats, expected: Floats, doubt: Floats, places: Places
) -> dict[str, Floats]:
    limit = phase_diagram(case.limit, [], noise=case.limit.noise)
    table, interpolated = {}, _as_interpolated(case, expected)
    half_step = np.diff(np.sort(case.grid)).max() / 2
    for name, at in places.items():
        with np.errstate(invalid="ignore"):
            median, of_draws = _median(crossings[:, at])
            of_grid = abs(interpolated[at] - expected[at])
        # If the predicted boundary is outside the grid, use half a step as its error.
        error = np.hypot(of_draws, of_grid if np.isfinite(of_grid) else half_step)
        known = np.isfinite(median)
        table[name] = np.where(known, median, np.nan)
        table[f"{name}_error"] = np.where(known and case.count > 1, error, np.nan)
        table |= {f"{name}_expected": expected[at], f"{name}_uncertainty": doubt[at]}
        table[f"{name}_limit"] = getattr(limit, name)[0]
    return table


def _median(values: Floats) -> tuple[float, float]:
    """Returns the median and its standard error."""
    # Of R draws, the share below the true median has the standard error 1/(2√R). So the error is a
    # quarter of the range between the quantiles ½ ± 1/√R. A narrower range would be noisier.
    reach = min(1 / np.sqrt(values.size), 0.5)
    low, high = np.quantile(values, [0.5 - reach, 0.5 + reach], method="inverted_cdf")
    return float(np.median(values)), (high - low) / (4 * reach * np.sqrt(values.size))


def _predicted(case: CaseResults, level: float) -> tuple[Floats, Floats]:
    """Returns the predicted θ at which half of the draws show an outlier, and its uncertainty.

    Both are over time, and θ is inf where no such θ exists. The uncertainty in θ is propagated from
    the uncertainty in the predicted top eigenvalue.
    """
    theta = case.realized.theta_at_w(_half_detected(level), case.times, case.n)
    known = np.isfinite(theta)
    near = np.where(known, theta, 1) * np.array([[1], [1.01]])
    found = realized_prediction(case.model, near, case.times, case.n)
    with np.errstate(divide="ignore", invalid="ignore"):
        doubt = found.top_uncertainty[0] * (near[1] - near[0]) / (found.top[1] - found.top[0])
    return np.where(known, theta, np.inf), np.where(known, doubt, np.nan)


@cache
def _half_detected(level: float) -> float:
    """Returns the scaled distance w above θ_c at which half of the draws show an outlier.

    At this w, the median of the scaled top eigenvalue equals Tracy–Widom's quantile at `level`.
    """
    bar = bulk_quantile(level)
    return float(brentq(lambda w: EdgeLaw(w).cdf(bar) - 0.5, -50, 5))
