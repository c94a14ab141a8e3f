"""Running tasks on local threads with Dask, a bounded window at a time. No port is opened."""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Protocol

from mcflow import blas
from mcflow.methods import METHODS
from mcflow.stopping import Stop
from mcflow.tasks import Result, Task, Work

Deliver = Callable[[Task, Result], None]
POLL_SECONDS = 0.05


class Scheduler(Protocol):
    def run(self, work: Work, deliver: Deliver, stop: Stop) -> None:
        """`deliver` is called in this thread."""


class Threads:
    """`room` is how many tasks fit in memory at once."""

    def __init__(self, cores: int, room: int) -> None:
        self.cores, self.room = cores, room

    def layout(self, work: Work) -> tuple[int, int]:
        """How many tasks run at once, and on how many threads each."""
        workers = min(self.cores, self.room)
        if not METHODS[work.method].SHARES_DRAWS:
            return workers, 1
        workers = max(min(workers, sum(work.counts)), 1)
        return workers, self.cores // workers

    def run(self, work: Work, deliver: Deliver, stop: Stop) -> None:
        workers, threads = self.layout(work)
        with blas.one_thread():
            run_on_threads(work.tasks(workers, threads), workers, deliver, stop)


def run_on_threads(tasks: Iterator[Task], workers: int, deliver: Deliver, stop: Stop) -> None:
    """Dask blocks, so it gets a thread of its own, and this one stays free to store and to stop."""
    import dask.threaded

    finished: queue.Queue[Any] = queue.Queue(workers)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="mcflow", initializer=blas.one_thread)
    abandoned = threading.Event()

    def hand_over(item: Any) -> None:
        while not abandoned.is_set():
            with suppress(queue.Full):
                return finished.put(item, timeout=POLL_SECONDS)
        raise CancelledError

    def compute(task: Task) -> None:
        hand_over((task, task()))

    def drive() -> None:
        with suppress(CancelledError):
            try:
                while window := list(islice(tasks, 128 * workers)):
                    # Dask starts independent tasks in descending order of their keys' text.
                    keys = [f"task-{i:07}" for i in range(len(window), 0, -1)]
                    graph = {
                        key: (partial(compute, task),)
                        for key, task in zip(keys, window, strict=True)
                    }
                    dask.threaded.get(graph, keys, pool=pool)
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
