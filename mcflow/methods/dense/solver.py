"""Realizations and times, a block of matrices at a time, through the dense kernels."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from mcflow.kernels.layout import WIDE
from mcflow.methods.dense.observables import ROUTES, Route
from mcflow.methods.dense.reduction import Reduction
from mcflow.methods.dense.sizes import draws_at_once, fitting, matrices_at_once
from mcflow.sources.batches import Batches
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values, spectrum_values


def solve(case: Case, realizations: range, columns: slice) -> Values:
    theta, times, route = case.theta[:, columns], case.times[columns], ROUTES[case.model.observable]
    results = np.empty((2, len(realizations), *theta.shape, case.keep))
    sizes = np.empty((2, len(realizations), times.size))
    height, width = _block_shape(matrices_at_once(case.n), len(realizations), times.size)
    drawn = min(height, draws_at_once(case.n))
    source = Batches(case, drawn)
    reduction = Reduction(case.n, height * width, route.precision(case))
    for at, rows in product(_slices(times.size, width), _slices(len(realizations), height)):
        own, own_sizes = realizations[rows], sizes[:, rows, at]
        for part in _slices(len(own), drawn):
            batch = source.at(source.draw(own[part]), times[at])
            own_sizes[0, part], own_sizes[1, part] = batch.noise, batch.spike
            route.add(reduction, batch)
        reduction.finish()
        _solve_spikes(reduction, route, theta[:, at], own_sizes, results[:, rows, :, at])
    del reduction
    route.mend(source, realizations, columns, sizes, results)
    return spectrum_values(results)


def _block_shape(most: int, realizations: int, times: int) -> tuple[int, int]:
    """In realizations and times. Where it can, a block leaves no lane empty."""
    width = min(times, most)
    height, filling = most // width, WIDE // math.gcd(width, WIDE)
    return min(height // filling * filling or height, realizations), width


def _slices(count: int, step: int) -> Iterator[slice]:
    return (slice(first, first + step) for first in range(0, count, step))


def _solve_spikes(
    reduction: Reduction, route: Route, theta: Floats, sizes: Floats, results: Floats
) -> None:
    keep, (noise, spike) = results.shape[-1], sizes
    matrices = np.arange(noise.size).reshape(len(noise), 1, -1)
    for part in _slices(len(theta), fitting(noise.size * (40 * keep + 160))):
        strengths = theta[part] * spike[:, None]
        which = matrices.repeat(strengths.shape[1], axis=1).ravel()
        terms = route.terms.of(noise.ravel()[which], strengths.ravel())
        pairs = reduction.eigenpairs(which, terms, keep)
        results[:, :, part] = pairs.reshape(2, *strengths.shape, keep)
