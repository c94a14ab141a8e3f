"""The matrices W and Γ of one realization at a time, in the forms that methods ask for.

They are held as they come from the stream. For each j in turn there are three runs of N − j
normals: W[j:, j], Γ[j:, j] and Γ[j, j:], whose first is unused. So the three numbers behind an
entry of S are read in step. Only this file and its kernels know that.
"""

import numpy as np

from mcflow.sources.modes import Modes
from mcflow.sources.stream import Streams
from theory.errors import Floats
from theory.results.case import Case


class Matrices:
    """B = W diag(d) + Γ diag(c) is the noise part of A. A kernel is loaded when first used."""

    def __init__(self, case: Case) -> None:
        self.case, self._means = case, Modes.of(case)
        self._normals = np.empty(3 * case.n * (case.n + 1) // 2, case.dtype)
        # Where the block of each mode ends. Drawn values are all different.
        sizes = case.model.layout(case.n).sizes
        self._block_ends = np.repeat(sizes.cumsum(), sizes).astype(np.intp)
        self._unpacked: Floats | None = None

    def draw(self, realization: int) -> Modes:
        """Replaces the matrices by this realization's, and returns its modes."""
        stream = Streams(self.case, range(realization, realization + 1))
        stream.fill(self._normals[None])
        self._unpacked = None
        return self._means.drawn(stream)

    def multiply(
        self, form: int, d: Floats, c: Floats, x: Floats, y: Floats, first: int, stop: int
    ) -> None:
        from mcflow.kernels.product import multiply

        multiply(self._normals, self._block_ends, form, d, c, x, y, first, stop)

    def column_sums(self, v: Floats) -> Floats:
        """W·W, Γ·Γ, W·Γ, v·W and v·Γ for each column, with entries of variance 1."""
        from mcflow.kernels.columns import column_sums

        sums = np.zeros((5, self.case.n))
        column_sums(self._normals, v, sums)
        return sums

    def weights_at(self, modes: Modes, theta: float, time: float) -> Floats:
        """A_t of the realization that is held. W and Γ are unpacked once for all times."""
        from mcflow.kernels.columns import unpack

        n, v = self.case.n, modes.teacher
        if self._unpacked is None:
            self._unpacked = np.empty((2, n, n))
            unpack(self._normals, *self._unpacked)
        d, f, c = self.case.model.filters(modes.singular_values, time)
        weights = self._unpacked[0] * (d / np.sqrt(n))
        weights += self._unpacked[1] * (c / np.sqrt(modes.samples))
        weights += np.outer(theta * v, f * v)
        return weights

    def weights(self, realization: int, theta: float, time: float) -> tuple[Floats, Floats]:
        """A_t and v, with no kernel, so that tests can hold the kernels to it."""
        modes, model, n = self.draw(realization), self.case.model, self.case.n
        d, f, c = model.filters(modes.singular_values, model.optimizer.checked_times(time))
        d, c, v = d / np.sqrt(n), c / np.sqrt(modes.samples), modes.teacher
        weights, normals = np.outer(theta * v, f * v), self._normals
        for j in range(n):
            runs, normals = np.split(normals, [3 * (n - j)])
            w, below, beside = runs.reshape(3, -1).astype(float)
            w[0] *= np.sqrt(2)
            weights[j:, j] += w * d[j] + below * c[j]
            weights[j, j + 1 :] += (w * d[j:] + beside * c[j:])[1:]
        return weights, v
