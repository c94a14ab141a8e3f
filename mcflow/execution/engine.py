"""A run from start to finish. Everything that can be refused is, before anything is written."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcflow.execution.estimate import Estimate, checked_task_bytes
from mcflow.execution.functions import require_functions, with_functions_tried
from mcflow.execution.local.scheduler import Processes
from mcflow.execution.progress import Progress
from mcflow.execution.resources import Resources, require_memory
from mcflow.execution.rounds import rounds, work_for
from mcflow.execution.stopping import StopRequest, out_of_time_is_no_error
from mcflow.execution.tasks import Joiner, Task, TaskResult
from mcflow.execution.threads import Scheduler, Threads
from mcflow.learners import kind_of
from mcflow.store.disk import require_room_to_grow
from mcflow.store.media import Memory
from mcflow.store.opening import existing_description, open_writer
from mcflow.store.provenance import environment, new_description
from mcflow.store.status import status_of
from mcflow.store.writer import Writer, missing_parts, with_chunks
from mcflow.study.building import new_study
from mcflow.study.growth import resumed
from mcflow.study.shares import shares
from theory import ConvergenceError, InputError, StoreError
from theory.results import old_formats
from theory.results.description import report_notes, study_of
from theory.results.location import folder_at
from theory.results.reader import Reader
from theory.results.study import Study

if TYPE_CHECKING:
    import xarray as xr

_ANY_WORKER = 2**44  # bytes; a cluster's own limits are checked as its workers join


def _new_study(options: Mapping[str, Any]) -> Study:
    _require_convergence(study := new_study(options), None)
    return study


def _require_convergence(study: Study, stored: Study | None) -> None:
    """Refuses cases that are sure to diverge. Stored ones pass, so that the others can finish."""
    has_more_times = not stored or max(study.times) > max(stored.times)
    known = {case.name for case in stored.cases} if stored else set()
    for case in study.cases:
        if (has_more_times or case.name not in known) and case.name not in study.failed:
            kind_of(case).require_convergence(case)


def _study_for(
    options: Mapping[str, Any], path: Path, to_run: bool = True
) -> tuple[Study, Study | None, Any]:
    """Returns the study to run, and the stored one with its description."""
    if (description := existing_description(path)) is None:
        require_functions(study := _new_study(options))
        return study, None, None
    try:
        study = resumed(stored := study_of(description), options)
        _require_convergence(study, stored)
        if to_run:
            require_functions(study)
    except InputError as error:
        with suppress(StoreError):
            if status_of(Reader(folder_at(path)))["growing"]:
                raise InputError(
                    f"{error}. To take back its unfinished growth, use --withdraw"
                ) from None
        raise
    return study, stored, description


def run_to_store(
    options: Mapping[str, Any], path: Path, resources: Resources, progress: bool | None
) -> int:
    """Returns how many cases have failed. If all have, it raises ConvergenceError."""
    stop = StopRequest(resources.max_time)
    study, stored, description = _study_for(options, path)
    with stop.on_signals(), _scheduler(study, resources, resources.budget(), stop) as scheduler:
        reader = Reader(folder_at(path), description) if stored and study.functions else None
        study = with_functions_tried(study, reader, scheduler, stop, to_be_stored=True)
        require_room_to_grow(study, stored, path)
        local = [environment()] if resources.scheduler is None else []
        with open_writer(path, study, description, environments=local) as writer:
            stop.at_each_check(writer.flush_if_due)
            _run(writer, scheduler, progress, stop)
            writer.mark_finished()
    return _count_of_failures(writer.study)


def run_in_memory(
    options: Mapping[str, Any], resources: Resources, progress: bool | None
) -> "xr.Dataset":
    from theory.results.dataset import dataset_of, padded_shapes, swept_arrays  # and so xarray

    def room_left(study: Study) -> int:
        """One variable at a time is held twice, as it moves from Zarr's chunks to its array."""
        sizes = [8 * len(study.cases) * math.prod(shape) for shape in padded_shapes(study).values()]
        require_memory(sum(sizes) + max(sizes), budget, "keeping the results without a store")
        return budget - sum(sizes)

    stop, study, budget = StopRequest(resources.max_time), _new_study(options), resources.budget()
    require_functions(study)
    with stop.on_signals(), _scheduler(study, resources, room_left(study), stop) as scheduler:
        room_left(study := with_functions_tried(study, None, scheduler, stop, to_be_stored=False))
        writer = Writer(memory := Memory(), study, with_chunks(new_description(study), study))
        with out_of_time_is_no_error():
            _run(writer, scheduler, progress, stop)
    writer.flush()
    _count_of_failures(writer.study)
    report_notes(memory.location, writer.description)
    reader, arrays = Reader(memory.location, writer.description), {}
    for array in swept_arrays(reader):
        arrays[array.variable] = array.computed()
        for cube in reader.cubes.values():
            memory.delete(f"{cube.name}/{array.variable.name}")
    return dataset_of(reader, arrays)


def _count_of_failures(study: Study) -> int:
    if len(study.failed) == len(study.cases):
        raise ConvergenceError(study.failed[study.cases[0].name]["reason"])
    return len(study.failed)


def dry_run(options: Mapping[str, Any], path: Path, resources: Resources) -> Estimate:
    """For this machine, or for `workers` cores like it."""
    (study, stored, description), budget = _study_for(options, path, False), resources.budget()
    need, boxes = checked_task_bytes(study, budget), len(study.boxes)
    done = {case.name: np.zeros((case.realizations, boxes), bool) for case in study.cases}
    if stored and not old_formats.is_outdated(description):
        reader = Reader(folder_at(path), description)
        for case in stored.cases:  # a growth only appends realizations and boxes
            done[case.name][: case.realizations, : len(stored.boxes)] = reader.done(case)
    missing = (missing_parts(study, case, done[case.name]) for case in study.cases)
    work = work_for(shares(study), missing)
    workers, threads = Threads(resources.cores(), budget // need).layout(work)
    disk = sum(job.count * job.case.realization_bytes for job in work.jobs)
    cores = workers * threads
    return Estimate(work.count, work.seconds / cores, cores, need, workers, disk)


@contextmanager
def _scheduler(
    study: Study, resources: Resources, budget: int, stop: StopRequest
) -> Iterator[Scheduler]:
    if resources.scheduler is None:
        yield Processes(resources.cores(), budget, checked_task_bytes(study, budget))
        return
    from mcflow.execution.cluster.scheduler import connect

    need = checked_task_bytes(study, resources.memory or _ANY_WORKER)
    with connect(resources.scheduler, need, stop) as cluster:
        yield cluster


def _run(writer: Writer, scheduler: Scheduler, show: bool | None, stop: StopRequest) -> None:
    joiner = Joiner()

    def deliver(task: Task, result: TaskResult) -> None:
        writer.record([result.environment])
        for member, outcome in zip(task.members, result.outcomes, strict=True):
            if member.case_number in work.failed:
                continue
            if isinstance(outcome, str):
                work.failed.add(member.case_number)
                writer.mark_failed(member.case.name, outcome)
                continue
            if whole := joiner.add(member, outcome):
                writer.write(member.case, member.realizations, whole)
            progress.advance(member, whole is not None)

    for work in rounds(writer):
        if work.jobs:
            finished = sum(int(writer.done(case).sum()) for case in writer.study.cases)
            with Progress(work, finished, show) as progress:
                stop.at_each_check(progress.tick)
                scheduler.run(work, deliver, stop)
