"""Many times at once: their runs advance together through one pass over W and Γ."""

from collections.abc import Iterator

import numpy as np

from mcflow.kernels.krylov import IMAGE, VECTOR
from mcflow.methods.lanczos.observables import ROUTES
from mcflow.methods.lanczos.products import Each, Products
from mcflow.methods.lanczos.runs import Runs, Slots
from mcflow.methods.lanczos.sizes import TIMES_AT_ONCE, room_for
from mcflow.sources.matrices import Matrices
from mcflow.sources.modes import Modes
from theory.errors import Floats
from theory.results.case import Case


class SharedDraws:
    def __init__(self, case: Case, columns: slice, each: Each, threads: int) -> None:
        self._theta, self._times, self._columns = (
            case.theta[:, columns],
            case.times[columns],
            columns,
        )
        self._route, self._matrices = ROUTES[case.model.observable], Matrices(case)
        count = min(self._times.size, TIMES_AT_ONCE)
        self._shared = SharedRuns(case, self._matrices, count, each, threads)

    def solve(self, realization: int, out: Floats) -> None:
        """`out` is over (2, theta, time, index)."""
        modes, sizes = self._matrices.draw(realization), np.empty((2, self._times.size))
        for slots, columns in self._shared.finished(modes, self._theta, self._times, sizes):
            out[:, :, columns] = self._shared.runs.searches.found[slots].transpose(1, 2, 0, 3)
        out[0] = self._route.terms.of(sizes[0], self._theta * sizes[1]).observed(out[0])
        self._route.mend(self._shared.products, modes, self._columns, sizes, out)


class SharedRuns:
    """Up to `count` at once, on whichever realization `matrices` holds."""

    def __init__(
        self, case: Case, matrices: Matrices, count: int, each: Each, threads: int
    ) -> None:
        self._each, self._threads, self._route = each, threads, ROUTES[case.model.observable]
        self.runs = Runs(case, self._route.terms, count, room_for(case))
        self.products = Products(matrices, each, count)
        self._filters = np.empty((count, 2, case.n), case.dtype)

    def can_solve(self, modes: Modes, theta: Floats, times: Floats) -> np.ndarray:
        """Of pairs of θ and time."""
        return np.ones(times.size, bool)

    def finished(
        self, modes: Modes, theta: Floats, times: Floats, sizes: Floats
    ) -> Iterator[tuple[Slots, Slots]]:
        """The slots of runs as they end, and the numbers of their times.

        The sizes of the noise and of the spike at θ = 1 go to `sizes`.
        """
        time_of = np.empty(len(self._filters), np.intp)
        active, free, started = np.arange(0), np.arange(time_of.size), 0
        while active.size or started < times.size:
            if (new := free[: times.size - started]).size:
                columns = slice(started, started := started + new.size)
                sizes[:, columns] = self._start(new, modes, theta[:, columns], times[columns])
                time_of[new], active = np.arange(columns.start, started), np.append(active, new)
            self.products.set_filters(self._filters, active)
            while self._step(active):
                pass
            going = self.runs.settle(active)
            active, free = active[going], active[~going]
            yield free, time_of[free]

    def _start(self, slots: Slots, modes: Modes, theta: Floats, times: Floats) -> Floats:
        d, c, w, noise, spike = modes.moments(times)
        self._filters[slots, 0], self._filters[slots, 1] = d, c
        terms = self._route.terms.of(noise[:, None], theta.T * spike[:, None])
        second = self._route.second_start(self.products, d, c, w)
        self.runs.start(slots, terms.weights, modes.teacher, second)
        return np.array([noise, spike])

    def _apply(self, form: int, active: Slots, source: int) -> None:
        self.products.apply(form, self.runs.work, active, source, IMAGE)

    def _step(self, active: Slots) -> bool:
        source = VECTOR
        for form in self._route.forms:
            self._apply(form, active, source)
            source = IMAGE
        if self._threads == 1:
            return self.runs.advance(active)
        return all([*self._each(self.runs.advance, np.array_split(active, self._threads))])
