"""Realizations one after another, on threads that share each."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mcflow import blas
from mcflow.methods.lanczos.eigenvectors import Eigenvectors
from mcflow.methods.lanczos.observables import ROUTES
from mcflow.methods.lanczos.packed import PackedMatrices
from mcflow.methods.lanczos.products import Each
from mcflow.methods.lanczos.shared import SharedDraws
from mcflow.sources.matrices import Matrices
from theory.results.case import Case
from theory.results.variables import EIGENVALUES, OVERLAPS, Values, spectrum_values


def solve(case: Case, realizations: range, columns: slice, threads: int) -> Values:
    with ThreadPoolExecutor(threads, initializer=blas.one_thread) as team:
        each: Each = team.map if threads > 1 else map
        by_rank = _one_direction if case.model.rank == 1 else _several_directions
        return by_rank(case, realizations, columns, each, threads)


def _one_direction(
    case: Case, realizations: range, columns: slice, each: Each, threads: int
) -> Values:
    results = np.empty((2, len(realizations), *case.theta[:, columns].shape, case.keep))
    kind = PackedMatrices if ROUTES[case.model.observable].packs(case) else SharedDraws
    solver = kind(case, columns, each, threads)
    for row, realization in enumerate(realizations):
        solver.solve(realization, results[:, row])
    return spectrum_values(results)


def _several_directions(
    case: Case, realizations: range, columns: slice, each: Each, threads: int
) -> Values:
    matrices, theta = Matrices(case), case.theta[:, columns]
    times = np.broadcast_to(case.times[columns], theta.shape)
    values = np.empty((len(realizations), *theta.shape, case.keep))
    overlaps, solver = (
        np.empty((*values.shape, case.model.rank)),
        Eigenvectors(matrices, case.keep, each, threads),
    )
    for row, realization in enumerate(realizations):
        modes = matrices.draw(realization)
        for place, own, vectors in solver.of(modes, theta.ravel(), times.ravel()):
            i, j = divmod(place, theta.shape[1])
            values[row, i, j], overlaps[row, i, j] = own, (modes.directions @ vectors).T ** 2
    return {EIGENVALUES.name: values, OVERLAPS.name: overlaps}
