"""The dense and Lanczos methods, which each choose a learner and a solver for a case.

A case is one point of a sweep. A learner computes the weights, and a solver finds their spectrum.
A (learner, solver) pair is called a way. Solvers load Numba, so they are imported only when needed.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

from mcflow.draws.key import DrawKey
from mcflow.learners import kind_of
from mcflow.learners.base import Learner
from mcflow.learners.closed_form import ClosedForm, FromTheDraws
from mcflow.learners.grams import ColumnGrams, RowGrams
from mcflow.methods.base import Method, Plan
from mcflow.solvers.eigenproblems import (
    Eigenproblem,
    Eigenvalues,
    LeftVectors,
    RightVectors,
    smaller_side,
)
from theory.results.case import Case

if TYPE_CHECKING:
    from mcflow.methods.matrix_plan import MatrixPlan
    from mcflow.solvers.base import Solver

    Way = tuple[type[Learner], Solver]

# A (learner, solver) pair is considered only if its memory is at most _AMPLE_BYTES, or at most
# _MEMORY_ALLOWANCE times that of the pair that needs the least.
_AMPLE_BYTES, _MEMORY_ALLOWANCE = 2**30, 1.4


class MatrixMethod(Method):
    @abstractmethod
    def ways(self, case: Case) -> list[Way]:
        """Returns each pair of a learner and a solver that can compute the case."""

    def plan(self, case: Case) -> Plan:
        from mcflow.methods.matrix_plan import MatrixPlan, planned

        # Choose the (learner, solver) pair as if the case had no measures. Pairs differ in their
        # rounding errors, so otherwise adding a measure could change the other results.
        key, unmeasured = DrawKey.of(case), replace(case, measures=(), with_spectrum=True)
        best, *others = plans = [MatrixPlan(unmeasured, key, *way) for way in self.ways(case)]
        if others:
            limit = max(_AMPLE_BYTES, _MEMORY_ALLOWANCE * min(plan.usual_memory for plan in plans))
            affordable = (plan for plan in plans if plan.usual_memory <= limit)
            best = min(affordable, key=_burden)
        return planned(case, key, best.learner, best.solver)


def _burden(plan: MatrixPlan) -> float:
    """Returns a plan's time, weighted by its memory if that is so large as to limit workers."""
    return plan.rough_cost.seconds * max(plan.usual_memory, _AMPLE_BYTES)


def _triangles(case: Case) -> list[tuple[type[Learner], Eigenproblem]]:
    """Returns the (learner, eigenproblem) pairs that can form the case's matrix in memory.

    For weights A, that matrix is A + Aᵀ for eigenvalues, and A Aᵀ or Aᵀ A for singular values.
    """
    learner, (rows, columns) = kind_of(case), case.shape
    if case.setup.observed.is_signed:
        return [(learner, Eigenvalues())]
    found: list[tuple[type[Learner], Eigenproblem]] = [(learner, smaller_side(case.shape))]
    if learner is ClosedForm and rows >= columns:
        found.append((ColumnGrams, RightVectors()))
    if learner is ClosedForm and rows <= columns and RowGrams.serves(case):
        found.append((RowGrams, LeftVectors()))
    return found


class DenseMethod(MatrixMethod):
    name, default_keep, most_kept = "dense", "all", math.inf

    def ways(self, case: Case) -> list[Way]:
        from mcflow.solvers.dense import Dense

        return [(learner, Dense(matrix, case.keep)) for learner, matrix in _triangles(case)]


class LanczosMethod(MatrixMethod):
    name = "lanczos"

    def ways(self, case: Case) -> list[Way]:
        from mcflow.solvers.lanczos import Lanczos
        from mcflow.solvers.operators import Columns, Products

        ways: list[Way] = [(own, Lanczos(matrix, case.keep)) for own, matrix in _triangles(case)]
        matrix = Eigenvalues() if case.setup.observed.is_signed else LeftVectors()
        if isinstance(matrix, LeftVectors):
            ways.append((kind_of(case), Lanczos(matrix, case.keep, operator=Columns)))
        if kind_of(case) is ClosedForm:
            ways.append((FromTheDraws, Lanczos(matrix, case.keep, operator=Products)))
        return ways
