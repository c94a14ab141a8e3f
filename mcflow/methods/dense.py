"""Every eigenvalue and overlap of S_t, with no eigenvector matrix and one reduction for all θ."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from mcflow.case import Case, Cost
from mcflow.draws import Ensemble
from mcflow.methods.small_values import DENSE_SQUARES, mend_dense
from mcflow.methods.spikes import Terms, direction
from theory.errors import Floats

if TYPE_CHECKING:
    from mcflow.methods.reduction import Reduction

SHARES_DRAWS = False
# How many are held at once. None of these changes a result.
_TIMES, _MATRICES, _PROBLEMS = 128, 64, 128


def memory(case: Case) -> int:
    return 8 * ((DENSE_SQUARES if case.model.singular else 2) * case.n**2 + 2500 * case.n)


def cost(case: Case) -> Cost:
    n = case.n
    each_theta = 5e-8 * n if case.keep == 1 else 1e-7 * n + 2.5e-9 * n**2
    return Cost(
        3e-5 + 1e-8 * n**2,
        2e-5
        + 7e-9 * n**2
        + (4e-11 if case.model.singular else 2.3e-11) * n**3
        + len(case.grid) * each_theta,
    )


def solve(case: Case, realizations: range, columns: slice, threads: int) -> Floats:
    ensemble = Ensemble.of(case)
    results, sizes = _reduced(ensemble, realizations, columns)
    if case.model.singular:
        mend_dense(ensemble, realizations, columns, sizes, results)
    return results


def _reduced(ensemble: Ensemble, realizations: range, columns: slice) -> tuple[Floats, Floats]:
    """The results, and the sizes of noise and spike over (realization, time)."""
    from mcflow.methods.reduction import Reduction

    case = ensemble.case
    theta, times = case.theta[:, columns], case.times[columns]
    results = np.empty((2, len(realizations), *theta.shape, case.keep))
    sizes = np.empty((2, len(realizations), times.size))
    reduction = Reduction(case.n, _MATRICES, case.model.singular)
    added = _add_matrices(reduction, ensemble, realizations, times)
    while batch := list(islice(added, _MATRICES)):
        rows, at, units, spikes = map(np.array, zip(*batch, strict=True))
        sizes[:, rows, at] = units, spikes
        reduction.finish()
        count = len(batch) * len(theta)
        for first in range(0, count, _PROBLEMS):
            which, i = np.divmod(np.arange(first, min(first + _PROBLEMS, count)), len(theta))
            terms = Terms.of(units[which], theta[i, at[which]] * spikes[which], case.model.singular)
            results[:, rows[which], i, at[which]] = reduction.eigenpairs(which, terms, case.keep)
    return results, sizes


def _add_matrices(
    reduction: "Reduction", ensemble: Ensemble, realizations: range, times: Floats
) -> Iterator[tuple[int, int, float, float]]:
    """Adds one matrix a step, and gives its place in the results and the sizes of noise and
    spike."""
    normals = np.empty(ensemble.normal_count)
    for first in range(0, times.size, _TIMES):
        for row, realization in enumerate(realizations):
            drawn = ensemble.draw(realization, normals)
            if row == 0 or ensemble.case.model.spectrum.drawn:
                d, f, c, units, learned = drawn.scaled_filters(times[first : first + _TIMES])
            for j in range(len(d)):
                w, length = direction(f[j] * drawn.teacher)
                reduction.add(normals, d[j], c[j], drawn.teacher, w)
                yield row, first + j, units[j], learned[j] * length
