"""The second solve, for results that may be inaccurate. A point is one matrix at one θ.

The solvers find the singular values σ of weights A from the eigenvalues σ² of A Aᵀ or Aᵀ A, so a
small σ is inaccurate. A Lanczos run can also miss a repeated eigenvalue. Both faults are rare, and
LAPACK can correct either. Two faster methods cover the most common cases. One finds the largest
singular values of A's inverse, and the other runs Lanczos on the block matrix [[0, A], [Aᵀ, 0]].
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

ACCURACY = 1e-6  # the relative error allowed in each singular value
# `_from_the_inverse` needs a size of at least _SMALLEST_INVERTED, since an SVD is faster for
# smaller matrices. It also needs a condition number below _WORST_CONDITION.
_SMALLEST_INVERTED, _WORST_CONDITION = 128, 1e9

Solve = Callable[[Solver, Weights, Team], Found]


def mend(found: Found, solver: Solver, team: Team, solve: Solve) -> None:
    """Recomputes, in place, each point of `found` that has an error above ACCURACY."""
    doubtful = np.flatnonzero((found.errors > ACCURACY).any(axis=1))
    if isinstance(solver, Lanczos) and found.weights.rank:  # avoid forming A, which may be huge
        for part in slices(doubtful.size, _doubled_at_once(found.weights.shape)):
            _without_squares(found, doubtful[part], solver, team, solve)
        return
    for point in doubtful.tolist():
        if not _from_the_inverse(found, point, team, solve):
            _by_lapack(found, point)
        found.replaced[point] = np.full((1, 1), np.nan)


def memory_of_mending(solver: Solver, load: Load) -> float:
    """Returns the bytes that `mend` needs, for a load converted by `solver.fitted_load`."""
    rows, columns = load.shape
    if not (isinstance(solver, Lanczos) and load.rank):
        return 8 * (4 * rows * columns + 5 * min(rows, columns) ** 2)
    count = min(_doubled_at_once(load.shape), load.matrices * load.thetas)
    # Enlarging the Lanczos basis takes memory for both the old array and one 1.4 times as large.
    room = 2.4 * solver.room(min(load.shape), rows + columns)
    basis = (rows + columns) * (room + 8 * solver.keep + 40)
    return count * (load.dtype.itemsize * basis + solver.operator.multiplier_bytes(load))


def _by_lapack(found: Found, point: int) -> None:
    a, keep = found.weights.matrix(point), found.values.shape[1]
    found.values[point], left, right = found.eigenproblem.decompose(a, keep)
    _project(found, np.array([point]), left[None], right[None])


def _project(found: Found, points: Indices, left: Floats, right: Floats) -> None:
    """Projects the left and right vectors on the teacher's directions, into `found.sides`."""
    weights, which = found.weights, points // found.weights.thetas
    directions = weights.directions(which), weights.right_directions(which)
    for side, vectors, own in zip(found.sides, (left, right), directions, strict=False):
        side[points] = vectors @ own.mT


def _from_the_inverse(found: Found, point: int, team: Team, solve: Solve) -> bool:
    """Recomputes a square A's smallest singular values in `found`. Returns whether it succeeded.

    The smallest singular values of A are the reciprocals of the largest ones of A⁻ᵀ, with the same
    vectors. Inverting causes a relative error of up to machine epsilon × the condition number.

    The function gives up if an inaccurate value is close to an accurate one. The vectors of close
    values mix, so their overlaps with the teacher add up correctly only if one solve finds both.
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
    if not whole.noise[0] * n**0.5 < _WORST_CONDITION:  # this norm bounds the condition number
        return False
    least = solve(for_singular_values((n, n), count, False), whole, team)
    values[-count:] = values[0] / least.values[0, ::-1]
    for side, new in zip(found.sides, least.sides, strict=True):
        side[point, -count:] = new[0, ::-1]
    return True


def _inverse(a: Floats) -> Floats | None:
    """Returns the inverse, or None if `a` is singular."""
    # A triangular matrix, such as the Cholesky factor of a sample covariance, is faster to invert.
    if not np.tril(a, -1).any():
        inverse, is_singular = lapack.dtrtri(a, overwrite_c=True)
    else:
        factors, pivots, _ = lapack.dgetrf(a, overwrite_a=True)
        inverse, is_singular = lapack.dgetri(factors, pivots, 64 * len(a), overwrite_lu=True)
    return None if is_singular else inverse


class _PlusAndMinus(Eigenvalues):
    """The eigenproblem of [[0, A], [Aᵀ, 0]], whose eigenvalues are ±σ for each singular value σ.

    Lanczos must resolve even very small σ here, so it treats fewer residuals as rounding error.
    """

    shortest_vector = 1e-15


def _doubled_at_once(shape: tuple[int, int]) -> int:
    return min(fitting(16 * shape[0] * shape[1]), NARROW)


def _without_squares(
    found: Found, points: Indices, solver: Lanczos, team: Team, solve: Solve
) -> None:
    """Recomputes these points of `found` by Lanczos on [[0, A], [Aᵀ, 0]], to avoid squaring σ."""
    weights, multiplier = found.weights, partial(solver.operator.multiplier, found.weights)
    doubled = Doubled(weights, points, multiplier)
    again = solve(Lanczos(_PlusAndMinus(), solver.keep, True, Products), doubled, team)
    found.values[points] = again.values.clip(0)
    # Each eigenvector is a left singular vector followed by a right one. For σ near 0 the
    # eigenvectors of σ and −σ mix, so the left and right halves are made orthonormal separately.
    both = np.nan_to_num(again.eigenvectors(np.arange(points.size), solver.keep))
    halves = np.split(both, [weights.shape[0]], axis=2)
    sides = [np.linalg.qr(half.mT).Q.mT for half in halves]
    _project(found, points, *sides)
    if solver.with_vectors:
        own = sides[found.eigenproblem.own_sides[0]]
        found.replaced.update(zip(points.tolist(), own, strict=True))
