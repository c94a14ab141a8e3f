"""What a learner declares and does. It knows nothing of eigenvalues."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from mcflow.draws.realizations import Draws, Source
from mcflow.weights.base import Weights
from theory.errors import Floats
from theory.results.case import Case


class Learner(ABC):
    """It serves one case within one task. `theta` is always over (θ, time)."""

    linear_in_theta = True  # so that all θ share one matrix
    follows_a_path = False  # so that it is asked for a realization's times in rising order
    depends_on_the_times = False  # so that it has weights only at the study's own

    def __init__(self, case: Case, source: Source) -> None:
        self.case = case

    @classmethod
    def bytes_each(cls, case: Case) -> int:
        """Returns the bytes of the matrices that its weights hold for one time."""
        return 0

    @classmethod
    def memory(cls, case: Case, times: int) -> int:
        """Returns the bytes that it needs beside the draws, with so many times' weights held."""
        return 0

    @classmethod
    def seconds(cls, case: Case) -> float:
        """Returns roughly how long a realization takes it, beside the draws."""
        return 0

    @classmethod
    def last_default_time(cls, case: Case) -> float:
        return np.inf

    @abstractmethod
    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        """Returns a problem for each realization, time and θ, with θ running fastest."""

    @abstractmethod
    def losses(
        self, draws: Draws, times: Floats, theta: Floats, weights: Weights
    ) -> tuple[Floats, Floats]:
        """Returns those weights' training and test losses, each over (realization, θ, time)."""


class PathLearner(Learner):
    """A learner whose weights follow from those before, and are written out."""

    follows_a_path = True

    @classmethod
    def bytes_each(cls, case: Case) -> int:
        return 8 * case.n * case.outputs

    def _errors(
        self, weights: Weights, matrix: int, teacher: tuple[Floats, Floats], theta: Floats
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yields E, e and some θ, for which the weights less the teacher are E + θ Σ a eᵀ."""
        noise = weights.noise[matrix] * weights.noise_matrices(np.array([matrix]))[0]
        yield noise, weights.fitted[matrix] - teacher[1], theta

    def losses(
        self, draws: Draws, times: Floats, theta: Floats, weights: Weights
    ) -> tuple[Floats, Floats]:
        n, model = self.case.n, self.case.model
        found = np.empty((2, len(draws.realizations), *theta.shape))
        for row, unfitted in enumerate(draws.unfitted_noise):
            values = draws.singular_values[row % len(draws.singular_values)]
            labels = draws.columns(row)[1].T * (values > 0) * (model.noise / draws.samples**0.5)
            left, right = draws.teacher(row)
            teacher = left, np.array(model.strengths)[:, None] * right
            for j in range(times.size):
                train, test, matrix = [], [], row * times.size + j
                for plain, spike, at in self._errors(weights, matrix, teacher, theta[:, j]):
                    train.append(_square(plain * values - labels, left, spike * values, at))
                    plain, spike = (_on_fresh_inputs(each, draws, row) for each in (plain, spike))
                    test.append(_square(plain, left, spike, at))
                found[0, row, :, j] = np.hstack(train) + model.noise**2 * unfitted / draws.samples
                found[1, row, :, j] = np.hstack(test) + model.noise**2 * self.case.outputs
        return found[0] / (2 * n), found[1] / (2 * n)


class SteppedLearner(PathLearner):
    """A learner that steps through explicit samples, one realization after another."""

    def __init__(self, case: Case, source: Source) -> None:
        super().__init__(case, source)
        self._realization = -1

    @abstractmethod
    def _begin(self, draws: Draws, row: int, theta: Floats) -> None:
        """Goes to the start of this realization's path."""

    def _rows(self, draws: Draws, theta: Floats) -> Iterator[int]:
        """Yields each row of the draws, once the learner is on that realization's path."""
        for row, realization in enumerate(draws.realizations):
            if realization != self._realization:
                self._begin(draws, row, theta[:, 0])
                self._realization = realization
            yield row

    def _teachers(self, draws: Draws, each: int) -> tuple[Floats, Floats]:
        """Returns the left and right directions, repeated for `each` matrix of a realization."""
        shape = len(draws.realizations), self.case.model.rank, -1
        sides = zip(*map(draws.teacher, range(shape[0])), strict=True)
        left, right = (np.reshape(side, shape).repeat(each, axis=0) for side in sides)
        return left, right


def _on_fresh_inputs(rows: Floats, draws: Draws, row: int) -> Floats:
    """Returns the rows times a root of the test inputs' covariance."""
    if draws.sample:
        return rows @ (draws.sample.basis[row] * draws.sample.population)
    return rows if draws.source.case.model.spectrum.drawn else rows * draws.singular_values


def _square(plain: Floats, left: Floats, spike: Floats, theta: Floats) -> Floats:
    """Returns ‖plain + θ Σ a eᵀ‖² at each θ, for orthonormal a in `left` and the e in `spike`."""
    cross = np.sum(left @ plain * spike)
    return np.einsum("ij,ij", plain, plain) + theta * (2 * cross + theta * np.sum(spike**2))
