"""The Lanczos solver, which finds the leading eigenpairs from products with vectors alone.

The matrix to solve is a symmetric noise matrix S plus a spike, which is built from vectors v and y
(see `eigenproblems`). The method is band Lanczos, so a run starts from two vectors. For a spike of
rank one these are v and y, and one run on S serves every θ. A spike of higher rank is made part of
S, so each θ then needs its own run.

The border is the vectors needed beside S, such as v and y. A point is one matrix at one θ.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcflow.batching import Team, fitting, require_wanted, slices
from mcflow.costs import Cost
from mcflow.kernels.layout import NARROW
from mcflow.solvers.base import Found, Load, Solver, Workspace
from mcflow.solvers.eigenproblems import Border
from mcflow.solvers.operators import Operator, Triangles
from mcflow.solvers.runs import Runs, limits_for, unconverged
from mcflow.weights.base import Indices, Weights
from theory.errors import Floats

# Two values that differ by less than this fraction of the largest may be one repeated value.
_REPEATED = {"float64": 1e-6, "float32": 4e-4}


@dataclass(frozen=True)
class Lanczos(Solver):
    most_rank = 1

    operator: type[Operator] = Triangles
    first_room: int = 0  # how many steps to allocate at first, or 0 to estimate that number

    @property
    def words(self) -> str:
        return f"Lanczos on {self.eigenproblem.words}, {self.operator.words}"

    def workspace(self, weights: Weights, team: Team) -> Workspace:
        return (_FromTheSpike if weights.rank else _FromAnywhere)(self, weights, team)

    def room(self, rank: int, n: int) -> int:
        """Returns how many Lanczos steps to allocate, which is enough for nearly all runs.

        S has size n, and is built from a noise matrix whose rank is at most `rank`.
        """
        steps = (40 + 13 * rank ** (1 / 3)) * (0.7 + 0.3 * self.keep**0.67) + 2 * self.keep
        return self.first_room or min(int(1.3 * steps), n, 2 * rank + 8) + 2

    def _result_bytes(self, load: Load) -> int:
        """Returns the bytes of one matrix's results."""
        entries = self.with_vectors * self.eigenproblem.size(load.shape)
        return 8 * load.thetas * self.keep * (4 + 6 * load.directions + entries)

    def _slot_bytes(self, load: Load) -> int:
        """Returns the bytes that the arrays of one Lanczos run take."""
        n = self.eigenproblem.size(load.shape)
        room, borders = self.room(min(load.shape), n), 48 * load.directions * n
        small = 8 * (room + 4) * (20 + self.keep * (1 + load.thetas))
        return load.dtype.itemsize * (n + 16) * (room + 10) + small + borders

    def batch_size(self, load: Load) -> int:
        coordinates = 8 * load.thetas * self.keep * self.room(min(load.shape), max(load.shape))
        return max(fitting(240 * max(load.shape) + self._result_bytes(load) + coordinates), NARROW)

    def waiting(self, load: Load) -> int:
        return load.matrices

    def uses_threads(self, load: Load) -> bool:
        return self.operator.uses_threads(self.eigenproblem.size(load.shape))

    def memory(self, load: Load) -> float:
        n = self.eigenproblem.size(load.shape)
        slots = min(self.operator.most_slots(n, load.shape, load.dtype), load.matrices)
        own = slots * self._slot_bytes(load) + 2 * load.matrices * self._result_bytes(load)
        return own + self.operator.memory(self.eigenproblem, load, slots)

    def cost(self, load: Load) -> Cost:
        n, pairs = self.eigenproblem.size(load.shape), self.keep * load.thetas
        # This fraction of the Lanczos vectors has to be made orthogonal to all earlier ones.
        cleaned = min(0.17 * self.keep**0.45, 1)
        step = Cost(
            vector_flops=n * (65 + 2 * cleaned * load.steps), scalar_flops=900 + 250 * pairs
        )
        if load.thetas > 1 and self.keep > 1:
            # Each test of convergence must first reduce the run's band matrix to tridiagonal form.
            step += Cost(scalar_flops=4 * load.steps * load.thetas)
        run = Cost(scalar_flops=50 * n, calls=5) + load.steps * step
        return load.matrices * run + self.operator.cost(self.eigenproblem, load)


