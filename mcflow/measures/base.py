"""The base class of measures, its argument types, and the measures of eigenpairs and losses."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from mcflow.costs import Cost
from mcflow.draws.realizations import Draws
from mcflow.learners import kind_of
from mcflow.learners.base import Learner
from mcflow.weights.base import Indices, Weights
from theory.errors import Floats, InputError
from theory.results.case import Case
from theory.results.variables import EIGENVALUES, SIDES, TEST_LOSS, TRAIN_LOSS, Values


class Inputs(Protocol):
    """What a measure may read about the inputs X of each realization in a batch."""

    realizations: range
    samples: int

    @property
    def singular_values(self) -> Floats:
        """The singular values of the inputs X, in a row per realization or in one shared row."""


class Vectors(Protocol):
    """Eigenvectors or singular vectors, which are computed only when read.

    Their axes are (point, index, entry), where a point is one matrix of the batch at one θ.
    """

    @property
    def left(self) -> Floats: ...

    @property
    def right(self) -> Floats: ...


class Spectra(Protocol):
    """The attributes of a solver's result (`solvers.base.Found`) that a measure may read."""

    @property
    def values(self) -> Floats: ...

    @property
    def sides(self) -> Sequence[Floats]: ...

    def vectors(self, points: Indices, count: int) -> Vectors: ...


class Batch(NamedTuple):
    """The weights of some realizations at some times, in one task (a unit of parallel work)."""

    rows: slice  # the positions of the batch's realizations among the task's realizations
    columns: slice  # the positions of the batch's times among the task's sorted times
    inputs: Inputs
    times: Floats
    theta: Floats  # over (θ, time)
    weights: Weights

    def laid_out(self, values: Floats) -> Floats:
        """Returns `values` with the first axis split into the axes (realization, θ, time)."""
        shape = len(self.inputs.realizations), *self.theta.T.shape, *values.shape[1:]
        return values.reshape(shape).swapaxes(1, 2)


class Measure:
    """Computes some of the stored variables of one case, within one task (a unit of parallel work).

    The constructor raises `InputError` if the measure does not support the case. A subclass returns
    each variable from `of_weights` or `of_spectra`, as an array over (realization, θ, time, ...).
    """

    needs_spectrum, needs_vectors = True, False

    def __init__(self, name: str, case: Case) -> None:
        self.name, self.case = name, case

    def memory(self, matrices: int) -> int:
        """Returns the bytes that the measure needs for a batch of `matrices` matrices."""
        return 0

    def cost(self) -> Cost:
        """Returns the cost of measuring one realization at one time, for all θ."""
        return Cost()

    def stored(self, values: Values) -> dict[str, Floats]:
        """Returns the entries of `values` whose variables the case stores."""
        return {v.name: values[v.name] for v in self.case.variables if v.name in values}

    def of_weights(self, batch: Batch, learner: Learner, draws: Draws) -> Values:
        """Returns the variables that are computed from the weights and draws, before the solve."""
        return {}

    def of_spectra(self, batch: Batch, spectra: Spectra) -> Values:
        """Returns the variables that are computed from the solver's results for the batch."""
        return {}


class Eigenpairs(Measure):
    def of_weights(self, batch: Batch, learner: Learner, draws: Draws) -> Values:
        return {name: batch.laid_out(values) for name, values in batch.weights.numbers.items()}

    def of_spectra(self, batch: Batch, spectra: Spectra) -> Values:
        return eigenpairs(batch, spectra)


def eigenpairs(batch: Batch, spectra: Spectra) -> dict[str, Floats]:
    """Returns the eigenvalues or singular values, and their vectors' overlaps, by variable name.

    An overlap is a squared projection on a direction of the teacher. Left and right vectors have
    separate variables. A variable is left out if the teacher has no direction on that side, and
    gets an extra axis if the teacher has several.
    """
    stored = {EIGENVALUES.name: spectra.values}
    for variable, side in zip(SIDES, spectra.sides, strict=False):
        if count := side.shape[2]:
            stored[variable.name] = (side[..., 0] if count == 1 else side) ** 2
    return {name: batch.laid_out(values) for name, values in stored.items()}


class Losses(Measure):
    needs_spectrum = False

    def __init__(self, name: str, case: Case) -> None:
        super().__init__(name, case)
        if case.layer:
            raise InputError(
                "the measure losses is a linear model's, but the learner yields a Layer; give "
                "train_loss and test_loss among its numbers"
            )

    def memory(self, matrices: int) -> int:
        n, shape, learner, own = self.case.n, self.case.shape, kind_of(self.case), 0
        if learner.follows_a_path:  # such a learner forms whole matrices to compute its losses
            each = 1 if learner.linear_in_theta else len(self.case.grid)
            own += 32 * matrices * each * shape.entries
        if self.case.setup.population:  # the population's covariance is rotated into XXᵀ's basis
            own += 16 * (4 * n * n + shape.entries)
        return own + 8 * matrices * (30 * n + 10 * len(self.case.grid))

    def cost(self) -> Cost:
        once = Cost(vector_flops=150 * self.case.shape.entries)
        return Cost(scalar_flops=60 * self.case.n) + 1 / self.case.times.size * once

    def of_weights(self, batch: Batch, learner: Learner, draws: Draws) -> Values:
        train, test = learner.losses(draws, batch.times, batch.theta, batch.weights)
        return {TRAIN_LOSS.name: train, TEST_LOSS.name: test}
