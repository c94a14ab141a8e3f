"""A local run that starts on threads, and moves to processes once they would save time.

Dask runs the same threads throughout. After the move, each only waits for a process.
"""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from dataclasses import replace

import psutil

from mcflow.execution.local import worker
from mcflow.execution.local.forecast import Forecast
from mcflow.execution.local.pool import SPARE, Pool
from mcflow.execution.local.worker import Answer, Lacks, Order
from mcflow.execution.resources import INTERPRETER_BYTES
from mcflow.execution.tasks import Task, TaskResult, Work
from mcflow.execution.threads import Compute, Threads

# What the move costs a run, with new processes and with those of an earlier run.
START_SECONDS, RESTART_SECONDS = 1.5, 0.1
# Threads would take cores from processes that start, so they pause this long at most.
_PAUSE_SECONDS = 3
_CHECK_SECONDS = 0.05
_COPIES_OF_CASES = 4  # in a worker: as sent, as unpickled, and twice to see if they have changed


class Processes(Threads):
    """Runs tasks of `need` bytes each, within a `budget` that its processes count towards."""

    def __init__(self, cores: int, budget: int, need: int) -> None:
        super().__init__(cores, budget // need)
        self._budget, self._need, self._given_up = budget, need, False

    @contextmanager
    def _computing(self, work: Work, workers: int, threads: int) -> Iterator[Compute]:
        room = self._budget - workers * self._need
        if SPARE.size * INTERPRETER_BYTES > room:
            SPARE.close()
        if workers == 1 or threads > 1 or room < 2 * INTERPRETER_BYTES or self._given_up:
            with super()._computing(work, workers, threads) as compute:
                yield compute
            return
        move = _Move(work, workers, room)
        try:
            yield move.compute
            move.spare_the_pool()
        finally:
            move.end()
            self._given_up = move.given_up


class _Move:
    """Computes one `Work`'s tasks here at first, then in a pool, and here again if that fails."""

    def __init__(self, work: Work, workers: int, room: int) -> None:
        self._work, self._workers, self._room = work, workers, room
        self._forecast, self._name = Forecast(work, workers), uuid.uuid4().hex
        self._lock, self._settled = threading.Lock(), threading.Event()
        self._began: float | None = None
        self._pool: Pool | None = None
        self._cases = b""
        self._ended = self.given_up = False

    def compute(self, task: Task) -> TaskResult:
        result = self._from_the_pool(task)
        if self._ended:
            raise CancelledError
        pace = self._work.note_pace(task, result := result or task())
        is_sample = not isinstance(result.outcomes[0], str)
        if is_sample and self._begin_if_it_pays(task, pace):
            try:
                self._start(task, result)
            except Exception as error:
                self._give_up(error)
            self._settled.set()
        return result

    def _begin_if_it_pays(self, task: Task, pace: float) -> bool:
        """Returns whether the calling thread is to start the pool, which at most one ever is."""
        with self._lock:
            if self._began is not None:
                return False
            self._forecast.note(self._work.seconds_of(task), pace)
            size = min(self._workers, self._room // INTERPRETER_BYTES)
            cost = RESTART_SECONDS if SPARE.size == size else START_SECONDS
            if self._forecast.seconds_saved(size) < cost:
                return False
            self._began = time.monotonic()
            return True

    def _start(self, task: Task, result: TaskResult) -> None:
        """Starts the pool, which must repeat a part of a finished task bit for bit."""
        self._cases = worker.pickled([job.case for job in self._work.jobs])
        each = INTERPRETER_BYTES + _COPIES_OF_CASES * len(self._cases)
        # Other programs may have taken memory since the budget was set.
        free = psutil.virtual_memory().available + SPARE.size * INTERPRETER_BYTES
        if (size := min(self._workers, min(self._room, free) // each)) < 2:
            raise MemoryError("there is too little memory")
        with self._lock:
            if self._ended:
                return
            self._pool = pool = SPARE.take(size) or Pool(size)
        times = max(
            int(len(task.times) * len(task.realizations) * _CHECK_SECONDS / result.seconds), 1
        )
        answer = self._ask(
            pool, replace(task, realizations=task.realizations[:1], times=task.times[-times:])
        )
        if answer is None:
            raise RuntimeError("the kernels are not cached")
        there, here = answer.result.outcomes[0], result.outcomes[0]
        if isinstance(there, str) or isinstance(here, str):
            raise RuntimeError("a task fails there")
        for name, values in there.items():
            if values.tobytes() != here[name][:1, :, -times:].tobytes():
                raise RuntimeError(f"{name} has other values there")

    def _from_the_pool(self, task: Task) -> TaskResult | None:
        """Returns the task's result, or None if this process must compute it."""
        if self._began is None:
            return None
        settled = self._settled.wait(self._began + _PAUSE_SECONDS - time.monotonic())
        if not settled or not (pool := self._pool):
            return None
        try:
            answer = self._ask(pool, task)
            for echo in answer.echoes if answer else ():
                echo()
        except Exception as error:
            if self._pool is None:
                return None
            # An error of the task's own is raised here again, with its cause and its traceback.
            result = task()
            self._give_up(error)
            return result
        return answer.result if answer else None

    def _ask(self, pool: Pool, task: Task) -> Answer | None:
        """Returns a worker's answer, or None if the task needs a kernel that is not cached yet."""
        numbers = [member.job_number for member in task.members]
        order = Order(self._name, numbers, task.realizations, task.times)
        if (answer := pool.call(worker.compute, order)) is Lacks.CASES:
            answer = pool.call(worker.compute, order._replace(cases=self._cases))
        if isinstance(answer, str):
            raise RuntimeError(answer)
        return None if answer is Lacks.KERNEL else answer

    def _give_up(self, error: Exception) -> None:
        with self._lock:
            known, self.given_up = self.given_up or self._ended, True
        self._close_the_pool()
        if not known:
            reason = "one of them died" if isinstance(error, BrokenExecutor) else error
            logging.getLogger(__name__).warning(
                "the run goes on with threads, which may be slower than processes: %s", reason
            )

    def _close_the_pool(self) -> None:
        with self._lock:
            if pool := self._pool:
                self._pool = None
                pool.close()

    def spare_the_pool(self) -> None:
        if pool := self._pool:
            self._pool = None
            SPARE.keep(pool)

    def end(self) -> None:
        self._ended = True
        self._close_the_pool()
        self._settled.set()
