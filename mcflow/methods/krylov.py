"""Band Lanczos with full reorthogonalization, and the products that many runs share."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from mcflow.kernels.jit import aligned
from mcflow.kernels.packs import NARROW
from mcflow.kernels.product import PLAIN, SYMMETRIC, TRANSPOSED, multiply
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


class Noise:
    """The draws of a realization. `each` is `map`, perhaps over threads that share them."""

    def __init__(
        self, normals: Floats, n: int, singular: bool, each: Callable[..., Iterator[object]]
    ) -> None:
        self.normals, self._singular, self._each = normals, singular, each
        # Parts of equal area. They depend on N alone, so that the bits do not depend on the
        # threads.
        shares = np.linspace(1, 0, int(np.clip(n // 1000, 1, 16)) + 1)[:-1]
        self._parts = list(pairwise([*(4 * int(n * (1 - s**0.5) / 4) for s in shares), n]))
        self._n, self._runs = n, list[Krylov]()

    def images(self, runs: list[Krylov]) -> Floats:
        """Under B + Bᵀ, or under B Bᵀ for singular values."""
        if runs != self._runs:
            self._runs = runs
            self._d, self._c = (
                self._packed([run.d for run in runs]),
                self._packed([run.c for run in runs]),
            )
        x = self._packed([run.vector for run in runs])
        for form in (TRANSPOSED, PLAIN) if self._singular else (SYMMETRIC,):
            x = self._times(form, self._d, self._c, x)
        return self._unpacked(x)[: len(runs)]

    def products(
        self, form: int, d: Sequence[Floats], c: Sequence[Floats], x: Sequence[Floats]
    ) -> Floats:
        """Of each x, with filters of its own."""
        return self._unpacked(self._times(form, *map(self._packed, (d, c, x))))[: len(x)]

    def weights_times(self, d: Floats, c: Floats, x: Floats) -> Floats:
        return self.products(PLAIN, [d], [c], [x])[0].copy()

    def _unpacked(self, packs: Floats) -> Floats:
        return np.ascontiguousarray(packs.transpose(0, 2, 1)).reshape(-1, self._n)

    def _packed(self, vectors: Sequence[Floats]) -> Floats:
        packs = aligned(-(-len(vectors) // NARROW), self._n, NARROW)
        for i, vector in enumerate(vectors):
            packs[i // NARROW, :, i % NARROW] = vector
        return packs

    def _times(self, form: int, *operands: Floats) -> Floats:
        total, *others = sums = aligned(len(self._parts), *operands[0].shape)
        part = partial(multiply, form, self.normals, *operands)
        list(self._each(part, sums, *zip(*self._parts, strict=True)))
        for other in others:
            total += other
        return total
