"""The leading eigenvectors of a realization, which no method keeps. Singular ones are left."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcflow.methods.lanczos.observables import ROUTES
from mcflow.methods.lanczos.products import Each
from mcflow.methods.lanczos.sizes import MOST_KEPT, TIMES_AT_ONCE, room_for
from mcflow.sources.matrices import Matrices
from mcflow.sources.modes import Modes
from theory.errors import Floats
from theory.results.case import Case


def _by_lanczos(case: Case, count: int) -> bool:
    return count == 1 or count <= min(case.n // 50, MOST_KEPT)


def eigenvectors_memory(case: Case, count: int) -> int:
    if not _by_lanczos(case, count):
        return 56 * case.n**2
    runs = min(case.theta.size, TIMES_AT_ONCE)
    return 8 * case.n * (runs * (room_for(replace(case, keep=count)) + count) + 40 * TIMES_AT_ONCE)


def eigenvectors_seconds(case: Case, count: int) -> float:
    """At every θ and time of a realization, roughly."""
    n = case.n
    each = 4e-10 * n ** (7 / 3) * count**0.67 if _by_lanczos(case, count) else 1e-10 * n**3
    return case.theta.size * (1e-4 + each)


class Eigenvectors:
    """`count` of them, for whichever realization `matrices` holds."""

    def __init__(self, matrices: Matrices, count: int, each: Each = map, threads: int = 1) -> None:
        from mcflow.methods.lanczos.several import SpikedRuns
        from mcflow.methods.lanczos.shared import SharedRuns

        case = replace(matrices.case, keep=count, grid=(0.0,))
        self._matrices, self._count, self._route = matrices, count, ROUTES[case.model.observable]
        self._runs, self.at_once = None, 1
        if _by_lanczos(case, count):
            self.at_once = min(matrices.case.theta.size, TIMES_AT_ONCE)
            kind = SharedRuns if case.model.rank == 1 else SpikedRuns
            self._runs = kind(case, matrices, self.at_once, each, threads)

    def of(
        self, modes: Modes, theta: Floats, times: Floats
    ) -> Iterator[tuple[int, Floats, Floats]]:
        """For each pair of θ and time, in any order: its place, the values, and the vectors."""
        left = set(range(times.size))
        for place, values, vectors in self._by_runs(modes, theta, times):
            left.remove(place)
            yield place, values, vectors
        for place in sorted(left):
            yield place, *self._by_lapack(modes, theta[place], times[place])

    def _by_runs(
        self, modes: Modes, theta: Floats, times: Floats
    ) -> Iterator[tuple[int, Floats, Floats]]:
        if self._runs is None:
            return
        tried = np.flatnonzero(self._runs.can_solve(modes, theta, times))
        runs, theta, sizes = self._runs.runs, theta[tried], np.empty((2, tried.size))
        for slots, done in self._runs.finished(modes, theta[None], times[tried], sizes):
            noise, spike = sizes[0, done], theta[done] * sizes[1, done]
            values = self._route.terms.of(noise, spike).observed(runs.searches.found[slots, 0, 0])
            doubtful = self._route.doubtful(modes.case, values, noise, spike)
            for k in np.flatnonzero(~doubtful):
                if (vectors := runs.vectors(slots[k])) is not None:
                    yield tried[done[k]], values[k], vectors

    def listed(self, modes: Modes, theta: Floats, times: Floats) -> list[Floats]:
        found = {place: vectors for place, _, vectors in self.of(modes, theta, times)}
        return [found[place] for place in range(times.size)]

    def _by_lapack(self, modes: Modes, theta: float, time: float) -> tuple[Floats, Floats]:
        return self._route.decompose(self._matrices.weights_at(modes, theta, time), self._count)
