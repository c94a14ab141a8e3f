"""Speed against the number of threads, and the share of Python's lock: python bench/threads.py"""

import os
from functools import partial

from timing import header, lasting, print_machine, row, seconds, simulate, timed_with_lock

IMPLICIT = {"method": "implicit", "times": 10}
JOBS = {
    "`implicit`, N = 1000, θ = 0, one time": IMPLICIT | {"n": 1000, "theta": 0},
    "`implicit`, N = 10⁴, five w": IMPLICIT | {"n": 10**4, "w": "lin:-2:2:5"},
    "`implicit`, N = 10⁵, θ = 0": IMPLICIT | {"n": 10**5, "theta": 0},
    "`implicit`, N = 10¹², θ = 6": IMPLICIT | {"n": 10**12},
    "`dense`, N = 20, one time": {"method": "dense", "n": 20, "times": 10},
    "`dense`, N = 100, 50 times": {"method": "dense", "n": 100},
    "`lanczos`, N = 1000, 50 times": {"method": "lanczos", "n": 1000},
}

if __name__ == "__main__":
    print_machine()
    counts = [k for k in (1, 2, 4, 8, 16, 32, 64) if k <= len(os.sched_getaffinity(0))]
    header("job", *(f"{k} workers against one" for k in counts[1:]), "lock")
    for name, job in JOBS.items():
        run = partial(simulate, **job, realizations=lasting(2 * counts[-1], **job))
        one, *more = (seconds(partial(run, workers=k), repeats=2, on=k).min() for k in counts)
        row(name, *(f"{one / cost:.2f}" for cost in more), timed_with_lock(run)[1])
