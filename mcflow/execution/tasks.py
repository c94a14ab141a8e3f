"""Cutting what is left of a study into tasks, and joining their results into whole realizations."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcflow.methods import METHODS
from mcflow.methods.base import Piece
from mcflow.store.provenance import environment
from mcflow.study.shares import runs
from theory.results.case import Case
from theory.results.group import Flags
from theory.results.variables import Values

TASK_BYTES = 4 * 2**20
_SHORTEST, _USUAL, _LONGEST = 0.05, 1.0, 30.0  # seconds of a task


class TaskResult(NamedTuple):
    values: Values
    environment: dict[str, str]  # of the process that computed them


@dataclass(frozen=True)
class Task:
    """Some realizations at all times, or one realization at some of them."""

    case: Case
    case_number: int
    job_number: int
    realizations: range
    times: range
    threads: int

    def __call__(self) -> TaskResult:
        columns = slice(self.times.start, self.times.stop)
        piece = Piece.of(self.case, self.realizations, columns, self.threads)
        return TaskResult(METHODS[self.case.method].solve(piece), environment())


@dataclass(frozen=True)
class Job:
    """The realizations that a case, or a patch of it, still lacks."""

    case: Case
    case_number: int
    todo: Flags
    finished: int = 0

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.todo))

    @cached_property
    def most_pieces(self) -> int:
        """The most pieces that a realization's times can be cut into: 1 if threads share them."""
        method = METHODS[self.case.method]
        shared = not method.independent_times and method.threads_share_a_draw(self.case)
        return 1 if shared else self.case.times.size

    @cached_property
    def realization_seconds(self) -> float:
        return METHODS[self.case.method].realization_seconds(self.case)


@dataclass(frozen=True)
class Work:
    jobs: Sequence[Job]  # none of them empty

    @property
    def count(self) -> int:
        return sum(job.count for job in self.jobs)

    @property
    def seconds(self) -> float:
        return sum(job.count * job.realization_seconds for job in self.jobs)

    def tasks(self, workers: int, threads: int = 1) -> Iterator[Task]:
        """Always of the job that is furthest behind, so that a stopped run has some of each.

        They grow to about a second, and shrink at the end so that no worker is left idle.
        """
        left, issued = self.seconds, [0] * len(self.jobs)
        stretches = [list(runs(job.todo))[::-1] for job in self.jobs]
        queue = [(self._progress(number, 0), number) for number in range(len(self.jobs))]
        heapq.heapify(queue)
        while queue:
            _, number = heapq.heappop(queue)
            job, stretch = self.jobs[number], stretches[number][-1]
            # Each piece draws the realization again, so pieces are longer than other tasks.
            longest = (
                _LONGEST if workers == 1 else np.clip(left / (2 * workers), _SHORTEST, _LONGEST)
            )
            count = _realizations_in_task(job, issued[number], longest)
            rows = range(stretch[0], min(stretch[0] + count, stretch[1]))
            for times in _pieces(job, longest):
                yield Task(job.case, job.case_number, number, rows, times, threads)
            stretch[0], left = rows.stop, left - len(rows) * job.realization_seconds
            issued[number] += len(rows)
            if stretch[0] == stretch[1]:
                stretches[number].pop()
            if stretches[number]:
                heapq.heappush(queue, (self._progress(number, issued[number]), number))

    def _progress(self, number: int, issued: int) -> tuple[float, float]:
        job = self.jobs[number]
        return (job.finished + issued) / (job.finished + job.count), job.realization_seconds


def _realizations_in_task(job: Job, issued: int, longest: float) -> int:
    cost, case = job.realization_seconds, job.case
    usual = min(max(issued * cost, _SHORTEST), _USUAL) / cost
    filling = math.ceil(METHODS[case.method].matrices_at_once / case.times.size)
    return max(
        int(min(max(usual, filling), longest / cost, TASK_BYTES / case.realization_bytes)), 1
    )


def _pieces(job: Job, seconds: float) -> list[range]:
    times = job.case.times.size
    count = min(math.ceil(job.realization_seconds / seconds), job.most_pieces)
    return [range(times * i // count, times * (i + 1) // count) for i in range(count)]


class Joiner:
    """Holds the pieces of a realization until all its times are there."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[int, int], dict[range, Values]] = {}

    def add(self, task: Task, values: Values) -> Values | None:
        if len(task.times) == task.case.times.size:
            return values
        key = task.job_number, task.realizations.start
        pieces = self._pieces.setdefault(key, {})
        pieces[task.times] = values
        if sum(map(len, pieces)) < task.case.times.size:
            return None
        del self._pieces[key]
        ordered = [pieces[times] for times in sorted(pieces, key=lambda times: times.start)]
        return {name: np.concatenate([piece[name] for piece in ordered], axis=2) for name in values}
