"""The default method over N × times × θ × keep, against the best script: python bench/grid.py"""

from functools import partial
from itertools import product

import numpy as np
import peers
from timing import (
    FLAGS,
    header,
    held_to_avx2,
    lasting,
    lock_share,
    median,
    row,
    seconds,
    simulate,
    size,
)

from mcflow.study.building import new_study

SIZES = (20, 100, 500, 4000)
# Times and θ. The paper's outlier is there at t = 10, and at about half of the 32 times.
TIMES, THETAS = np.geomspace(0.1, 2000, 32), np.linspace(1.5, 12, 8)
GRIDS = [([10.0], [6.0]), (TIMES, [6.0]), ([10.0], THETAS)]


def takes_minutes(n: int, times, keep) -> bool:
    return n >= 1000 and (keep == "all" or (keep > 1 and len(times) > 1))


def sample(n: int, times, thetas, keep):
    """Returns the θ and times that the script solves, and how many matrices each stands for."""
    if n >= 1000 and keep == "all":  # `eigh` takes as long for any matrix
        return [6.0], [10.0], len(times) * len(thetas)
    if n >= 1000 and len(times) > 1:
        return thetas, times[2::4], 4
    return thetas, times, 1


def cell(n: int, times, thetas, keep, with_lock: bool = False) -> dict[str, str]:
    *solved, stands_for = sample(n, times, thetas, keep)
    n = size(n)
    job, kept = (
        {"n": n, "times": times, "theta": thetas, "keep": keep},
        n if keep == "all" else keep,
    )
    count = lasting(0.6, **job)
    run, fewer = partial(simulate, **job, realizations=count), max(count // 30, 1)
    solvers = peers.solvers(n, kept)
    scripts = [partial(peers.script, solve, kept, n, *solved, fewer) for solve in solvers.values()]
    if stands_for == 1:
        ours, *theirs = seconds(run, *scripts)
    else:  # the script's draw serves all its matrices, so it is not scaled up
        ours, drawing, *theirs = seconds(run, partial(peers.only_draw, n, fewer), *scripts)
        theirs = drawing + stands_for * (np.array(theirs) - drawing)
    best = np.median(theirs, axis=1).argmin()
    return {
        "method": f"`{new_study(job).cases[0].method}`",
        "ms a realization": median(1e3 * ours / count, 3),
        "script": list(solvers)[best],
        "speed": median(theirs[best] / fewer / (ours / count)),
        "lock": lock_share(run) if with_lock else "-",
    }


if __name__ == "__main__":
    header(
        "N",
        "times",
        "θ",
        "keep",
        "method",
        "ms a realization",
        "script",
        "speed",
        "lock",
        "speed, AVX2",
    )
    for n, (times, thetas), keep in product(SIZES, GRIDS, (1, 5, "all")):
        if FLAGS.slow or not takes_minutes(n, times, keep):
            found = cell(n, times, thetas, keep, with_lock=True)
            narrow = held_to_avx2(cell, n, times, thetas, keep)
            row(n, len(times), len(thetas), keep, *found.values(), narrow["speed"])
