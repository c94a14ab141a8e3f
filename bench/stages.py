"""Where the dense method's time goes: python bench/stages.py"""

from functools import partial

import numpy as np
from timing import header, median, row, seconds, size

from mcflow.methods.dense.reduction import Reduction
from mcflow.methods.dense.sizes import matrices_at_once
from mcflow.methods.spikes import SumTerms
from mcflow.sources.batches import Batches
from mcflow.study.building import new_study

KEPT = ("all", 5, 1)


def microseconds(n: int, precision: str) -> np.ndarray:
    """Returns the time of one draw and then of a matrix in each stage (a row), in each turn."""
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
    matrices = np.array([1, *[count] * (len(stages) - 1)])
    return 1e6 * seconds(*stages, turns=9 if n < 1000 else 3) / matrices[:, None]


if __name__ == "__main__":
    header("N", "precision", "a draw", "to band", "chase", *(f"keep {keep}" for keep in KEPT))
    for n in (100, 500, 2000):
        for precision in ("double", "single"):
            row(n, precision, *(median(stage, 3) for stage in microseconds(size(n), precision)))
