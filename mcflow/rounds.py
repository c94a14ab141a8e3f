"""Which realizations a run is to compute: its part of them, or as many as a target error takes."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from mcflow.case import Case
from mcflow.study import Study
from mcflow.tasks import Flags
from theory.errors import Floats

FIRST_TEST = 32
_VALUES_AT_ONCE = 2**18


class Results(Protocol):
    @property
    def done(self) -> Sequence[Flags]: ...

    def top_overlaps(self, case_number: int, rows: slice) -> Floats: ...

    def mark_enough(self, counts: dict[int, int]) -> None: ...


def share(count: int, case_number: int, part: Sequence[int] | None) -> Flags:
    """Which of `count` realizations belong to `part`. A larger count changes no owner.

    Parts take turns. The turns get longer, so that a large part fills whole chunks, but stay within
    1/16 of what a part has had.
    """
    if part is None:
        return np.ones(count, bool)
    (number, parts), flags = part, np.zeros(count, bool)
    start, turn = 0, 1
    while start < count:
        stop = 32 * parts * turn
        for first in range(start + (number - 1 - case_number) % parts * turn, stop, parts * turn):
            flags[first : first + turn] = True
        start, turn = stop, 2 * turn
    return flags


def rounds(study: Study, results: Results) -> Iterator[list[Flags]]:
    """What to compute next, for each case. Each round must be done before the next is asked for."""
    cases, done = study.cases, results.done
    if study.target_error is None:
        yield [share(done[i].size, i, study.part) & ~done[i] for i in range(len(cases))]
        return
    # Only these fixed counts are tested, so that neither luck nor timing picks the moment to stop.
    level, active = FIRST_TEST, set(range(len(cases)))
    while active:
        yield [~flags[: level if i in active else 0] for i, flags in enumerate(done)]
        enough = {
            i: level
            for i in active
            if level <= cases[i].realizations
            and _largest_error(results, i, cases[i], level) < study.target_error
        }
        results.mark_enough(enough)
        active = {i for i in active - enough.keys() if level < cases[i].realizations}
        level *= 2


def _largest_error(results: Results, number: int, case: Case, count: int) -> float:
    sums, squares = np.zeros((2, *case.shape[1:3]))
    step, origin = max(_VALUES_AT_ONCE // sums.size, 1), results.top_overlaps(number, slice(0, 1))
    for start in range(0, count, step):
        values = results.top_overlaps(number, slice(start, min(start + step, count))) - origin
        sums, squares = sums + values.sum(axis=0), squares + (values**2).sum(axis=0)
    return float(np.sqrt(max((squares - sums**2 / count).max(), 0) / (count - 1) / count))
