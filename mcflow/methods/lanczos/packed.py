"""Few times: each S_t is formed, as half a matrix, and W and Γ are never held."""

from functools import partial

import numpy as np

from mcflow.kernels.krylov import IMAGE, VECTOR
from mcflow.kernels.layout import aligned
from mcflow.kernels.packed import advance_alone, multiply
from mcflow.methods.lanczos.products import Each, column_parts
from mcflow.methods.lanczos.runs import Runs
from mcflow.methods.lanczos.sizes import room_for
from mcflow.methods.spikes import SumTerms
from mcflow.sources.triangles import Triangles
from theory.errors import Floats
from theory.results.case import Case

_SLOT = np.zeros(1, np.intp)


class PackedMatrices:
    def __init__(self, case: Case, columns: slice, each: Each, threads: int) -> None:
        self._theta, self._each = case.theta[:, columns], each
        self._triangles = Triangles(case, case.times[columns])
        self._runs = Runs(case, SumTerms, 1, room_for(case))
        size = self._runs.work.shape[2]
        self._firsts, self._stops = zip(*column_parts(size, 2000), strict=True)
        self._sums = aligned(len(self._firsts), size, precision=case.dtype)

    def solve(self, realization: int, out: Floats) -> None:
        """`out` is over (2, theta, time, index)."""
        v, (_, _, w, noise, spike) = self._triangles.draw(realization)
        terms = SumTerms.of(noise, self._theta * spike)
        for j, matrix in enumerate(self._triangles.matrices):
            self._runs.start(_SLOT, terms.weights[:, j], v, w[j])
            self._advance(matrix)
            while self._runs.settle(_SLOT)[0]:
                self._advance(matrix)
            out[:, :, j] = self._runs.searches.found[0]
        out[0] = terms.observed(out[0])

    def _advance(self, matrix: Floats) -> None:
        runs = self._runs
        if len(self._sums) == 1:
            advance_alone(matrix, runs.bases, runs.work, runs.searches, runs.limits)
            return
        part, going = partial(multiply, matrix, runs.work[0, VECTOR]), True
        while going:
            list(self._each(part, self._sums, self._firsts, self._stops))
            self._sums.sum(axis=0, out=runs.work[0, IMAGE])
            going = runs.advance(_SLOT)
