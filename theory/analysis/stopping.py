"""When each stopping rule stops each realization, and the overlap with the teacher there."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from theory.analysis.time_grid import GRID_ENDS, Bracket, bracket
from theory.errors import Floats, InputError
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import (
    CaseResults,
    CaseTable,
    prefixed,
    require_trajectories,
    resolved_cases,
)
from theory.results.tally import TOP_RATIO, Pool, whole_runs, why_no_spacings
from theory.results.variables import (
    EIGENVALUES,
    ESTIMATED_OVERLAP,
    ESTIMATED_THETA,
    OVERLAPS,
    TEST_LOSS,
)


class Rule(NamedTuple):
    """A stopping rule. It picks the earliest time with the top score, or none if all are −∞."""

    reads: str  # the variable that is scored
    # Maps that variable to scores. Both are over (realization, theta, time).
    score: Callable[[Floats, CaseResults], Floats]
    seeks_peak: bool = True  # whether a finer grid of times could move the stop
    needs_theory: bool = False
    unseen: float = np.nan  # the overlap that is reported if the rule never stops

    def serves(self, case: CaseResults) -> bool:
        is_stored = (
            not why_no_spacings(case) if self.reads == TOP_RATIO else self.reads in case.data
        )
        return is_stored and (case.has_exact_theory or not self.needs_theory)


def _if_positive(scores: Floats, _: CaseResults) -> Floats:
    return np.where(scores > 0, scores, -np.inf)


def _relative_gap(tops: Floats, case: CaseResults) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = tops / case.limit.edge(case.times)
    return np.where(np.isnan(ratio), -np.inf, ratio)  # NaN is 0/0, from weights that are still zero


RULES = {
    "oracle": Rule(OVERLAPS.name, lambda overlaps, _: overlaps),
    "blind": Rule(ESTIMATED_OVERLAP.name, _if_positive, needs_theory=True, unseen=0),
    "gap": Rule(EIGENVALUES.name, _relative_gap, needs_theory=True),
    "spacing": Rule(TOP_RATIO, _if_positive),
    "test_loss": Rule(
        TEST_LOSS.name, lambda losses, _: np.where(np.isnan(losses), -np.inf, -losses)
    ),
    "end": Rule(
        EIGENVALUES.name,
        lambda tops, case: np.broadcast_to(case.times, tops.shape),
        seeks_peak=False,
    ),
}
_ESTIMATES = (ESTIMATED_OVERLAP.name, ESTIMATED_THETA.name)


def stopping(results: ResultsOrStore) -> xr.Dataset:
    """Returns each rule's stop among the stored times, in each realization.

    `oracle` stops at the largest overlap, which needs the teacher. `blind` stops at the largest
    estimated overlap, `gap` at the largest ratio of the top eigenvalue to the bulk's edge,
    `spacing` at the largest ratio (λ₁ − λ₂)/(λ₂ − λ₈), `test_loss` at the least test loss, and
    `end` at the last time.

    A rule gives NaN if its input is not stored, and `gap` also if there is no theory. With no
    teacher, all overlaps are NaN. If `blind` never sees an outlier, `stopped` is False, the time is
    NaN, and the overlap counts as 0, also in the means.

    For singular values, the overlaps are the left vector's. Each variable then has a twin with the
    prefix `right_`, in which the oracle stops at the largest right overlap. If only right overlaps
    are stored, the variables have no prefix and refer to the right vector.

    Args:
        results: A store or a dataset with 2 or more times, made by the dense or Lanczos method.

    Returns:
        Over (swept parameters, rule, realization, theta): `time`, the true `overlap` there, the
        `estimated_overlap` and `estimated_theta` there, and the flags `stopped` and `done`.
        Averaged over realizations: `mean_overlap`, and `loss`, which is the oracle's overlap minus
        the rule's in the same realization. Each has its standard error in `_error`.

        `time_low` and `time_high` are the stored times on either side of a stop, between which a
        finer grid can move it. Where `at_first_time` or `at_last_time` is true, the grid ends
        there, and the rule's best time may lie beyond. These four do not apply to the rule `end`.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=60, times=[0.7, 17, 2000], realizations=3, seed=1, measure="losses")
    >>> stopping(ds).time.sel(rule=["oracle", "test_loss"], realization=0, theta=6).values.tolist()
    [17.0, 0.7]
    """
    dataset = as_dataset(results)
    cases, numbers = cases_to_stop(dataset), np.atleast_1d(dataset["realization"])
    rules, thetas = {"rule": list(RULES)}, {"theta": cases[0].grid.to_numpy()}
    each = CaseTable(dataset, cases[0], rules | {"realization": numbers} | thetas)
    means = CaseTable(dataset, cases[0], rules | thetas)
    for prefix, case in (pair for own in cases for pair in own.followed.items()):
        tally = _Tally(case)
        for rows, columns in stops(case):
            each.put(case, prefixed(prefix, columns), slice(None), rows)
            tally.add(columns)
        means.put(case, prefixed(prefix, tally.means()))
    return each.dataset().assign(means.dataset().data_vars)


def cases_to_stop(dataset: xr.Dataset) -> list[CaseResults]:
    """Returns the cases that `stopping` uses, or raises InputError."""
    require_trajectories(dataset, "there is no run to stop")
    if dataset.sizes.get("time", 1) < 2:
        raise InputError("stopping needs 2 or more times to choose from")
    cases = resolved_cases(dataset)
    cases[0].require_one_direction("stopping")
    return cases


def stops(
    case: CaseResults, rules: Collection[str] = tuple(RULES)
) -> Iterator[tuple[NDArray[np.intp], dict[str, Any]]]:
    """Yields pairs of (realization indices, their stops), a few realizations at a time.

    The stops are the columns of `stopping`, over (rule, realization, theta).
    """
    names = {EIGENVALUES.name, *(k for k in (OVERLAPS.name, *_ESTIMATES) if k in case.data)}
    names |= {RULES[rule].reads for rule in rules if RULES[rule].serves(case)}
    for rows, stored in whole_runs(case, list(names)):
        each = [_stops_by(RULES[rule], case, stored) for rule in rules]
        yield rows, {name: np.array([own[name] for own in each]) for name in each[0]}


def _stops_by(rule: Rule, case: CaseResults, stored: Mapping[str, Floats]) -> dict[str, Any]:
    order, shape = np.argsort(case.times), stored[EIGENVALUES.name].shape
    if known := rule.serves(case):
        scores = rule.score(stored[rule.reads], case)[..., order]
    else:
        scores = np.full((*shape[:2], 1), -np.inf)
    best, stopped = scores.argmax(axis=-1), scores.max(axis=-1) > -np.inf
    around = bracket(case.times[order], best, stopped & rule.seeks_peak)

    def at_stop(values: Floats | float, otherwise: float = np.nan) -> Floats:
        every = np.broadcast_to(values, shape)
        there = np.take_along_axis(every, order[best][..., None], axis=-1)[..., 0]
        return np.where(stopped, there, otherwise)

    unseen = rule.unseen if known and OVERLAPS.name in stored else np.nan
    return {
        "time": at_stop(case.times),
        "overlap": at_stop(stored.get(OVERLAPS.name, np.nan), unseen),
        **{name: at_stop(stored.get(name, np.nan)) for name in _ESTIMATES},
        "time_low": around.low,
        "time_high": around.high,
        "stopped": stopped,
        "done": np.ones_like(stopped),
        "at_first_time": around.at_first_time,
        "at_last_time": around.at_last_time,
    }


class Summary(NamedTuple):
    """A case's stops over all of its realizations. Each array is over (rule, theta)."""

    means: dict[str, Floats]  # `mean_overlap` and `loss`, each also with `_error`
    time: Floats  # the lower median of the stopping times, so always a stored time
    around: Bracket  # the stored times around `time`
    # How many realizations saw no outlier (`unseen`), or stopped `at_first_time` or `at_last_time`.
    counts: dict[str, NDArray[np.intp]]


