"""How much time processes would save, judged by how a run has gone on threads so far."""

import time
from collections import deque
from typing import NamedTuple

import psutil

from mcflow.execution.tasks import Work

# Threads that seem busy still lose about this share to Python's lock.
_LEAST_LOSS = 0.03
_SECONDS_BETWEEN_LOOKS = 0.15


class _Clocks(NamedTuple):
    wall: float
    own: float  # CPU seconds of this process
    machine: float  # and of all processes

    @staticmethod
    def now() -> "_Clocks":
        machine = psutil.cpu_times()
        busy = machine.user + machine.system + getattr(machine, "nice", 0)
        return _Clocks(time.monotonic(), time.process_time(), busy)


class Forecast:
    def __init__(self, work: Work, workers: int) -> None:
        self._left, self._workers = work.seconds, workers
        # A compilation holds up at most one task for each worker, so one of these is free of it.
        self._paces: deque[float] = deque(maxlen=workers + 1)
        self._first: _Clocks | None = None
        self._looked = 0.0

    def note(self, estimated_seconds: float, pace: float) -> None:
        """Counts a finished task. The clocks start after the first, which loads the kernels."""
        self._left -= estimated_seconds
        self._paces.append(pace)
        if self._first is None:
            self._first = _Clocks.now()
            self._looked = self._first.wall

    def seconds_saved(self, processes: int) -> float:
        """Returns what so many running processes would save, or 0 if it is too soon to tell."""
        from dask.system import cpu_count

        due = time.monotonic() > self._looked + _SECONDS_BETWEEN_LOOKS
        if self._first is None or not due or len(self._paces) <= self._workers:
            return 0
        now = _Clocks.now()
        self._looked, wall = now.wall, now.wall - self._first.wall
        busy = (now.own - self._first.own) / wall
        others = max((now.machine - self._first.machine) / wall - busy, 0)
        usable = min(processes, cpu_count(), (psutil.cpu_count() or processes) - others)
        loss = 1 - busy / usable if usable > busy else 0
        if processes == self._workers <= cpu_count():
            loss = max(loss, _LEAST_LOSS)
        return loss * self._left * min(self._paces) / self._workers
