"""A learner of the user's own, which is given the model's draws and yields the weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from mcflow.batching import require_wanted
from mcflow.costs import Cost
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws, written_out_cost, written_out_memory
from mcflow.draws.stream import USERS_LEARNER, users_generator
from mcflow.learners.base import Errors, SteppedLearner, Teacher
from mcflow.weights.base import Weights, as_columns
from mcflow.weights.forms import Whole
from theory.errors import Floats, MeasureError
from theory.results.case import LEARNER, Case, describe


@dataclass(frozen=True)
class Problem:
    """One realization at one θ, in the eigenbasis of XXᵀ. A learner may change its arrays.

    Attributes:
        inputs: X, (N, M), with a sample in each column.
        targets: Y, (K, M), which is the teacher's output plus the noise.
        start: A₀, (K, N).
        teacher: v, (N,). With several directions, they are columns.
        output_teacher: The teacher's left direction, (K,). For square weights it is v.
        theta: The teacher's strength.
        times: The study's times in rising order. The learner yields A, (K, N), at each.
        rng: A `numpy.random.Generator` that depends only on the seed, the case and the realization.
    """

    inputs: Floats
    targets: Floats
    start: Floats
    teacher: Floats
    output_teacher: Floats
    theta: float
    times: Floats
    rng: np.random.Generator


class UsersLearner(SteppedLearner):
    words = "your learner, run for each theta"
    linear_in_theta, depends_on_the_times = False, True

    @classmethod
    def bytes_each(cls, case: Case) -> int:
        return len(case.grid) * super().bytes_each(case)

    @classmethod
    def memory(cls, case: Case, key: DrawKey, times: int) -> int:
        """Returns an estimate that allows each θ's run a few arrays like those it is given."""
        return (times + 6) * cls.bytes_each(case) + (1 + len(case.grid)) * written_out_memory(key)

    @classmethod
    def cost(cls, case: Case, key: DrawKey) -> Cost:
        return written_out_cost(key) + Cost(calls=10 * len(case.grid) * len(case.path))

    def _begin(self, draws: Draws, row: int, theta: Floats) -> None:
        (start, x, z), case = self._written_out(draws, row), self.case
        left, right = draws.teacher(row)
        taught = left.T * case.model.strengths @ (right @ x)
        self._runs = []
        for value in theta.tolist():
            rng = users_generator(draws.key.seed, draws.realizations[row], USERS_LEARNER)
            arrays = x.copy(), z + value * taught, start.copy(), as_columns(right), as_columns(left)
            self._runs.append(self._checked(Problem(*arrays, value, np.array(case.path), rng)))

    def _checked(self, problem: Problem) -> Iterator[tuple[float, Floats]]:
        """Yields each time with the function's weights there."""
        case, shape, yielded = self.case, problem.start.shape, None
        for count, time in enumerate(case.path):
            require_wanted()
            try:
                if yielded is None:
                    yielded = iter(case.functions[LEARNER](problem))
                found = next(yielded, None)
                weights = np.array(np.ma.filled(found, np.nan) if np.ma.isMA(found) else found)
                extra = time == case.path[-1] and next(yielded, None) is not None
            except Exception as error:
                fault = f"raised {type(error).__name__}: {error}"
                raise self._failure(problem, time, fault) from error
            if found is None:
                fault = f"yielded only {count} matrices for {len(case.path)} times"
                raise self._failure(problem, time, fault)
            if weights.shape != shape or weights.dtype.kind not in "biuf":
                fault = f"must yield real numbers of shape {shape}, not {weights.shape}"
                raise self._failure(problem, time, f"{fault} of type {weights.dtype}")
            if not np.isfinite(weights).all():
                raise self._failure(problem, time, "yielded NaN or inf")
            if extra:
                fault = "yielded more matrices than there are times, so they are out of step"
                raise self._failure(problem, time, fault)
            yield time, weights

    def _failure(self, problem: Problem, time: float, fault: str) -> MeasureError:
        point = describe(self.case.parameters | {"theta": problem.theta, "time": time})
        where = f"realization {self._realization} of {point}"
        return MeasureError(f"the learner {self.case.model.learner}, at {where}, {fault}")

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        shape = self.case.shape
        found = np.empty((len(draws.realizations), *theta.T.shape, *shape))
        for row in self._rows(draws, theta):
            for (j, wanted), (i, run) in product(enumerate(times), enumerate(self._runs)):
                found[row, j, i] = next(weights for time, weights in run if time == wanted)
        return Whole(found.reshape(-1, *shape), *self._teachers(draws, theta.size))

    def _errors(self, weights: Weights, teacher: Teacher, theta: Floats) -> Errors:
        at = theta.T.reshape(-1, 1)  # each θ has matrices of its own
        columns = np.array([weights.matrix(m).T for m in range(weights.count)], order="C")
        plain = columns.reshape(-1, at.size, *columns.shape[1:])
        plain -= at[..., None] * (teacher.right.mT @ teacher.left)
        return Errors(plain, 0 * teacher.right, 0 * at)
