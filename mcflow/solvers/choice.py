"""The solver for matrices that are given whole, where there is no model to estimate costs by."""

from mcflow.solvers.base import MOST_KEPT_BY_KRYLOV, Solver
from mcflow.solvers.observables import Eigenproblem

_SMALL = 80  # up to this size a reduction is faster than any Krylov run


def solver_for(
    observable: Eigenproblem, n: int, keep: int, with_vectors: bool, formed: bool = True
) -> Solver:
    """Returns the faster solver for so many eigenpairs. `formed` is as `Krylov` takes it."""
    from mcflow.solvers.dense import Dense
    from mcflow.solvers.krylov import Krylov

    if n <= _SMALL or keep > min(n // 50, MOST_KEPT_BY_KRYLOV):
        return Dense(observable, keep, with_vectors)
    return Krylov(observable, keep, with_vectors, formed)
