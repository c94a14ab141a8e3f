"""Running tasks on a Dask cluster whose workers may come, go, and share no disk with the driver."""

import hashlib
import pickle
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, get_worker
from threadpoolctl import threadpool_limits

import theory
from mcflow.notation import format_bytes
from mcflow.provenance import environment
from mcflow.resources import require_memory
from mcflow.schedule import POLL_SECONDS, Deliver
from mcflow.stopping import Stop
from mcflow.tasks import Result, Task, Work
from theory import InputError
from theory.sweeps import describe

_CONNECT_SECONDS = 10
_ROLL_CALL_SECONDS = 1.0
# Dask also blames tasks that were only waiting on a worker that died, so a task gets more chances.
_CHANCES = 2


class ClusterError(OSError):
    """The cluster cannot go on. What was finished is kept."""


@contextmanager
def connect(scheduler: Any, need: int) -> Iterator["Cluster"]:
    """`scheduler` is an address, a scheduler file or a `Client`. A task takes `need` bytes."""
    if isinstance(scheduler, Client):
        yield Cluster(scheduler, need)
        return
    where = str(scheduler)
    kind = "address" if ":" in where and not Path(where).is_file() else "scheduler_file"
    if kind == "scheduler_file" and not Path(where).is_file():
        raise InputError(f"scheduler is {where}, which is neither a file nor a host:port address")
    try:
        client = Client(**{kind: where}, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"scheduler {where} cannot be reached: {error}") from None
    try:
        yield Cluster(client, need)
    finally:
        with suppress(TimeoutError, CancelledError):
            client.close(timeout=2)


class Cluster:
    def __init__(self, client: Any, need: int) -> None:
        self._client, self._need = client, need
        self._admitted: set[str] = set()
        self._threads, self._next_roll_call, self._waiting = 0, 0.0, False
        self._roll_call()

    def _roll_call(self) -> None:
        if self._client.status == "running" and time.monotonic() < self._next_roll_call:
            return
        self._next_roll_call = time.monotonic() + _ROLL_CALL_SECONDS
        try:
            if self._client.status != "running":
                raise OSError
            ask = self._client.scheduler.identity
            workers = self._client.sync(ask, n_workers=-1, callback_timeout=120)["workers"]
        except (OSError, CancelledError):
            raise ClusterError("the connection to the scheduler was lost") from None
        self._admit({key: workers[key] for key in workers.keys() - self._admitted})
        self._threads = sum(worker["nthreads"] for worker in workers.values())
        if not workers and not self._waiting:
            print("mcflow: the cluster has no workers; waiting for one.", file=sys.stderr)
        self._waiting = not workers

    def _admit(self, workers: dict[str, Any]) -> None:
        def ask() -> dict[str, str]:  # sent by value, so that it runs where mcflow is missing
            from importlib import import_module

            return dict(import_module("mcflow.cluster").build())

        builds = self._client.run(ask, workers=list(workers), on_error="return") if workers else {}
        for address, found in builds.items():
            name, limit = workers[address]["name"], workers[address]["memory_limit"]
            if isinstance(found, ImportError | AttributeError):
                raise InputError(f"worker {name} lacks this release of mcflow: {found}")
            if isinstance(found, Exception):
                continue  # it has died meanwhile
            _require_same_build(name, found, build())
            if limit:
                share = limit // workers[address]["nthreads"]
                require_memory(self._need, share, f"each thread of worker {name}")
            self._admitted.add(address)

    def run(self, work: Work, deliver: Deliver, stop: Stop) -> None:
        # Workers may still be on their way, so tasks are cut for a few at least.
        tasks = work.tasks(max(self._threads, 4))
        pending: dict[Any, Task] = {}
        losses: Counter[tuple[int, range, range]] = Counter()

        def submit(task: Task) -> None:
            pending[self._client.submit(_on_worker, build(), pickle.dumps(task), pure=False)] = task

        try:
            while True:
                self._roll_call()
                for task in islice(tasks, max(2 * self._threads + 1 - len(pending), 0)):
                    submit(task)
                if not pending:
                    return
                finished = [future for future in pending if future.done()]
                time.sleep(0 if finished else POLL_SECONDS / 5)
                for future in finished:
                    task = pending.pop(future)
                    try:
                        result = future.result()
                    except KilledWorker:
                        losses[key := (task.case_number, task.realizations, task.times)] += 1
                        if losses[key] == _CHANCES:
                            raise ClusterError(self._likely_cause(task)) from None
                        submit(task)
                    except CancelledError:
                        raise ClusterError("the scheduler was lost or restarted") from None
                    else:
                        deliver(task, result)
                stop.check()
        finally:
            pending.clear()  # Dask cancels futures that nobody holds

    def _likely_cause(self, task: Task) -> str:
        return (
            f"workers keep dying on realization {task.realizations.start} of "
            f"{describe(task.case.parameters)}. The likely cause is memory: each thread needs "
            f"about {format_bytes(self._need)}. Or a task outlasts the workers' wall time"
        )


@cache
def build() -> dict[str, str]:
    """What decides a result's bits, apart from the CPU."""
    source = hashlib.sha256()
    for package in (Path(__file__).parent, Path(theory.__file__).parent):
        for file in sorted(package.rglob("*.py")):
            source.update(file.read_bytes())
    versions = {name: environment()[name] for name in ("mcflow", "numpy", "scipy", "numba")}
    return versions | {"kernels": source.hexdigest()[:12]}


def _require_same_build(name: str, found: dict[str, str], wanted: dict[str, str]) -> None:
    for part, version in wanted.items():
        if found.get(part) != version:
            raise InputError(
                f"worker {name} has {part} {found.get(part)}, but this run has {version}; "
                "install the same on both, and restart the worker"
            )


def _on_worker(wanted: dict[str, str], task: bytes) -> Result:
    # A worker can be given a task before the driver has heard of it, so it checks for itself too.
    _require_same_build(str(get_worker().name), build(), wanted)
    # Never restored: the limit is per process, and other tasks there are still running.
    threadpool_limits(1)
    return pickle.loads(task)()
