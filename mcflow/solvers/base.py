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
# For a σ below this fraction of the largest, Aᵀu/σ is too inaccurate to serve as a right vector.
_SMALLEST_PAIRED = 1e-6


class Load(NamedTuple):
    """The facts about some weights from which a solver estimates its time and memory."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    matrices: int
    thetas: int  # how many values of θ share each matrix
    rank: int  # of the spike
    directions: int
    fill: Cost  # of writing one symmetric matrix S (see `eigenproblems`) as a packed triangle
    is_written_out: bool  # whether B is formed as an array to fill S, which takes more memory
    steps: float  # of a typical Lanczos run


@dataclass(frozen=True)
class Found:
    """The leading values and vectors at each point of a batch, with the largest first."""

    weights: Weights
    eigenproblem: Eigenproblem
    values: Floats  # over (point, index)
    # The left vectors' projections on the directions. For singular values, a second array has the
    # right vectors' projections. Each is over (point, index, direction). Signs are arbitrary.
    sides: Sequence[Floats]
    errors: Floats  # a bound on each value's relative error. A large one causes a second solve
    # eigenvectors(points, count) returns the leading ones, with NaN for any that the solver lacks.
    eigenvectors: Callable[[Indices, int], Floats]
    # The eigenvectors at the points that were solved again, or NaN if they were not kept.
    replaced: dict[int, Floats] = field(default_factory=dict)

    def vectors(self, points: Indices, count: int) -> "Vectors":
        """Returns the leading vectors at these points.

        The solver must be `with_vectors`. Read the vectors before the solver gets another batch.
        """
        return Vectors(self, points, count)


class Vectors:
    """Left and right vectors over (point, index, entry). Each side is formed when it is read.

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
        """Returns this side's vectors: the eigenvectors, or A/σ or Aᵀ/σ times the eigenvectors."""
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
        """Takes a batch, and does all the work that needs the batch's draws."""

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

    Neither the rest of the batch nor `with_vectors` changes any bit of a matrix's results.
    """

    most_rank: ClassVar[int]  # the highest rank of a spike for which all θ share the costly work
    lanes: ClassVar[int] = 1  # how many matrices it works on at once, in vector lanes

    eigenproblem: Eigenproblem
    keep: int
    with_vectors: bool = False

    def fitted(self, weights: Weights) -> Weights:
        """Returns the weights, but with a matrix for each θ if the spike's rank is too high."""
        return weights if weights.rank <= self.most_rank else SpikeInside(weights)

    def fitted_load(self, load: Load) -> Load:
        """Returns the load of the weights that `fitted` returns. The estimates below expect it."""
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
        """Returns the most matrices that the workspace holds at once. The load is one batch."""

    @abstractmethod
    def memory(self, load: Load) -> float:
        """Returns the bytes that the solver needs. The load is one batch."""

    @abstractmethod
    def cost(self, load: Load) -> Cost:
        """Returns the cost of solving the load, which is all the matrices of one realization."""
