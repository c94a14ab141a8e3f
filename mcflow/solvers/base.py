"""What every solver takes and gives, and how much each holds at once. This loads no Numba."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mcflow.batching import fitting
from mcflow.kernels.layout import NARROW, WIDE
from mcflow.solvers.observables import Eigenproblem
from mcflow.weights.base import Indices, Weights
from mcflow.weights.forms import SpikeInside
from theory.errors import Floats

MOST_KEPT_BY_KRYLOV = 200
KRYLOV_SLOTS = 32  # runs that advance together
_SMALLEST_PAIRED = 1e-6  # of the top value: below it, Aᵀu/σ is too rough for a right vector


class Corner(NamedTuple):
    """The corner of a reduced matrix in which a stage keeps the spike, so that all θ share it."""

    directions: int  # the most that it has room for

    def holds(self, rank: int) -> bool:
        return rank <= self.directions

    def runs(self, rank: int, thetas: int) -> int:
        """Returns how often the stage runs for one matrix: once, or else for each θ."""
        return 1 if self.holds(rank) else thetas

    def fitted(self, weights: Weights) -> Weights:
        """Returns the weights, with a spike that is too wide moved into each θ's own matrix."""
        return weights if self.holds(weights.rank) else SpikeInside(weights)


# The dense solver's first band, its second, and the projection of a Krylov run.
WIDE_BAND, NARROW_BAND, PROJECTION = Corner(WIDE // 2), Corner(1), Corner(1)


@dataclass(frozen=True)
class Found:
    """The leading eigenpairs of each problem of a batch, with the largest first."""

    weights: Weights
    observable: Eigenproblem
    values: Floats  # over (problem, index)
    # The projections on the directions, and for singular values those of the right vectors on the
    # right directions. Each is over (problem, index, direction), with a shared but arbitrary sign.
    sides: Sequence[Floats]
    # It gives so many leading eigenvectors of some problems, or NaN where the solver has none.
    _vectors: Callable[[Indices, int], Floats]
    _solved_again: set[int] = field(default_factory=set)

    def vectors(self, problems: Indices, count: int, side: int = 0) -> Floats:
        """Returns eigenvectors over (problem, index, entry), signed to meet the first direction.

        Singular vectors are the left ones, or for `side` 1 the right ones that belong to those. The
        solver must have been asked for vectors, and must not have moved on to another batch.
        """
        both = self.observable.squares if side else self.observable.transposed
        return self.pairs(problems, count, both)[side]

    def pairs(self, problems: Indices, count: int, both: bool = True) -> tuple[Floats, Floats]:
        """Returns the left and the right vectors, or without `both` the solver's own twice."""
        left = right = own = self._vectors(problems, count)
        if both:
            values = self.values[problems, :count, None]
            scaled = own * (1 / np.where(values > _SMALLEST_PAIRED * values[:, :1], values, np.nan))
            other = self.weights.products(problems, scaled, not self.observable.transposed)
            left, right = (other, own) if self.observable.transposed else (own, other)
        missing = np.isnan(left[..., 0] + right[..., 0]).any(axis=1)
        for i in np.flatnonzero(missing | np.isin(problems, [*self._solved_again])):
            _, left[i], exact = self.observable.decompose(self.weights.matrix(problems[i]), count)
            right[i] = exact if both else left[i]
        first = self.weights.directions(problems // self.weights.thetas)[:, :1]
        signs = np.where(np.vecdot(left, first) < 0, -1, 1)[..., None]
        for side in (left, right)[: 1 + both]:
            side *= signs
        return left, right

    def project(self, problems: Indices, left: Floats, right: Floats) -> None:
        """Sets these problems' projections from their vectors."""
        which = problems // self.weights.thetas
        directions = self.weights.directions, self.weights.right_directions
        for side, vectors, own in zip(self.sides, (left, right), directions, strict=False):
            side[problems] = vectors @ own(which).mT

    def solve_again(self, problem: int) -> None:
        """Replaces one problem's values and projections by LAPACK's."""
        a, keep = self.weights.matrix(problem), self.values.shape[1]
        self.values[problem], left, right = self.observable.decompose(a, keep)
        self.project(np.array([problem]), left[None], right[None])
        self._solved_again.add(problem)

    def replace_last(self, problem: int, values: Floats, sides: Sequence[Floats]) -> None:
        """Replaces one problem's last values and projections. Its vectors are then LAPACK's."""
        for own, new in zip((self.values, *self.sides), (values, *sides), strict=True):
            own[problem, -len(values) :] = new
        self._solved_again.add(problem)


@dataclass
class Solver(ABC):
    """A matrix's bits depend neither on the others in its batch, nor on `with_vectors`."""

    observable: Eigenproblem
    keep: int
    with_vectors: bool = False

    @abstractmethod
    def solve(self, batches: Iterable[Weights]) -> Iterator[Found]:
        """Yields a result for each batch, in order. It may read a few batches ahead.

        The batches must have the same shape, precision, θ and directions in number.
        """


def reduced_at_once(n: int, with_vectors: bool) -> int:
    """Returns the most matrices that the dense solver should be given or hold."""
    if with_vectors:  # each keeps its reflections
        return max(fitting(4 * (n + 32) ** 2), min(fitting(n**2), 64), NARROW) // NARROW * NARROW
    return WIDE * 2 * fitting(WIDE * 8 * 17 * (n + 2))  # each waits as a band of 17 diagonals


def bisects(n: int, keep: int) -> bool:
    """Returns whether the dense solver is faster finding its values one by one than all at once."""
    return keep > 1 and 16 * (keep + 1) < n


def room_for(n: int, keep: int) -> int:
    """Returns a number of steps that nearly every Krylov run stays within."""
    steps = (40 + 13 * n ** (1 / 3)) * (0.7 + 0.3 * keep**0.67) + 2 * keep
    return min(int(1.3 * steps), n) + 2


def most_steps(n: int, keep: int) -> int:
    """Returns the steps after which a Krylov run has failed: several times what any model needs."""
    return min(n, int(200 + 60 * n ** (1 / 3) * keep**0.67) + 8 * keep)
