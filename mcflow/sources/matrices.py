"""The matrices W and Γ of one realization at a time, in the forms that methods ask for.

They are held as they come from the stream. For each j in turn there are three runs of N − j
normals: W[j:, j], Γ[j:, j] and Γ[j, j:], whose first is unused. So the three numbers behind an
entry of S are read in step. Only this file and its kernels know that.
"""

from dataclasses import replace

import numpy as np

from mcflow.sources.batches import normal_count
from mcflow.sources.directions import draw_directions
from mcflow.sources.modes import Modes
from mcflow.sources.noise_law import RotatedNoise
from mcflow.sources.stream import UNFITTED_NOISE, Streams
from theory.errors import Floats
from theory.results.case import Case


class Matrices:
    """B = W diag(d) + Γ diag(c) is the noise part of A. A kernel is loaded when first used."""

    def __init__(self, case: Case) -> None:
        self.case, self._means = case, Modes.of(case)
        self._normals = np.empty(normal_count(case.n), case.dtype)
        # Where the block of each mode ends. Drawn values are all different.
        sizes = case.model.layout(case.n).sizes
        self._block_ends = np.repeat(sizes.cumsum(), sizes).astype(np.intp)
        self._unpacked: Floats | None = None
        self._noise = None if case.model.law.rotation_invariant else RotatedNoise(case)

    def draw(self, realization: int) -> Modes:
        """Replaces the matrices by this realization's, and returns its modes."""
        stream = Streams(self.case, range(realization, realization + 1))
        stream.fill(self._normals[None])
        self._unpacked, self._realization, modes = None, realization, self._means.drawn(stream)
        if self._noise:
            self._unfitted = self._noise.replace_gamma(realization, self._normals)
        if self.case.model.rank > 1:
            return replace(modes, several=draw_directions(self.case, realization))
        return modes

    def unfitted_noise(self, modes: Modes) -> float:
        """The square of Z outside the span of X, with entries of variance 1."""
        if self._noise:
            return self._unfitted
        count = self.case.n * (modes.samples - np.count_nonzero(modes.singular_values))
        rows = range(self._realization, self._realization + 1)
        return (
            Streams(self.case, rows, [UNFITTED_NOISE]).chisquares(np.full(1, float(count))).item()
        )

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

        n = self.case.n
        if self._unpacked is None:
            self._unpacked = np.empty((2, n, n))
            unpack(self._normals, *self._unpacked)
        d, f, c = self.case.model.filters(modes.singular_values, time)
        weights = self._unpacked[0] * (d / np.sqrt(n))
        weights += self._unpacked[1] * (c / np.sqrt(modes.samples))
        weights += modes.spike(theta, f)
        return weights

    def weights(self, realization: int, theta: float, time: float) -> tuple[Floats, Floats]:
        """A_t and v, with no kernel, so that tests can hold the kernels to it."""
        modes, model, n = self.draw(realization), self.case.model, self.case.n
        d, f, c = model.filters(modes.singular_values, model.optimizer.checked_times(time))
        d, c = d / np.sqrt(n), c / np.sqrt(modes.samples)
        weights, normals = modes.spike(theta, f), self._normals
        for j in range(n):
            runs, normals = np.split(normals, [3 * (n - j)])
            w, below, beside = runs.reshape(3, -1).astype(float)
            w[0] *= np.sqrt(2)
            weights[j:, j] += w * d[j] + below * c[j]
            weights[j, j + 1 :] += (w * d[j:] + beside * c[j:])[1:]
        return weights, modes.teacher_columns
