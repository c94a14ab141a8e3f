"""Code that runs on a Dask worker: a check that admits it to a run, and then the run's tasks."""

import pickle
import time
from collections.abc import Callable
from typing import Any

from distributed import get_client, get_worker

from mcflow.batching import watch
from mcflow.execution.parcel import Parcel, Refusal, Shared
from mcflow.execution.tasks import Answer

_RUNS_KEPT = 4
_ASK_SECONDS = 3  # how often a long task asks the scheduler whether it is still wanted

_runs: dict[str, Shared] = {}  # the latest runs that this worker was admitted to


def order(function: Callable[..., Any], *arguments: Any) -> bytes:
    """Returns bytes whose unpickling calls `function(*arguments)`.

    Dask then carries only `pickle.loads` and bytes, so a scheduler needs no mcflow. On a worker
    without mcflow only the task fails, whereas an unreadable message would end the worker.
    """

    class Call:
        def __reduce__(self) -> tuple[Any, ...]:
            return function, arguments

    return pickle.dumps(Call())


def admit(parcel: Parcel) -> Refusal | None:
    """Loads the run's functions and models on this worker. Returns None, or why that failed."""
    _watch_the_task()
    try:
        _runs[parcel.run] = parcel.opened()
    except Refusal as refusal:
        return refusal
    for run in list(_runs)[:-_RUNS_KEPT]:
        _runs.pop(run, None)
    return None


def compute(run: str, task: bytes) -> Answer | str:
    """Returns the task's answer, or this worker's address if it is not admitted to the run."""
    _watch_the_task()
    return shared.answer(task) if (shared := _runs.get(run)) else get_worker().address


def _watch_the_task() -> None:
    """Makes the task stop itself if the scheduler drops it, as Dask cannot stop a running task."""
    worker, asked = get_worker(), time.monotonic()
    key = worker.get_current_task()

    def is_dropped() -> bool:
        nonlocal asked
        if time.monotonic() < asked + _ASK_SECONDS:
            return False
        asked = time.monotonic()
        return key not in get_client().processing(worker.address)[worker.address]

    watch(is_dropped)
