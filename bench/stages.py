"""Where the dense method's time goes: `python bench/stages.py [N ...]`, in µs a matrix."""

import sys
import time
from functools import partial

import numpy as np
from timing import header, print_machine, row

from mcflow.methods.dense.reduction import Reduction
from mcflow.methods.dense.sizes import matrices_at_once
from mcflow.methods.spikes import SumTerms
from mcflow.sources.batches import Batches
from mcflow.study.building import new_study

KEPT = ("all", 5, 1)


def microseconds(n: int, precision: str) -> np.ndarray:
    """The least of several repeats, for one draw and then for a matrix in each stage."""
    count = min(matrices_at_once(n), 256) if n < 1000 else 16
    job = {"n": n, "times": np.geomspace(0.1, 1000, count), "precision": precision}
    (case,) = new_study(job | {"method": "dense", "realizations": 1, "seed": 1}).cases
    source, reduction = Batches(case, 1), Reduction(n, count, case.dtype)
    batch = source.at(source.draw(range(1)), case.times)
    terms = SumTerms.of(batch.noise[0], 6 * batch.spike[0])
    stages = [
        partial(source.draw, range(1)),
        partial(reduction.add_by, batch.reduce_symmetric, count),
        reduction.finish,
        *(partial(reduction.eigenpairs, np.arange(count), terms, keep) for keep in (n, *KEPT[1:])),
    ]
    table = np.empty((10 if n < 1000 else 2, len(stages)))
    for repeat, stage in np.ndindex(table.shape):
        start = time.thread_time()
        stages[stage]()
        table[repeat, stage] = time.thread_time() - start
    return 1e6 * table.min(axis=0) / [1, *[count] * (len(stages) - 1)]


if __name__ == "__main__":
    print_machine()
    header("N", "precision", "a draw", "to band", "chase", *(f"keep {keep}" for keep in KEPT))
    for n in map(int, sys.argv[1:] or (20, 100, 500, 2000)):
        for precision in ("double", "single"):
            row(n, precision, *(f"{float(f'{x:.3g}'):g}" for x in microseconds(n, precision)))