def summary(case: CaseResults) -> Summary:
    """Returns the summary of a case's stops, in constant memory."""
    tally = _Tally(case)
    for _, columns in stops(case):
        tally.add(columns)
    return tally.summary()


class _Tally:
    def __init__(self, case: CaseResults) -> None:
        self._times, shape = np.sort(case.times), (len(RULES), case.grid.size)
        self._pools = {"mean_overlap": Pool(shape), "loss": Pool(shape)}
        self._at_time = np.zeros((*shape, self._times.size), np.intp)
        self._counts = {k: np.zeros(shape, np.intp) for k in ("unseen", *GRID_ENDS)}

    def add(self, columns: Mapping[str, Any]) -> None:
        overlap, stopped = columns["overlap"], columns["stopped"]
        self._pools["mean_overlap"].add(overlap.swapaxes(0, 1))
        self._pools["loss"].add((overlap[list(RULES).index("oracle")] - overlap).swapaxes(0, 1))
        rule, _, theta = stopped.nonzero()
        np.add.at(
            self._at_time, (rule, theta, self._times.searchsorted(columns["time"][stopped])), 1
        )
        flags = {**columns, "unseen": ~stopped & ~np.isnan(overlap)}
        for name, count in self._counts.items():
            count += flags[name].sum(axis=1)

    def means(self) -> dict[str, Floats]:
        found = {}
        for name, pool in self._pools.items():
            found[name], found[f"{name}_error"] = pool.mean_and_error()
        return found

    def summary(self) -> Summary:
        so_far = self._at_time.cumsum(axis=2)
        middle, made = (2 * so_far >= so_far[..., -1:]).argmax(axis=2), so_far[..., -1] > 0
        seeks_peak = np.array([[rule.seeks_peak] for rule in RULES.values()])
        time = np.where(made, self._times[middle], np.nan)
        return Summary(
            self.means(), time, bracket(self._times, middle, made & seeks_peak), self._counts
        )
