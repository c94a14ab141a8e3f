"""A run from start to finish. Input is checked before anything is written."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcflow.execution.backlogs import backlog_of, backlogs
from mcflow.execution.choice import chosen_workers, threads_for
from mcflow.execution.driver import Workers, drive
from mcflow.execution.estimate import Estimate, checked_task_bytes, described
from mcflow.execution.functions import require_functions, with_functions_tried
from mcflow.execution.processes import Processes
from mcflow.execution.progress import Progress
from mcflow.execution.resources import Resources, require_memory
from mcflow.execution.stopping import StopRequest, out_of_time_is_no_error
from mcflow.execution.tasks import Backlog, Joiner, Task, TaskResult
from mcflow.execution.threads import Threads
from mcflow.learners import kind_of
from mcflow.store.disk import require_room_to_grow
from mcflow.store.in_memory import MemoryWriter, bytes_in_memory
from mcflow.store.opening import existing_description, open_writer
from mcflow.store.provenance import environment
from mcflow.store.status import status_of
from mcflow.store.writer import Writer, missing_parts
from mcflow.study.building import new_study
from mcflow.study.growth import resumed
from mcflow.study.shares import shares
from theory import ConvergenceError, InputError, StoreError
from theory.results import old_formats
from theory.results.description import study_of
from theory.results.location import folder_at
from theory.results.reader import Reader
from theory.results.study import Study
from theory.results.tiles import whole

if TYPE_CHECKING:
    import xarray as xr


def _new_study(options: Mapping[str, Any]) -> Study:
    _require_convergence(study := new_study(options), None)
    return study


def _require_convergence(study: Study, stored: Study | None) -> None:
    """Raises InputError if a case is sure to diverge.

    A stored case is checked only if the study adds later times. Cases marked as failed are skipped.
    """
    has_more_times = not stored or max(study.times) > max(stored.times)
    known = {case.name for case in stored.cases} if stored else set()
    for case in study.cases:
        if (has_more_times or case.name not in known) and case.name not in study.failed:
            kind_of(case).require_convergence(case)


def _study_for(
    options: Mapping[str, Any], path: Path, to_run: bool = True
) -> tuple[Study, Study | None, Any]:
    """Returns (study to run, stored study, store's metadata). A new run has only the first."""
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
    """Runs the study and returns how many cases failed. Raises ConvergenceError if all did."""
    stop, budget = StopRequest(resources.max_time), resources.budget()
    study, stored, description = _study_for(options, path)
    with stop.on_signals():
        reader = Reader(folder_at(path), description) if stored else None
        study, workers = _prepared(study, reader, resources, budget, stop, to_be_stored=True)
        require_room_to_grow(study, stored, path)
        local = [environment()] if isinstance(workers, Threads | Processes) else []
        with (
            workers.started(stop),
            open_writer(path, study, description, stop.check, environments=local) as writer,
        ):
            stop.at_each_check(writer.flush_if_due)
            _run(writer, workers, progress, stop)
            writer.mark_finished()
    return _count_of_failures(writer.study)


def run_in_memory(
    options: Mapping[str, Any], resources: Resources, progress: bool | None
) -> "xr.Dataset":
    stop, study, budget = StopRequest(resources.max_time), _new_study(options), resources.budget()
    require_functions(study)
    writer, left = None, _left_beside_results(study, budget)
    with out_of_time_is_no_error(), stop.on_signals():
        study, workers = _prepared(study, None, resources, left, stop, to_be_stored=False)
        # Check the memory again, now that the sizes of the user's measures are known.
        _left_beside_results(study, budget)
        writer = MemoryWriter(study)
        with workers.started(stop):
            _run(writer, workers, progress, stop)
    writer = writer or MemoryWriter(study)
    _count_of_failures(writer.study)
    return writer.dataset()


def no_results(options: Mapping[str, Any]) -> "xr.Dataset":
    """Returns an empty dataset, for a run that hit its time limit before it created its store."""
    return MemoryWriter(new_study(options)).dataset()


def _left_beside_results(study: Study, budget: int) -> int:
    held, at_the_end = bytes_in_memory(study)
    require_memory(at_the_end, budget, "keeping the results without a store")
    return budget - held


def _prepared(
    study: Study,
    reader: Reader | None,
    resources: Resources,
    budget: int,
    stop: StopRequest,
    to_be_stored: bool,
) -> tuple[Study, Workers]:
    """Tries out the user's functions, and returns the updated study and the workers to run it."""
    sample = None
    if study.functions:
        own = threads_for(study, replace(resources, scheduler="threads"), budget)
        study, sample = with_functions_tried(study, reader, own, stop, to_be_stored)
    return study, chosen_workers(study, resources, budget, partial(_left, study, reader), sample)


def _left(study: Study, reader: Reader | None) -> Backlog:
    """Returns the work that is left. Sizes n with unreadable progress flags count as not begun."""
    done = {
        case.name: np.zeros((case.realizations, len(study.boxes)), bool) for case in study.cases
    }
    if reader and not old_formats.is_outdated(reader.description):
        for n, cube in reader.cubes.items():
            with suppress(StoreError):
                for case, own in zip(cube.cases, reader.stored(n).done, strict=True):
                    done[case.name][whole(own.shape)] = own  # a study grows only by appending
    return backlog_of(shares(study), (missing_parts(study, c, done[c.name]) for c in study.cases))


def _count_of_failures(study: Study) -> int:
    if len(study.failed) == len(study.cases):
        raise ConvergenceError(study.failed[study.cases[0].name]["reason"])
    return len(study.failed)


def dry_run(options: Mapping[str, Any], path: Path, resources: Resources) -> Estimate:
    """Returns the run's estimated cost, assuming that every worker is as fast as this machine."""
    (study, stored, description), budget = _study_for(options, path, False), resources.budget()
    need = checked_task_bytes(study, budget)
    backlog = _left(study, Reader(folder_at(path), description) if stored else None)
    workers = chosen_workers(study, resources, budget, lambda: backlog, None)
    count, threads = workers.layout(backlog)
    disk = sum(each.count * each.plan.case.realization_bytes for each in backlog.missing)
    cores, plans = count * threads, described([each.plan for each in backlog.missing])
    sizes = backlog.count, backlog.seconds / cores, cores, need, count, disk
    return Estimate(*sizes, workers.name, plans)


def _run(writer: Writer, workers: Workers, show: bool | None, stop: StopRequest) -> None:
    joiner = Joiner()

    def deliver(task: Task, result: TaskResult) -> None:
        writer.record([result.environment])
        finished = 0
        for number, plan, outcome in zip(task.numbers, task.plans, result.outcomes, strict=True):
            if plan.case.name in backlog.failed:
                continue
            if isinstance(outcome, str):
                backlog.failed.add(plan.case.name)
                writer.mark_failed(plan.case.name, outcome)
            elif joined := joiner.add(task, number, outcome):
                writer.write(plan.case, task.realizations, joined)
                finished += len(task.realizations)
        progress.advance(task, finished)

    for backlog in backlogs(writer):
        if backlog.missing:
            finished = sum(int(writer.done(case).sum()) for case in writer.study.cases)
            with Progress(backlog, finished, show) as progress:
                stop.at_each_check(progress.tick)
                drive(backlog, workers, deliver, stop)
