"""The base classes of the learners, which compute weights and losses but no eigenvalues.

The teacher is θ Σ s a vᵀ, with relative strengths s, left directions a and right directions v. The
noise matrix B is the random part of the weights, which is all that remains at θ = 0.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mcflow.costs import Cost
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws, Source
from mcflow.weights.base import Weights
from theory.errors import Floats
from theory.results.case import Case


class Learner(ABC):
    """Computes the weights and losses of one case (one setting of the swept parameters).

    Each task (a unit of parallel work) makes its own instance. The argument `theta` holds the
    values of θ, over (θ, time).
    """

    words: str  # a description of the learner, for users
    draws: type[Draws] = Draws  # the class that supplies this learner's random draws
    most_realizations = sys.maxsize  # the most realizations that one batch may hold
    writes_out_for_grams = True  # if True, the noise matrix B is formed to compute its Gram matrix
    linear_in_theta = True  # if True, all θ share one noise matrix
    follows_a_path = False  # if True, each realization's times must be requested in rising order
    depends_on_the_times = False  # if True, weights exist only at the study's own times

    def __init__(self, case: Case, source: Source) -> None:
        self.case = case

    @classmethod
    def bytes_each(cls, case: Case) -> int:
        """Returns the bytes of the matrices held for one realization at one time."""
        return 0

    @classmethod
    def memory(cls, case: Case, key: DrawKey, times: int) -> int:
        """Returns the bytes needed to hold the weights at `times` times, not counting the draws."""
        return 0

    @classmethod
    def cost(cls, case: Case, key: DrawKey) -> Cost:
        """Returns the learner's cost for one realization, apart from the draws."""
        return Cost()

    @classmethod
    def gram_cost(cls, case: Case) -> Cost:
        """Returns the cost of forming the smaller of B Bᵀ and Bᵀ B, for one noise matrix B."""
        return Cost(
            matrix_flops=min(case.shape) * case.shape.entries, bytes=32 * case.shape.entries
        )

    @classmethod  # noqa: B027
    def require_convergence(cls, case: Case) -> None:
        """Raises InputError if the case is sure to diverge by its last time."""

    @classmethod
    def probes(cls) -> dict[str, str]:
        """Returns checksums of the learner's own random draws. They must match to resume a run."""
        return {}

    @abstractmethod
    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        """Returns the weights for each realization, time and θ, with θ running fastest."""

    def losses(
        self, draws: Draws, times: Floats, theta: Floats, weights: Weights
    ) -> tuple[Floats, Floats]:
        """Returns the training and test losses of `weights`, each over (realization, θ, time)."""
        (rows, n), variance = self.case.shape, self.case.model.noise**2
        train, test = self._squared_errors(draws, times, theta, weights)
        train = train + variance * draws.unfitted_noise[:, None, None] / draws.samples
        return train / (2 * n), (test + variance * rows) / (2 * n)

    @abstractmethod
    def _squared_errors(
        self, draws: Draws, times: Floats, theta: Floats, weights: Weights
    ) -> tuple[Floats, Floats]:
        """Returns the training and test losses, each multiplied by 2N.

        They leave out the part of the label noise that no weights can fit.
        """


class Teacher(NamedTuple):
    """The teacher's left directions a, and its scaled right directions s v.

    Both are over (realization, 1, direction, entry).
    """

    left: Floats
    right: Floats


class Errors(NamedTuple):
    """The error matrix, which is the weights minus the teacher, written as E + θ Σ a eᵀ.

    E does not depend on θ. Each vector e is the learned estimate of s v, minus s v itself. The axis
    "matrix" runs over the times, or over the pairs (time, θ) if each θ is trained separately.
    """

    plain: Floats  # Eᵀ, over (realization, matrix, column, row)
    spike: Floats  # the vectors e, over (realization, matrix, direction, column)
    theta: Floats  # over (matrix, θ)

    def squares(self, left: Floats, scales: Floats | float) -> Floats:
        """Returns each error's squared Frobenius norm, over (realization, matrix, θ).

        The columns are first multiplied by `scales`. `left` holds the teacher's left directions.
        """
        along, spike = (self.plain @ left.mT).mT, self.spike
        sums = np.vecdot(self.plain, self.plain), (along * spike).sum(2), (spike**2).sum(2)
        plain, cross, square = ((each * scales**2).sum(2, keepdims=True) for each in sums)
        return plain + self.theta * (2 * cross + self.theta * square)


