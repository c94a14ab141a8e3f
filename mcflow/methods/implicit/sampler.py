"""The state of the implicit kernel, which grows with the steps. Importing this loads the kernel."""

import numpy as np

from mcflow.kernels.implicit import NEWER, OLDER, VECTORS, advance
from mcflow.kernels.layout import aligned
from mcflow.methods.ritz import BREAKDOWN, Search
from theory.errors import Floats


class Sampler:
    """`variances` are those of entries between blocks; v and w are along one axis in each block."""

    def __init__(
        self, rng: np.random.Generator, variances: Floats, sizes: np.ndarray, v: Floats, w: Floats
    ) -> None:
        self._rng, self._largest = rng, int(sizes.sum())
        self.spreads = np.sqrt([variances, 2 * variances])
        self.unseen = sizes - 1.0
        self._sizes = np.sign(np.arange(sizes.size + 1))
        self._known, self._vectors = np.zeros((0, 0, 0)), np.zeros((sizes.size + 1, VECTORS, 1))
        self._vectors[1:, OLDER, 0], self._vectors[1:, NEWER, 0] = v, w

    def run(self, search: Search) -> None:
        while not search.finished:
            self._make_room(search.next_check)
            state = self._known, self._vectors, self._sizes, search.bands
            until = search.steps, search.next_check, BREAKDOWN
            search.steps = advance(self._rng, self.spreads, self.unseen, *state, *until)
            older, newer = self._vectors[:, OLDER], self._vectors[:, NEWER]
            if search.next_check == 1 and (strength := search.fold_in_spike()) is not None:
                newer += strength * older
                older[:] = 0
            used = np.arange(older.shape[1]) < self._sizes[:, None]
            residuals = np.sqrt([np.sum(older[used] ** 2), np.sum(newer[used] ** 2)])
            search.check(residuals, search.steps < search.next_check or search.steps == search.n)

    def _make_room(self, steps: int) -> None:
        groups, old = len(self._sizes), self._known.shape[1]
        need = min((groups - 2) * max(steps, 24), self._largest) + groups + 24
        if need <= old:
            return
        # An odd number of cache lines, so that the rows of a pass do not share cache sets.
        side = 16 * (max(need, int(1.3 * old)) // 16) + 24
        known, vectors = aligned(groups, side, side), aligned(groups, VECTORS, side)
        known[: len(self._known), :old, :old] = self._known
        vectors[..., : self._vectors.shape[2]] = self._vectors
        self._known, self._vectors = known, vectors
