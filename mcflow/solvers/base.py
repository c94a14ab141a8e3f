"""What every solver declares, and what it returns."""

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
_SMALLEST_PAIRED = 1e-6  # of the top value. Below it, Aᵀu/σ is too rough for a right vector


class Load(NamedTuple):
    """The weights that a solver is to be given, as far as its time and memory depend on them."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    matrices: int
    thetas: int  # that share each matrix
    rank: int  # of the spike
    directions: int
    fill: Cost  # of writing one matrix S as a triangle
    is_written_out: bool  # whether that takes room for B itself
    steps: float  # of a typical Lanczos run


@dataclass(frozen=True)
class Found:
    """The leading values and vectors at each point of a batch, with the largest first."""

    weights: Weights
    eigenproblem: Eigenproblem
    values: Floats  # over (point, index)
    # The left vectors' projections on the directions, and for singular values the right vectors'
    # on the right directions. Each is over (point, index, direction). Signs are arbitrary.
    sides: Sequence[Floats]
    errors: Floats  # a bound on each value's relative error, which decides on a second solve
    # It returns so many eigenvectors at some points, with NaN for those that the solver lacks.
    eigenvectors: Callable[[Indices, int], Floats]
    # The eigenvectors at the points that were solved again, or NaN if they were not kept.
    replaced: dict[int, Floats] = field(default_factory=dict)

    def vectors(self, points: Indices, count: int) -> "Vectors":
        """Returns the leading vectors at these points.

        The solver must be `with_vectors`, and they must be read before it is given another batch.
        """
        return Vectors(self, points, count)


class Vectors:
    """Left and right vectors over (point, index, entry). Each side is formed when it is read.

    No left vector has a negative product with the first direction.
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
        _ = self.left  # which settles the signs
        return self._completed(self._side(RIGHT), RIGHT)

    def _side(self, side: int) -> Floats:
        """Returns the eigenvectors, or for the other side their products with A/σ or Aᵀ/σ."""
        if side in self._found.eigenproblem.own_sides:
            return self._own
        values = self._found.values[self._points, : self._count, None]
        usable = np.where(values > _SMALLEST_PAIRED * values[:, :1], values, np.nan)
        return self._found.weights.products(self._points, self._own / usable, side == RIGHT)

    def _signs(self, left: Floats, rows: slice) -> Floats:
        weights = self._found.weights
        first = weights.directions(self._points[rows] // weights.thetas)[:, :1]
        return np.where(np.vecdot(left, first) < 0, -1, 1)[..., None]

    def _completed(self, vectors: Floats, side: int) -> Floats:
        """Returns the vectors, with LAPACK's at each point where any is missing."""
        eigenproblem, weights = self._found.eigenproblem, self._found.weights
        for i in np.flatnonzero(np.isnan(vectors[..., 0]).any(axis=1)).tolist():
            _, *pair = eigenproblem.decompose(weights.matrix(self._points[i]), self._count)
            signs = self._signs(pair[LEFT], slice(i, i + 1))[0]
            self._own[i] = pair[eigenproblem.own_sides[0]] * signs
            vectors[i] = pair[side] * signs
        return vectors


class Workspace(ABC):
    """A solver's arrays, for batches like the first that it is given, or smaller ones."""

    @abstractmethod
    def add(self, weights: Weights) -> None:
        """Does all the work on a batch that needs its draws."""

    @property
    @abstractmethod
    def is_full(self) -> bool:
        """Whether `finish` must be called before another batch is added."""

    @abstractmethod
    def finish(self) -> list[Found]:
        """Returns a result for each batch that was added since the last call, in order."""


@dataclass(frozen=True)
class Solver(ABC):
    """A way to find `keep` eigenpairs. It holds no arrays, so it can be part of a plan.

    A matrix's bits depend neither on the others in its batch, nor on `with_vectors`.
    """

    most_rank: ClassVar[int]  # of a spike for which all θ share the costly work
    lanes: ClassVar[int] = 1  # how many matrices it works on at once, in vector lanes

    eigenproblem: Eigenproblem
    keep: int
    with_vectors: bool = False

    def fitted(self, weights: Weights) -> Weights:
        """Returns the weights, but with a matrix for each θ if the spike's rank is too high."""
        return weights if weights.rank <= self.most_rank else SpikeInside(weights)

    def fitted_load(self, load: Load) -> Load:
        """Returns the load of the `fitted` weights. The estimates below take such a load."""
        if load.rank <= self.most_rank:
            return load
        return load._replace(matrices=load.matrices * load.thetas, thetas=1, rank=0)

    @property
    @abstractmethod
    def words(self) -> str:
        """What it does, for users."""

    @abstractmethod
    def workspace(self, weights: Weights, team: Team) -> Workspace:
        """Returns room for batches like these `fitted` weights."""

    @abstractmethod
    def batch_size(self, load: Load) -> int:
        """Returns the most matrices that a batch should have."""

    def uses_threads(self, load: Load) -> bool:
        """Returns whether several threads can work on one matrix together."""
        return False

    @abstractmethod
    def waiting(self, load: Load) -> int:
        """Returns the most matrices that wait in its workspace, if the load is one batch."""

    @abstractmethod
    def memory(self, load: Load) -> float:
        """Returns the bytes that it needs, if the load is one batch."""

    @abstractmethod
    def cost(self, load: Load) -> Cost:
        """Returns the cost of the load, which is of one realization."""
