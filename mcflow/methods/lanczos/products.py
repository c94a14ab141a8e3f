"""Products with the noise of a realization, which many runs share."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from mcflow.kernels.layout import NARROW, aligned
from mcflow.sources.matrices import Matrices
from theory.errors import Floats


class Products:
    """`each` is `map`, perhaps over threads that share the draws."""

    def __init__(self, matrices: Matrices, each: Callable[..., Iterator[object]]) -> None:
        self._matrices, self._each, self._n = matrices, each, (n := matrices.case.n)
        # Parts of equal area. They depend on N alone, so that no bit depends on the threads.
        shares = np.linspace(1, 0, int(np.clip(n // 1000, 1, 16)) + 1)[:-1]
        self._parts = list(pairwise([*(4 * int(n * (1 - s**0.5) / 4) for s in shares), n]))

    def of(
        self, form: int, d: Sequence[Floats], c: Sequence[Floats], x: Sequence[Floats]
    ) -> Floats:
        """Of each x, with filters of its own."""
        return self.in_turn((form,), self.packed(d), self.packed(c), x)

    def in_turn(self, forms: Sequence[int], d: Floats, c: Floats, x: Sequence[Floats]) -> Floats:
        """`d` and `c` are `packed`."""
        packs = self.packed(x)
        for form in forms:
            total, *others = sums = aligned(len(self._parts), *packs.shape)
            part = partial(self._matrices.multiply, form, d, c, packs)
            list(self._each(part, sums, *zip(*self._parts, strict=True)))
            for other in others:
                total += other
            packs = total
        return np.ascontiguousarray(packs.transpose(0, 2, 1)).reshape(-1, self._n)[: len(x)]

    def packed(self, vectors: Sequence[Floats]) -> Floats:
        packs = aligned(-(-len(vectors) // NARROW), self._n, NARROW)
        for i, vector in enumerate(vectors):
            packs[i // NARROW, :, i % NARROW] = vector
        return packs