class _Workspace(Workspace):
    """Solves each batch as soon as the batch is added."""

    is_full = True

    def __init__(self, solver: Lanczos, weights: Weights, team: Team) -> None:
        self._solver, self._n = solver, solver.eigenproblem.size(weights.shape)
        self._operator = operator = solver.operator(solver.eigenproblem, weights, solver.keep, team)
        self._has_two_starts = solver.keep > 1 and self._may_repeat(weights)
        limits = limits_for(solver.eigenproblem, self._n, solver.keep, weights.dtype)
        shape = operator.slots, weights.thetas, solver.keep
        room = solver.room(weights.most_rank, self._n)
        limits = limits._replace(two_starts=self._has_two_starts)
        self._runs = Runs(limits, shape, weights.dtype, room)
        self._results = list[Found]()

    def add(self, weights: Weights) -> None:
        eigenproblem = self._solver.eigenproblem
        shape = weights.count, weights.thetas, self._solver.keep
        vectors, groups = np.empty((*shape, self._n * self._solver.with_vectors)), []
        for part in slices(weights.count, self._operator.slots):
            groups.append(self._run(weights, np.arange(part.start, part.stop)))
            if self._solver.with_vectors:
                self._runs.fill_eigenvectors(vectors[part])
        eigenvalues, along, inside = (
            _by_point(np.concatenate(x)) for x in zip(*groups, strict=True)
        )
        vectors = _by_point(vectors)
        vectors[~inside] = np.nan
        values = eigenproblem.values(eigenvalues, *weights.sizes())
        errors = eigenproblem.errors(
            weights, values, eigenproblem.lanczos_errors[weights.dtype.name]
        )
        errors[self._untrusted(weights, values, inside)] = np.inf
        sides = eigenproblem.sides(weights, values, along)
        found = Found(weights, eigenproblem, values, sides, errors, lambda at, k: vectors[at, :k])
        self._results.append(found)

    def finish(self) -> list[Found]:
        results, self._results = self._results, []
        return results

    def _run(self, weights: Weights, which: Indices) -> tuple[Floats, Floats, Any]:
        """Runs Lanczos on these matrices until every run has ended.

        Returns the eigenvalues, the eigenvectors' projections on the border, and whether each
        eigenvector lies in the span of its run's Lanczos vectors.
        """
        runs, border = self._runs, self._operator.take(weights, which)
        terms = self._solver.eigenproblem.terms(
            weights.noise[which, None], weights.strengths[which]
        )
        first, second, start = self._starts(weights, which, border)
        runs.start(first, second, terms)
        while (slots := runs.going()).size:
            require_wanted()
            self._operator.advance(runs, slots)
        probes, v, y, count, _ = self._operator.final_border(border)
        eigenvalues = runs.eigenvalues().copy()
        return (
            eigenvalues,
            runs.projections(np.hstack([probes, v, y])[:, :count], start),
            runs.are_inside(),
        )

    @abstractmethod
    def _starts(
        self, weights: Weights, which: Indices, border: Border
    ) -> tuple[Floats, Floats, int]:
        """Returns (first, second, position), where `first` and `second` are the starting vectors.

        `position` is the index of `first` in the border, or −1 if the border does not include it.
        """

    @abstractmethod
    def _may_repeat(self, weights: Weights) -> bool:
        """Returns whether an eigenvalue may repeat. If so, a run needs two starting vectors."""

    @abstractmethod
    def _untrusted(self, weights: Weights, values: Floats, inside: Any) -> Any:
        """Returns a mask of the points that LAPACK must solve again, or [] if there are none.

        `inside` says whether each eigenvector lies in the span of its run's Lanczos vectors.
        """


def _by_point(array: Any) -> Any:
    """Returns the array with its first two axes, matrix and θ, merged into one axis of points."""
    return array.reshape(len(array) * array.shape[1], *array.shape[2:])


class _FromTheSpike(_Workspace):
    """A workspace for a spike of rank one. Each run starts from v and y, and serves every θ."""

    def _starts(
        self, weights: Weights, which: Indices, border: Border
    ) -> tuple[Floats, Floats, int]:
        first = border.v[:, 0].copy()
        first[~first.any(axis=1), 0] = 1  # v is 0 if nothing is learned yet, so any start will do
        return first, border.y[:, 0], border.probes.shape[1]

    def _may_repeat(self, weights: Weights) -> bool:
        return False

    def _untrusted(self, weights: Weights, values: Floats, inside: Any) -> Any:
        if np.isnan(values).any():
            raise unconverged(self._n)
        return []


class _FromAnywhere(_Workspace):
    """Runs that start from random vectors, for weights that have no separate spike."""

    def _starts(
        self, weights: Weights, which: Indices, border: Border
    ) -> tuple[Floats, Floats, int]:
        # A random start is almost surely not orthogonal to any eigenvector, so none is missed.
        first, second = np.random.default_rng(0).standard_normal((2, self._n))
        # The outliers' eigenvectors are near the teacher, so bias the start towards the teacher.
        if weights.is_gaussian:
            sides = weights.directions(which), weights.right_directions(which)
            directions = sides[self._solver.eigenproblem.own_sides[0]]
            first = first + 2 * first.size**0.5 * directions.sum(axis=1)
        first /= np.linalg.norm(first, axis=-1, keepdims=True)
        return first, second / np.linalg.norm(second) * self._has_two_starts, -1

    def _may_repeat(self, weights: Weights) -> bool:
        return not weights.is_gaussian

    def _untrusted(self, weights: Weights, values: Floats, inside: Any) -> Any:
        untrusted = ~inside.all(axis=1) | weights.faint
        if self._may_repeat(weights):
            # Two starts find at most two copies of a value, so a close pair may hide a third.
            close = _REPEATED[weights.dtype.name] * np.abs(values).max(axis=1)
            untrusted |= (values[:, :-1] - values[:, 1:] <= close[:, None]).any(axis=1)
        return untrusted
