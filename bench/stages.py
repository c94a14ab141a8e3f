"""Where the dense method's time goes, a matrix: python bench/stages.py"""

import time
from functools import partial

import numpy as np
from timing import dgemm_rate, header, print_machine, row

from mcflow.draws import Ensemble
from mcflow.methods import reduction
from mcflow.methods.spikes import Terms
from mcflow.study import Study

STAGES = ("assemble", "reduce_to_band", "chase", "all_eigenpairs", "top_eigenpair")
MATRICES = 16


def timed(spent: dict, name: str, kernel, *arguments):
    start = time.perf_counter()
    result = kernel(*arguments)
    spent[name] += time.perf_counter() - start
    return result


def profile(n: int) -> list[float]:
    ensemble = Ensemble.of(Study.new({"n": n, "seed": 1}).cases[0])
    normals, work = np.empty(ensemble.normal_count), reduction.Reduction(n, MATRICES)
    v = ensemble.draw(0, normals).teacher
    d, f, c, units, _ = ensemble.scaled_filters(np.geomspace(0.1, 2000, MATRICES))
    spent.update(dict.fromkeys(STAGES, 0.0))
    for j in range(MATRICES):
        work.add(normals, d[j], c[j], v, f[j] * v)
    work.finish()
    for keep in (n, 1):
        work.eigenpairs(np.arange(MATRICES), Terms.of(units, np.full(MATRICES, 6.0), False), keep)
    return [total / MATRICES for total in spent.values()]


if __name__ == "__main__":
    print_machine()
    spent: dict[str, float] = {}
    for stage in STAGES:
        setattr(reduction, stage, partial(timed, spent, stage, getattr(reduction, stage)))
    rate = dgemm_rate()
    header("N", *(f"{stage}, ms" for stage in STAGES), "reduce_to_band's share of dgemm's rate")
    for n in (100, 500, 2000):
        costs = np.median([profile(n) for _ in range(5 if n < 1000 else 1)], axis=0)
        row(n, *(f"{1e3 * cost:.3g}" for cost in costs), f"{4 / 3 * n**3 / costs[1] / rate:.0%}")
