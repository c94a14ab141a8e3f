"""A teacher of higher rank. Its spike joins the matrix, so each θ and time is reduced anew.

A reflection takes the directions into the first coordinates, which the costly stage leaves alone.
Only the cheap stages then run for each direction.
"""

import numpy as np

from mcflow.kernels.layout import WIDE
from mcflow.methods.dense.reduction import LEADING_COORDINATES, Reduction
from mcflow.methods.spikes import SumTerms
from mcflow.sources.matrices import Matrices
from mcflow.sources.modes import Modes
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import EIGENVALUES, OVERLAPS, Values


def solve(case: Case, realizations: range, columns: slice) -> Values:
    theta, times, matrices = case.theta[:, columns], case.times[columns], Matrices(case)
    pairs = np.column_stack([theta.ravel(), np.broadcast_to(times, theta.shape).ravel()])
    found = np.empty((2, len(realizations), len(pairs), case.model.rank, case.keep))
    reduction = Reduction(case.n, WIDE * case.model.rank, case.dtype)
    decompose = _DECOMPOSITIONS[case.model.observable]
    for row, realization in enumerate(realizations):
        modes = matrices.draw(realization)
        for first in range(0, len(pairs), WIDE):
            own, out = pairs[first : first + WIDE], found[:, row, first : first + WIDE]
            out[:] = decompose(reduction, matrices, modes, own).reshape(out.shape)
    values, overlaps = found.reshape(2, len(realizations), *theta.shape, *found.shape[3:])
    return {EIGENVALUES.name: values[..., 0, :], OVERLAPS.name: overlaps.swapaxes(-1, -2)}


def _eigenpairs(reduction: Reduction, matrices: Matrices, modes: Modes, pairs: Floats) -> Floats:
    rank, sizes = len(modes.directions), []
    groups = np.array_split(modes.directions, -(-rank // LEADING_COORDINATES))
    for theta, time in pairs:
        weights = matrices.weights_at(modes, theta, time)
        sizes.append(float(np.linalg.norm(weights)) or 1.0)
        weights /= sizes[-1]
        symmetric = weights + weights.T
        for directions in groups:
            reduction.add_for_directions(*_reflected(symmetric, directions.T))
    reduction.finish()
    terms = SumTerms.of(np.repeat(sizes, rank), np.zeros(len(sizes) * rank))
    return reduction.eigenpairs(np.arange(terms.size.size), terms, modes.case.keep)


def _reflected(matrix: Floats, v: Floats) -> tuple[Floats, Floats]:
    """H S H, and the first coordinates of the columns of H v, whose others are 0."""
    count = v.shape[1]
    left, _, right = np.linalg.svd(v[:count])
    turn = left @ right  # with which y cannot cancel
    y = v @ turn.T + np.eye(len(v), count)
    z = 2 * y @ np.linalg.inv(y.T @ y)
    k = matrix @ z
    k -= y @ (z.T @ k) / 2
    change = np.hstack([y, k]) @ np.hstack([k, y]).T
    return np.subtract(matrix, change, out=change), -turn.T


def _singular_pairs(
    reduction: Reduction, matrices: Matrices, modes: Modes, pairs: Floats
) -> Floats:
    """By LAPACK, since squares would lose the small ones."""
    keep = modes.case.keep
    found = np.empty((2, len(pairs), len(modes.directions), keep))
    for i, (theta, time) in enumerate(pairs):
        lefts, values, _ = np.linalg.svd(matrices.weights_at(modes, theta, time))
        found[0, i], found[1, i] = values[:keep], (modes.directions @ lefts[:, :keep]) ** 2
    return found


_DECOMPOSITIONS = {"symmetric": _eigenpairs, "singular": _singular_pairs}
