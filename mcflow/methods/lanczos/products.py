"""Products with the noise of a realization, which many runs share, and threads too."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from mcflow.kernels.layout import aligned, narrow_lanes
from mcflow.sources.matrices import Matrices
from theory.errors import Floats

Each = Callable[..., Iterator[Any]]  # `map`, perhaps over threads


def column_parts(n: int, each_about: int) -> list[tuple[int, int]]:
    """Of a triangle, of equal area. They depend on N alone, so no bit depends on the threads."""
    shares = np.linspace(1, 0, int(np.clip(n // each_about, 1, 16)) + 1)[:-1]
    return list(pairwise([*(4 * int(n * (1 - s**0.5) / 4) for s in shares), n]))


class Products:
    """With up to `count` vectors at once, each in a lane with filters of its own."""

    def __init__(self, matrices: Matrices, each: Each, count: int) -> None:
        from mcflow.kernels import lanes

        case = matrices.case
        self._matrices, self._each, self._kernels = matrices, each, lanes
        self._dtype, self._lanes = case.dtype, narrow_lanes(case.dtype)
        self._firsts, self._stops = zip(*column_parts(case.n, 1000), strict=True)
        shape = -(-count // self._lanes), case.n, self._lanes
        self._d, self._c, self._x = aligned(3, *shape, precision=case.dtype)
        self._sums = aligned(len(self._firsts), *shape, precision=case.dtype)

    def set_filters(self, filters: Floats, rows: np.ndarray) -> None:
        """`filters` is over (row, d or c, mode)."""
        self._kernels.to_lanes(filters, rows, 0, self._d)
        self._kernels.to_lanes(filters, rows, 1, self._c)

    def apply(self, form: int, work: Floats, rows: np.ndarray, source: int, target: int) -> None:
        """From work[rows, source] to work[rows, target]."""
        self._kernels.to_lanes(work, rows, source, self._x)
        packs = -(-rows.size // self._lanes)
        part = partial(self._matrices.multiply, form, self._d, self._c, self._x[:packs])
        list(self._each(part, self._sums, self._firsts, self._stops))
        self._kernels.from_lanes(self._sums, rows, target, work)

    def of(self, form: int, d: Sequence[Any], c: Sequence[Any], x: Sequence[Any]) -> Floats:
        """Of each x. It replaces the filters that were set."""
        work, rows = np.stack([d, c, x], axis=1, dtype=self._dtype), np.arange(len(x))
        self.set_filters(work, rows)
        self.apply(form, work, rows, 2, 2)
        return work[:, 2].astype(float)
