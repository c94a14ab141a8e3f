"""Splits a run's work into tasks. A worker computes each task in one call."""

import hashlib
import heapq
import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcflow.batching import slices
from mcflow.methods.base import Plan
from mcflow.store.provenance import environment
from mcflow.study.shares import runs
from theory.errors import ConvergenceError
from theory.results.case import LEARNER, Flags
from theory.results.variables import Values

TASK_BYTES = 4 * 2**20
# These are the shortest, usual and longest durations that a task is sized for.
SHORTEST_SECONDS, _USUAL_SECONDS, _LONGEST_SECONDS = 0.05, 1.0, 30.0

# A case's values, or a message that says why it diverged.
Outcome = Values | str


class TaskResult(NamedTuple):
    outcomes: Sequence[Outcome]  # one outcome for each of the task's plans
    environment: dict[str, str]  # the versions and CPU of the process that computed them
    seconds: float


# What another process sends back. An error travels as a value, and only the driver raises it.
Answer = TaskResult | BaseException


@dataclass(frozen=True)
class Task:
    """A unit of work: several realizations at all times, or one realization at some of the times.

    A plan says how to compute one case. Cases with the same random draws can share a task, so that
    the draws are made only once.
    """

    plans: tuple[Plan, ...]
    realizations: range
    times: range
    threads: int = 1
    numbers: tuple[int, ...] = (0,)  # the indices of its plans in `Backlog.missing`

    def __call__(self) -> TaskResult:
        began = time.perf_counter()
        return TaskResult(self._outcomes(self.plans), environment(), time.perf_counter() - began)

    def _outcomes(self, plans: Sequence[Plan]) -> Sequence[Outcome]:
        """Returns the outcome of each plan. If one diverges, the others still get their values."""
        columns = slice(self.times.start, self.times.stop)
        try:
            return plans[0].solve_together(plans, self.realizations, columns, self.threads)
        except ConvergenceError as error:
            if len(plans) == 1:
                return [str(error)]
        return [self._outcomes([plan])[0] for plan in plans]

    @property
    def estimated_seconds(self) -> float:
        share = len(self.realizations) * len(self.times) / self.plans[0].case.times.size
        return share * sum(plan.seconds for plan in self.plans)


@dataclass(frozen=True)
class Missing:
    """The work left in one case. `rows` marks the realizations to compute.

    `plan` covers only the θ, times and measures that are still missing.
    """

    plan: Plan
    rows: Flags
    finished: int = 0

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.rows))

    @property
    def seconds(self) -> float:
        return self.count * self.plan.seconds

    def progress(self, issued: int) -> tuple[float, float]:
        """Returns a sort key: (fraction done or handed out, estimated seconds per realization)."""
        return (self.finished + issued) / (self.finished + self.count), self.plan.seconds


