"""Which realizations belong to each part of a study that is split among jobs."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from theory.results.case import Case, Flags, compact_name
from theory.results.study import KEYED, Study
from theory.setup.parameters import OWN_SCALARS

FIRST_TEST = 32  # realizations, after which a target error is first tested
_SCAN_ROWS = 2**16


def shares(study: Study) -> list[Flags]:
    """Returns, for each case, the realizations that this study is to hold."""
    if study.part is None:
        return [np.ones(case.realizations, bool) for case in study.cases]
    listed = {name: turn for turn, name in enumerate(study.history.turns)}
    return [
        share(case.realizations, listed.get(case.name, _turn(case)), study.part)
        for case in study.cases
    ]


def _turn(case: Case) -> int:
    """Returns a hash of the case's parameters, which decides the part that has the first turn."""
    own = {name: float(case.parameters[name]) for name in KEYED if name in case.parameters}
    for name, row in OWN_SCALARS.items():
        if (value := getattr(case.model, name)) != row.default:
            own[name] = value
    return int.from_bytes(hashlib.sha256(compact_name(own).encode()).digest()[:8])


def share(count: int, offset: int, part: Sequence[int] | None) -> Flags:
    """Returns a mask of the realizations that belong to `part`, which is (number, parts).

    The parts take realizations in turns, and `offset` says which goes first. Turns get longer, to
    fill whole chunks, but stay within 1/16 of what a part has had. Owners do not depend on `count`.
    """
    if part is None:
        return np.ones(count, bool)
    (number, parts), flags = part, np.zeros(count, bool)
    start, turn = 0, 1
    while start < count:
        stop = 32 * parts * turn
        for first in range(start + (number - 1 - offset) % parts * turn, stop, parts * turn):
            flags[first : first + turn] = True
        start, turn = stop, 2 * turn
    return flags


def runs(flags: Flags) -> Iterator[list[int]]:
    """The start and stop of each stretch of True."""
    for offset in range(0, flags.size, _SCAN_ROWS):
        changes = np.diff(flags[offset : offset + _SCAN_ROWS], prepend=False, append=False)
        yield from (offset + np.flatnonzero(changes)).reshape(-1, 2).tolist()
