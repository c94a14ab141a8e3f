"""Singular values that the dense solver's squares leave in doubt, found again from A itself."""

import numpy as np
from scipy import linalg

from mcflow.solvers.base import MOST_KEPT_BY_KRYLOV, Found, Solver
from mcflow.solvers.krylov import Krylov
from mcflow.solvers.observables import ACCURACY, SingularValues
from mcflow.weights.forms import Whole
from theory.errors import Floats

# A matrix is inverted only from this size, below which an SVD is faster, and up to this condition.
_SMALLEST_INVERTED, _WORST_CONDITION = 128, 1e9


def mend(found: Found, problem: int, errors: Floats, dense: type[Solver]) -> None:
    """Replaces the values whose relative `errors` are too large. `dense` is for many of them."""
    values = found.values[problem]
    whole_square = found.weights.shape == (values.size,) * 2 and values[0]
    if whole_square and errors[:-1].sum() <= ACCURACY:
        _from_the_determinant(found, problem)
        return
    count = int((errors > ACCURACY).sum())
    if not (whole_square and _from_the_inverse(found, problem, count, dense)):
        found.solve_again(problem)


def _from_the_determinant(found: Found, problem: int) -> None:
    """Finds the least value, which most often is alone in doubt. The product of all is |det A|.

    It is far from the others, so its eigenvector is right already. The other side's overlaps sum
    to 1.
    """
    values, other = found.values[problem], found.sides[not found.observable.transposed][problem]
    logarithm = _log_determinant(found.weights.matrix(problem) / values[0])
    values[-1] = values[0] * np.exp(logarithm - np.log(values[:-1] / values[0]).sum())
    other[-1] = np.sqrt(np.maximum(1 - np.sum(other[:-1] ** 2, axis=0), 0))


def _from_the_inverse(found: Found, problem: int, count: int, dense: type[Solver]) -> bool:
    """Finds the least values as the leading ones of A⁻ᵀ, which has the same vectors.

    Returns whether it could. Inverting changes each value by a share of up to the rounding times
    the condition number. Close values must come from one solve, so that their overlaps' sum holds.
    """
    weights, values, n = found.weights, found.values[problem], found.values.shape[1]
    if n < max(_SMALLEST_INVERTED, count + 1) or values[-count - 1] <= 1.001 * values[-count]:
        return False
    if (inverse := _inverse_transposed(weights.matrix(problem) / values[0])) is None:
        return False
    which = np.array([problem // weights.thetas])
    whole = Whole(inverse[None], weights.directions(which), weights.right_directions(which))
    if not whole.noise[0] * n**0.5 < _WORST_CONDITION:  # which is the inverse's Frobenius norm
        return False
    few = count <= min(n // 20, MOST_KEPT_BY_KRYLOV)
    solver = Krylov(SingularValues(), count, formed=True) if few else dense(SingularValues(), count)
    (least,) = solver.solve([whole])
    sides = [side[0, ::-1] for side in least.sides]
    found.replace_last(problem, values[0] / least.values[0, ::-1], sides)
    return True


def _is_lower_triangular(a: Floats) -> bool:
    """Returns whether A needs no factoring. Sampled inputs are drawn in this form."""
    return linalg.bandwidth(a)[1] == 0


def _log_determinant(a: Floats) -> float:
    """Returns log |det A|."""
    with np.errstate(divide="ignore"):
        if _is_lower_triangular(a):
            return float(np.log(np.abs(a.diagonal())).sum())
        return float(np.linalg.slogdet(a)[1])


def _inverse_transposed(a: Floats) -> Floats | None:
    """Returns A⁻ᵀ, or None if A is singular."""
    if _is_lower_triangular(a):
        inverse, zero_pivot = linalg.lapack.dtrtri(a.T, overwrite_c=True)
        return None if zero_pivot else np.ascontiguousarray(inverse)
    try:
        return np.asarray(np.linalg.inv(a.T), float)
    except np.linalg.LinAlgError:
        return None
