"""The loop that turns random draws into results, one batch of matrices at a time:

draws ─► learner ─► weights ─► solver ─► measures
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcflow.batching import require_wanted, slices, team_of
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Source
from mcflow.learners.base import Learner
from mcflow.measures import measures_of
from mcflow.measures.base import Batch, Measure
from mcflow.solvers.base import Found, Solver
from mcflow.solvers.queue import Queue
from mcflow.weights.base import Indices
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values


class BatchSize(NamedTuple):
    realizations: int
    times: int


class Recipe(NamedTuple):
    """The parts of a plan that the loop needs. There is no solver if only losses are wanted."""

    key: DrawKey
    learner: type[Learner]
    solver: Solver | None
    batch: BatchSize


class _Results:
    """Collects one case's results for `count` realizations, a batch at a time.

    The loop visits the times in rising order. The i-th time goes to index `order[i]` of the arrays.
    """

    def __init__(self, count: int, order: Indices) -> None:
        self.values, self._count, self._order = dict[str, Floats](), count, order

    def put(self, batch: Batch, values: Values) -> None:
        for name, block in values.items():
            if name not in self.values:
                shape = self._count, block.shape[1], self._order.size, *block.shape[3:]
                self.values[name] = np.empty(shape)
            self.values[name][batch.rows, :, self._order[batch.columns]] = block


class _Waiting(NamedTuple):
    """A batch that the solver has yet to finish."""

    batch: Batch
    measures: list[Measure]
    results: _Results


def solve_cases(
    cases: Sequence[Case], recipe: Recipe, realizations: range, columns: slice, threads: int
) -> list[Values]:
    """Returns each case's results at the time indices `columns`. All cases use the same draws."""
    order = np.argsort(cases[0].times[columns])  # some learners can only step forward in time
    times = cases[0].times[columns][order]
    capacity = min(recipe.batch.realizations, len(realizations))
    source = Source(recipe.key, capacity, with_basis=cases[0].needs_sample_basis)
    all_results = [_Results(len(realizations), order) for _ in cases]
    waiting, current = list[_Waiting](), None
    with team_of(threads) as team:
        queue = Queue(recipe.solver, team) if recipe.solver else None
        for rows in slices(len(realizations), capacity):
            draws = recipe.learner.draws(source, realizations[rows])
            for case, results in zip(cases, all_results, strict=True):
                if case is not current:  # only one case's learner is kept, to save memory
                    current, theta = case, case.theta[:, columns][:, order]
                    learner, measures = recipe.learner(case, source), measures_of(case)
                for part in slices(times.size, recipe.batch.times):
                    require_wanted()
                    weights = learner.weights(draws, times[part], theta[:, part])
                    batch = Batch(rows, part, draws, times[part], theta[:, part], weights)
                    for each in measures:
                        results.put(batch, each.stored(each.of_weights(batch, learner, draws)))
                    if queue:
                        waiting.append(_Waiting(batch, measures, results))
                        _measure(waiting, queue.add(weights))
        if queue:
            _measure(waiting, queue.finish())
    return [results.values for results in all_results]


def _measure(waiting: list[_Waiting], solved: list[Found]) -> None:
    """Records the measures of the batches just solved, and removes them from `waiting`."""
    for found in solved:
        batch, measures, results = waiting.pop(0)
        for each in measures:
            results.put(batch, each.stored(each.of_spectra(batch, found)))
