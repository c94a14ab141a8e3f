"""Cutting a study into tasks, and joining their results into whole realizations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcflow.draws import require_same_stream, stream_signature
from mcflow.methods import METHODS
from mcflow.study import Case, Study
from theory.errors import Floats

_TASK_SECONDS = 1.0
_TASK_BYTES = 8 * 2**20
_SCAN_ROWS = 2**16

Pair = tuple[Floats, Floats]


@dataclass(frozen=True)
class Task:
    """Some realizations at all times, or one realization at some of them."""

    method: str
    case: Case
    case_number: int
    realizations: range
    theta: Floats
    times: Floats
    first_time: int
    stream: dict[str, Any]

    def __call__(self) -> Pair:
        require_same_stream(self.stream, "the driver")
        return METHODS[self.method].solve(self.case, self.realizations, self.theta, self.times)


def seconds_per_time(study: Study, case: Case) -> float:
    return METHODS[study.method].seconds(case, len(study.theta))


def realization_bytes(study: Study, case: Case) -> int:
    return 16 * len(study.theta) * len(study.times) * case.keep


def worker_bytes(study: Study, case: Case) -> int:
    """A worker's arrays, with its results while it joins and stores them."""
    results = max(realization_bytes(study, case), _TASK_BYTES)
    return METHODS[study.method].workspace_bytes(case) + 3 * results


def plan(study: Study, done: Sequence[NDArray[np.bool_]], workers: int) -> Iterator[Task]:
    """Tasks of about a second, and smaller ones at the end, so that no worker is left idle."""
    theta, times = np.array(study.theta), np.array(study.times)
    costs = [seconds_per_time(study, case) * times.size for case in study.cases]
    left = float(np.dot(costs, [np.count_nonzero(~flags) for flags in done]))
    for number, (case, cost) in enumerate(zip(study.cases, costs, strict=True)):
        most_rows = max(_TASK_BYTES // realization_bytes(study, case), 1)
        for start, stop in _runs_to_do(done[number]):
            while start < stop:
                share = _TASK_SECONDS if workers == 1 else max(left / (2 * workers), 0.02)
                rows = min(max(int(min(share, _TASK_SECONDS) / cost), 1), most_rows, stop - start)
                # Each piece draws the realization again, so pieces are longer than other tasks.
                pieces = min(math.ceil(cost / min(share, 30 * _TASK_SECONDS)), times.size)
                for part in np.array_split(np.arange(times.size), pieces):
                    yield Task(
                        study.method, case, number, range(start, start + rows),
                        theta, times[part], int(part[0]), stream_signature(),
                    )  # fmt: skip
                start += rows
                left -= rows * cost


def _runs_to_do(done: NDArray[np.bool_]) -> Iterator[list[int]]:
    for offset in range(0, done.size, _SCAN_ROWS):
        changes = np.diff(done[offset : offset + _SCAN_ROWS], prepend=True, append=True)
        yield from (offset + np.flatnonzero(changes)).reshape(-1, 2).tolist()


class Joiner:
    """Holds the pieces of a realization until all its times are there."""

    def __init__(self, times: int) -> None:
        self._times = times
        self._pieces: dict[tuple[int, int], dict[int, Pair]] = {}

    def add(self, task: Task, result: Pair) -> Pair | None:
        if task.times.size == self._times:
            return result
        key = task.case_number, task.realizations.start
        pieces = self._pieces.setdefault(key, {})
        pieces[task.first_time] = result
        if sum(values.shape[2] for values, _ in pieces.values()) < self._times:
            return None
        values, overlaps = zip(*(pieces[first] for first in sorted(pieces)), strict=True)
        del self._pieces[key]
        return np.concatenate(values, axis=2), np.concatenate(overlaps, axis=2)
