"""Chooses a solver from the matrices' shape alone, for callers with no model to estimate costs."""

from mcflow.solvers.base import MOST_KEPT_BY_LANCZOS, Solver
from mcflow.solvers.dense import Dense
from mcflow.solvers.eigenproblems import Eigenvalues, LeftVectors, smaller_side
from mcflow.solvers.lanczos import Lanczos
from mcflow.solvers.operators import Columns, Operator, Triangles

_SMALL = 80  # up to this size, the dense solver is faster than any Lanczos run


def is_dense(shape: tuple[int, int], keep: int) -> bool:
    """Returns whether the dense solver is faster than Lanczos for `keep` eigenpairs."""
    return min(shape) <= _SMALL or keep > min(min(shape) // 50, MOST_KEPT_BY_LANCZOS)


def for_eigenvalues(
    shape: tuple[int, int], keep: int, with_vectors: bool, operator: type[Operator] = Triangles
) -> Solver:
    """Returns the faster solver for the top `keep` eigenvalues of A + Aᵀ, where A has this shape.

    If that solver is Lanczos, `operator` sets the form in which it holds each matrix.
    """
    if is_dense(shape, keep):
        return Dense(Eigenvalues(), keep, with_vectors)
    return Lanczos(Eigenvalues(), keep, with_vectors, operator)


def for_singular_values(
    shape: tuple[int, int], keep: int, with_vectors: bool, operator: type[Operator] = Columns
) -> Solver:
    """Returns the faster solver for the top `keep` singular values of matrices of this shape.

    If that solver is Lanczos, `operator` sets the form in which it holds each matrix.
    """
    if is_dense(shape, keep):
        return Dense(smaller_side(shape), keep, with_vectors)
    return Lanczos(LeftVectors(), keep, with_vectors, operator)
