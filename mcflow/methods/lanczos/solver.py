"""Realizations one after another, on threads that share each."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mcflow import blas
from mcflow.methods.lanczos.observables import ROUTES
from mcflow.methods.lanczos.packed import PackedMatrices
from mcflow.methods.lanczos.products import Each
from mcflow.methods.lanczos.shared import SharedDraws
from theory.results.case import Case
from theory.results.variables import Values, spectrum_values


def solve(case: Case, realizations: range, columns: slice, threads: int) -> Values:
    results = np.empty((2, len(realizations), *case.theta[:, columns].shape, case.keep))
    kind = PackedMatrices if ROUTES[case.model.observable].packs(case) else SharedDraws
    with ThreadPoolExecutor(threads, initializer=blas.one_thread) as team:
        each: Each = team.map if threads > 1 else map
        solver = kind(case, columns, each, threads)
        for row, realization in enumerate(realizations):
            solver.solve(realization, results[:, row])
    return spectrum_values(results)
