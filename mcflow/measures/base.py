"""What a measure is given and declares, and the two measures that only pass results on."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

from mcflow.learners import kind_of
from mcflow.weights.base import Weights
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import (
    EIGENVALUES,
    SIDES,
    TEST_LOSS,
    TRAIN_LOSS,
    Values,
)


class Inputs(Protocol):
    """What measures know of the realizations behind some weights."""

    realizations: range
    samples: int

    @property
    def singular_values(self) -> Floats:
        """Those of X, with a row for each realization or one for all."""


class Batch(NamedTuple):
    """The weights of some realizations at some times: these rows and columns of a task."""

    rows: slice
    columns: slice
    draws: Inputs
    times: Floats
    theta: Floats  # over (θ, time)
    weights: Weights
    learner: Any = None
    found: Any = None  # the solver's `Found`, for the measures that need the spectrum

    def laid_out(self, values: Floats) -> Floats:
        """Returns values over (problem, ...) laid out over (realization, θ, time, ...)."""
        shape = len(self.draws.realizations), *self.theta.T.shape, *values.shape[1:]
        return values.reshape(shape).swapaxes(1, 2)

    def spectrum(self) -> dict[str, Floats]:
        """Returns the values, and the overlaps of each side that has directions.

        One direction has no axis.
        """
        stored = {EIGENVALUES.name: self.found.values}
        for variable, side in zip(SIDES, self.found.sides, strict=False):
            if count := side.shape[2]:
                stored[variable.name] = (side[..., 0] if count == 1 else side) ** 2
        return {name: self.laid_out(values) for name, values in stored.items()}


class Measure(ABC):
    """It serves one case within one task. It raises `InputError` for a case it cannot measure."""

    needs_spectrum, needs_vectors = True, False

    def __init__(self, name: str, case: Case) -> None:
        self.name, self.case = name, case

    def memory(self, matrices: int) -> int:
        """Returns the bytes that it needs for a batch of so many matrices."""
        return 0

    def seconds(self) -> float:
        """Returns roughly how long it takes at one time of one realization, for all θ."""
        return 0

    @abstractmethod
    def of(self, batch: Batch) -> Values:
        """Returns its variables, each over (realization, θ, time) and any axis of its own.

        Those that the case does not store are dropped by the caller.
        """


class Eigenpairs(Measure):
    def of(self, batch: Batch) -> Values:
        return batch.spectrum()


class Losses(Measure):
    needs_spectrum = False

    def memory(self, matrices: int) -> int:
        n, sampled = self.case.n, bool(self.case.setup.population)
        grams = 16 * (4 * n * n + self.case.shape.entries) * sampled
        grams += 4 * matrices * kind_of(self.case).bytes_each(self.case)
        return 8 * matrices * (30 * n + 10 * len(self.case.grid)) + grams

    def seconds(self) -> float:
        return 4e-8 * self.case.n + 3e-9 * self.case.shape.entries / self.case.times.size

    def of(self, batch: Batch) -> Values:
        train, test = batch.learner.losses(batch.draws, batch.times, batch.theta, batch.weights)
        return {TRAIN_LOSS.name: train, TEST_LOSS.name: test}
