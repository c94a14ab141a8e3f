"""Many times at once: their runs advance together through one pass over W and Γ."""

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
        self._case, self._columns, self._each, self._threads = case, columns, each, threads
        self._theta, self._times = case.theta[:, columns], case.times[columns]
        self._route, self._matrices = ROUTES[case.model.observable], Matrices(case)
        count = min(self._times.size, TIMES_AT_ONCE)
        self._runs = Runs(case, self._route.terms, count, room_for(case))
        self._products = Products(self._matrices, each, count)
        self._filters = np.empty((count, 2, case.n), case.dtype)

    def solve(self, realization: int, out: Floats) -> None:
        """`out` is over (2, theta, time, index)."""
        modes, count = self._matrices.draw(realization), self._times.size
        sizes, time_of = np.empty((2, count)), np.empty(len(self._filters), np.intp)
        active, free, started = np.arange(0), np.arange(time_of.size), 0
        while active.size or started < count:
            if (new := free[: count - started]).size:
                columns = slice(started, started := started + new.size)
                sizes[:, columns] = self._start(new, modes, columns)
                time_of[new], active = np.arange(columns.start, started), np.append(active, new)
            self._products.set_filters(self._filters, active)
            while self._step(active):
                pass
            going = self._runs.settle(active)
            active, free = active[going], active[~going]
            out[:, :, time_of[free]] = self._runs.searches.found[free].transpose(1, 2, 0, 3)
        out[0] = self._route.terms.of(sizes[0], self._theta * sizes[1]).observed(out[0])
        self._route.mend(self._products, modes, self._columns, sizes, out)

    def _start(self, slots: Slots, modes: Modes, columns: slice) -> Floats:
        """Returns the sizes of the noise and of the spike at θ = 1."""
        d, c, w, noise, spike = modes.moments(self._times[columns])
        self._filters[slots, 0], self._filters[slots, 1] = d, c
        terms = self._route.terms.of(noise[:, None], self._theta[:, columns].T * spike[:, None])
        second = self._route.second_start(self._products, d, c, w)
        self._runs.start(slots, terms.weights, modes.teacher, second)
        return np.array([noise, spike])

    def _step(self, active: Slots) -> bool:
        source = VECTOR
        for form in self._route.forms:
            self._products.apply(form, self._runs.work, active, source, IMAGE)
            source = IMAGE
        if self._threads == 1:
            return self._runs.advance(active)
        return all([*self._each(self._runs.advance, np.array_split(active, self._threads))])
