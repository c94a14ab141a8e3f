"""Cutting what is left of a study into tasks, and joining their results into whole realizations."""

import hashlib
import heapq
import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcflow.batching import slices
from mcflow.draws.realizations import OF_THE_LEARNER
from mcflow.learners import kind_of
from mcflow.methods import METHODS
from mcflow.methods.base import Piece
from mcflow.store.provenance import environment
from mcflow.study.shares import runs
from theory.errors import ConvergenceError
from theory.results.case import LEARNER, Case, Flags
from theory.results.variables import Values

TASK_BYTES = 4 * 2**20
_SHORTEST, _USUAL, _LONGEST = 0.05, 1.0, 30.0  # seconds of a task


# A case's values, or in words why it has none.
Outcome = Values | str


class TaskResult(NamedTuple):
    outcomes: Sequence[Outcome]  # of each of the task's `members`
    environment: dict[str, str]  # of the process that computed them
    seconds: float


# What another process sends back. The driver raises an error, so that it ends nothing on the way.
Answer = TaskResult | BaseException


@dataclass(frozen=True)
class Task:
    """Some realizations at all times, or one realization at some of them.

    `siblings` are the same task in other cases that have the same draws, so those are made once.
    """

    case: Case
    case_number: int
    job_number: int
    realizations: range
    times: range
    threads: int
    siblings: tuple["Task", ...] = ()

    @property
    def members(self) -> list["Task"]:
        """A task for each of its cases."""
        return [replace(self, siblings=()), *self.siblings]

    def __call__(self) -> TaskResult:
        began, columns = time.perf_counter(), slice(self.times.start, self.times.stop)
        cases = [each.case for each in self.members]
        pieces = [Piece.of(case, self.realizations, columns, self.threads) for case in cases]
        return TaskResult(_outcomes(pieces), environment(), time.perf_counter() - began)


def _outcomes(pieces: list[Piece]) -> Sequence[Outcome]:
    """Returns the outcome of each piece. One that diverges does not take the others with it."""
    try:
        return METHODS[pieces[0].case.method].solve_together(pieces)
    except ConvergenceError as error:
        if len(pieces) == 1:
            return [str(error)]
    return [_outcomes([piece])[0] for piece in pieces]


@dataclass(frozen=True)
class Job:
    """The realizations that a case still lacks, at all its points or at those of one box."""

    case: Case
    case_number: int
    todo: Flags
    finished: int = 0

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.todo))

    @cached_property
    def most_pieces(self) -> int:
        """The most pieces that a realization's times can be cut into.

        It is 1 if threads share them, or if each time follows from the one before.
        """
        method = METHODS[self.case.method]
        shared = not method.independent_times and method.threads_share_a_draw(self.case)
        in_order = not method.independent_times and kind_of(self.case).follows_a_path
        return 1 if shared or in_order else self.case.times.size

    @cached_property
    def realization_seconds(self) -> float:
        return METHODS[self.case.method].realization_seconds(self.case)

    @property
    def kinship(self) -> Hashable:
        """It is equal for jobs of one study that ask the same of the same draws."""
        case = self.case
        drawn = tuple(item for item in case.parameters.items() if item[0] not in OF_THE_LEARNER)
        asked = (
            kind_of(case),
            case.method,
            case.keep,
            case.grid,
            case.times.tobytes(),
            case.variables,
        )
        return drawn, asked, hashlib.sha256(np.packbits(self.todo).data).digest()


@dataclass(frozen=True)
class Work:
    jobs: Sequence[Job]  # none of them empty
    failed: set[int] = field(default_factory=set, compare=False)  # cases that get no more tasks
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
        return share * sum(self.jobs[each.job_number].realization_seconds for each in task.members)

    def note_pace(self, task: Task, result: TaskResult) -> None:
        """Keeps the task's real seconds over its estimated ones, by which later tasks are sized."""
        self._paces[None] = self._paces[task.job_number] = result.seconds / self.seconds_of(task)

    def tasks(self, workers: int, threads: int = 1) -> Iterator[Task]:
        """Yields tasks of the job that is furthest behind, so that a stopped run has some of each.

        They grow to about a second, and shrink at the end so that no worker is left idle. No
        estimate knows the cost of a user's function, so its tasks are sized by those before them.
        """
        left, issued = self.seconds, [0] * len(self.jobs)
        families = self._families(workers)
        stretches = {number: list(runs(self.jobs[number].todo))[::-1] for number in families}
        queue = [(self._progress(number, 0), number) for number in families]
        heapq.heapify(queue)
        while queue:
            _, number = heapq.heappop(queue)
            family = [i for i in families[number] if self.jobs[i].case_number not in self.failed]
            if not family:
                continue
            jobs, stretch = {i: self.jobs[i] for i in family}, stretches[number][-1]
            count, pieces = self._cut(family, issued[number], left, workers)
            rows = range(stretch[0], min(stretch[0] + count, stretch[1]))
            for times in _pieces(jobs[family[0]], pieces):
                first, *others = (
                    Task(job.case, job.case_number, i, rows, times, threads)
                    for i, job in jobs.items()
                )
                yield replace(first, siblings=tuple(others))
            left -= len(rows) * sum(job.realization_seconds for job in jobs.values())
            stretch[0], issued[number] = rows.stop, issued[number] + len(rows)
            if stretch[0] == stretch[1]:
                stretches[number].pop()
            if stretches[number]:
                heapq.heappush(queue, (self._progress(number, issued[number]), number))

    def _families(self, workers: int) -> dict[int, list[int]]:
        """Returns the numbers of the jobs that share their tasks, under the first of them.

        A family is only so large that its results fit in a task, and every worker finds work.
        """
        kin, families = defaultdict[Hashable, list[int]](list), dict[int, list[int]]()
        apiece = self.count // (2 * workers - 1)
        for number, job in enumerate(self.jobs):
            kin[job.kinship].append(number)
        for numbers in kin.values():
            case, most = self.jobs[numbers[0]].case, 1
            if len(numbers) > 1 and METHODS[case.method].gains_by_sharing(case):
                most = min(TASK_BYTES // case.realization_bytes, apiece)
            parts = (numbers[part] for part in slices(len(numbers), max(most, 1)))
            families |= {part[0]: part for part in parts}
        return families

    def _cut(self, family: list[int], issued: int, left: float, workers: int) -> tuple[int, int]:
        """Returns how many realizations of these jobs come next, and in how many pieces."""
        case, pace = self.jobs[family[0]].case, 1.0
        if workers > 1 and any(name in case.functions for name in (LEARNER, *case.measures)):
            if not self._paces:
                return 1, 2 * workers
            pace = max(self._paces.get(family[0]) or self._paces.get(None, 1), 1)
        # Each piece draws the realization again, so pieces are longer than other tasks.
        share = min(max(pace * left / (2 * workers), _SHORTEST), _LONGEST)
        longest = _LONGEST if workers == 1 else share
        cost = pace * sum(self.jobs[number].realization_seconds for number in family)
        usual = min(max(issued * cost, _SHORTEST), _USUAL) / cost
        filling = math.ceil(METHODS[case.method].matrices_at_once / case.times.size / len(family))
        room = TASK_BYTES / case.realization_bytes / len(family)
        count = max(int(min(max(usual, filling), longest / cost, room)), 1)
        return count, math.ceil(cost / longest)

    def _progress(self, number: int, issued: int) -> tuple[float, float]:
        job = self.jobs[number]
        return (job.finished + issued) / (job.finished + job.count), job.realization_seconds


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
