"""What a measure is given and declares, and the two measures that only pass results on."""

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
    """What measures know of the realizations behind some weights."""

    realizations: range
    samples: int

    @property
    def singular_values(self) -> Floats:
        """Those of X, with a row for each realization or one for all."""


class Vectors(Protocol):
    """Eigenvectors or singular vectors over (point, index, entry), formed when they are read."""

    @property
    def left(self) -> Floats: ...

    @property
    def right(self) -> Floats: ...


class Spectra(Protocol):
    """What measures read of a solver's result, `solvers.base.Found`."""

    @property
    def values(self) -> Floats: ...

    @property
    def sides(self) -> Sequence[Floats]: ...

    def vectors(self, points: Indices, count: int) -> Vectors: ...


class Batch(NamedTuple):
    """The weights of some realizations at some times."""

    rows: slice  # the realizations' places among those of the task
    columns: slice  # the times' places
    inputs: Inputs
    times: Floats
    theta: Floats  # over (θ, time)
    weights: Weights

    def laid_out(self, values: Floats) -> Floats:
        """Returns values over (point, ...) laid out over (realization, θ, time, ...)."""
        shape = len(self.inputs.realizations), *self.theta.T.shape, *values.shape[1:]
        return values.reshape(shape).swapaxes(1, 2)


class Measure:
    """It serves one case within one task. It raises `InputError` for a case it cannot measure.

    It gives its variables from one of two methods, each variable over (realization, θ, time) and
    any axis of its own.
    """

    needs_spectrum, needs_vectors = True, False

    def __init__(self, name: str, case: Case) -> None:
        self.name, self.case = name, case

    def memory(self, matrices: int) -> int:
        """Returns the bytes that it needs for a batch of so many matrices."""
        return 0

    def cost(self) -> Cost:
        """Returns its cost at one time of one realization, for all θ."""
        return Cost()

    def stored(self, values: Values) -> dict[str, Floats]:
        """Returns those of its values that the case stores."""
        return {v.name: values[v.name] for v in self.case.variables if v.name in values}

    def of_weights(self, batch: Batch, learner: Learner, draws: Draws) -> Values:
        """Returns what it finds before the batch is solved, while the draws are at hand."""
        return {}

    def of_spectra(self, batch: Batch, spectra: Spectra) -> Values:
        """Returns what it finds once the batch is solved."""
        return {}


class Eigenpairs(Measure):
    def of_weights(self, batch: Batch, learner: Learner, draws: Draws) -> Values:
        return {name: batch.laid_out(values) for name, values in batch.weights.numbers.items()}

    def of_spectra(self, batch: Batch, spectra: Spectra) -> Values:
        return eigenpairs(batch, spectra)


def eigenpairs(batch: Batch, spectra: Spectra) -> dict[str, Floats]:
    """Returns the values, and the overlaps of each side that has directions.

    The overlaps have an axis for the direction only if there are several.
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
        if learner.follows_a_path:  # so its weights are written out to find their errors
            each = 1 if learner.linear_in_theta else len(self.case.grid)
            own += 32 * matrices * each * shape.entries
        if self.case.setup.population:  # whose covariance is needed in each sample's basis
            own += 16 * (4 * n * n + shape.entries)
        return own + 8 * matrices * (30 * n + 10 * len(self.case.grid))

    def cost(self) -> Cost:
        once = Cost(vector_flops=150 * self.case.shape.entries)
        return Cost(scalar_flops=60 * self.case.n) + 1 / self.case.times.size * once

    def of_weights(self, batch: Batch, learner: Learner, draws: Draws) -> Values:
        train, test = learner.losses(draws, batch.times, batch.theta, batch.weights)
        return {TRAIN_LOSS.name: train, TEST_LOSS.name: test}
