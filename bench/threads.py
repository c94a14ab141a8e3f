"""How long runs scale with the workers, on threads and on processes: python bench/threads.py"""

import os
import threading
import time
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
from timing import FLAGS, cores, header, lasting, median, row, seconds, simulate, size

from mcflow.execution import engine
from mcflow.execution.driver import drive
from mcflow.execution.stopping import OUT_OF_TIME, Stopped
from mcflow.methods import plan_for
from mcflow.study.building import MAX_REALIZATIONS, new_study


def in_plain_python(snapshot) -> float:
    top = snapshot.eigenvectors[:, 0].tolist()
    return sum(abs(a - b) for a in top for b in top)


IMPLICIT = {"method": "implicit", "times": 10}
FUNCTION = {"n": 100, "keep": 1, "measure": [in_plain_python]}
JOBS = {
    "`implicit`, N = 1000, θ = 0, one time": IMPLICIT | {"n": 1000, "theta": 0},
    "`implicit`, N = 10⁴, five w": IMPLICIT | {"n": 10**4, "w": "lin:-2:2:5"},
    "`implicit`, N = 10⁵, θ = 0": IMPLICIT | {"n": 10**5, "theta": 0},
    "`implicit`, N = 10¹², θ = 6": IMPLICIT | {"n": 10**12},
    "`dense`, N = 20, one time": {"method": "dense", "n": 20, "times": 10},
    "`dense`, N = 100, 50 times": {"method": "dense", "n": 100},
    "`lanczos`, N = 1000, 50 times": {"method": "lanczos", "n": 1000},
    "`lanczos`, N = 3000, three times": {"method": "lanczos", "n": 3000, "times": [1, 10, 300]},
    "a function in plain Python, N = 100, 50 times": FUNCTION,
}
CORES = len(os.sched_getaffinity(0))
COUNTS = sorted({2, max(CORES, 2)}) if FLAGS.slow else [2]
RUN_SECONDS, RUN_BYTES = 300, 15e9  # at most, if the run were not stopped
SETTLING_SECONDS, WATCHED_SECONDS = (0, 0) if FLAGS.tiny else (1.5, 3)
LAYOUTS = [*product(COUNTS, ["threads"] if FLAGS.tiny else ["threads", "processes"])]


def steady_rate(job: dict, workers: int, scheduler: str) -> float:
    """Returns the realizations a second of a long run, which is stopped once that is known."""
    ends, shares, rate = [], [], np.nan

    def watched_drive(work, own_workers, deliver, stop) -> None:
        def watch(task, result) -> None:
            nonlocal rate
            deliver(task, result)
            ends.append(time.perf_counter())
            shares.append(len(task.realizations) * len(task.times) / task.plans[0].case.times.size)
            first = max(np.searchsorted(ends, ends[0] + SETTLING_SECONDS), 2 * workers)
            # Whole rounds of tasks are timed, so that it does not matter how the workers alternate.
            since = len(ends) - 1 - first
            if since > 0 and since % workers == 0 and ends[-1] > ends[first] + WATCHED_SECONDS:
                rate = sum(shares[first + 1 :]) / (ends[-1] - ends[first])
                raise Stopped(OUT_OF_TIME)

        drive(work, own_workers, watch, stop)

    (case,) = new_study(job).cases
    each = plan_for(case).seconds
    most = min(RUN_BYTES // case.realization_bytes, MAX_REALIZATIONS)
    count = size(round(min(RUN_SECONDS * workers / each, most)), 2)
    with patch.object(engine, "drive", watched_drive), cores(workers):
        simulate(**job, workers=workers, scheduler=scheduler, realizations=count)
    for thread in threading.enumerate():  # a stopped run leaves its last tasks running
        if thread.name.startswith("mcflow"):
            thread.join()
    return rate


def gains(job: dict) -> list[str]:
    job = job | {"n": size(job["n"], 200)}
    alone = steady_rate(job, 1, "threads")
    return [f"{steady_rate(job, *layout) / alone:.2f}" for layout in LAYOUTS]


def whole_run(job: dict) -> str:
    """Returns the gain of two processes on a run of 6 s, with their start."""
    run = partial(simulate, **job, realizations=lasting(6, **job))
    one, two = seconds(run, partial(run, workers=2, scheduler="processes"), turns=1, on=[1, 2])
    return median(one / two, 3)


if __name__ == "__main__":
    header("job, against one worker", *(f"{count} {scheduler}" for count, scheduler in LAYOUTS))
    for name, job in JOBS.items():
        row(name, *gains(job))
    header("a whole run of 6 s, against one worker", "2 processes")
    row("the function in plain Python", whole_run(FUNCTION))
