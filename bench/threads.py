"""How long runs scale with the workers, and what cannot run in parallel: python bench/threads.py"""

import math
import os
import threading
import time
from collections import defaultdict
from functools import partial
from unittest.mock import patch

import numpy as np
import psutil
from timing import FLAGS, cores, header, lasting, lock_share, median, row, seconds, simulate, size

from mcflow.execution import threads
from mcflow.execution.local.pool import SPARE
from mcflow.execution.stopping import OUT_OF_TIME, Stopped
from mcflow.execution.threads import run_on_threads
from mcflow.methods import METHODS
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
    "a function in plain Python, N = 100, 50 times": FUNCTION,
}
CORES = len(os.sched_getaffinity(0))
COUNTS = sorted({2, max(CORES, 2)}) if FLAGS.slow else [2]
RUN_SECONDS, RUN_BYTES = 300, 15e9  # at most, if the run were not stopped
SETTLING_SECONDS, WATCHED_SECONDS = (0, 0) if FLAGS.tiny else (1.5, 3)


def cpu_seconds() -> np.ndarray:
    """Returns the CPU time of this process, and that of its children."""
    children = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return np.array([time.process_time(), children])


class Watch:
    """Measures a long run, from when it has settled on threads or on processes, and stops it."""

    def __init__(self, job: dict, workers: int) -> None:
        self.rate, self.cpu = np.nan, np.ones(2)  # realizations a second, and `cpu_seconds`
        (case,) = new_study(job).cases
        each = METHODS[case.method].realization_seconds(case)
        most = min(RUN_BYTES // case.realization_bytes, MAX_REALIZATIONS)
        count = size(round(min(RUN_SECONDS * workers / each, most)), 2)
        SPARE.close()
        with patch.object(threads, "run_on_threads", self._run), cores(workers):
            simulate(**job, workers=workers, realizations=count)
        for thread in threading.enumerate():  # a stopped run leaves its last tasks running
            if thread.name.startswith("mcflow"):
                thread.join()

    def _run(self, tasks, workers, deliver, stop, compute) -> None:
        delivered, ends, marks = [], defaultdict(list), []

        def computing(task):
            result = compute(task)
            if marks:
                share = len(task.realizations) * len(task.times) / task.case.times.size
                ends[threading.get_ident()].append((time.perf_counter(), share))
            return result

        def delivering(task, result) -> None:
            deliver(task, result)
            delivered.append(now := time.perf_counter())
            # A run moves to processes just after it has timed a task more than it has workers.
            if not marks and now > delivered[: 3 * workers][-1] + SETTLING_SECONDS:
                marks.extend([now, cpu_seconds()])
            timed = [own for own in ends.values() if len(own) > 1]
            if len(timed) == workers and now > marks[0] + WATCHED_SECONDS:
                # Each worker is timed from the end of one task to the end of another.
                self.rate = sum(
                    sum(n for _, n in own[1:]) / (own[-1][0] - own[0][0]) for own in timed
                )
                self.cpu = cpu_seconds() - marks[1]
                raise Stopped(OUT_OF_TIME)

        run_on_threads(tasks, workers, delivering, stop, computing)


def scaling(job: dict) -> list[str]:
    job = job | {"n": size(job["n"], 200)}
    alone = Watch(job, 1)
    count = 2 if FLAGS.tiny else math.ceil(alone.rate)
    cells = [lock := lock_share(partial(simulate, **job, realizations=count))]
    for watched in (Watch(job, workers) for workers in COUNTS):
        driver, workers = watched.cpu / watched.cpu.sum()
        ran = ["processes", f"{driver:.1%}"] if workers > driver else ["threads", lock]
        cells += [f"{watched.rate / alone.rate:.2f}", *ran]
    return cells


def whole_runs(job: dict) -> list[str]:
    """Returns the gain of two workers on a run of 6 s, with new processes and with spare ones."""
    run = partial(simulate, **job, realizations=lasting(6, **job))

    def from_cold() -> None:
        SPARE.close()
        run(workers=2)

    one, cold, warm = seconds(run, from_cold, partial(run, workers=2), turns=1, on=[1, 2, 2])
    return [median(one / cold, 3), median(one / warm, 3)]


if __name__ == "__main__":
    columns = ((f"{k} workers against one", "ran on", "not parallel") for k in COUNTS)
    header("job", "lock on threads", *(name for names in columns for name in names))
    for name, job in JOBS.items():
        row(name, *scaling(job))
    header("a whole run of 6 s, two workers against one", "with new processes", "with spare ones")
    row("the function in plain Python", *whole_runs(FUNCTION))
