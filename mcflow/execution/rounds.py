"""Which realizations a run is to compute: its part of them, or as many as a target error takes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from mcflow.execution.tasks import Job, Work
from mcflow.study.shares import FIRST_TEST, shares
from theory.errors import Floats
from theory.results.arrays import Region
from theory.results.case import Case
from theory.results.group import Flags
from theory.results.study import Study
from theory.results.variables import OVERLAPS, Values

_VALUES_AT_ONCE = 2**18


class Sink(Protocol):
    """Where results go: a store, or memory. Cases are named by their numbers."""

    def done(self, number: int) -> Flags: ...

    def missing(self, number: int) -> list[tuple[Case, Flags]]:
        """Returns the case and then its later patches, each with the realizations it lacks."""

    def read(self, number: int, name: str, region: Region) -> Floats: ...

    def write(self, number: int, case: Case, rows: range, values: Values) -> None: ...

    def record(self, environments: list[dict[str, str]]) -> None: ...

    def mark_enough(self, counts: dict[int, int]) -> None: ...

    def mark_failed(self, number: int, reason: str) -> None:
        """Notes that a case cannot be finished. Nothing is `missing` of it from then on."""

    def failure(self, number: int) -> str | None:
        """Returns why the case has failed, if it has."""


def work_for(wanted: Sequence[Flags], missing: Iterable[list[tuple[Case, Flags]]]) -> Work:
    """Returns the jobs that compute what is wanted and missing of each case.

    `wanted` may leave out the last realizations. A realization that is stored already gets its new
    patches whether or not it is wanted, so that a growth takes none away.
    """
    jobs = []
    for number, (own, ((whole, absent), *patches)) in enumerate(zip(wanted, missing, strict=True)):
        for case, todo in [(whole, own & absent[: own.size]), *patches]:
            if todo.any():
                jobs.append(Job(case, number, todo, max(int(own.sum() - todo.sum()), 0)))
    return Work(jobs)


def rounds(study: Study, sink: Sink) -> Iterator[Work]:
    """Each round must be done before the next is asked for."""
    cases, wanted = study.cases, shares(study)
    numbers = range(len(cases))
    if study.target_error is None:
        yield work_for(wanted, map(sink.missing, numbers))
        return
    # Only these fixed counts are tested, so that neither luck nor timing picks the moment to stop.
    level, active = FIRST_TEST, set(numbers)
    while active:
        first = [wanted[i][: level if i in active else 0] for i in numbers]
        yield work_for(first, map(sink.missing, numbers))
        active = {i for i in active if not sink.failure(i)}
        enough = {
            i: level
            for i in active
            if level <= cases[i].realizations
            and _largest_error(sink, i, cases[i], level) < study.target_error
        }
        sink.mark_enough(enough)
        active = {i for i in active - enough.keys() if level < cases[i].realizations}
        level *= 2


def _largest_error(sink: Sink, number: int, case: Case, count: int) -> float:
    def top_overlaps(start: int, stop: int) -> Floats:
        region = [slice(start, stop), *(slice(0, size) for size in shape[1:])]
        region[3] = slice(0, 1)
        return sink.read(number, OVERLAPS.name, tuple(region))[:, :, :, 0]

    (shape,) = (case.shape_of(each) for each in case.variables if each.name == OVERLAPS.name)
    sums, squares = np.zeros((2, *shape[1:3], *shape[4:]))
    step, origin = max(_VALUES_AT_ONCE // sums.size, 1), top_overlaps(0, 1)
    for start in range(0, count, step):
        values = top_overlaps(start, min(start + step, count)) - origin
        sums, squares = sums + values.sum(axis=0), squares + (values**2).sum(axis=0)
    return float(np.sqrt(max((squares - sums**2 / count).max(), 0) / (count - 1) / count))
