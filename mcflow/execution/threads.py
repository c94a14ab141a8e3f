"""Running tasks on local threads with Dask. No port is opened."""

import operator
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from mcflow import blas
from mcflow.batching import watch
from mcflow.execution.stopping import StopRequest
from mcflow.execution.tasks import Task, TaskResult, Work
from mcflow.methods import METHODS

Deliver = Callable[[Task, TaskResult], None]
Compute = Callable[[Task], TaskResult]
POLL_SECONDS = 0.05


class Scheduler(Protocol):
    def run(self, work: Work, deliver: Deliver, stop: StopRequest) -> None:
        """`deliver` is called in this thread."""


class Threads:
    """`room` is how many tasks fit in memory at once."""

    def __init__(self, cores: int, room: int) -> None:
        self.cores, self.room = cores, room

    def layout(self, work: Work) -> tuple[int, int]:
        """How many tasks run at once, and on how many threads each."""
        workers = min(self.cores, self.room)
        # The job that takes the longest decides.
        job = max(work.jobs, key=lambda job: job.count * job.realization_seconds, default=None)
        if job is None or not METHODS[job.case.method].threads_share_a_draw(job.case):
            return workers, 1
        workers = min(workers, sum(job.count * job.most_pieces for job in work.jobs))
        return workers, self.cores // workers

    def run(self, work: Work, deliver: Deliver, stop: StopRequest) -> None:
        workers, threads = self.layout(work)
        with blas.one_thread(), self._computing(work, workers, threads) as compute:
            run_on_threads(work.tasks(workers, threads), workers, deliver, stop, compute)

    @contextmanager
    def _computing(self, work: Work, workers: int, threads: int) -> Iterator[Compute]:
        """Yields what the workers' threads call for each task."""

        def compute(task: Task) -> TaskResult:
            work.note_pace(task, result := task())
            return result

        yield compute


def run_on_threads(
    tasks: Iterator[Task],
    workers: int,
    deliver: Deliver,
    stop: StopRequest,
    compute: Compute = operator.call,
) -> None:
    """Dask blocks, so it gets a thread of its own, and this one stays free to store and to stop.

    Each of Dask's keys is a worker that takes the next task, so their order does not matter.
    """
    import dask.threaded

    finished: queue.Queue[Any] = queue.Queue(workers)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="mcflow", initializer=blas.one_thread)
    abandoned, taking = threading.Event(), threading.Lock()

    def hand_over(item: Any) -> None:
        while not abandoned.is_set():
            with suppress(queue.Full):
                return finished.put(item, timeout=POLL_SECONDS)
        raise CancelledError

    def take() -> Task | None:
        with taking:
            return next(tasks, None)

    def work() -> None:
        watch(abandoned)
        while task := take():
            hand_over((task, compute(task)))

    def drive() -> None:
        with suppress(CancelledError):
            try:
                graph = {f"worker-{i}": (work,) for i in range(workers)}
                dask.threaded.get(graph, list(graph), pool=pool, chunksize=1)
                hand_over(None)
            except Exception as error:
                hand_over(error)

    threading.Thread(target=drive, daemon=True).start()
    try:
        while True:
            try:
                item = finished.get(timeout=POLL_SECONDS)
            except queue.Empty:
                stop.check()
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            deliver(*item)
            stop.check()
    finally:
        abandoned.set()
        pool.shutdown(wait=False)
