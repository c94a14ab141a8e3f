"""Finite-size scaling of a sweep over n: exponents and limits."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import xarray as xr

from theory.errors import Floats, InputError, checked_count
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import CaseResults, some_cases, tabulate
from theory.results.tally import tops
from theory.setup.observable import observable_named

# ⟨q²⟩/⟨q⟩² falls from 3 to 1 across the transition. Where it takes any one value tends to θ_c.
_CROSSING, _RESOLVED = 1.8, (1.1, 2.8)


def scaling(results: ResultsOrStore, resamples: int = 400) -> xr.Dataset:
    """Fits over n, for each θ or w and each time, with bootstrap errors and the theory's values.

    The `shift` of the top eigenvalue from its predicted limit, its `fluctuation` and the `overlap`
    fall as N^−exponent. `limit` and `theta_c` are extrapolated from the data alone.

    Args:
        results: A store or a dataset, with a sweep over 3 or more values of n.
        resamples: How many bootstrap samples give the errors.

    Returns:
        Over (other swept parameters, theta or w, time): `shift_exponent`, `fluctuation_exponent`,
        `overlap_exponent`, `limit` and `theta_c`, each also with `_error` and `_theory`. What the
        data do not resolve is NaN.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=[20, 40, 80], theta=[0, 6], times=10, realizations=5, seed=1)
    >>> scaling(ds, resamples=20).overlap_exponent_theory.values.tolist()
    [[1.0], [0.0]]
    """
    dataset, resamples = as_dataset(results), checked_count("resamples", resamples, low=10)
    observable_named(json.loads(dataset.attrs["study"])["observable"]).require_edge_law()
    if dataset.sizes.get("n", 1) < 3:
        raise InputError("scaling needs a sweep over 3 or more values of n")

    def others(case: CaseResults) -> list[Any]:
        return [value for name, value in case.parameters.items() if name != "n"]

    cases = sorted((c for c in some_cases(dataset) if c.data.sizes["realization"] > 1), key=others)
    sweeps = [list(group) for _, group in groupby(cases, others)]
    sweeps = [sweep for sweep in sweeps if len(sweep) >= 3]
    if not sweeps:
        raise InputError("scaling needs 3 values of n with 2 or more finished realizations each")
    heads = [
        replace(first, parameters={k: v for k, v in first.parameters.items() if k != "n"})
        for first, *_ in sweeps
    ]
    fits = (_fit(sweep, resamples) for sweep in sweeps)
    return tabulate(dataset, heads, lambda _: next(fits))


def _fit(cases: Sequence[CaseResults], resamples: int) -> dict[str, Any]:
    rng, first = np.random.default_rng(0), cases[0]
    n = np.array([case.n for case in cases], float)
    counts = np.array([case.data.sizes["realization"] for case in cases])
    # Each is over (n, sample, grid, time). Sample 0 is the data itself.
    top, spread, overlap, ratio = np.stack([_moments(c, resamples, rng) for c in cases], axis=1)
    limits = np.array([_limit(case, case.limit) for case in cases])
    shift = top - limits[:, None]
    theta = np.array([case.theta for case in cases])
    estimates = {
        "shift_exponent": _exponent(n, counts, shift * np.sign(shift[:1, :1])),
        "fluctuation_exponent": _exponent(n, counts, spread),
        "overlap_exponent": _exponent(n, counts, overlap),
        "limit": _fitted(np.c_[n**0, n ** (-2 / 3), 1 / n], counts * n ** (4 / 3), top)[0],
        "theta_c": _threshold(n, counts, theta, ratio),
    }
    table = {}
    for name, samples in estimates.items():
        # An estimate that many resamples cannot give is not resolved by the data.
        resolved = np.isfinite(samples).mean(axis=0) > 0.9
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            table[name] = np.where(resolved, samples[0], np.nan)
            table[f"{name}_error"] = np.where(resolved, np.nanstd(samples[1:], axis=0), np.nan)
    theta_c = first.model.theta_c(first.times)
    if first.grid.name == "w":
        phase = np.isfinite(first.grid.to_numpy())[:, None] * np.ones(first.times.size, int)
    else:
        phase = np.where(np.isclose(first.theta, theta_c), 1, 2 * (first.theta > theta_c))
    for name, below_at_above in (
        ("shift", (2 / 3, 2 / 3, 1)),
        ("fluctuation", (2 / 3, 2 / 3, 1 / 2)),
        ("overlap", (1, 1 / 3, 0)),
    ):
        table[f"{name}_exponent_theory"] = np.array(below_at_above)[phase]
    return table | {"limit_theory": _limit(first, first.model), "theta_c_theory": theta_c}


def _limit(case: CaseResults, model: Any) -> Floats:
    edge = model.edge(case.times) + np.zeros(case.theta.shape)
    return edge if case.grid.name == "w" else np.fmax(model.outlier(case.theta, case.times), edge)


def _moments(case: CaseResults, resamples: int, rng: np.random.Generator) -> Floats:
    top, overlap = tops(case)
    count, centre = len(top), top.mean(axis=0)
    powers = np.stack([top - centre, (top - centre) ** 2, overlap, overlap**2], axis=1)
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(resamples)
    )
    means = [powers.mean(axis=0), *(np.tensordot(drawn / count, powers, 1) for drawn in draws)]
    shift, square, q, q2 = np.moveaxis(np.array(means), 1, 0)
    variance = np.maximum(square - shift**2, 0) * count / (count - 1)
    return np.array([centre + shift, np.sqrt(variance), q, q2 / np.where(q > 0, q**2, np.nan)])


def _fitted(terms: Floats, weights: Floats, values: Floats) -> Floats:
    """Weighted least squares along the first axis."""
    root = np.sqrt(weights)
    design = terms * root[:, None]
    scale = np.abs(design).max(axis=0)
    return np.tensordot(np.linalg.pinv(design / scale) / scale[:, None] * root, values, 1)


def _exponent(n: Floats, counts: Floats, values: Floats) -> Floats:
    logarithms = np.log(np.where(values > 0, values, np.nan))
    return _fitted(np.c_[n**0, -np.log(n), n ** (-1 / 3)], counts, logarithms)[1]


def _threshold(n: Floats, counts: Floats, theta: Floats, ratio: Floats) -> Floats:
    """Over (sample, 1, time), from where the overlap's moment ratio crosses a fixed level."""
    result = np.full((ratio.shape[1], 1, ratio.shape[3]), np.nan)
    for j in range(ratio.shape[3] if ratio.shape[2] > 1 else 0):
        crossings = np.array(
            [_crossing(t[:, j], r[..., j]) for t, r in zip(theta, ratio, strict=True)]
        )
        if (used := np.isfinite(crossings).mean(axis=1) > 0.97).sum() >= 3:
            size = n[used]
            terms, weights = np.c_[size**0, size ** (-1 / 3), size ** (-2 / 3)], counts[used]
            result[:, 0, j] = 1 / _fitted(terms, weights * size ** (2 / 3), crossings[used])[0]
    return result


def _crossing(theta: Floats, ratio: Floats) -> Floats:
    """1/θ there for each sample, and NaN where the grid is too coarse to tell."""
    order = np.argsort(theta)
    theta, ratio = theta[order], ratio[:, order]
    left = np.minimum(theta.size - 1 - (ratio > _CROSSING)[:, ::-1].argmax(axis=1), theta.size - 2)
    high, low = (ratio[np.arange(len(ratio)), left + k] for k in (0, 1))
    good = (_RESOLVED[0] < low) & (low <= _CROSSING) & (high > _CROSSING) & (high < _RESOLVED[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (high - _CROSSING) / (high - low)
        inverse = (1 - share) / theta[left] + share / theta[left + 1]
    return np.where(good & np.isfinite(inverse), inverse, np.nan)
