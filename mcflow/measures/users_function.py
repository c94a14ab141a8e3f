"""A function of the user's own, called on a snapshot of each θ and time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np

from mcflow.measures.base import Measure, Realization
from mcflow.methods.lanczos.eigenvectors import (
    Eigenvectors,
    eigenvectors_memory,
    eigenvectors_seconds,
)
from mcflow.sources.stream import users_generator
from theory.errors import Floats, MeasureError
from theory.results.case import Case, describe
from theory.results.variables import Values


@dataclass(frozen=True)
class Snapshot:
    """One realization at one θ and time, in the eigenbasis of XXᵀ.

    Attributes:
        theta: The teacher's strength.
        time: The time.
        teacher: v, (N,). With several directions, they are columns.
        singular_values: Of X, for each mode, (N,).
        eigenvalues: The kept ones, largest first, (keep,).
        eigenvectors: Theirs, in columns, (N, keep). They are computed on first use.
        weights: A, (N, N), likewise.
        rng: A `numpy.random.Generator` that depends only on the seed, the case, the realization,
            θ and the time, so that a random measure can be repeated.
    """

    theta: float
    time: float
    teacher: Floats
    singular_values: Floats
    eigenvalues: Floats
    _eigenvectors: Callable[[], Floats] = field(repr=False)
    _weights: Callable[[], Floats] = field(repr=False)
    _rng: Callable[[], np.random.Generator] = field(repr=False)

    @cached_property
    def eigenvectors(self) -> Floats:
        return self._eigenvectors()

    @cached_property
    def weights(self) -> Floats:
        return self._weights()

    @cached_property
    def rng(self) -> np.random.Generator:
        return self._rng()


class UsersFunction(Measure):
    def __init__(self, name: str, case: Case) -> None:
        super().__init__(name, case)
        self._solver: Eigenvectors | None = None

    def memory(self) -> int:
        return 40 * self.case.n**2 + eigenvectors_memory(self.case, self.case.keep)

    def seconds(self) -> float:
        return eigenvectors_seconds(self.case, self.case.keep)

    def of(self, realization: Realization) -> Values:
        modes, shape = realization.modes, realization.theta.shape
        theta, times = realization.theta.ravel(), np.broadcast_to(realization.times, shape).ravel()
        grid = np.repeat(self.case.grid, shape[1])
        eigenvalues = realization.eigenvalues.reshape(theta.size, -1)
        solver = self._solver = self._solver or Eigenvectors(realization.matrices, self.case.keep)
        rows = []
        for first in range(0, theta.size, solver.at_once):
            own = slice(first, first + solver.at_once)
            vectors = cache(partial(solver.listed, modes, theta[own], times[own]))
            for k in range(theta.size)[own]:
                snapshot = Snapshot(
                    float(theta[k]),
                    float(times[k]),
                    modes.teacher_columns.copy(),
                    modes.singular_values.copy(),
                    eigenvalues[k].copy(),
                    partial(_item, vectors, k - first),
                    partial(realization.matrices.weights_at, modes, theta[k], times[k]),
                    partial(users_generator, self.case, realization.number, grid[k], times[k]),
                )
                rows.append(self._call(snapshot, realization.number))
        return {self.name: np.reshape(rows, (*shape, *rows[0].shape))}

    def _call(self, snapshot: Snapshot, number: int) -> Floats:
        point = describe(self.case.parameters | {"theta": snapshot.theta, "time": snapshot.time})
        where = f"the measure {self.name}, at realization {number} of {point},"
        try:
            result = np.ma.array(self.case.functions[self.name](snapshot))
        except Exception as error:
            raise MeasureError(f"{where} raised {type(error).__name__}: {error}") from error
        if result.dtype.kind not in "biuf" or result.ndim > 1 or not result.size:
            raise MeasureError(f"{where} must return a real number or a vector of them")
        length = self.case.lengths.get(self.name)
        if length is not None and result.shape != ((length,) if length else ()):
            stored = f"vectors of {length}" if length else "single numbers"
            raise MeasureError(
                f"{where} returned the shape {result.shape}, but {stored} are stored"
            )
        return np.ma.filled(result.astype(float), np.nan)


def _item(vectors: Callable[[], list[Floats]], index: int) -> Floats:
    return vectors()[index]
