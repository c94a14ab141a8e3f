"""Running tasks with Dask, a bounded window at a time. Results are delivered in this thread."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, Protocol

import scipy.linalg  # noqa: F401  threadpoolctl limits only the libraries that are loaded
from threadpoolctl import threadpool_limits

from mcflow.notation import format_bytes
from mcflow.resources import Resources
from mcflow.tasks import Pair, Task
from theory import InputError

Deliver = Callable[[Task, Pair], None]


class Scheduler(Protocol):
    @property
    def workers(self) -> int: ...

    def run(self, tasks: Iterator[Task], deliver: Deliver) -> None: ...


@contextmanager
def connect(resources: Resources, need: int, job: str, budget: int) -> Iterator[Scheduler]:
    """Refuses a `job` whose `need`, in bytes a worker, cannot be met."""
    if resources.scheduler is None:
        require_memory(need, budget, job)
        yield Threads(min(resources.cores(), budget // need))
        return
    from distributed import Client

    try:
        client = Client(resources.scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"scheduler {resources.scheduler} cannot be reached: {error}") from None
    with client:
        for worker in client.scheduler_info(n_workers=-1)["workers"].values():
            if worker["memory_limit"]:
                share = worker["memory_limit"] // worker["nthreads"]
                require_memory(need, share, f"on each thread of worker {worker['name']}, {job}")
        yield Cluster(client)


def require_memory(need: int, budget: int, job: str) -> None:
    if need > budget:
        raise InputError(
            f"{job} needs {format_bytes(need)} of memory, but {format_bytes(budget)} is available"
        )


class Threads:
    def __init__(self, workers: int) -> None:
        self.workers = workers

    def run(self, tasks: Iterator[Task], deliver: Deliver) -> None:
        import dask.threaded

        def finished(key: Any, box: list[tuple[Task, Pair]], *_: Any) -> None:
            # Dask keeps every result to the end of the graph, so the box is emptied here.
            deliver(*box.pop())

        pool = ThreadPoolExecutor(self.workers, thread_name_prefix="mcflow")
        try:
            with threadpool_limits(1):
                while window := list(islice(tasks, 128 * self.workers)):
                    # Dask starts independent tasks in descending order of their keys' text.
                    graph = {
                        f"task-{len(window) - i:07}": (partial(_boxed, task),)
                        for i, task in enumerate(window)
                    }
                    callbacks = [(None, None, None, finished, None)]
                    dask.threaded.get(graph, list(graph), pool=pool, callbacks=callbacks)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _boxed(task: Task) -> list[tuple[Task, Pair]]:
    return [(task, task())]


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    @property
    def workers(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def run(self, tasks: Iterator[Task], deliver: Deliver) -> None:
        from distributed import as_completed

        pending: dict[Any, Task] = {}
        finished = as_completed(loop=self._client.loop)

        def refill() -> None:
            for task in islice(tasks, max(2 * self.workers - len(pending), 0)):
                future = self._client.submit(_on_worker, task, pure=False)
                pending[future] = task
                finished.add(future)

        refill()
        for future in finished:
            deliver(pending.pop(future), future.result())
            future.release()
            refill()


def _on_worker(task: Task) -> Pair:
    # Never restored: the limit is per process, and other tasks there are still running.
    threadpool_limits(1)
    return task()
