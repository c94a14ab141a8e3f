"""When the outlier of each realization leaves the bulk, stands best, and falls back."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from theory.analysis.time_grid import bracket
from theory.errors import Floats, InputError, checked_number
from theory.finite.edge_law import EdgeLaw
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import CaseResults, CaseTable, require_trajectories, some_cases
from theory.results.tally import whole_runs
from theory.results.variables import TOP_PAIR

_OF_A_SIDE = ("t_opt", "best_overlap", "at_")  # the starts of the names that an overlap decides


def trajectories(results: ResultsOrStore, level: float = 0.99) -> xr.Dataset:
    """Returns `t1`, `t2` and `t_opt` of each realization, over the sweeps, realization and θ.

    An outlier is `detected` where the top eigenvalue exceeds the Tracy–Widom quantile at `level`.
    The window is the stretch of such times around the largest overlap; `windows` counts all
    stretches. Where the grid does not show an end, `opened` or `closed` is False and the time NaN.
    For a learner with no theory, it is detected where the overlap exceeds N^(−1/3), which is the
    overlap's size at a threshold.

    Args:
        results: A store or a dataset with 3 or more times, of the dense or the Lanczos method.
        level: The chance that the top of a bulk with no outlier stays below the bar.

    Returns:
        Over (swept parameters, realization, theta): the times `t1`, `t2` and `t_opt`,
        `best_overlap`, `windows`, and the flags `detected`, `opened`, `closed` and `done`.

        `t_opt` is interpolated between the stored times `t_opt_low` and `t_opt_high`. It is NaN
        where the grid ends at the largest overlap, which `at_first_time` or `at_last_time` says.
        Each of the three times has a `_grid_shift`: the largest relative change of it when every
        second stored time is left out, or NaN if either half of the grid does not show it.
        Singular values have `right_t_opt` and `right_best_overlap` too, with the same companions.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=40, theta=[0, 6], times=[0.1, 10, 1000], realizations=3, seed=1)
    >>> trajectories(ds).detected.sel(theta=6).values.tolist()
    [True, True, True]
    """
    dataset, level = as_dataset(results), checked_number("level", level, 0.5, 1 - 1e-7)
    require_trajectories(dataset, "there are no trajectories")
    if dataset.sizes.get("time", 1) < 3:
        raise InputError("trajectories need 3 or more times")
    cases = some_cases(dataset)
    cases[0].model.require_one_direction("trajectories")
    axes = {"realization": np.atleast_1d(dataset["realization"]), "theta": cases[0].grid.to_numpy()}
    table = CaseTable(dataset, cases[0], axes)
    for case in cases:
        bar = detection_bar(case, level)
        for side in case.sides:
            for rows, stored in whole_runs(side, TOP_PAIR):
                top, overlap = stored.values()
                excess = top - bar
                if not case.model.has_closed_form:
                    excess = overlap - case.spectrum_size ** (-1 / 3)
                found = _follow(case, excess, overlap)
                if side is not case:
                    found = side.named({k: v for k, v in found.items() if k.startswith(_OF_A_SIDE)})
                table.put(case, found, rows)
    return table.dataset().assign_attrs(time_noun=cases[0].model.optimizer.time_noun)


def detection_bar(case: CaseResults, level: float) -> Floats:
    """Returns the Tracy–Widom quantile of a top eigenvalue with no outlier, at each time."""
    model, times = case.realized, case.times
    width = np.nan_to_num(np.cbrt(model.edge_scales(times).kappa * case.n) ** -2)
    return model.edge(times) + bulk_quantile(level) * width


@cache
def bulk_quantile(level: float) -> float:
    """Returns Tracy–Widom's quantile at this level."""
    return float(EdgeLaw().quantile(level))


def _follow(case: CaseResults, excess: Floats, overlap: Floats) -> dict[str, Any]:
    """Returns the columns of some realizations, whose tops stand `excess` above the bar."""
    order = np.argsort(case.times)
    times, excess, overlap = case.times[order], excess[..., order], overlap[..., order]
    overlap = np.where(excess > 0, overlap, -1)
    found = _window(times, excess, overlap)
    halves = [_window(times[k::2], excess[..., k::2], overlap[..., k::2]) for k in (0, 1)]
    for name, rounding in (("t1", np.ceil), ("t2", np.floor), ("t_opt", np.rint)):
        with np.errstate(divide="ignore", invalid="ignore"):
            shifts = [abs(half[name] / found[name] - 1) for half in halves]
        found[f"{name}_grid_shift"] = np.maximum(*shifts)
        found[name] = case.model.optimizer.valid(found[name], rounding)
    return found | {"done": np.ones(excess.shape[:2], bool)}


def _window(times: Floats, excess: Floats, overlap: Floats) -> dict[str, Any]:
    above, index, best = excess > 0, np.arange(times.size), overlap.argmax(axis=-1)
    detected, last = above.any(axis=-1), times.size - 1
    before = np.where(~above & (index < best[..., None]), index, -1).max(axis=-1)
    after = np.where(~above & (index > best[..., None]), index, last + 1).min(axis=-1)
    # Nothing can be interpolated against t = 0 or ∞, or beyond the grid.
    log_t = np.append(np.log(np.where((times > 0) & np.isfinite(times), times, np.nan)), np.nan)

    def at(values: Floats, where: Any) -> Floats:
        return np.take_along_axis(values, np.clip(where, 0, last)[..., None], axis=-1)[..., 0]

    def crossing(left: Any) -> Floats:
        share = at(excess, left) / (at(excess, left) - at(excess, left + 1))
        return np.where(
            detected, np.exp(log_t[left] + share * (log_t[left + 1] - log_t[left])), np.nan
        )

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        t1, t2 = crossing(before), crossing(after - 1)
        # The top of the parabola in log t through the best three.
        steps = [log_t[best + k] - log_t[best] for k in (-1, 1)]
        slopes = [
            (at(overlap, best + k) - at(overlap, best)) / x
            for k, x in zip((-1, 1), steps, strict=True)
        ]
        vertex = (slopes[0] * steps[1] - slopes[1] * steps[0]) / (2 * (slopes[0] - slopes[1]))
    inside = (best - 1 > before) & (best + 1 < after) & np.isfinite(vertex)
    t_opt = times[best] * np.exp(np.where(inside, vertex, 0))
    around = bracket(times, best, np.asarray(detected))
    bracketed = ~(around.at_first_time | around.at_last_time)
    return {
        "detected": detected,
        "windows": (np.diff(above, axis=-1, prepend=False) & above).sum(axis=-1),
        "opened": np.isfinite(t1),
        "closed": np.isfinite(t2),
        "t1": t1,
        "t2": np.where(detected & (after > last) & np.isinf(times[-1]), np.inf, t2),
        "t_opt": np.where(detected & bracketed, t_opt, np.nan),
        "best_overlap": np.where(detected, at(overlap, best), np.nan),
        **around.columns("t_opt"),
    }
