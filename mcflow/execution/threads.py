"""Running tasks with Dask's local scheduler, on threads of this process. No port is opened."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from mcflow import blas
from mcflow.batching import watch
from mcflow.execution.driver import Submit, Workers
from mcflow.execution.tasks import Backlog

WATCHED_SECONDS = 5.0  # the number of busy cores is checked after this long
_HINT = (
    "your function holds Python's lock, so only %.1f of %d cores are busy. To use them all, give "
    '--scheduler processes, or scheduler="processes" in Python.'
)


def by_dask(pool: Executor, call: Callable[[], Any]) -> Any:
    """Returns the call's result, once Dask has run it as a task on the pool."""
    import dask.threaded

    # Pass no callbacks, or a progress bar that the user gave Dask would show for every task.
    return dask.threaded.get({"mcflow": (call,)}, "mcflow", pool=pool, callbacks=[])


@contextmanager
def thread_pool(size: int, **options: Any) -> Iterator[ThreadPoolExecutor]:
    """Yields a pool that shuts down without waiting for running calls."""
    pool = ThreadPoolExecutor(size, thread_name_prefix="mcflow", **options)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Threads(Workers):
    """Threads of this process. `room` is how many tasks fit in memory at once."""

    name = "threads"

    def __init__(self, cores: int, room: int) -> None:
        self.cores, self._room = cores, room

    def layout(self, backlog: Backlog) -> tuple[int, int]:
        workers = min(self.cores, self._room)
        # The case with the most work left decides whether a task gets several threads.
        longest = max(backlog.missing, key=lambda each: each.seconds, default=None)
        if longest is None or not longest.plan.uses_threads:
            return workers, 1
        workers = min(workers, sum(each.count * each.plan.most_tasks for each in backlog.missing))
        return workers, self.cores // workers

    @contextmanager
    def serving(self, backlog: Backlog) -> Iterator[Submit]:
        (count, _), ended = self.layout(backlog), threading.Event()
        self.window = 2 * count

        def prepare() -> None:
            blas.one_thread()
            watch(ended.is_set)

        # `by_dask` blocks, so it runs on the `waiting` threads and leaves the driver free.
        with (
            blas.one_thread(),
            thread_pool(count, initializer=prepare) as pool,
            thread_pool(count) as waiting,
        ):
            try:
                yield lambda task: waiting.submit(by_dask, pool, task)
            finally:
                ended.set()


class WatchedThreads(Threads):
    """Threads that warn once if a user's function holds the GIL and so leaves cores idle."""

    _is_judged = False

    @contextmanager
    def serving(self, backlog: Backlog) -> Iterator[Submit]:
        from dask.system import cpu_count

        self._usable = min(self.layout(backlog)[0], cpu_count(), backlog.count)
        self._since = time.monotonic(), time.process_time()
        with super().serving(backlog) as submit:
            yield submit

    def tend(self) -> None:
        if not self._is_judged and (wall := time.monotonic() - self._since[0]) > WATCHED_SECONDS:
            self._is_judged, busy = True, (time.process_time() - self._since[1]) / wall
            # Below 0.75 busy cores, the GIL is not the cause: the function sleeps, or other
            # programs are using the cores.
            if 0.75 < busy < 0.65 * self._usable:
                logging.getLogger(__name__).warning(_HINT, busy, self._usable)
