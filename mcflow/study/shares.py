"""Which realizations belong to a part, and stretches of realizations."""

from collections.abc import Iterator, Sequence

import numpy as np

from theory.results.group import Flags
from theory.results.study import Study

FIRST_TEST = 32  # realizations, after which a target error is first tested
_SCAN_ROWS = 2**16


def shares(study: Study) -> list[Flags]:
    """For each case, the realizations that this study is to hold."""
    names = [study.name_of(case) for case in study.cases]
    turns = {name: turn for turn, name in enumerate(study.history.turns or names)}
    return [
        share(case.realizations, turns[name], study.part)
        for case, name in zip(study.cases, names, strict=True)
    ]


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


def runs(flags: Flags) -> Iterator[list[int]]:
    """The start and stop of each stretch of True."""
    for offset in range(0, flags.size, _SCAN_ROWS):
        changes = np.diff(flags[offset : offset + _SCAN_ROWS], prepend=False, append=False)
        yield from (offset + np.flatnonzero(changes)).reshape(-1, 2).tolist()
