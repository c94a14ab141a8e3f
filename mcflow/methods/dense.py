"""Every eigenvalue and overlap of S_t, with no eigenvector matrix."""

import numpy as np

from mcflow.draws import Ensemble
from mcflow.study import Case
from theory import ConvergenceError
from theory.errors import Floats


def workspace_bytes(case: Case) -> int:
    return 8 * (5 * case.n**2 // 2 + 100 * case.n)


def seconds(case: Case, thetas: int) -> float:
    return thetas * (2e-5 + 2e-8 * case.n**2 + 5e-11 * case.n**3)


def solve(case: Case, realizations: range, theta: Floats, times: Floats) -> tuple[Floats, Floats]:
    from mcflow.kernels.assemble import assemble
    from mcflow.kernels.ql import diagonalize
    from mcflow.kernels.tridiagonal import tridiagonalize

    n, ensemble = case.n, Ensemble.of(case)
    eigenvalues, overlaps = np.empty((2, len(realizations), theta.size, times.size, case.keep))
    normals, matrix = np.empty(ensemble.normal_count), np.empty((n + 1, n + 1))
    diagonal, off, first, work = (
        np.empty(n + 1),
        np.zeros(n + 1),
        np.empty(n),
        np.empty(66 * n + 66),
    )
    for r, realization in enumerate(realizations):
        v = ensemble.draw(realization, normals)
        for j, time in enumerate(times):
            d, f, c = case.model.filters(ensemble.singular_values, time)
            d, c = d / np.sqrt(n), c / np.sqrt(ensemble.samples)
            for i, strength in enumerate(theta):
                unit = max(d.max(), c.max(), strength * f.max()) or 1.0
                assemble(normals, d / unit, c / unit, v, strength * f / unit * v, matrix)
                tridiagonalize(matrix, diagonal, off, work)
                if not diagonalize(diagonal[1:], off[1:], first):
                    raise ConvergenceError(f"realization {realization} did not converge")
                order = np.argsort(-diagonal[1:], kind="stable")[: case.keep]
                eigenvalues[r, i, j], overlaps[r, i, j] = (
                    unit * diagonal[1:][order],
                    first[order] ** 2,
                )
    return eigenvalues, overlaps