class PathLearner(Learner):
    """A learner that computes each time's weights from the previous time's, as full matrices."""

    follows_a_path = True

    @classmethod
    def bytes_each(cls, case: Case) -> int:
        return 8 * case.shape.entries

    def _errors(self, weights: Weights, teacher: Teacher, theta: Floats) -> Errors:
        """Returns the weights minus the teacher."""
        columns = weights.noise_matrices(np.arange(weights.count)).mT
        plain = np.multiply(columns, weights.noise[:, None, None], order="C")
        shape = -1, theta.shape[1]
        spike = weights.fitted.reshape(*shape, *weights.fitted.shape[1:]) - teacher.right
        return Errors(plain.reshape(*shape, *plain.shape[1:]), spike, theta.T)

    def _squared_errors(
        self, draws: Draws, times: Floats, theta: Floats, weights: Weights
    ) -> tuple[Floats, Floats]:
        model, values = self.case.model, draws.singular_values[:, None, :, None]
        right = np.array(model.strengths)[:, None] * draws.directions
        teacher = Teacher(draws.left_directions[:, None], right[:, None])
        errors = self._errors(weights, teacher, theta)
        if draws.sample:
            root = (draws.sample.basis * draws.sample.population)[:, None]
            turned = Errors(root.mT @ errors.plain, errors.spike @ root, errors.theta)
            tested = turned.squares(teacher.left, 1.0)
        else:  # fresh Gaussian inputs are isotropic
            tested = errors.squares(teacher.left, 1.0 if model.spectrum.drawn else values[..., 0])
        plain = np.multiply(errors.plain, values, out=errors.plain)
        noise = draws.gammas()[:, None]
        plain -= np.multiply(noise, (values > 0) * model.noise / draws.samples**0.5, out=noise)
        trained = errors._replace(spike=errors.spike * values.mT).squares(teacher.left, 1.0)
        train, test = (x.reshape(-1, *theta.T.shape).mT for x in (trained, tested))
        return train, test


class SteppedLearner(PathLearner):
    """A learner that steps through explicit samples, one realization after another."""

    def __init__(self, case: Case, source: Source) -> None:
        super().__init__(case, source)
        self._realization = -1

    @abstractmethod
    def _begin(self, draws: Draws, row: int, theta: Floats) -> None:
        """Starts training on the realization in `row` of `draws`. `theta` is a vector of θ."""

    def _rows(self, draws: Draws, theta: Floats) -> Iterator[int]:
        """Yields the row of each realization in `draws`, and calls `_begin` first if it is new."""
        for row, realization in enumerate(draws.realizations):
            if realization != self._realization:
                self._begin(draws, row, theta[:, 0])
                self._realization = realization
            yield row

    def _written_out(self, draws: Draws, row: int) -> tuple[Floats, Floats, Floats]:
        """Returns one realization's initial weights A₀, inputs X and label noise Z."""
        return draws.written_out(row, self.case.model.init_scale, self.case.model.noise)

    def _teachers(self, draws: Draws, each: int) -> tuple[Floats, Floats]:
        """Returns the left and right teacher directions, repeated `each` times per realization."""
        shape = len(draws.realizations), self.case.model.rank, -1
        sides = zip(*map(draws.teacher, range(shape[0])), strict=True)
        left, right = (np.reshape(side, shape).repeat(each, axis=0) for side in sides)
        return left, right
