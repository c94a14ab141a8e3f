"""A run from start to finish. Everything that can be refused is, before anything is written."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mcflow import schedule, store
from mcflow.notation import format_bytes
from mcflow.progress import Progress
from mcflow.provenance import new_header
from mcflow.resources import Resources
from mcflow.study import Study
from mcflow.tasks import Joiner, Pair, Task, plan, realization_bytes, worker_bytes
from theory import InputError
from theory.results import build_dataset
from theory.stored import VARIABLES
from theory.sweeps import result_shape


class Sink(Protocol):
    @property
    def done(self) -> Sequence[NDArray[np.bool_]]: ...

    def write(self, case_number: int, rows: range, results: Pair) -> None: ...


def run_to_store(
    options: Mapping[str, Any], path: Path, resources: Resources, progress: bool | None
) -> Study:
    header = store.existing_header(path)
    study = Study.new(header["study"]).resumed(options) if header else Study.new(options)
    with _scheduler(study, resources, resources.budget()) as scheduler:
        _require_disk(study, path, header["study"]["realizations"] if header else 0)
        with store.open_writer(path, study, header) as writer:
            _run(study, scheduler, writer, progress)
    return study


def run_in_memory(
    options: Mapping[str, Any], resources: Resources, progress: bool | None
) -> xr.Dataset:
    study = Study.new(options)
    shape = (len(study.cases), *result_shape(study.to_json()))
    size, budget = 16 * math.prod(shape), resources.budget()
    schedule.require_memory(size, budget, "keeping the results without a store")
    with _scheduler(study, resources, budget - size) as scheduler:
        sink = _Arrays(shape)
        _run(study, scheduler, sink, progress)
    return build_dataset(new_header(study), sink.variables | {"done": np.ones(shape[:2], bool)})


class _Arrays:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.variables = {name: np.full(shape, np.nan) for name in VARIABLES}
        self.done = list(np.zeros(shape[:2], bool))

    def write(self, case_number: int, rows: range, results: Pair) -> None:
        for array, values in zip(self.variables.values(), results, strict=True):
            array[case_number, rows.start : rows.stop, ..., : values.shape[-1]] = values


@contextmanager
def _scheduler(study: Study, resources: Resources, budget: int) -> Iterator[schedule.Scheduler]:
    largest = max(study.cases, key=lambda case: case.n)
    job = f"n = {largest.n} with the {study.method} method"
    with schedule.connect(resources, worker_bytes(study, largest), job, budget) as scheduler:
        for case in study.cases:
            case.model.layout(case.n)  # after the memory check, since it can take O(n)
        yield scheduler


def _require_disk(study: Study, path: Path, stored_realizations: int) -> None:
    size = sum(realization_bytes(study, case) for case in study.cases)
    size *= study.realizations - stored_realizations
    path = path.resolve()
    free = shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
    if size > free:
        raise InputError(
            f"the results need {format_bytes(size)} of disk, but {format_bytes(free)} is free; "
            "lower keep or realizations"
        )


def _run(study: Study, scheduler: schedule.Scheduler, sink: Sink, show: bool | None) -> None:
    joiner = Joiner(len(study.times))
    with Progress(study, sink.done, show) as progress:

        def deliver(task: Task, result: Pair) -> None:
            whole = joiner.add(task, result)
            if whole is not None:
                sink.write(task.case_number, task.realizations, whole)
            progress.advance(task, whole is not None)

        scheduler.run(plan(study, sink.done, scheduler.workers), deliver)
