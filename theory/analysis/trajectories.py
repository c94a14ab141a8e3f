"""When the outlier of each realization leaves the bulk, has its best overlap, and falls back."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from theory.analysis.detectors import Detector, Sightings, detector_of
from theory.analysis.stretches import Flags, Patience, patience_of
from theory.analysis.time_grid import bracket
from theory.errors import Floats, InputError
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import (
    CaseResults,
    CaseTable,
    prefixed,
    require_trajectories,
    some_cases,
)
from theory.results.tally import whole_runs
from theory.results.variables import OVERLAPS

# Variables with these prefixes are reported separately for the left and the right singular vector.
_OF_A_SIDE = ("t_opt", "best_overlap", "at_")


def trajectories(
    results: ResultsOrStore, level: float = 0.99, rule: str | None = None
) -> xr.Dataset:
    """Returns when each realization's outlier appears (`t1`), ends (`t2`) and is best (`t_opt`).

    An outlier is seen at a time if the `rule`'s statistic exceeds its noise quantile at `level`.
    A window is a stretch of such times in which the statistic also passes a stricter quantile at
    least once. The stricter quantile is corrected for the number of times. Short dips do not end a
    window, except under the "edge" rule at zero temperature.

    The window with the largest overlap is reported, or without a teacher the window that exceeds
    the quantile most. If the stored times miss its start or end, `opened` or `closed` is False and
    that time is NaN, so use `window_quantiles` for medians.

    Args:
        results: A store or a dataset with 3 or more times, of the dense or the Lanczos method.
        level: With at least this probability, a run with no teacher shows no window.
        rule: "edge" compares the top value with the Tracy–Widom quantile, and needs a theory.
            "spacing" compares the top gap with the next spacings, and needs 8 values. "overlap"
            compares the overlap with both chance and N^(−1/3), and needs a teacher. The default is
            the first of these that works for every case. The coordinate `rule` names it.

    Returns:
        Over (swept parameters, realization, theta): the times `t1`, `t2` and `t_opt`,
        `best_overlap`, the number of `windows`, and the flags `detected`, `opened`, `closed` and
        `done` (the realization has been simulated). `t1_high` and `t2_low` are the window's first
        and last stored time.

        `t_opt` is interpolated between the stored times `t_opt_low` and `t_opt_high`. It is NaN
        if the overlap is largest at an end of the grid; `at_first_time` or `at_last_time` is then
        True. `t1_grid_shift`, `t2_grid_shift` and `t_opt_grid_shift` give the largest relative
        change when only the even or only the odd stored times are used, or NaN if either set misses
        that time. For singular values, `best_overlap` and the variables about `t_opt` also come
        with the prefix `right_`, for the right vector. If only right overlaps are stored, they take
        the unprefixed names. With no overlaps, there is no `t_opt` and no `best_overlap`.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=40, theta=[0, 6], times=[0.1, 10, 1000], realizations=3, seed=1)
    >>> trajectories(ds).detected.sel(theta=6).values.tolist()
    [True, True, True]
    """
    dataset = as_dataset(results)
    require_trajectories(dataset, "there are no trajectories")
    if dataset.sizes.get("time", 1) < 3:
        raise InputError("trajectories need 3 or more times")
    cases = some_cases(dataset)
    cases[0].require_one_direction("trajectories")
    kind = detector_of(cases, rule)
    axes = {"realization": np.atleast_1d(dataset["realization"]), "theta": cases[0].grid.to_numpy()}
    table = CaseTable(dataset, cases[0], axes)
    for case in cases:
        detector, sides = kind(case, level), case.followed
        overlaps = [side.observed.prefix + OVERLAPS.name for side in case.sides]
        for rows, stored in whole_runs(case, list({detector.reads, *overlaps})):
            sightings = detector.sightings(stored)
            # With no teacher, pick the window that exceeds the noise quantile most.
            scores = [stored[name] for name in overlaps] or [sightings.excess]
            for prefix, score in zip(sides, scores, strict=True):
                found = _follow(case, detector, sightings, score)
                own = {k: found.pop(k) for k in list(found) if k.startswith(_OF_A_SIDE)}
                if not prefix:
                    table.put(case, found, rows)
                if overlaps:
                    table.put(case, prefixed(prefix, own), rows)
    passages = table.dataset().assign_coords(rule=kind.name)
    return passages.assign_attrs(time_noun=cases[0].optimizer.time_noun)


def _follow(
    case: CaseResults, detector: Detector, sightings: Sightings, overlap: Floats
) -> dict[str, Any]:
    """Returns the result variables of `trajectories`, by name, for a batch of realizations."""
    order, patience = np.argsort(case.times), patience_of(detector.dips, case.times.size)
    found, *halves = (
        _window(case.times[kept], sightings.at(kept), overlap[..., kept], patience)
        for kept in (order, order[::2], order[1::2])
    )
    for name, rounding in (("t1", np.ceil), ("t2", np.floor), ("t_opt", np.rint)):
        with np.errstate(divide="ignore", invalid="ignore"):
            shifts = [abs(half[name] / found[name] - 1) for half in halves]
        found[f"{name}_grid_shift"] = np.maximum(*shifts)
        found[name] = case.optimizer.valid(found[name], rounding)
    windows = patience.windows(sightings.at(order))
    return found | {"windows": windows, "done": np.ones(windows.shape, bool)}


def _window(
    times: Floats, sightings: Sightings, overlap: Floats, patience: Patience
) -> dict[str, Any]:
    excess, sure = sightings.excess, sightings.sure
    index, last = np.arange(times.size), times.size - 1
    detected, anchor = sure.any(axis=-1), np.where(sure, overlap, -1).argmax(axis=-1)
    start, end = patience.start(sightings, anchor), patience.end(sightings, anchor)
    within = (index >= start.last[..., None]) & (index <= end.last[..., None])
    best = np.where(within, overlap, -1).argmax(axis=-1)
    # NaN marks where interpolation is impossible: at t = 0, at t = ∞ and beyond the grid.
    log_t = np.append(np.log(np.where((times > 0) & np.isfinite(times), times, np.nan)), np.nan)

    def at(values: Floats, where: Any) -> Floats:
        return np.take_along_axis(values, np.clip(where, 0, last)[..., None], axis=-1)[..., 0]

    def crossing(left: Any, shown: Flags) -> Floats:
        share = at(excess, left) / (at(excess, left) - at(excess, left + 1))
        time = np.exp(log_t[left] + share * (log_t[left + 1] - log_t[left]))
        return np.where(detected & shown, time, np.nan)

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        t1, t2 = crossing(start.last - 1, start.shown), crossing(end.last, end.shown)
        # The peak of the parabola in log t through the best time and its neighbours.
        steps = [log_t[best + k] - log_t[best] for k in (-1, 1)]
        slopes = [
            (at(overlap, best + k) - at(overlap, best)) / x
            for k, x in zip((-1, 1), steps, strict=True)
        ]
        vertex = (slopes[0] * steps[1] - slopes[1] * steps[0]) / (2 * (slopes[0] - slopes[1]))
    inside = (best > start.last) & (best < end.last) & np.isfinite(vertex)
    t_opt = times[best] * np.exp(np.where(inside, vertex, 0))
    around = bracket(times, best, np.asarray(detected))
    bracketed = ~(around.at_first_time | around.at_last_time)
    return {
        "detected": detected,
        "opened": np.isfinite(t1),
        "closed": np.isfinite(t2),
        "t1": t1,
        "t2": np.where(detected & np.isinf(times[end.last]), np.inf, t2),
        "t1_high": np.where(detected, times[start.last], np.nan),
        "t2_low": np.where(detected, times[end.last], np.nan),
        "t_opt": np.where(detected & bracketed, t_opt, np.nan),
        "best_overlap": np.where(detected, at(overlap, best), np.nan),
        **around.columns("t_opt"),
    }
