"""Runs a user's own learner: a function that takes a `Problem` and yields the weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from mcflow.batching import require_wanted
from mcflow.costs import Cost
from mcflow.draws.features import features_of
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws, written_out_cost, written_out_memory
from mcflow.draws.stream import USERS_LEARNER, users_generator
from mcflow.learners.base import Errors, SteppedLearner, Teacher
from mcflow.learners.layers import Layer, OtherForm, Unfit, Yielded, checked_layer, real_array
from mcflow.weights.base import Weights, as_columns
from mcflow.weights.forms import Whole
from theory.errors import Floats, MeasureError
from theory.results.case import LEARNER, Case, describe


@dataclass(frozen=True)
class Problem:
    """The training problem of one realization at one θ.

    It has N features, K outputs and M samples. The option `basis` of `mcflow.simulate` sets the
    basis of the arrays. A learner may change the arrays.

    Attributes:
        inputs: X, (N, M), with a sample in each column.
        targets: Y, (K, M), which is the teacher's output plus the noise.
        start: The initial weights A₀, (K, N).
        teacher: The teacher's right direction v, (N,). Several directions are columns of an array.
        output_teacher: The teacher's left direction, (K,). For square weights it is v.
        theta: The teacher's strength.
        times: The study's times in rising order. At each time, the learner yields the weights A,
            (K, N), or a `mcflow.Layer`.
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
        """Returns the bytes needed, assuming that each θ's run copies its `Problem` a few times."""
        problems = (1 + len(case.grid)) * written_out_memory(key)
        return (2 * times + 6) * cls.bytes_each(case) + problems

    @classmethod
    def cost(cls, case: Case, key: DrawKey) -> Cost:
        return written_out_cost(key) + Cost(calls=10 * len(case.grid) * len(case.path))

    def _begin(self, draws: Draws, row: int, theta: Floats) -> None:
        (start, x, z), case, shape = self._written_out(draws, row), self.case, draws.key.shape
        self._teacher = left, right = draws.teacher(row)
        self._features = features = features_of(draws, row, case)
        if features is not None:
            start, x, right = shape.turned(start, features.T), features @ x, right @ features.T
            z = shape.with_rows_turned(z, features.T)
            left = shape.with_rows_turned(left.T, features.T).T
        taught = left.T * case.model.strengths @ (right @ x)
        self._runs = []
        for value in theta.tolist():
            rng = users_generator(draws.key.seed, draws.realizations[row], USERS_LEARNER)
            arrays = x.copy(), z + value * taught, start.copy(), as_columns(right), as_columns(left)
            self._runs.append(self._run(Problem(*arrays, value, np.array(case.path), rng)))

    def _run(self, problem: Problem) -> Iterator[tuple[float, Yielded]]:
        """Runs the user's function, and yields each time with the checked result for that time."""
        case, yielded = self.case, None
        for count, time in enumerate(case.path):
            require_wanted()
            try:
                if yielded is None:
                    yielded = iter(case.functions[LEARNER](problem))
                if (found := next(yielded, None)) is None:
                    raise Unfit(f"yielded only {count} matrices for {len(case.path)} times")
                checked = self._checked(found)
                if time == case.path[-1] and next(yielded, None) is not None:
                    raise Unfit(
                        "yielded more matrices than there are times, so they are out of step"
                    )
            except Unfit as fault:
                raise MeasureError(self._failure(problem, time, str(fault))) from fault.__cause__
            except Exception as error:
                message = self._failure(problem, time, f"raised {type(error).__name__}: {error}")
                raise MeasureError(message) from error
            if (form := checked.form if isinstance(found, Layer) else None) != case.layer:
                new, old = (each or "the model's weights" for each in (form, case.layer))
                other = OtherForm(self._failure(problem, time, f"yielded {new}, but before {old}"))
                other.form = form
                raise other
            yield time, checked

    def _checked(self, found: Any) -> Yielded:
        """Returns the checked result. A plain matrix is rotated into the inputs' eigenbasis."""
        if isinstance(found, Layer):
            return checked_layer(found, self.case.setup.observed)
        weights, shape = real_array(found, "its weights"), self.case.setup.shape(self.case.n)
        if weights.shape != shape:
            raise Unfit(
                f"must yield real numbers of shape {(*shape,)}, not {weights.shape}; other "
                "weights go in a mcflow.Layer"
            )
        return Yielded(shape.turned(weights, self._features), *self._teacher, {})

    def _failure(self, problem: Problem, time: float, fault: str) -> str:
        point = describe(self.case.parameters | {"theta": problem.theta, "time": time})
        where = f"realization {self._realization} of {point}"
        return f"the learner {self.case.model.learner}, at {where}, {fault}"

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        found = [
            next(yielded for time, yielded in run if time == wanted)
            for _ in self._rows(draws, theta)
            for wanted, run in product(times, self._runs)
        ]
        *arrays, numbers = zip(*found, strict=True)
        weights = Whole(*(np.array(each, order="C") for each in arrays))
        weights.numbers = {name: np.array([own[name] for own in numbers]) for name in numbers[0]}
        return weights

    def _errors(self, weights: Weights, teacher: Teacher, theta: Floats) -> Errors:
        at = theta.T.reshape(-1, 1)  # each θ has matrices of its own
        columns = np.array([weights.matrix(m).T for m in range(weights.count)], order="C")
        plain = columns.reshape(-1, at.size, *columns.shape[1:])
        plain -= at[..., None] * (teacher.right.mT @ teacher.left)
        return Errors(plain, 0 * teacher.right, 0 * at)