@dataclass(frozen=True)
class Backlog:
    """All that is to be computed."""

    missing: Sequence[Missing]  # each has at least one realization to compute
    failed: set[str] = field(default_factory=set)  # the names of cases that get no more tasks
    # The ratio of real to estimated seconds in each plan's latest task. The key None holds the
    # ratio for the latest task of any plan.
    _paces: dict[int | None, float] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return sum(each.count for each in self.missing)

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.missing)

    def note_pace(self, task: Task, result: TaskResult) -> None:
        self._paces[None] = self._paces[task.numbers[0]] = result.seconds / task.estimated_seconds

    def tasks(self, workers: int, threads: int = 1) -> Iterator[Task]:
        """Yields tasks for the case that is furthest behind, so that all cases advance together.

        Tasks start small, grow until each takes about a second, and shrink at the end to keep every
        worker busy. Tasks that call a user's function are sized from measured times, since that
        function's cost cannot be estimated.
        """
        left, sharing = self.seconds, self._sharing(workers)
        issued = dict.fromkeys(sharing, 0)
        stretches = {first: list(runs(self.missing[first].rows))[::-1] for first in sharing}
        queue = sorted((self.missing[first].progress(0), first) for first in sharing)
        while queue:
            _, first = heapq.heappop(queue)
            numbers = [
                i for i in sharing[first] if self.missing[i].plan.case.name not in self.failed
            ]
            if not numbers:
                continue
            plans, stretch = tuple(self.missing[i].plan for i in numbers), stretches[first][-1]
            count, cuts = self._next_size(numbers, issued[first], left, workers)
            rows = range(stretch[0], min(stretch[0] + count, stretch[1]))
            times, cuts = plans[0].case.times.size, min(cuts, plans[0].most_tasks)
            for i in range(cuts):
                own = range(times * i // cuts, times * (i + 1) // cuts)
                yield Task(plans, rows, own, threads, tuple(numbers))
            left -= len(rows) * sum(plan.seconds for plan in plans)
            stretch[0], issued[first] = rows.stop, issued[first] + len(rows)
            if stretch[0] == stretch[1]:
                stretches[first].pop()
            if stretches[first]:
                heapq.heappush(queue, (self.missing[first].progress(issued[first]), first))

    def _sharing(self, workers: int) -> dict[int, list[int]]:
        """Returns groups of indices into `missing` that share tasks, keyed by their first index.

        Groups are kept small, so that their results fit in `TASK_BYTES` and every worker has work.
        """
        alike, found = defaultdict[Hashable, list[int]](list), dict[int, list[int]]()
        for number, each in enumerate(self.missing):
            rows = hashlib.sha256(np.packbits(each.rows).data).digest()
            alike[each.plan.sharing or number, rows].append(number)
        apiece = self.count // (2 * workers - 1)
        for numbers in alike.values():
            fit = TASK_BYTES // self.missing[numbers[0]].plan.case.realization_bytes
            groups = (numbers[some] for some in slices(len(numbers), max(min(fit, apiece), 1)))
            found |= {group[0]: group for group in groups}
        return found

    def _next_size(
        self, numbers: list[int], issued: int, left: float, workers: int
    ) -> tuple[int, int]:
        """Returns (number of realizations to take next, number of tasks that share their times)."""
        plan, pace = self.missing[numbers[0]].plan, 1.0
        case = plan.case
        if workers > 1 and any(name in case.functions for name in (LEARNER, *case.measures)):
            if not self._paces:
                return 1, 2 * workers
            pace = max(self._paces.get(numbers[0]) or self._paces.get(None, 1), 1)
        # Splitting a realization among tasks repeats its draws, so split only if it would take more
        # than `longest` seconds.
        share = min(max(pace * left / (2 * workers), SHORTEST_SECONDS), _LONGEST_SECONDS)
        longest = _LONGEST_SECONDS if workers == 1 else share
        cost = pace * sum(self.missing[number].plan.seconds for number in numbers)
        usual = min(max(issued * cost, SHORTEST_SECONDS), _USUAL_SECONDS) / cost
        filling = math.ceil(plan.fewest_matrices / case.times.size / len(numbers))
        room = TASK_BYTES / case.realization_bytes / len(numbers)
        count = max(int(min(max(usual, filling), longest / cost, room)), 1)
        return count, math.ceil(cost / longest)


class Joiner:
    """Joins the results of a realization whose times were split among several tasks."""

    def __init__(self) -> None:
        self._held: dict[tuple[int, int], dict[range, Values]] = {}

    def add(self, task: Task, number: int, values: Values) -> Values | None:
        """Adds values for plan `number`. Returns the values at all times, or None if incomplete."""
        count = task.plans[0].case.times.size
        if len(task.times) == count:
            return values
        held = self._held.setdefault(key := (number, task.realizations.start), {})
        held[task.times] = values
        if sum(map(len, held)) < count:
            return None
        del self._held[key]
        ordered = [held[times] for times in sorted(held, key=lambda times: times.start)]
        return {name: np.concatenate([each[name] for each in ordered], axis=2) for name in values}
