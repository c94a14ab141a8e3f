"""Which realizations belong to each part of a study that is split among jobs."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from theory.results.case import Case, Flags, compact_name
from theory.results.study import KEYED, Study
from theory.setup.parameters import OWN_SCALARS

FIRST_TEST = 32  # the option `target_error` is first checked after this many realizations
_SCAN_ROWS = 2**16


def shares(study: Study) -> list[Flags]:
    """Returns one mask per case, which marks the realizations that this part computes.

    If the study is not split into parts, all realizations are marked.
    """
    if study.part is None:
        return [np.ones(case.realizations, bool) for case in study.cases]
    listed = {name: turn for turn, name in enumerate(study.history.turns)}
    return [
        share(case.realizations, listed.get(case.name, _turn(case)), study.part)
        for case in study.cases
    ]


def _turn(case: Case) -> int:
    """Returns a hash of the case's parameters, which decides which part gets realization 0."""
    own = {name: float(case.parameters[name]) for name in KEYED if name in case.parameters}
    for name, row in OWN_SCALARS.items():
        if (value := getattr(case.model, name)) != row.default:
            own[name] = value
    return int.from_bytes(hashlib.sha256(compact_name(own).encode()).digest()[:8])


def share(count: int, offset: int, part: Sequence[int] | None) -> Flags:
    """Returns a mask of the realizations that belong to `part`, which is (number, parts).

    The realizations are dealt to the parts in rotation, and `offset` says which part goes first.
    They are dealt singly until each part has 32. After that they are dealt in ever longer runs, to
    fill whole chunks of the store. A run is at most 1/16 of what the part already has. Changing
    `count` never moves a realization to another part.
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
    """Yields the start and stop of each run of True, cut at multiples of `_SCAN_ROWS`."""
    for offset in range(0, flags.size, _SCAN_ROWS):
        changes = np.diff(flags[offset : offset + _SCAN_ROWS], prepend=False, append=False)
        yield from (offset + np.flatnonzero(changes)).reshape(-1, 2).tolist()
