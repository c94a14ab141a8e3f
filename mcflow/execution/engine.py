"""A run from start to finish. Everything that can be refused is, before anything is written."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcflow.execution.estimate import Estimate, checked_task_bytes
from mcflow.execution.functions import require_functions, with_functions_tried
from mcflow.execution.local.scheduler import Processes
from mcflow.execution.progress import Progress
from mcflow.execution.resources import Resources, require_memory
from mcflow.execution.rounds import Sink, rounds, work_for
from mcflow.execution.stopping import StopRequest, out_of_time_is_no_error
from mcflow.execution.tasks import Joiner, Task, TaskResult
from mcflow.execution.threads import Scheduler, Threads
from mcflow.learners import kind_of
from mcflow.store.disk import require_disk
from mcflow.store.provenance import environment
from mcflow.store.status import read_status
from mcflow.store.writer import existing_description, missing_pieces, open_writer
from mcflow.study.building import new_study
from mcflow.study.growth import resumed
from mcflow.study.shares import shares
from theory import ConvergenceError, InputError, StoreError
from theory.results.reader import study_of
from theory.results.stored_case import StoredCase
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
    known = set(map(stored.name_of, stored.cases)) if stored else set()
    for case in study.cases:
        name = study.name_of(case)
        if (has_more_times or name not in known) and name not in study.failed:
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
            if read_status(path)["growing"]:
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
        study = with_functions_tried(study, path if stored else None, scheduler, stop)
        require_disk(study, stored, path)
        local = [environment()] if resources.scheduler is None else []
        with open_writer(path, study, description, local) as writer:
            stop.at_each_check(writer.flush_if_due)
            _run(study, scheduler, writer, progress, stop)
            writer.mark_finished()
    return _count_of_failures(study, writer)


def run_in_memory(
    options: Mapping[str, Any], resources: Resources, progress: bool | None
) -> "xr.Dataset":
    from mcflow.store.in_memory import InMemory, bytes_in_memory  # a run to a store needs no xarray

    stop, study = StopRequest(resources.max_time), _new_study(options)
    require_functions(study)
    size, budget = bytes_in_memory(study), resources.budget()
    require_memory(size, budget, "keeping the results without a store")
    with stop.on_signals(), _scheduler(study, resources, budget - size, stop) as scheduler:
        study = with_functions_tried(study, None, scheduler, stop)
        require_memory(bytes_in_memory(study), budget, "keeping the results without a store")
        sink = InMemory(study)
        with out_of_time_is_no_error():
            _run(study, scheduler, sink, progress, stop)
    _count_of_failures(study, sink)
    return sink.dataset()


def _count_of_failures(study: Study, sink: Sink) -> int:
    reasons = [reason for i in range(len(study.cases)) if (reason := sink.failure(i))]
    if len(reasons) == len(study.cases):
        raise ConvergenceError(reasons[0])
    return len(reasons)


def dry_run(options: Mapping[str, Any], path: Path, resources: Resources) -> Estimate:
    """For this machine, or for `workers` cores like it."""
    study, budget = _study_for(options, path, to_run=False)[0], resources.budget()
    need = checked_task_bytes(study, budget)
    stored = (StoredCase.unchecked(path, study, case) for case in study.cases)
    missing = (missing_pieces(study, each, study.outdated) for each in stored)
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


def _run(
    study: Study, scheduler: Scheduler, sink: Sink, show: bool | None, stop: StopRequest
) -> None:
    joiner = Joiner()

    def deliver(task: Task, result: TaskResult) -> None:
        sink.record([result.environment])
        for member, outcome in zip(task.members, result.outcomes, strict=True):
            if (number := member.case_number) in work.failed:
                continue
            if isinstance(outcome, str):
                work.failed.add(number)
                sink.mark_failed(number, outcome)
                continue
            if whole := joiner.add(member, outcome):
                sink.write(number, member.case, member.realizations, whole)
            progress.advance(member, whole is not None)

    for work in rounds(study, sink):
        if work.jobs:
            finished = sum(int(sink.done(number).sum()) for number in range(len(study.cases)))
            with Progress(work, finished, show) as progress:
                stop.at_each_check(progress.tick)
                scheduler.run(work, deliver, stop)
