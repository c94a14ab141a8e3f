"""Speed against the number of local threads: python bench/threads.py"""

import os
from functools import partial

from timing import header, print_machine, row, seconds, simulate

JOBS = {
    "dense, N = 100": {"n": 100, "realizations": 1600},
    "dense, N = 500": {"realizations": 64},
    "dense, N = 2000, one realization": {"n": 2000, "times": "log:1:99:64", "realizations": 1},
    "lanczos, N = 8000, one realization": {
        "n": 8000, "times": [1, 160], "realizations": 1, "method": "lanczos"
    },
    "implicit, N = 10⁶ at the edge": {
        "n": 10**6, "theta": 0, "times": 10, "realizations": 64, "method": "implicit"
    },
}  # fmt: skip

if __name__ == "__main__":
    print_machine()
    counts = [k for k in (1, 2, 4, 8, 16, 32, 64) if k <= len(os.sched_getaffinity(0))]
    header("job", *(f"{k} threads" for k in counts[1:]))
    for name, job in JOBS.items():
        simulate(**job | {"n": 10, "realizations": 1})
        one, *more = (
            seconds(partial(simulate, **job, workers=k), repeats=1, on=counts[-1]).item()
            for k in counts
        )
        row(name, *(f"{one / cost:.1f}" for cost in more))
