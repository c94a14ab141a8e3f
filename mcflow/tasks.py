"""Cutting a study into tasks, and joining their results into whole realizations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcflow.case import Case, Cost
from mcflow.methods import METHODS
from mcflow.provenance import environment
from theory.errors import Floats

TASK_BYTES = 4 * 2**20
_TASK_SECONDS = 1.0
_SCAN_ROWS = 2**16

Flags = NDArray[np.bool_]


class Result(NamedTuple):
    values: Floats  # eigenvalues and overlaps, over (2, realization, theta, time, index)
    environment: dict[str, str]  # of the process that computed them


@dataclass(frozen=True)
class Task:
    """Some realizations at all times, or one realization at some of them."""

    method: str
    case: Case
    case_number: int
    realizations: range
    times: range
    threads: int

    def __call__(self) -> Result:
        columns = slice(self.times.start, self.times.stop)
        values = METHODS[self.method].solve(self.case, self.realizations, columns, self.threads)
        return Result(values, environment())


@dataclass(frozen=True)
class Work:
    """What is left to do. Each sequence has an entry for each case."""

    method: str
    cases: Sequence[Case]
    costs: Sequence[Cost]
    todo: Sequence[Flags]

    def realization_seconds(self, number: int) -> float:
        return (
            self.costs[number].draw + self.costs[number].each_time * self.cases[number].times.size
        )

    @property
    def counts(self) -> list[int]:
        return [int(np.count_nonzero(flags)) for flags in self.todo]

    @property
    def seconds(self) -> float:
        return sum(count * self.realization_seconds(i) for i, count in enumerate(self.counts))

    def tasks(self, workers: int, threads: int = 1) -> Iterator[Task]:
        """Of about a second, and smaller at the end, so that no worker is left idle."""
        left = self.seconds
        for number, case in enumerate(self.cases):
            cost, times = self.realization_seconds(number), case.times.size
            most_rows = max(TASK_BYTES // case.realization_bytes, 1)
            most_pieces = 1 if METHODS[self.method].SHARES_DRAWS else times
            for start, stop in runs(self.todo[number]):
                while start < stop:
                    share = _TASK_SECONDS if workers == 1 else max(left / (2 * workers), 0.05)
                    rows = min(
                        max(int(min(share, _TASK_SECONDS) / cost), 1), most_rows, stop - start
                    )
                    # Each piece draws the realization again, so pieces are longer than other tasks.
                    longest = 30 * _TASK_SECONDS if workers == 1 else min(share, 30 * _TASK_SECONDS)
                    pieces = min(math.ceil(cost / longest), most_pieces)
                    for piece in range(pieces):
                        part = range(times * piece // pieces, times * (piece + 1) // pieces)
                        yield Task(
                            self.method, case, number, range(start, start + rows), part, threads
                        )
                    start += rows
                    left -= rows * cost


def runs(flags: Flags) -> Iterator[list[int]]:
    """The start and stop of each stretch of True."""
    for offset in range(0, flags.size, _SCAN_ROWS):
        changes = np.diff(flags[offset : offset + _SCAN_ROWS], prepend=False, append=False)
        yield from (offset + np.flatnonzero(changes)).reshape(-1, 2).tolist()


class Joiner:
    """Holds the pieces of a realization until all its times are there."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[int, int], dict[int, Floats]] = {}

    def add(self, task: Task, values: Floats) -> Floats | None:
        if len(task.times) == task.case.times.size:
            return values
        key = task.case_number, task.realizations.start
        pieces = self._pieces.setdefault(key, {})
        pieces[task.times.start] = values
        if sum(piece.shape[3] for piece in pieces.values()) < task.case.times.size:
            return None
        del self._pieces[key]
        return np.concatenate([pieces[first] for first in sorted(pieces)], axis=3)
