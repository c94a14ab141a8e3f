"""How the normals of the initial weights W (the start) and the noise Γ are laid out in memory.

The noise part of the weights is B = W diag(d) + Γ diag(c), where the vectors d and c scale the
columns. Each kind of start has a class that forms B and multiplies by B. `kernels/closed_form`
describes the layouts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mcflow.batching import column_parts, lazy
from mcflow.draws.key import DrawKey
from mcflow.draws.stream import IID_START
from mcflow.kernels.layout import NARROW, aligned
from mcflow.weights.base import Indices, Reals
from theory.errors import Floats


class Start(ABC):
    stream: tuple[float, ...]  # selects the random stream for W and Γ; () is the main stream

    def __init__(self, key: DrawKey) -> None:
        (self.rows, self.n), self._dtype = key.shape, key.dtype

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of normals in a realization."""

    @abstractmethod
    def place_gamma(self, normals: Reals, gammas: Floats) -> None:
        """Overwrites the first columns of each realization's noise Γ in `normals` with `gammas`."""

    @abstractmethod
    def fill_columns(self, out: Floats, normals: Reals, rows: Indices, d: Reals, c: Reals) -> None:
        """Writes a matrix Bᵀ into the top left corner of each out[m].

        B is W diag(d[m]) + Γ diag(c[m]), with the start W and the noise Γ from normals[rows[m]].
        """

    @abstractmethod
    def fill_sums(self, out: Reals, normals: Reals, rows: Indices, d: Reals, c: Reals) -> None:
        """Packs one triangle of B + Bᵀ into each out[m], with B as in `fill_columns`."""

    @abstractmethod
    def stream_sums(self, out: Reals, states: Any, d: Reals, c: Reals) -> None:
        """Packs each B + Bᵀ into `out` while drawing the normals, which are never all in memory.

        B is W diag(d) + Γ diag(c). Each generator in `states` draws one start W and one noise Γ,
        which are used for len(d) // len(states) consecutive rows of `d`, `c` and `out`.
        """

    @abstractmethod
    def column_sums(self, normals: Reals, directions: Floats, sums: Floats) -> None:
        """Adds five dot products for each column of the start W and the noise Γ to `sums`.

        For columns w and g they are w·w, g·g, w·g, a·w and a·g, where a is the realization's row of
        `directions`. `sums` is over (realization, product, column).
        """

    @abstractmethod
    def product(self, normals: Reals, block_ends: Indices) -> tuple[Callable[..., None], Any]:
        """Returns a kernel that multiplies by B, and the column ranges that threads can share."""


class Goe(Start):
    stream = ()

    @lazy
    def _kernels(self) -> Any:
        from mcflow.kernels.closed_form import entries

        return entries

    @property
    def count(self) -> int:
        return 3 * self.n * (self.n + 1) // 2

    def place_gamma(self, normals: Reals, gammas: Floats) -> None:
        self._kernels.pack_gamma(normals, gammas)

    def fill_columns(self, out: Floats, normals: Reals, rows: Indices, d: Reals, c: Reals) -> None:
        self._kernels.fill_squares(out, normals, rows, d, c, aligned(NARROW, self.n))

    def fill_sums(self, out: Reals, normals: Reals, rows: Indices, d: Reals, c: Reals) -> None:
        self._kernels.fill_sums(out, normals, rows, d, c)

    def stream_sums(self, out: Reals, states: Any, d: Reals, c: Reals) -> None:
        self._kernels.stream_sums(out, states, np.empty(3 * self.n, self._dtype), d, c)

    def column_sums(self, normals: Reals, directions: Floats, sums: Floats) -> None:
        self._kernels.column_sums(normals, directions, sums)

    def product(self, normals: Reals, block_ends: Indices) -> tuple[Callable[..., None], Any]:
        from mcflow.kernels.closed_form.product import multiply

        return partial(multiply, normals, block_ends), column_parts(self.n, 1000)


class Iid(Start):
    stream = (IID_START,)

    @lazy
    def _kernels(self) -> Any:
        from mcflow.kernels.closed_form import columns

        return columns

    @lazy
    def _strip(self) -> Reals:
        return aligned(NARROW, self.n, precision=self._dtype)

    @property
    def count(self) -> int:
        return 2 * self.rows * self.n

    def place_gamma(self, normals: Reals, gammas: Floats) -> None:
        normals.reshape(-1, self.n, 2, self.rows)[:, : gammas.shape[2], 1] = gammas.mT

    def fill_columns(self, out: Floats, normals: Reals, rows: Indices, d: Reals, c: Reals) -> None:
        self._kernels.fill_columns(out, normals, rows, d, c)

    def fill_sums(self, out: Reals, normals: Reals, rows: Indices, d: Reals, c: Reals) -> None:
        self._kernels.fill_sums(out, normals, rows, d, c, self._strip)

    def stream_sums(self, out: Reals, states: Any, d: Reals, c: Reals) -> None:
        runs = np.empty(2 * NARROW * self.n, self._dtype)
        self._kernels.stream_sums(out, states, runs, d, c, self._strip)

    def column_sums(self, normals: Reals, directions: Floats, sums: Floats) -> None:
        self._kernels.column_sums(normals, directions, sums)

    def product(self, normals: Reals, block_ends: Indices) -> tuple[Callable[..., None], Any]:
        parts = int(np.clip(np.sqrt(self.rows * self.n) // 1000, 1, 16))
        firsts = np.unique(4 * (np.arange(parts) * self.n // (4 * parts))).tolist()
        return partial(self._kernels.multiply, normals), (firsts, [*firsts[1:], self.n])


def start_of(key: DrawKey) -> Start:
    return Goe(key) if key.setup.start_symmetry else Iid(key)
