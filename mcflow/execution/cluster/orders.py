"""What runs on a Dask worker: its admission to a run, and then the run's tasks."""

import pickle
from collections.abc import Callable
from typing import Any

from distributed import get_worker

from mcflow.batching import watch
from mcflow.execution.parcel import Parcel, Refusal, Shared
from mcflow.execution.resources import INTERPRETER_BYTES
from mcflow.execution.tasks import Answer
from mcflow.notation import format_bytes

# Dask pauses a worker at this share of its memory limit, and kills it a little above.
_USABLE_SHARE = 0.8
_RUNS_KEPT = 4

_runs: dict[str, Shared] = {}  # the latest that this worker was admitted to


class TooSmall(Refusal):
    """The worker has too little memory, which says nothing about the others."""


def order(function: Callable[..., Any], *arguments: Any) -> bytes:
    """Returns bytes whose unpickling makes this call.

    Dask so carries only `pickle.loads` and bytes. A scheduler then needs no mcflow, and on a worker
    with none the task fails, where a message that it cannot read would end the worker.
    """

    class Call:
        def __reduce__(self) -> tuple[Any, ...]:
            return function, arguments

    return pickle.dumps(Call())


def admit(parcel: Parcel, need: int) -> Refusal | None:
    """Returns why this worker cannot serve the run, if it cannot. A task takes `need` bytes."""
    worker = get_worker()
    if limit := worker.memory_manager.memory_limit:
        share = int(_USABLE_SHARE * limit - INTERPRETER_BYTES) // worker.state.nthreads
        if need > share:
            return TooSmall(
                f"has {format_bytes(max(share, 0))} of memory for each thread within Dask's "
                f"margin, but a task needs {format_bytes(need)}; give it more memory, or fewer "
                "threads"
            )
    _watch_the_task()
    try:
        _runs[parcel.run] = parcel.opened()
    except Refusal as refusal:
        return refusal
    for run in list(_runs)[:-_RUNS_KEPT]:
        _runs.pop(run, None)
    return None


def compute(run: str, task: bytes) -> Answer | str:
    """Returns `Shared.answer`, or this worker's address if it is not admitted to the run."""
    _watch_the_task()
    return shared.answer(task) if (shared := _runs.get(run)) else get_worker().address


def _watch_the_task() -> None:
    """Dask cannot end a task that nobody wants any more, but marks it as cancelled."""
    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    watch(lambda: state.state == "cancelled")
