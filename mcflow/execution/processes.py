"""Running tasks on local processes. loky needs no `__main__` guard, and opens no port.

Tasks and results travel as files in a private folder, so loky's pipes carry only short messages.
A killed process cannot leave a short message half written.
"""

import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Self

import psutil

from mcflow.execution.driver import POLL_SECONDS, Submit, Workers
from mcflow.execution.parcel import Parcel, Refusal, Shared
from mcflow.execution.stopping import Stopped, StopRequest
from mcflow.execution.tasks import Answer, Backlog, Task
from mcflow.execution.threads import by_dask, thread_pool
from theory import InputError

_DRIVERS_SIGNALS = signal.SIGINT, signal.SIGTERM
_VARIABLES = {
    # Limit BLAS to one thread. Otherwise every worker would start a thread for every core.
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # Turn off loky's leak check, which would restart a worker for holding a task's arrays.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
}
_DIED = "a worker's process has died, perhaps for lack of memory"


class Processes(Workers):
    name = "processes"

    def __init__(self, count: int, shared: Shared, parcel: Parcel) -> None:
        self._count, self._shared, self._parcel, self.window = count, shared, parcel, 2 * count

    def layout(self, backlog: Backlog) -> tuple[int, int]:
        return self._count, 1

    @contextmanager
    def started(self, stop: StopRequest) -> Iterator[Self]:
        import loky

        with tempfile.TemporaryDirectory(prefix="mcflow-", ignore_cleanup_errors=True) as folder:
            self._folder = Path(folder)
            (self._folder / "parcel").write_bytes(pickle.dumps(self._parcel))
            with _safe_start():
                options = {"initializer": _prepare, "initargs": (os.getpid(), self._folder)}
                self._pool = loky.ProcessPoolExecutor(self._count, env=_VARIABLES, **options)
                first = self._pool.submit(int)  # this starts all the processes
            try:
                with suppress(Stopped):  # a later check raises it again, once the store exists
                    self._wait_until_ready(first, stop)
                yield self
            except BrokenExecutor:
                raise ChildProcessError(_DIED) from None
            finally:
                self._pool.shutdown(kill_workers=True)

    def _wait_until_ready(self, call: Future[int], stop: StopRequest) -> None:
        while len(reports := list(self._folder.glob("*.ready"))) < self._count:
            stop.check()
            if wait([call], POLL_SECONDS).done:
                call.result()  # raises if any process has died
                time.sleep(POLL_SECONDS)
                call = self._pool.submit(int)
        for refusal in filter(None, map(Path.read_bytes, reports)):
            raise InputError(f"a worker's process {refusal.decode()}")

    @contextmanager
    def serving(self, backlog: Backlog) -> Iterator[Submit]:
        # Keep two extra tasks queued, so that a process never waits for its next task.
        with thread_pool(self._count + 2) as waiting:
            yield lambda task: waiting.submit(self._computed, task)

    def _computed(self, task: Task) -> Answer:
        (file := self._folder / uuid.uuid4().hex).write_bytes(self._shared.packed(task))
        by_dask(self._pool, partial(_answer, file))
        answer = pickle.loads(file.read_bytes())
        file.unlink()
        return answer


@contextmanager
def _safe_start() -> Iterator[None]:
    """Makes the processes that start in this block, including loky's helpers, import safely.

    They import nothing from the working folder, and Ctrl-C cannot interrupt their imports.
    """
    before, os.environ["PYTHONSAFEPATH"] = os.environ.get("PYTHONSAFEPATH"), "1"
    if is_posix := sys.platform != "win32":
        # Starting the tracker unblocks SIGINT and SIGTERM, so start it before blocking them.
        resource_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _DRIVERS_SIGNALS)
    try:
        yield
    finally:
        if is_posix:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if before is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = before


_shared = Shared(())  # set in each worker by `_prepare`


def _prepare(driver: int, folder: Path) -> None:
    """Sets up a new worker and writes its `.ready` file, which is empty or holds an error."""
    global _shared
    threading.Thread(target=_end_with, args=(driver, folder), daemon=True).start()
    # Ignore these signals. A terminal or batch system sends them to all processes, but it is the
    # driver that ends its workers.
    for number in _DRIVERS_SIGNALS:
        signal.signal(number, lambda *_: None)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _DRIVERS_SIGNALS)
    report, refusal = folder / str(os.getpid()), ""
    try:
        _shared = pickle.loads((folder / "parcel").read_bytes()).opened()
    except Refusal as error:
        refusal = str(error)
    report.write_bytes(refusal.encode())
    report.replace(report.with_suffix(".ready"))


def _end_with(driver: int, folder: Path) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(driver)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _answer(file: Path) -> None:
    """Replaces the task in this file by its answer."""
    file.write_bytes(pickle.dumps(_shared.answer(file.read_bytes()), pickle.HIGHEST_PROTOCOL))
    sys.stdout.flush()  # this process will be killed, which would lose buffered prints
