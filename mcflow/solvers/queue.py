"""Passes batches of weights to a solver, and recomputes any values that may be inaccurate."""

from mcflow.batching import Team
from mcflow.solvers.base import Found, Solver, Workspace
from mcflow.solvers.second_solve import mend
from mcflow.weights.base import Weights

_ALONE = Team()


class Queue:
    """Batches that wait to be solved together, since small ones would leave SIMD lanes empty.

    All batches must agree in matrix shape, dtype, number of θ values and number of teacher
    directions. No batch may have more matrices than the first.
    """

    def __init__(self, solver: Solver, team: Team = _ALONE) -> None:
        self._solver, self._team = solver, team
        self._workspace: Workspace | None = None

    def add(self, weights: Weights) -> list[Found]:
        """Adds a batch. If that fills the queue, returns every waiting batch's result, else []."""
        weights = self._solver.fitted(weights)
        self._workspace = self._workspace or self._solver.workspace(weights, self._team)
        self._workspace.add(weights)
        return self.finish() if self._workspace.is_full else []

    def finish(self) -> list[Found]:
        """Returns the results of all batches that wait, in order."""
        results = self._workspace.finish() if self._workspace else []
        for found in results:
            mend(found, self._solver, self._team, solve)
        return results


def solve(solver: Solver, weights: Weights, team: Team = _ALONE) -> Found:
    """Returns the result of a single batch."""
    queue = Queue(solver, team)
    (found,) = queue.add(weights) or queue.finish()
    return found
