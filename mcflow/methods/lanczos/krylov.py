"""Band Lanczos with full reorthogonalization."""

import numpy as np

from mcflow.methods.ritz import BREAKDOWN, Search
from theory.errors import Floats


class Krylov:
    """One time of one realization. It waits for the image of `vector`."""

    def __init__(self, search: Search, d: Floats, c: Floats, v: Floats, w: Floats) -> None:
        self.search, self.d, self.c = search, d, c
        self._basis = np.empty((min(32, v.size), v.size))
        self._older, self._newer = v, w
        self._choose()

    @property
    def vector(self) -> Floats:
        return self._basis[self.search.steps]

    def advance(self, image: Floats) -> None:
        search, q = self.search, self.vector
        m, bands = search.steps, search.bands
        bands[0, m + 2] = q @ image
        first = max(m - 2, 0)
        known = np.array([bands[2, m], bands[1, m + 1], bands[0, m + 2]])[first - m + 2 :]
        self._older, self._newer = self._newer, image - known @ self._basis[first : m + 1]
        search.steps += 1
        if m == 0 and (strength := search.fold_in_spike()) is not None:
            self._older, self._newer = np.zeros_like(q), self._newer + strength * self._older
        if search.steps == search.next_check:
            residuals = np.sqrt([self._older @ self._older, self._newer @ self._newer])
            search.check(residuals, exhausted=search.steps == search.n)
        if not (search.finished or self._choose()):
            search.check(np.zeros(2), exhausted=True)

    def _choose(self) -> bool:
        """The next vector is the older residual unless that is spent. False if both are."""
        m = self.search.steps
        q, older = self._orthogonalized(self._older)
        if not older:
            q, newer = self._orthogonalized(self._newer)
            if not newer:
                return False
        if m == len(self._basis):
            grown = np.empty((min(int(1.3 * m), q.size), q.size))
            grown[:m], self._basis = self._basis, grown
        self._basis[m], coupling = q, q @ self._newer
        self._newer = self._newer - coupling * q if older else np.zeros_like(q)
        self.search.bands[2, m], self.search.bands[1, m + 1] = older, coupling
        return True

    def _orthogonalized(self, x: Floats) -> tuple[Floats, float]:
        """A unit vector and the length that it had, which is 0 if only rounding is left."""
        basis, length = self._basis[: self.search.steps], float(np.sqrt(x @ x))
        while length > BREAKDOWN:
            x = x - basis @ x @ basis
            before, length = length, float(np.sqrt(x @ x))
            if length > before / 2:
                return x / length, length
        return x, 0.0
