"""The default method over N × times × θ × keep, against the best plain script: python bench/grid.py

Sizes may be given as arguments. It takes a few minutes.
"""

import sys
from functools import partial
from itertools import product

import numpy as np
import peers
from threadpoolctl import threadpool_limits
from timing import cores, header, lasting, print_machine, row, simulate, timed_with_lock

from mcflow.study.building import new_study

SIZES = (20, 100, 500, 4000)
# Times and θ. The paper's outlier is there at t = 10, and at about half of the 32 times.
TIMES, THETAS = np.geomspace(0.1, 2000, 32), np.linspace(1.5, 12, 8)
GRIDS = [([10.0], [6.0]), (TIMES, [6.0]), ([10.0], THETAS)]


def cell(n: int, times, thetas, keep) -> None:
    job = {"n": n, "times": times, "theta": thetas, "keep": keep}
    count = lasting(1.5, **job)
    ours, lock = timed_with_lock(partial(simulate, **job, realizations=count))
    ours /= count
    if n >= 1000 and keep == "all":  # `eigh` takes as long for any matrix, so one stands for all
        solved, stride = ([6.0], np.full(len(times) * len(thetas), 10.0)), len(times) * len(thetas)
    else:
        solved, stride = (thetas, times), 4 if n >= 1000 and len(times) > 1 else 1
    with threadpool_limits(1), cores(1):
        script = partial(peers.best_script, n, n if keep == "all" else keep, *solved)
        solver, peer = script(max(int(0.05 / ours), 1), stride)
    method = new_study(job).cases[0].method
    row(
        n,
        len(times),
        len(thetas),
        keep,
        f"`{method}`",
        f"{1e3 * ours:.3g}",
        solver,
        f"{peer / ours:.1f}",
        lock,
    )


if __name__ == "__main__":
    print_machine()
    header("N", "times", "θ", "keep", "method", "ms a realization", "script", "speed", "lock")
    for n, grid, keep in product(map(int, sys.argv[1:] or SIZES), GRIDS, (1, 5, "all")):
        cell(n, *grid, keep)
