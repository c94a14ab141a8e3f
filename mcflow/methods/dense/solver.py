"""Realizations and times, a batch of matrices at a time, through the dense kernels."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from mcflow.methods.dense.observables import ROUTES, Route
from mcflow.methods.dense.reduction import Reduction
from mcflow.sources.matrices import Matrices
from mcflow.sources.modes import direction
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values, spectrum_values

# How many are held at once. None of these changes a result.
_TIMES, _MATRICES, _PROBLEMS = 128, 64, 128


def solve(case: Case, realizations: range, columns: slice) -> Values:
    theta, times, matrices = case.theta[:, columns], case.times[columns], Matrices(case)
    results = np.empty((2, len(realizations), *theta.shape, case.keep))
    sizes = np.empty((2, len(realizations), times.size))
    route, reduction = ROUTES[case.model.observable](matrices), Reduction(case.n, _MATRICES)
    added = _add_matrices(reduction, route, matrices, realizations, times)
    while batch := list(islice(added, _MATRICES)):
        rows, at, units, spikes = map(np.array, zip(*batch, strict=True))
        sizes[:, rows, at] = units, spikes
        reduction.finish()
        count = len(batch) * len(theta)
        for first in range(0, count, _PROBLEMS):
            which, i = np.divmod(np.arange(first, min(first + _PROBLEMS, count)), len(theta))
            terms = route.terms.of(units[which], theta[i, at[which]] * spikes[which])
            results[:, rows[which], i, at[which]] = reduction.eigenpairs(which, terms, case.keep)
    del reduction
    route.mend(realizations, columns, sizes, results)
    return spectrum_values(results)


def _add_matrices(
    reduction: Reduction, route: Route, matrices: Matrices, realizations: range, times: Floats
) -> Iterator[tuple[int, int, float, float]]:
    """Adds one matrix a step. Gives its place in the results, and the sizes of noise and spike."""
    for first in range(0, times.size, _TIMES):
        for row, realization in enumerate(realizations):
            modes = matrices.draw(realization)
            if row == 0 or matrices.case.model.spectrum.drawn:
                d, f, c, units, learned = modes.scaled_filters(times[first : first + _TIMES])
            for j in range(len(d)):
                w, length = direction(f[j] * modes.teacher)
                reduction.add(partial(route.tile, d[j], c[j], modes.teacher, w))
                yield row, first + j, units[j], learned[j] * length
