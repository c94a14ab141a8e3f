"""When each rule would stop each realization, and how much of the teacher it then has."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from theory.analysis.comparison import cases_with_theory
from theory.analysis.time_grid import bracket
from theory.errors import Floats, InputError
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import CaseResults, require_trajectories, tabulate
from theory.results.tally import first_values
from theory.results.variables import (
    EIGENVALUES,
    ESTIMATED_OVERLAP,
    ESTIMATED_THETA,
    OVERLAPS,
    TEST_LOSS,
    Variable,
)


class Rule(NamedTuple):
    """A rule stops at the first time of its highest score, and nowhere if all scores are −∞."""

    reads: Variable
    score: Callable[[Floats, CaseResults], Floats]  # both over (realization, theta, time)
    seeks_peak: bool = True  # so that another grid could move its stop


def _relative_gap(tops: Floats, case: CaseResults) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = tops / case.limit.edge(case.times)
    return np.where(np.isnan(ratio), -np.inf, ratio)  # weights that are still zero


RULES = {
    "oracle": Rule(OVERLAPS, lambda overlaps, _: overlaps),
    "blind": Rule(ESTIMATED_OVERLAP, lambda found, _: np.where(found > 0, found, -np.inf)),
    "gap": Rule(EIGENVALUES, _relative_gap),
    "test_loss": Rule(TEST_LOSS, lambda losses, _: -losses),
    "end": Rule(
        OVERLAPS,
        lambda overlaps, case: np.broadcast_to(case.times, overlaps.shape),
        seeks_peak=False,
    ),
}
_ESTIMATES = (ESTIMATED_OVERLAP.name, ESTIMATED_THETA.name)


def stopping(results: ResultsOrStore) -> xr.Dataset:
    """Returns each rule's stop among the stored times, in each realization.

    `oracle` stops at the largest overlap, which takes the teacher. `blind` stops at the largest
    estimated overlap, `gap` at the largest ratio of the top eigenvalue to the bulk's edge,
    `test_loss` at the least test loss, and `end` at the last time. A rule whose measure is not
    stored is NaN. Where `blind` sees no outlier at any time it names no direction: `stopped` is
    False, the time is NaN, and the overlap counts as 0, in the means too. For the singular
    observable, overlaps are the left ones.

    Args:
        results: A store or a dataset with 2 or more times, of the dense or the Lanczos method.

    Returns:
        Over (swept parameters, rule, realization, theta): `time`, the true `overlap` there, the
        `estimated_overlap` and `estimated_theta` there, and the flags `stopped` and `done`. Without
        realization: `mean_overlap`, and `loss`, the mean of the oracle's overlap less the rule's in
        the same realization, each with its standard error in `_error`.

        `time_low` and `time_high` are the stored times on either side of a stop, between which a
        finer grid can move it. Where `at_first_time` or `at_last_time` is true, the grid ends
        there, and the rule's best time may lie beyond. `end` has none of these four.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=60, times=[0.7, 17, 2000], realizations=3, seed=1, measure="losses")
    >>> stopping(ds).time.sel(rule=["oracle", "test_loss"], realization=0, theta=6).values.tolist()
    [17.0, 0.7]
    """
    dataset = as_dataset(results)
    cases, numbers = cases_to_stop(dataset), np.atleast_1d(dataset["realization"])
    axes = {"rule": list(RULES), "realization": numbers, "theta": cases[0].grid.to_numpy()}
    table = tabulate(dataset, cases, lambda case: _stops(case, numbers), axes)
    overlap = table["overlap"]
    loss = overlap.sel(rule="oracle", drop=True) - overlap
    for name, values in (("mean_overlap", overlap), ("loss", loss.transpose(*overlap.dims))):
        count = values.count("realization")
        table[name] = values.sum("realization") / count.where(count > 0)
        squares = ((values - table[name]) ** 2).sum("realization")
        table[f"{name}_error"] = (squares / (count * (count - 1)).where(count > 1)) ** 0.5
    return table


def cases_to_stop(dataset: xr.Dataset) -> list[CaseResults]:
    """Returns the cases that `stopping` takes, or raises its refusal."""
    require_trajectories(dataset, "there is no run to stop")
    if dataset.sizes.get("time", 1) < 2:
        raise InputError("stopping needs 2 or more times to choose from")
    cases = cases_with_theory(dataset)
    cases[0].model.require_one_direction("stopping")
    return cases


def _stops(case: CaseResults, numbers: Any) -> dict[str, Any]:
    names = {rule.reads.name for rule in RULES.values()} | {*_ESTIMATES}
    stored = {name: first_values(case.data[name]) for name in names if name in case.data}
    shown = {"overlap": stored[OVERLAPS.name]} | {name: stored.get(name) for name in _ESTIMATES}
    shape, order = (len(RULES), numbers.size, case.grid.size), np.argsort(case.times)
    floats = ("time", *shown, "time_low", "time_high")
    table: dict[str, Any] = {name: np.full(shape, np.nan) for name in floats}
    flags = ("stopped", "done", "at_first_time", "at_last_time")
    table |= {name: np.zeros(shape, bool) for name in flags}
    rows = np.isin(numbers, case.data["realization"])
    table["done"][:, rows] = True
    for k, rule in enumerate(RULES.values()):
        if rule.reads.name not in stored:
            continue
        scores = rule.score(stored[rule.reads.name], case)[..., order]
        best, stopped = scores.argmax(axis=-1), scores.max(axis=-1) > -np.inf
        at, around = order[best], bracket(case.times[order], best, stopped & rule.seeks_peak)
        for name, column in around.columns("time").items():
            table[name][k, rows] = column
        table["stopped"][k, rows] = stopped
        table["time"][k, rows] = np.where(stopped, case.times[at], np.nan)
        for name, values in shown.items():
            if values is not None:
                there = np.take_along_axis(values, at[..., None], axis=-1)[..., 0]
                table[name][k, rows] = np.where(stopped, there, 0 if name == "overlap" else np.nan)
    return table


def median_time(times: Floats) -> float:
    """Returns the lower median of the stops that were made, so a whole step or ∞ stays one."""
    ordered = np.sort(times[~np.isnan(times)])
    return float(ordered[(ordered.size - 1) // 2]) if ordered.size else np.nan
