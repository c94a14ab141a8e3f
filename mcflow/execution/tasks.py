"""Cutting what is left of a study into tasks, and joining their results into whole realizations."""

import heapq
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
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
    seconds: float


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
        began, columns = time.perf_counter(), slice(self.times.start, self.times.stop)
        piece = Piece.of(self.case, self.realizations, columns, self.threads)
        values = METHODS[self.case.method].solve(piece)
        seconds = time.perf_counter() - began
        return TaskResult(values, environment(), seconds)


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
    # For each job that has one, the pace of its latest task. The job noted last is under None too.
    _paces: dict[int | None, float] = field(default_factory=dict, compare=False)

    @property
    def count(self) -> int:
        return sum(job.count for job in self.jobs)

    @property
    def seconds(self) -> float:
        return sum(job.count * job.realization_seconds for job in self.jobs)

    def seconds_of(self, task: Task) -> float:
        """Returns the task's share of `seconds`."""
        share = len(task.realizations) * len(task.times) / task.case.times.size
        return share * self.jobs[task.job_number].realization_seconds

    def note_pace(self, task: Task, result: TaskResult) -> float:
        """Returns the task's real seconds over its estimated ones, and keeps that for `tasks`."""
        pace = self._paces[task.job_number] = result.seconds / self.seconds_of(task)
        self._paces[None] = pace
        return pace

    def tasks(self, workers: int, threads: int = 1) -> Iterator[Task]:
        """Yields tasks of the job that is furthest behind, so that a stopped run has some of each.

        They grow to about a second, and shrink at the end so that no worker is left idle. No
        estimate knows the cost of a user's function, so its tasks are sized by those before them.
        """
        left, issued = self.seconds, [0] * len(self.jobs)
        stretches = [list(runs(job.todo))[::-1] for job in self.jobs]
        queue = [(self._progress(number, 0), number) for number in range(len(self.jobs))]
        heapq.heapify(queue)
        while queue:
            _, number = heapq.heappop(queue)
            job, stretch = self.jobs[number], stretches[number][-1]
            count, pieces = self._cut(number, issued[number], left, workers)
            rows = range(stretch[0], min(stretch[0] + count, stretch[1]))
            for times in _pieces(job, pieces):
                yield Task(job.case, job.case_number, number, rows, times, threads)
            stretch[0], left = rows.stop, left - len(rows) * job.realization_seconds
            issued[number] += len(rows)
            if stretch[0] == stretch[1]:
                stretches[number].pop()
            if stretches[number]:
                heapq.heappush(queue, (self._progress(number, issued[number]), number))

    def _cut(self, number: int, issued: int, left: float, workers: int) -> tuple[int, int]:
        """Returns how many realizations of a job come next, and in how many pieces."""
        job, pace = self.jobs[number], 1.0
        if workers > 1 and any(name in job.case.functions for name in job.case.measures):
            if not self._paces:
                return 1, 2 * workers
            pace = max(self._paces.get(number) or self._paces.get(None, 1), 1)
        # Each piece draws the realization again, so pieces are longer than other tasks.
        share = min(max(pace * left / (2 * workers), _SHORTEST), _LONGEST)
        longest, cost = _LONGEST if workers == 1 else share, pace * job.realization_seconds
        return _realizations_in_task(job.case, cost, issued, longest), math.ceil(cost / longest)

    def _progress(self, number: int, issued: int) -> tuple[float, float]:
        job = self.jobs[number]
        return (job.finished + issued) / (job.finished + job.count), job.realization_seconds


def _realizations_in_task(case: Case, cost: float, issued: int, longest: float) -> int:
    usual = min(max(issued * cost, _SHORTEST), _USUAL) / cost
    filling = math.ceil(METHODS[case.method].matrices_at_once / case.times.size)
    return max(
        int(min(max(usual, filling), longest / cost, TASK_BYTES / case.realization_bytes)), 1
    )


def _pieces(job: Job, wanted: int) -> list[range]:
    times, count = job.case.times.size, min(wanted, job.most_pieces)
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
