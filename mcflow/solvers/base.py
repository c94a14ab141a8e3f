"""The interface that all solvers share, and the results that they return.

Each matrix of weights A is a noise matrix B plus a spike of low rank, whose strength depends on θ.
A point is one matrix of a batch at one θ. The directions are the vectors, usually the teacher's,
on which the eigenvectors are projected.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mcflow.batching import Team, lazy
from mcflow.costs import Cost
from mcflow.solvers.eigenproblems import LEFT, RIGHT, Eigenproblem
from mcflow.weights.base import Indices, Weights
from mcflow.weights.forms import SpikeInside
from theory.errors import Floats

MOST_KEPT_BY_LANCZOS = 200
# A right singular vector is computed from the left one u as Aᵀu/σ, and vice versa. If σ is below
# this fraction of the largest singular value, the formula is inaccurate, so LAPACK is used instead.
_SMALLEST_PAIRED = 1e-6


class Load(NamedTuple):
    """A solver's workload: the sizes and counts from which it estimates its time and memory."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    matrices: int
    thetas: int  # how many values of θ share each matrix
    rank: int  # the rank of the spike
    directions: int
    fill: Cost  # the cost of forming one symmetric matrix: B + Bᵀ, B Bᵀ or Bᵀ B
    is_written_out: bool  # whether B is first formed as an array, which takes more memory
    steps: float  # how many steps a typical Lanczos run takes


@dataclass(frozen=True)
class Found:
    """The leading eigenpairs, or singular values and vectors, at each point, in falling order."""

    weights: Weights
    eigenproblem: Eigenproblem
    values: Floats  # indexed by (point, index), where index 0 is the largest value
    # The projections on the directions: one array for eigenvectors, or two for left and right
    # singular vectors. Each is indexed by (point, index, direction). Signs are arbitrary.
    sides: Sequence[Floats]
    errors: Floats  # bounds on the values' relative errors; a large bound causes a second solve
    # eigenvectors(points, count) returns the top `count` vectors, with NaN for any not found.
    eigenvectors: Callable[[Indices, int], Floats]
    # Maps each point that was solved twice to its new eigenvectors, or to NaN if they were dropped.
    replaced: dict[int, Floats] = field(default_factory=dict)

    def vectors(self, points: Indices, count: int) -> "Vectors":
        """Returns the leading `count` left and right vectors at these points.

        The solver must have `with_vectors` set. Read the vectors before adding another batch.
        """
        return Vectors(self, points, count)


class Vectors:
    """The left and right singular vectors, or the eigenvectors as both, computed on first use.

    They are indexed by (point, index, entry).
    The signs are chosen so that no left vector has a negative product with the first direction.
    """

    def __init__(self, found: Found, points: Indices, count: int) -> None:
        self._found, self._points, self._count = found, points, count
        self._own = found.eigenvectors(points, count)
        for i in np.flatnonzero(np.isin(points, [*found.replaced])):
            self._own[i] = found.replaced[points[i]][:count]

    @lazy
    def left(self) -> Floats:
        left = self._side(LEFT)
        signs = self._signs(left, slice(None))
        if left is not self._own:
            self._own *= signs
        left *= signs
        return self._completed(left, LEFT)

    @lazy
    def right(self) -> Floats:
        _ = self.left  # reading the left vectors fixes the signs of the right ones
        return self._completed(self._side(RIGHT), RIGHT)

    def _side(self, side: int) -> Floats:
        """Returns the LEFT or RIGHT vectors.

        If the solver found only left vectors u, the right vectors are Aᵀu/σ, and vice versa.
        """
        if side in self._found.eigenproblem.own_sides:
            return self._own
        values = self._found.values[self._points, : self._count, None]
        usable = np.where(values > _SMALLEST_PAIRED * values[:, :1], values, np.nan)
        return self._found.weights.products(self._points, self._own / usable, side == RIGHT)

    def _signs(self, left: Floats, rows: slice) -> Floats:
        weights = self._found.weights
        first = weights.directions(self._points[rows] // weights.thetas)[:, :1]
        return np.where(np.vecdot(left, first.sum(axis=1, keepdims=True)) < 0, -1, 1)[..., None]

    def _completed(self, vectors: Floats, side: int) -> Floats:
        """Returns the vectors, recomputed by LAPACK at each point where any of them is NaN."""
        eigenproblem, weights = self._found.eigenproblem, self._found.weights
        for i in np.flatnonzero(np.isnan(vectors[..., 0]).any(axis=1)).tolist():
            _, *pair = eigenproblem.decompose(weights.matrix(self._points[i]), self._count)
            signs = self._signs(pair[LEFT], slice(i, i + 1))[0]
            self._own[i] = pair[eigenproblem.own_sides[0]] * signs
            vectors[i] = pair[side] * signs
        return vectors


class Workspace(ABC):
    """A solver's arrays. They are sized for the first batch, and later batches may be smaller."""

    @abstractmethod
    def add(self, weights: Weights) -> None:
        """Takes a batch, and at once does all the work that needs its noise matrices B."""

    @property
    @abstractmethod
    def is_full(self) -> bool:
        """Whether `finish` must be called before another batch is added."""

    @abstractmethod
    def finish(self) -> list[Found]:
        """Returns a result for each batch that was added since the last call, in order."""


@dataclass(frozen=True)
class Solver(ABC):
    """The settings for finding `keep` eigenpairs. The arrays are in a separate `Workspace`.

    A matrix's results are the same, bit for bit, in any batch and with or without `with_vectors`.
    """

    # If the spike's rank is at most `most_rank`, the costly work on B is done once for all θ.
    most_rank: ClassVar[int]
    lanes: ClassVar[int] = 1  # how many matrices are solved at once, one in each SIMD lane

    eigenproblem: Eigenproblem
    keep: int
    with_vectors: bool = False

    def fitted(self, weights: Weights) -> Weights:
        """Returns the weights in a form that this solver accepts.

        If the spike's rank exceeds `most_rank`, each θ gets its own matrix, with the spike added.
        """
        return weights if weights.rank <= self.most_rank else SpikeInside(weights)

    def fitted_load(self, load: Load) -> Load:
        """Returns the load that describes the same weights after `fitted` has converted them.

        Pass its result to the methods below that estimate sizes, memory and cost.
        """
        if load.rank <= self.most_rank:
            return load
        return load._replace(matrices=load.matrices * load.thetas, thetas=1, rank=0)

    @property
    @abstractmethod
    def words(self) -> str:
        """A description of the solver, for users."""

    @abstractmethod
    def workspace(self, weights: Weights, team: Team) -> Workspace:
        """Returns a workspace for batches like these weights, which must come from `fitted`."""

    @abstractmethod
    def batch_size(self, load: Load) -> int:
        """Returns the most matrices that a batch should have."""

    def uses_threads(self, load: Load) -> bool:
        """Returns whether several threads can work on one matrix together."""
        return False

    @abstractmethod
    def waiting(self, load: Load) -> int:
        """Returns the most matrices that the workspace holds at once, for batches like `load`."""

    @abstractmethod
    def memory(self, load: Load) -> float:
        """Returns the bytes that the solver needs for batches like `load`."""

    @abstractmethod
    def cost(self, load: Load) -> Cost:
        """Returns the cost of solving the load, which is all the matrices of one realization."""
