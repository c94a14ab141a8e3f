"""The second solve, for points whose first results are in doubt.

Squaring loses small singular values, and a Lanczos run can miss a repeated eigenvalue. Both are
rare. LAPACK mends either, and two faster ways take the cases that come up most often.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from mcflow.batching import Team, fitting, slices
from mcflow.kernels.layout import NARROW
from mcflow.solvers.base import Found, Load, Solver
from mcflow.solvers.choice import for_singular_values
from mcflow.solvers.eigenproblems import Eigenvalues
from mcflow.solvers.lanczos import Lanczos
from mcflow.solvers.operators import Products
from mcflow.weights.base import Indices, Weights
from mcflow.weights.forms import Doubled, Whole
from theory.errors import Floats

ACCURACY = 1e-6  # of each singular value
# A matrix is inverted only from this size, below which an SVD is faster, and up to this condition.
_SMALLEST_INVERTED, _WORST_CONDITION = 128, 1e9

Solve = Callable[[Solver, Weights, Team], Found]


def mend(found: Found, solver: Solver, team: Team, solve: Solve) -> None:
    """Replaces what is in doubt in `found`, which came from `solver`."""
    doubtful = np.flatnonzero((found.errors > ACCURACY).any(axis=1))
    if isinstance(solver, Lanczos) and found.weights.rank:  # so the matrix may be too large to form
        for part in slices(doubtful.size, _doubled_at_once(found.weights.shape)):
            _without_squares(found, doubtful[part], solver, team, solve)
        return
    for point in doubtful.tolist():
        if not _from_the_inverse(found, point, team, solve):
            _by_lapack(found, point)
        found.replaced[point] = np.full((1, 1), np.nan)


def memory_of_mending(solver: Solver, load: Load) -> float:
    """Returns the bytes that `mend` needs, for the solver's fitted load."""
    rows, columns = load.shape
    if not (isinstance(solver, Lanczos) and load.rank):
        return 8 * (4 * rows * columns + 5 * min(rows, columns) ** 2)
    count = min(_doubled_at_once(load.shape), load.matrices * load.thetas)
    room = 2.4 * solver.room(min(load.shape), rows + columns)  # which grows once
    basis = (rows + columns) * (room + 8 * solver.keep + 40)
    return count * (load.dtype.itemsize * basis + solver.operator.multiplier_bytes(load))


def _by_lapack(found: Found, point: int) -> None:
    a, keep = found.weights.matrix(point), found.values.shape[1]
    found.values[point], left, right = found.eigenproblem.decompose(a, keep)
    _project(found, np.array([point]), left[None], right[None])


def _project(found: Found, points: Indices, left: Floats, right: Floats) -> None:
    """Sets these points' projections from their vectors."""
    weights, which = found.weights, points // found.weights.thetas
    directions = weights.directions(which), weights.right_directions(which)
    for side, vectors, own in zip(found.sides, (left, right), directions, strict=False):
        side[points] = vectors @ own.mT


def _from_the_inverse(found: Found, point: int, team: Team, solve: Solve) -> bool:
    """Finds the least values of a square matrix as the leading ones of A⁻ᵀ, with the same vectors.

    Returns whether it could. Inverting changes each value by a share of up to the rounding times
    the condition number. Close values must come from one solve, so that their overlaps' sum holds.
    """
    weights, values = found.weights, found.values[point]
    n, count = values.size, int((found.errors[point] > ACCURACY).sum())
    if weights.shape != (n, n) or n < max(_SMALLEST_INVERTED, count + 1):
        return False
    if values[-count - 1] <= 1.001 * values[-count]:
        return False
    if (inverse := _inverse(weights.matrix(point).T / values[0])) is None:
        return False
    which = np.array([point // weights.thetas])
    whole = Whole(inverse[None], weights.directions(which), weights.right_directions(which))
    if not whole.noise[0] * n**0.5 < _WORST_CONDITION:  # which is the inverse's Frobenius norm
        return False
    least = solve(for_singular_values((n, n), count, False), whole, team)
    values[-count:] = values[0] / least.values[0, ::-1]
    for side, new in zip(found.sides, least.sides, strict=True):
        side[point, -count:] = new[0, ::-1]
    return True


def _inverse(a: Floats) -> Floats | None:
    """Returns None if `a` is singular. Sampled inputs give a triangle, which is much cheaper."""
    if not np.tril(a, -1).any():
        inverse, is_singular = lapack.dtrtri(a, overwrite_c=True)
        return None if is_singular else inverse
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        return None


class _PlusAndMinus(Eigenvalues):
    """[[0, A], [Aᵀ, 0]], whose eigenvalues are ±σ. Its run must go on to the very small ones."""

    shortest_vector = 1e-15


def _doubled_at_once(shape: tuple[int, int]) -> int:
    return min(fitting(16 * shape[0] * shape[1]), NARROW)


def _without_squares(
    found: Found, points: Indices, solver: Lanczos, team: Team, solve: Solve
) -> None:
    """Finds singular values again by a Lanczos run for each point, with nothing squared."""
    weights, multiplier = found.weights, partial(solver.operator.multiplier, found.weights)
    doubled = Doubled(weights, points, multiplier)
    again = solve(Lanczos(_PlusAndMinus(), solver.keep, True, Products), doubled, team)
    found.values[points] = again.values.clip(0)
    # Each eigenvector is a left vector followed by a right one. Near zero they mix, so each side
    # is made orthonormal.
    both = np.nan_to_num(again.eigenvectors(np.arange(points.size), solver.keep))
    halves = np.split(both, [weights.shape[0]], axis=2)
    sides = [np.linalg.qr(half.mT).Q.mT for half in halves]
    _project(found, points, *sides)
    if solver.with_vectors:
        own = sides[found.eigenproblem.own_sides[0]]
        found.replaced.update(zip(points.tolist(), own, strict=True))
