"""Worker processes, through loky, which needs no `__main__` guard and opens no port."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, wait
from contextlib import contextmanager
from multiprocessing import connection, parent_process, resource_tracker
from pathlib import Path
from typing import Any

import loky
from loky.backend.utils import kill_process_tree

from mcflow.execution.local import worker

_IDLE_SECONDS = 30
_CLOSE_SECONDS = 1
_VARIABLES = {
    # Each BLAS would otherwise start a thread for every core, in every worker.
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # loky would take a task's arrays for a leak, and replace the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
    # A file in the working folder must not hide a module that Python needs to start.
    "PYTHONSAFEPATH": "1",
}


class Pool:
    """So many processes, which one run uses at a time. They start with the first call."""

    def __init__(self, size: int) -> None:
        self.size, self.inheritance, self._lock = size, _inheritance(), threading.Lock()
        self._executor = loky.ProcessPoolExecutor(
            size, initializer=worker.prepare, initargs=(os.getpid(),), env=_VARIABLES
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns a process's result. Raises `BrokenExecutor` if any of them has died."""
        with self._lock, _signals_blocked():
            future = self._executor.submit(function, *arguments)
        # loky misses the death of a worker that was halfway through its answer.
        while wait([future], timeout=2).not_done:
            if not self.is_whole():
                raise BrokenExecutor
        return future.result()

    def is_whole(self) -> bool:
        """Returns whether all the processes have started and still live."""
        sentinels = [each.sentinel for each in list(self._executor._processes.values())]
        return len(sentinels) == self.size and not connection.wait(sentinels, timeout=0)

    def close(self) -> None:
        """Ends the processes at once, whatever they are doing."""
        with self._lock:
            executor = self._executor
            manager, processes = executor._executor_manager_thread, [*executor._processes.values()]
            calls, answers = executor._call_queue, executor._result_queue
            executor.shutdown(wait=False, kill_workers=True)
            if manager:
                manager.join(_CLOSE_SECONDS)
            for each in processes:  # loky leaves them if it is stuck, or could start only some
                if each.is_alive():
                    kill_process_tree(each)
            if manager and manager.is_alive():
                answers._writer.close()  # which ends its wait for the rest of an answer
                manager.join(_CLOSE_SECONDS)
            if calls:
                calls._reader.close()  # likewise for a call that nobody reads


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """Lets new processes inherit blocked signals, so that Ctrl-C cannot break their imports."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # whose start would unblock them
    before = signal.pthread_sigmask(signal.SIG_BLOCK, worker.DRIVERS_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _inheritance() -> tuple[Any, ...]:
    """Returns what a new process takes over from this one."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return Path().stat().st_ino, dict(os.environ), list(sys.path), cores


class _Spare:
    """Keeps the pool of a finished run for a while, so that the next run need not start one."""

    def __init__(self) -> None:
        self._pools: dict[int, Pool] = {}  # by the owner's process id, which a fork does not share
        self._timer = threading.Timer(_IDLE_SECONDS, self.close)

    def keep(self, pool: Pool) -> None:
        self.close()
        # A child of `multiprocessing` could not end while it has children of its own.
        if parent_process() or self._pools.setdefault(os.getpid(), pool) is not pool:
            return pool.close()
        self._timer = threading.Timer(_IDLE_SECONDS, self.close)
        self._timer.daemon = True
        self._timer.start()

    @property
    def size(self) -> int:
        """The number of processes that wait."""
        return pool.size if (pool := self._pools.get(os.getpid())) else 0

    def take(self, size: int) -> Pool | None:
        """Returns the pool if it is just like a new one of that size. Any other is closed."""
        self._timer.cancel()
        pool = self._pools.pop(os.getpid(), None)
        if pool and (
            (pool.size, pool.inheritance) != (size, _inheritance()) or not pool.is_whole()
        ):
            pool.close()
            return None
        return pool

    def close(self) -> None:
        self.take(0)


SPARE = _Spare()
