"""The arrays of some Lanczos runs, which grow with the steps. Importing this loads Numba."""

import numpy as np
from numpy.typing import NDArray

from mcflow.kernels.krylov import NEWER, OLDER, Searches, advance
from mcflow.kernels.layout import aligned, padded
from mcflow.kernels.leading import VALUES, VECTORS
from mcflow.kernels.ritz import FAILED, GOING, STATE, STEPS
from mcflow.methods.ritz import limits_for, scratch_rows, unconverged, widened
from mcflow.methods.spikes import Terms
from theory.errors import Floats
from theory.results.case import Case

Slots = NDArray[np.intp]


class Runs:
    """`count` slots, each for one run at a time, with `room` for so many steps at first."""

    def __init__(
        self, case: Case, terms: type[Terms], count: int, room: int, may_fold: bool = True
    ) -> None:
        self._case, thetas, size = case, len(case.grid), padded(case.n, case.dtype)
        self.limits = limits_for(case, terms, may_fold)
        self.work = aligned(count, 4, size, precision=case.dtype)
        self.bases = aligned(count, room, size, precision=case.dtype)
        self.searches = Searches(
            bands=np.zeros((count, 3, room + 4)),
            terms=np.zeros((count, thetas, 3)),
            found=np.zeros((count, 2, thetas, case.keep)),
            counters=np.zeros((count, 4), np.intp),
            scratch=np.zeros((count, scratch_rows(case.keep), room + 4)),
        )

    def start(self, slots: Slots, weights: Floats, v: Floats, w: Floats) -> None:
        """`weights` and `w` have a row for each slot."""
        self.work[slots, OLDER, : v.size], self.work[slots, NEWER, : v.size] = v, w
        self.searches.terms[slots], self.searches.counters[slots, STEPS] = weights, -1
        self.advance(slots)

    def advance(self, slots: Slots) -> bool:
        """Takes in the images. Returns whether all may go on with no call of `settle`."""
        return bool(advance(self.bases, self.work, self.searches, slots, self.limits))

    def settle(self, slots: Slots) -> NDArray[np.bool_]:
        """Returns which are still going, and makes room for them."""
        counters = self.searches.counters[slots]
        steps, going = counters[:, STEPS], counters[:, STATE] == GOING
        if (failed := counters[:, STATE] == FAILED).any():
            raise unconverged(steps[failed][0], self._case.n)
        if (steps[going] + 1 >= self.bases.shape[1]).any():
            self._grow(slots, steps)
        return going

    def vectors(self, slot: int) -> Floats | None:
        """Of a finished run's last θ, in columns. None if some lie outside its space."""
        steps, keep = self.searches.counters[slot, STEPS], self._case.keep
        scratch = self.searches.scratch[slot]
        if keep > steps or (scratch[VALUES, :keep] != self.searches.found[slot, 0, -1]).any():
            return None
        return (scratch[VECTORS:, :steps].copy() @ self.bases[slot, :steps])[:, : self._case.n].T

    def _grow(self, slots: Slots, steps: Slots) -> None:
        count, room, size = self.bases.shape
        room = int(1.4 * room) + 1
        bases = aligned(count, room, size, precision=self._case.dtype)
        for slot, last in zip(slots, steps, strict=True):
            bases[slot, : last + 1] = self.bases[slot, : last + 1]
        self.bases = bases
        self.searches = self.searches._replace(
            bands=widened(self.searches.bands, room + 4),
            scratch=widened(self.searches.scratch, room + 4),
        )
