"""A run from start to finish. Everything that can be refused is, before anything is written."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import xarray as xr

from mcflow import store
from mcflow.estimate import Estimate, checked_task_bytes, require_disk
from mcflow.growth import resumed
from mcflow.methods import METHODS
from mcflow.progress import Progress
from mcflow.provenance import new_header
from mcflow.resources import Resources, require_memory
from mcflow.rounds import Results, rounds, share
from mcflow.schedule import Scheduler, Threads
from mcflow.stopping import OUT_OF_TIME, Stop, Stopped
from mcflow.study import Study
from mcflow.tasks import Flags, Joiner, Result, Task, Work
from theory.errors import Floats
from theory.results import build_dataset
from theory.stored import VARIABLES, groups
from theory.sweeps import result_shape

_ANY_WORKER = 2**44  # bytes; a cluster's own limits are checked as its workers join


class Sink(Results, Protocol):
    def write(self, case_number: int, rows: range, result: Result) -> None: ...


def _study_for(options: Mapping[str, Any], path: Path) -> tuple[Study, Study | None, Any]:
    """The study to run, and the one stored with its header."""
    header = store.existing_header(path)
    stored = Study.new(header["study"]) if header else None
    return resumed(stored, options) if stored else Study.new(options), stored, header


def run_to_store(
    options: Mapping[str, Any], path: Path, resources: Resources, progress: bool | None
) -> None:
    stop = Stop(resources.max_time)
    study, stored, header = _study_for(options, path)
    with stop.on_signals(), _scheduler(study, resources, resources.budget(), stop) as scheduler:
        require_disk(study, stored, path)
        with store.open_writer(path, study, header) as writer:
            _run(study, scheduler, writer, progress, stop)


def dry_run(options: Mapping[str, Any], path: Path, resources: Resources) -> Estimate:
    """For this machine, or for `workers` cores like it."""
    study, _, _ = _study_for(options, path)
    budget = resources.budget()
    need = checked_task_bytes(study, budget)
    todo = [
        share(group.count, number, study.part) & ~group.read_done()
        for number, group in enumerate(groups(path, {"study": study.to_json()}))
    ]
    work = _work(study, todo)
    workers, threads = Threads(resources.cores(), budget // need).layout(work)
    disk = sum(n * case.realization_bytes for n, case in zip(work.counts, study.cases, strict=True))
    cores = workers * threads
    return Estimate(sum(work.counts), work.seconds / cores, cores, need, workers, disk)


def run_in_memory(
    options: Mapping[str, Any], resources: Resources, progress: bool | None
) -> xr.Dataset:
    stop, study = Stop(resources.max_time), Study.new(options)
    shape = (len(study.cases), *result_shape(study.options))
    size, budget = 16 * math.prod(shape), resources.budget()
    require_memory(size, budget, "keeping the results without a store")
    with stop.on_signals(), _scheduler(study, resources, budget - size, stop) as scheduler:
        sink = _Arrays(study, shape)
        with out_of_time_is_no_error():
            _run(study, scheduler, sink, progress, stop)
    arrays = dict(zip(VARIABLES, sink.values, strict=True)) | {"done": sink.flags}
    theta = np.array([case.theta for case in study.cases]) if study.w else None
    return build_dataset(new_header(study) | {"environments": sink.environments}, arrays, theta)


@contextmanager
def out_of_time_is_no_error() -> Iterator[None]:
    """For callers in Python, to whom a signal does what it always does."""
    try:
        yield
    except Stopped as stopped:
        if stopped.status != OUT_OF_TIME:
            raise (
                KeyboardInterrupt if stopped.status == 130 else SystemExit(stopped.status)
            ) from None


class _Arrays:
    def __init__(self, study: Study, shape: tuple[int, ...]) -> None:
        self.values, self.flags = np.full((2, *shape), np.nan), np.zeros(shape[:2], bool)
        self.done = [self.flags[i, : case.realizations] for i, case in enumerate(study.cases)]
        self.environments: list[dict[str, str]] = []

    def write(self, case_number: int, rows: range, result: Result) -> None:
        where = slice(rows.start, rows.stop)
        self.values[:, case_number, where, ..., : result.values.shape[-1]] = result.values
        self.flags[case_number, where] = True
        if result.environment not in self.environments:
            self.environments.append(result.environment)

    def top_overlaps(self, case_number: int, rows: slice) -> Floats:
        return self.values[1, case_number, rows, ..., 0]

    def mark_enough(self, counts: dict[int, int]) -> None:
        """`done` tells all there is to tell."""


@contextmanager
def _scheduler(study: Study, resources: Resources, budget: int, stop: Stop) -> Iterator[Scheduler]:
    if resources.scheduler is None:
        yield Threads(resources.cores(), budget // checked_task_bytes(study, budget))
        return
    from mcflow.cluster import connect

    need = checked_task_bytes(study, resources.memory or _ANY_WORKER)
    with connect(resources.scheduler, need, stop) as cluster:
        yield cluster


def _work(study: Study, todo: list[Flags]) -> Work:
    costs = [METHODS[study.method].cost(case) for case in study.cases]
    return Work(study.method, study.cases, costs, todo)


def _run(study: Study, scheduler: Scheduler, sink: Sink, show: bool | None, stop: Stop) -> None:
    joiner = Joiner()

    def deliver(task: Task, result: Result) -> None:
        whole = joiner.add(task, result.values)
        if whole is not None:
            sink.write(task.case_number, task.realizations, result._replace(values=whole))
        progress.advance(task, whole is not None)

    for todo in rounds(study, sink):
        if any(flags.any() for flags in todo):
            work = _work(study, todo)
            with Progress(work, sum(int(flags.sum()) for flags in sink.done), show) as progress:
                scheduler.run(work, deliver, stop)
