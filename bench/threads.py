"""Speed against the number of threads, and the share of Python's lock: python bench/threads.py"""

import os
from functools import partial

from timing import header, held_to_avx2, lasting, lock_share, median, row, seconds, simulate, size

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
COUNTS = [k for k in (1, 2, 4, 8, 16, 32, 64) if k <= len(os.sched_getaffinity(0))]


def gains_and_lock(job: dict) -> list[str]:
    job = job | {"n": size(job["n"], 200)}
    run = partial(simulate, **job, realizations=max(lasting(COUNTS[-1] / 2, **job), COUNTS[-1]))
    one, *more = seconds(*(partial(run, workers=k) for k in COUNTS), on=COUNTS)
    return [*(median(one / cost, 3) for cost in more), lock_share(run)]


if __name__ == "__main__":
    names = [f"{k} workers" for k in COUNTS[1:]]
    header(
        "job",
        *(f"{name} against one" for name in names),
        "lock",
        *(f"{name}, AVX2" for name in (*names, "lock")),
    )
    for name, job in JOBS.items():
        row(name, *gains_and_lock(job), *held_to_avx2(gains_and_lock, job))
