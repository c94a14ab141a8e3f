"""Rescales results of all sizes, times and models so that they collapse onto the edge law.

That is the universal law of the top eigenvalue and its overlap near the BBP threshold. It depends
only on w, the scaled distance above the threshold.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from theory.analysis.limits import reasons_for_no_limit
from theory.errors import Floats
from theory.finite import edge_law
from theory.model import Model
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import CaseResults, some_cases, tabulate
from theory.results.tally import top_statistics
from theory.windows.timeline import flow_times

ENTRY, REENTRY = "entry", "re-entry"
_RESOLVED = 1e-9  # the smallest change of `_standing` that is not put down to rounding


def collapse(results: ResultsOrStore) -> xr.Dataset:
    """Returns the mean scaled top eigenvalue x and scaled overlap Q, beside the edge law's.

    Args:
        results: A store, or what `mcflow.simulate` or `mcflow.load` returns.

    Returns:
        Over (swept parameters, theta or w, time): `scaling_variable`, which is w; `s`, which is
        (κN)^(1/3) with κ from `Model.edge_scales`; `x`, which is s²(λ₁ − edge); and `q`, which is
        Q. `x` and `q` also come with the suffixes `_error` and `_theory`. `realizations` counts the
        finished realizations, and where it is 0 the rest is NaN. For singular values, Q comes from
        the left overlap, and the theory is NaN while the weight matrix is nearly symmetric. Where
        there is no limit as N → ∞, x, Q and their theory are NaN, and `no_limit` says why.

        The coordinate `branch` is "entry" while the outlier's predicted overlap grows, and
        "re-entry" while that overlap shrinks and the outlier falls back towards the bulk. With no
        outlier, `branch` is "entry" while θ_c falls and "re-entry" while θ_c rises.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=[20, 40], w=[-1, 0, 1], times=10, realizations=5, seed=1)
    >>> collapse(ds).x.shape
    (2, 3, 1)
    """
    dataset = as_dataset(results)
    return tabulate(dataset, some_cases(dataset), _collapse_case).set_coords("branch")


def _collapse_case(case: CaseResults) -> dict[str, Any]:
    case.setup.require_one_direction("the collapse")
    case.setup.require_theory("the collapse")
    model, found = case.realized, top_statistics(case)
    kappa, kappa_f, r = model.edge_scales(case.times)
    s = np.cbrt(kappa * case.n)
    with np.errstate(invalid="ignore"):
        to_q = (
            2
            / model.setup.observed.embedding.copies
            * model.theta_c(case.times) ** 2
            * r
            * kappa_f
            * s
        )
        w = np.where(case.theta == 0, -np.inf, model.w(case.theta, case.times, case.n))
    w = np.where(np.isnan(w), -np.inf, w)
    law = edge_law.moments(w)
    lawless = np.where(model.nearly_symmetric(case.times, case.n), np.nan, 0)
    scaled = {
        "x": s**2 * (found["top"] - model.edge(case.times)),
        "x_error": s**2 * found["top_error"],
        "x_theory": law.mean + lawless,
        "q": to_q * found["overlap"],
        "q_error": to_q * found["overlap_error"],
        "q_theory": law.mean_overlap + lawless,
    }
    reasons = reasons_for_no_limit(case.model, case.times)
    scaled = {name: np.where(reasons == "", values, np.nan) for name, values in scaled.items()}
    return {
        "realizations": case.count,
        "scaling_variable": w,
        "s": s,
        **scaled,
        "no_limit": reasons,
        "branch": np.where(_falls_back(model, case.theta, case.times), REENTRY, ENTRY),
    }


def _falls_back(model: Model, theta: Floats, t: Floats) -> NDArray[np.bool_]:
    """Returns where the outlier is falling back towards the bulk, as measured by `_standing`.

    Where `_standing` has stopped changing, as at t = ∞, the sign of its last change is used.
    """
    optimizer = model.setup.optimizer
    first, last = optimizer.span(*flow_times(model.setup)[:2])
    theta, t = np.broadcast_arrays(theta, t)
    now, change = _standing(model, theta, t), np.zeros(t.shape)
    before = optimizer.valid(0.999 * np.minimum(t, last), np.floor)
    while (unsettled := (np.abs(change) < _RESOLVED) & (before > 1e-6 * first)).any():
        change[unsettled] = now[unsettled] - _standing(model, theta[unsettled], before[unsettled])
        before = optimizer.valid(before / 2, np.floor)
    return change <= -_RESOLVED


def _standing(model: Model, theta: Floats, t: Floats) -> Floats:
    """Returns how detached the outlier is: its overlap if θ > θ_c, and else log(θ/θ_c)."""
    theta_c = np.clip(model.theta_c(t), 1e-300, 1e300)
    below = np.log(np.maximum(theta, 1e-300)) - np.log(theta_c)
    return model.overlap(theta, t) + np.minimum(below, 0)
