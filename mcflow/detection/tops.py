"""The weights' top eigenvalue or singular value at every time, for several copies of the data.

The copies differ in how the targets are rearranged. Vectors are found for the first copy alone.
The work is split into tasks of a fixed size, so the results do not depend on the number of workers.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from mcflow.batching import Team, slices, team_of
from mcflow.detection.flow import Flow, Rearrangement
from mcflow.solvers.choice import for_eigenvalues, for_singular_values
from mcflow.solvers.operators import Products
from mcflow.solvers.queue import Queue
from mcflow.solvers.runs import MOST_SLOTS, most_steps
from mcflow.weights.base import Indices, Multiplier, Reals, Weights
from theory.errors import Floats

_TIMES_AT_ONCE, _COPIES_IN_A_TASK = 64, 8


def worker_memory(n: int, times: int) -> int:
    """Returns the bytes that a worker needs, with Lanczos bases at their largest."""
    return 8 * n * (min(times, MOST_SLOTS) * (2 * most_steps(n, 1) + 300) + 8 * n) + 2**23


class Tops(NamedTuple):
    """The top values over (copy, time), and the first copy's vectors over (time, entry).

    For eigenvalues, `left` and `right` both hold the eigenvector.
    """

    values: Floats
    left: Floats
    right: Floats


def top_eigenpairs(
    flow: Flow, times: Floats, copies: Sequence[Rearrangement], start: Floats, workers: int
) -> Tops:
    """Returns the top value of each of `copies` at each time, and the first copy's top vectors.

    `start` is a random vector with an entry per target. It fixes the signs of those vectors.
    """
    filters, solver_for = flow.filters(times), for_eigenvalues if flow.tied else for_singular_values
    shapes = (len(copies), times.size), (times.size, flow.outputs), (times.size, flow.n)
    tops = Tops(*map(np.empty, shapes))

    def solve(rows: slice, columns: slice) -> None:
        queue = Queue(solver_for((flow.outputs, flow.n), 1, rows.start == 0, Products))
        for row in range(rows.start, rows.stop):
            weights = _Learned(flow.coupling(copies[row]), filters[columns], start, flow.n)
            (found,) = queue.add(weights) or queue.finish()
            tops.values[row, columns] = found.values[:, 0]
            if row == 0:
                vectors = found.vectors(np.arange(weights.count), 1)
                tops.left[columns], tops.right[columns] = vectors.left[:, 0], vectors.right[:, 0]

    tasks = product(slices(len(copies), _COPIES_IN_A_TASK), slices(times.size, _TIMES_AT_ONCE))
    with team_of(workers) as team:
        list(team.map(solve, *zip(*tasks, strict=True)))
    return tops


class _Learned(Weights):
    """The weights A = coupling · diag(filters) at each time, padded with zeros to `n` columns.

    `coupling` is the targets projected on the inputs' singular vectors, and is constant in time.
    `filters` has a row per time of (1 − exp(−λ²t)) / λ, for the inputs' singular values λ.
    """

    def __init__(self, coupling: Floats, filters: Floats, start: Floats, n: int) -> None:
        self.count, self.shape, self._start = len(filters), (start.size, n), start
        largest = np.maximum(filters.max(axis=1, keepdims=True), np.finfo(float).tiny)
        bounds = 2 * np.sqrt((filters / largest) ** 2 @ (coupling**2).sum(axis=0))[:, None]
        self.coupling, self.filters = coupling, filters / largest / np.where(bounds > 0, bounds, 1)
        self.noise, self.strengths = (bounds * largest)[:, 0], np.zeros((self.count, 1))

    def directions(self, which: Indices) -> Floats:
        return np.broadcast_to(self._start, (len(which), 1, self._start.size))

    def noise_matrices(self, which: Indices) -> Floats:
        matrices = np.zeros((len(which), *self.shape))
        np.multiply(
            self.coupling, self.filters[which, None], out=matrices[..., : self.filters.shape[1]]
        )
        return matrices

    def multiplier(self, which: Indices, team: Team) -> Multiplier:
        return _CouplingProducts(self, which)


class _CouplingProducts(Multiplier):
    """Computes A(t) x at several times t at once, since A(t) = coupling · diag(filters[t])."""

    def __init__(self, weights: _Learned, which: Indices) -> None:
        super().__init__(weights, which)
        self._coupling, self._filters = weights.coupling, weights.filters[which]
        self._live = weights.coupling.shape[1]

    def plain(self, x: Reals, out: Reals) -> None:
        np.matmul(self._filters * x[:, : self._live], self._coupling.T, out=out[:, : self._rows])

    def transposed(self, x: Reals, out: Reals) -> None:
        np.multiply(x[:, : self._rows] @ self._coupling, self._filters, out=out[:, : self._live])
