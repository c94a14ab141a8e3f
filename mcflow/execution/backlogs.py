"""Finds the realizations that a run still has to compute.

A run skips those that belong to other jobs (`part`), and stops early if it meets `target_error`.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mcflow.batching import slices
from mcflow.execution.tasks import Backlog, Missing
from mcflow.methods import plan_for
from mcflow.store.writer import Writer
from mcflow.study.shares import FIRST_TEST, shares
from theory.results.case import Case, Flags
from theory.results.variables import SIDES

_VALUES_AT_ONCE = 2**19


def backlog_of(wanted: Sequence[Flags], missing: Iterable[list[tuple[Case, Flags]]]) -> Backlog:
    """Returns each case's wanted and missing realizations, with the plan for computing them.

    `wanted` has a mask for each case, and realizations past its end are not wanted. A realization
    that is already stored gets any new θ, times and measures even if it is not wanted, so that
    extending a study never leaves it incomplete.
    """
    found = []
    for own, ((whole, absent), *boxes) in zip(wanted, missing, strict=True):
        for case, rows in [(whole, own & absent[: own.size]), *boxes]:
            if rows.any():
                found.append(Missing(plan_for(case), rows, max(int(own.sum() - rows.sum()), 0)))
    return Backlog(found)


def backlogs(writer: Writer) -> Iterator[Backlog]:
    """Yields the work left to do. The caller must finish each backlog before taking the next.

    Without a target error there is just one. With it, the error is checked after each backlog.
    """
    study = writer.study
    cases, wanted = study.cases, shares(study)
    if study.target_error is None:
        yield backlog_of(wanted, map(writer.missing, cases))
        return
    # Check the error only after fixed numbers of realizations, doubling each time. This keeps a
    # lucky dip in the error, or the workers' timing, from deciding when the run stops.
    level, active = FIRST_TEST, set(cases)
    while active:
        first = [own[: level * (case in active)] for case, own in zip(cases, wanted, strict=True)]
        yield backlog_of(first, map(writer.missing, cases))
        going = [case for case in cases if case in active and case.name not in writer.study.failed]
        enough = {
            case.name: level
            for case in going
            if level <= case.realizations
            and _largest_error(writer, case, level) < study.target_error
        }
        writer.mark_enough(enough)
        active = {case for case in going if case.name not in enough and level < case.realizations}
        level *= 2


def _largest_error(writer: Writer, case: Case, count: int) -> float:
    overlaps = next(each for each in case.variables if each.name in (side.name for side in SIDES))
    step = max(8 * _VALUES_AT_ONCE // case.realization_bytes, 1)
    sums, squares, origin = 0, 0, None
    for rows in slices(count, step):
        tops = writer.read(case, overlaps, rows)[:, :, :, 0]
        origin = tops[0] if origin is None else origin
        sums, squares = sums + (tops - origin).sum(0), squares + ((tops - origin) ** 2).sum(0)
    return float(np.sqrt(max(np.max(squares - sums**2 / count), 0) / (count - 1) / count))
