"""B + Bᵀ at a few times, each as a packed triangle that is filled straight from the stream."""

import numpy as np

from mcflow.kernels.layout import aligned, narrow_lanes, padded
from mcflow.kernels.packed import fill
from mcflow.sources.modes import Modes, Moments
from mcflow.sources.stream import Streams
from theory.errors import Floats
from theory.results.case import Case


class Triangles:
    def __init__(self, case: Case, times: Floats) -> None:
        self._case, self._times, self._means = case, times, Modes.of(case)
        self._lanes, size = narrow_lanes(case.dtype), padded(case.n, case.dtype)
        self.matrices = aligned(times.size, size * (size + self._lanes) // 2, precision=case.dtype)
        self._runs, self._moments = np.empty(3 * case.n, case.dtype), self._means.moments(times)

    def draw(self, realization: int) -> tuple[Floats, Moments]:
        """Replaces the matrices by this realization's, and returns its teacher and moments."""
        modes = self._fill(realization, self._moments)
        if modes is self._means:
            return modes.teacher, self._moments
        moments = modes.moments(self._times)
        if self._case.model.spectrum.drawn:  # its filters come after its matrices in the stream
            self._fill(realization, moments)
        return modes.teacher, moments

    def _fill(self, realization: int, moments: Moments) -> Modes:
        stream = Streams(self._case, range(realization, realization + 1))
        fill(self.matrices, self._runs, stream.states[0], moments.d, moments.c, self._lanes)
        return self._means.drawn(stream)
