"""Chooses whether a run uses threads, processes or a cluster. This is done once, at its start."""

import sys
from collections.abc import Callable

from mcflow.execution.driver import Workers
from mcflow.execution.estimate import checked_task_bytes
from mcflow.execution.parcel import Sample, Shared
from mcflow.execution.processes import Processes
from mcflow.execution.resources import INTERPRETER_BYTES, Resources, require_memory
from mcflow.execution.tasks import Backlog
from mcflow.execution.threads import Threads, WatchedThreads
from theory import InputError
from theory.results.study import Study

# Processes are preferred only with at least this many workers, in a run longer than this. Threads
# are otherwise enough: our code holds the GIL 2% to 10% of the time, and processes start slowly.
_MANY_WORKERS, _LONG_SECONDS = 8, 30
_MOST_ON_WINDOWS = 60  # the most processes that the library loky allows on Windows
# The default memory budget on a cluster, in bytes. It can be huge, because each worker's own memory
# is checked when that worker joins.
_ANY_WORKER = 2**44


def threads_for(study: Study, resources: Resources, budget: int) -> Threads:
    """Returns workers that are threads. Raises InputError if a task exceeds the budget."""
    kind = WatchedThreads if study.functions and resources.scheduler is None else Threads
    return kind(resources.cores(), budget // checked_task_bytes(study, budget))


def chosen_workers(
    study: Study,
    resources: Resources,
    budget: int,
    backlog: Callable[[], Backlog],
    sample: Sample | None,
) -> Workers:
    """Returns the workers that `resources` names, or else the faster of threads and processes."""
    shared, scheduler = Shared.of(study), resources.scheduler
    if scheduler not in (None, "threads", "processes"):
        from mcflow.execution.cluster.workers import Cluster

        need = checked_task_bytes(study, resources.memory or _ANY_WORKER)
        return Cluster(scheduler, need, shared, shared.parcel(sample), resources.cores())
    threads = threads_for(study, resources, budget)
    if scheduler == "threads" or not (scheduler or _pay(study, threads, backlog, resources)):
        return threads
    parcel = shared.parcel(sample)
    # Each process holds the parcel (the functions and models) both pickled and unpickled.
    each = checked_task_bytes(study, budget) + INTERPRETER_BYTES + 3 * len(parcel.content)
    count = min(threads.cores, budget // each)
    is_too_many = sys.platform == "win32" and count > _MOST_ON_WINDOWS
    if scheduler is None and (is_too_many or count < threads.cores):
        return threads
    require_memory(each, budget, "a worker's process", "; use threads")
    if is_too_many:
        raise InputError(
            f"Windows allows {_MOST_ON_WINDOWS} processes; lower workers, or use threads"
        )
    return Processes(count, shared, parcel)


def _pay(
    study: Study, threads: Threads, backlog: Callable[[], Backlog], resources: Resources
) -> bool:
    """Returns whether processes would beat threads. Always False if the study runs user code."""
    has_users_code = study.model["learner"] or study.lengths or study.functions
    if has_users_code or threads.cores < _MANY_WORKERS:
        return False
    left = backlog()
    seconds = min(left.seconds / threads.cores, resources.max_time or float("inf"))
    return seconds > _LONG_SECONDS and threads.layout(left) == (threads.cores, 1)
