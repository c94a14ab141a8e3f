"""Inputs that each realization draws: Gaussian samples, isotropic or from a population."""

from dataclasses import dataclass

import numpy as np

from mcflow.batching import lazy
from mcflow.draws.stream import Streams
from mcflow.kernels.layout import WIDE, aligned
from mcflow.solvers.observables import SingularValues
from mcflow.weights.forms import Whole
from theory.errors import Floats
from theory.results.case import Case


def isotropic_values(streams: Streams, n: int, samples: int) -> Floats:
    """Returns X's singular values, largest first, from its bidiagonal form of χ variables."""
    from mcflow.kernels.random import bidiagonal

    rank, longer = min(n, samples), max(n, samples)
    down = np.arange(rank, dtype=float)
    freedoms = np.column_stack([longer - down, rank - 1 - down]).ravel()[:-1]
    squares, out = streams.chisquares(freedoms) / longer, np.zeros((len(streams.states), n))
    work = np.empty((bidiagonal.WORK_ROWS, rank + 1)), np.empty(rank, np.intp), aligned(3, WIDE)
    bidiagonal.squared_singular_values(squares, np.sqrt(rank / longer), *work, out)
    return np.sqrt(out * (longer / samples))


def inputs_memory(case: Case, realizations: int) -> int:
    squares = 10 * (case.n + 64) ** 2 + 12 * realizations * (case.n + 16) ** 2
    return 8 * squares if case.setup.population else 0


def inputs_seconds(case: Case) -> float:
    size = min(case.n, case.model.gamma * case.n)
    if case.setup.population:
        return case.n * size * (2e-8 + 3e-11 * size)
    return 2e-9 * case.n**2 * case.model.spectrum.drawn


@dataclass
class Sample:
    """X = diag(λ) G in some realizations, for a population with the singular values λ.

    G Gᵀ is drawn as L Lᵀ, with L triangular (Bartlett), so M costs nothing. `given` has the
    teacher's directions in the population's modes, over (realization, direction, mode).
    """

    streams: Streams
    population: Floats
    samples: int
    given: Floats
    with_basis: bool

    def __post_init__(self) -> None:
        from mcflow.solvers.dense import Dense

        count, (rank, n) = len(self.streams.states), self.given.shape[1:]
        live = int(np.count_nonzero(self.population))
        self._kept = kept = min(live, self.samples)
        factors = self.streams.normals(live * kept).reshape(count, live, kept)
        factors *= np.tri(live, kept)
        roots = self.streams.chisquares(self.samples - np.arange(kept, dtype=float)) ** 0.5
        factors[:, np.arange(kept), np.arange(kept)] = roots
        factors *= self.population[:live, None] / np.sqrt(self.samples)
        weights = Whole(factors, self.given[..., :live])
        (self._found,) = Dense(SingularValues(), kept, self.with_basis).solve([weights])
        self.values = np.pad(self._found.values, [(0, 0), (0, n - kept)])
        # The directions in the sample's modes. Any basis of the null modes will do, so their part
        # there goes to the first few.
        self.directions = np.zeros((count, rank, n))
        along = self._found.sides[0].mT
        self.directions[..., :kept] = along = along * np.where(along[:, :1] < 0, -1, 1)
        squares, axes = np.linalg.eigh(np.eye(rank) - along @ along.mT)
        self._axes = axes[..., ::-1][..., : n - kept]
        lengths = squares[:, None, ::-1][..., : n - kept].clip(0) ** 0.5
        self.directions[..., kept : kept + rank] = self._axes * lengths

    @lazy
    def basis(self) -> Floats:
        """The sample's modes in the population's, over (realization, sample's, population's)."""
        (count, _, n), kept = self.directions.shape, self._kept
        found, modes = self._found.vectors(np.arange(count), kept), np.zeros((count, kept, n))
        modes[..., : found.shape[2]] = found
        agreement = np.vecdot(modes @ self.given.mT, self.directions.mT[:, :kept])
        modes *= np.where(agreement < 0, -1, 1)[..., None]
        if kept == n:
            return modes
        q, r = np.linalg.qr(np.hstack([modes, self._axes.mT @ self.given]).mT, mode="complete")
        q[..., : r.shape[2]] *= np.where(np.diagonal(r, axis1=1, axis2=2) < 0, -1, 1)[:, None]
        return q.mT

    @lazy
    def covariance(self) -> Floats:
        """The population's covariance in the sample's modes, for each realization."""
        scaled = self.basis * self.population
        return scaled @ scaled.mT
