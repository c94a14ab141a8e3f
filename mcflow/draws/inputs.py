"""The inputs X that a realization draws: M Gaussian samples of N features.

They are isotropic, or have the covariance of a given population. A mode is an eigenvector of a
covariance matrix, so the population and the sample each have their own modes.
"""

from dataclasses import dataclass

import numpy as np

from mcflow.batching import lazy
from mcflow.costs import Cost
from mcflow.draws.key import DrawKey
from mcflow.draws.stream import Streams
from mcflow.kernels.layout import WIDE, aligned
from mcflow.solvers.eigenproblems import smaller_side
from mcflow.weights.forms import Whole
from theory.errors import Floats


def isotropic_values(streams: Streams, n: int, samples: int) -> Floats:
    """Returns the singular values of isotropic inputs, largest first, in a row for each stream.

    X is never drawn. A bidiagonal matrix of χ variables has singular values with the same law.
    """
    from mcflow.kernels.random import bidiagonal

    rank, longer = min(n, samples), max(n, samples)
    down = np.arange(rank, dtype=float)
    freedoms = np.column_stack([longer - down, rank - 1 - down]).ravel()[:-1]
    squares, out = streams.chisquares(freedoms) / longer, np.zeros((len(streams.states), n))
    work = np.empty((bidiagonal.WORK_ROWS, rank + 1)), np.empty(rank, np.intp), aligned(3, WIDE)
    bidiagonal.squared_singular_values(squares, np.sqrt(rank / longer), *work, out)
    return np.sqrt(out * (longer / samples))


def inputs_memory(key: DrawKey, realizations: int, bases: int = 0) -> int:
    """Returns the bytes needed to sample the inputs of `realizations` realizations.

    `bases` is how many of them also keep the eigenvectors of their sample covariance.
    """
    squares = (10 if bases else 4) * (key.n + 32) ** 2
    squares += (4 * realizations + 8 * bases) * (key.n + 16) ** 2
    return 8 * squares if key.setup.population else 0


def inputs_cost(key: DrawKey) -> Cost:
    """Returns the cost of drawing one realization's inputs."""
    rank = min(key.n, key.samples)
    if key.setup.population:
        entries = key.n * rank
        return Cost(matrix_flops=3 * entries * rank, vector_flops=500 * entries, normals=entries)
    return Cost(vector_flops=100 * rank**2 * key.setup.spectrum.drawn)


@dataclass
class Sample:
    """The inputs of some realizations, sampled from a population with covariance diag(λ²).

    X is diag(λ) G / √M, where G holds standard normals and λ is `population`. G Gᵀ is drawn as L Lᵀ
    with a triangular L (Bartlett's method), so the cost does not grow with M.

    `given` holds the teacher's directions in the population's modes, over (realization, direction,
    mode). `basis` and `covariance` are available only if `with_basis` is true.
    """

    streams: Streams
    population: Floats
    samples: int
    given: Floats
    with_basis: bool

    def __post_init__(self) -> None:
        from mcflow.solvers.dense import Dense
        from mcflow.solvers.queue import solve

        count, (rank, n) = len(self.streams.states), self.given.shape[1:]
        live = int(np.count_nonzero(self.population))
        self._kept = kept = min(live, self.samples)
        factors = self.streams.normals(live * kept).reshape(count, live, kept)
        factors *= np.tri(live, kept)
        roots = self.streams.chisquares(self.samples - np.arange(kept, dtype=float)) ** 0.5
        factors[:, np.arange(kept), np.arange(kept)] = roots
        factors *= self.population[:live, None] / np.sqrt(self.samples)
        weights = Whole(factors, self.given[..., :live])
        found = solve(Dense(smaller_side(weights.shape), kept, self.with_basis), weights)
        self._found = found if self.with_basis else None  # it is large, and only `basis` needs it
        self.values = np.pad(found.values, [(0, 0), (0, n - kept)])
        # Express the teacher's directions in the sample's modes. Any basis of the null space will
        # do, so choose one in which only the first `rank` vectors can overlap with the teacher.
        self.directions = np.zeros((count, rank, n))
        along = found.sides[0].mT
        self.directions[..., :kept] = along = along * np.where(along[:, :1] < 0, -1, 1)
        squares, axes = np.linalg.eigh(np.eye(rank) - along @ along.mT)
        self._axes = axes[..., ::-1][..., : n - kept]
        lengths = squares[:, None, ::-1][..., : n - kept].clip(0) ** 0.5
        self.directions[..., kept : kept + rank] = self._axes * lengths

    @lazy
    def basis(self) -> Floats:
        """The eigenvectors of the sample covariance, as rows, in the population's eigenbasis."""
        assert self._found
        (count, _, n), kept = self.directions.shape, self._kept
        found, modes = self._found.vectors(np.arange(count), kept).left, np.zeros((count, kept, n))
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
        """The population's covariance in the eigenbasis of each realization's sample covariance."""
        scaled = self.basis * self.population
        return scaled @ scaled.mT
