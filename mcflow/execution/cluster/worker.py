"""What runs on a Dask worker. Bytecode crashes another Python, so ours is sent by name, and a
user's function is unpickled only once the worker is known to fit."""

import hashlib
import pickle
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import get_worker

import theory
from mcflow import blas
from mcflow.execution.resources import INTERPRETER_BYTES, require_memory
from mcflow.execution.tasks import Task, TaskResult
from mcflow.store.provenance import environment
from theory import InputError

# Dask pauses a worker at this share of its memory limit, and kills it a little above.
_USABLE_SHARE = 0.8


@cache
def build() -> dict[str, str]:
    """What a worker must share with the driver."""
    source = hashlib.sha256()
    for package in (Path(__file__).parents[2], Path(theory.__file__).parent):
        for file in sorted(package.rglob("*.py")):
            source.update(file.read_bytes())
    python = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    versions = {name: environment()[name] for name in ("mcflow", "numpy", "scipy", "numba")}
    return python | versions | {"kernels": source.hexdigest()[:12]}


def require_fit(wanted: dict[str, str], need: int, dask_worker: Any) -> None:
    """Refuses a worker that lacks the `wanted` build, or `need` bytes for each thread."""
    for part, version in wanted.items():
        if (found := build().get(part)) != version:
            raise InputError(
                f"worker {dask_worker.name} has {part} {found}, but this run has {version}; "
                "install the same on both, and restart the worker"
            )
    if limit := dask_worker.memory_manager.memory_limit:
        share = int(_USABLE_SHARE * limit - INTERPRETER_BYTES) // dask_worker.state.nthreads
        advice = " within Dask's margin; give it more memory or fewer threads"
        require_memory(need, share, f"each thread of worker {dask_worker.name}", advice)


@dataclass(frozen=True)
class Order:
    """Unpickling it computes the task.

    Dask so carries only `pickle.loads` and bytes. A scheduler then needs no mcflow, and on a worker
    with none the task fails, where a message that it cannot read would end the worker.
    """

    wanted: dict[str, str]
    need: int
    task: Task

    def __reduce__(self) -> tuple[Any, ...]:
        return _compute, (self.wanted, self.need, cloudpickle.dumps(self.task))


def _compute(wanted: dict[str, str], need: int, task: bytes) -> TaskResult:
    # A worker can be given a task before the driver has heard of it, so it checks for itself too.
    require_fit(wanted, need, get_worker())
    with blas.one_thread():
        return pickle.loads(task)()
