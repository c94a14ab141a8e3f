"""The dense kernels in order, with their workspaces. Importing this loads or compiles them."""

import math
from collections.abc import Callable

import numpy as np

from mcflow.kernels.assemble import BORDER
from mcflow.kernels.band import reduce_to_band
from mcflow.kernels.chase import DEPTH, chase
from mcflow.kernels.layout import NARROW, WIDE, aligned
from mcflow.kernels.spectrum import all_eigenpairs
from mcflow.kernels.tiles import TILE
from mcflow.kernels.top import WORK_ROWS, top_eigenpair
from mcflow.methods.spikes import Terms
from theory import ConvergenceError
from theory.errors import Floats


class Reduction:
    """Takes up to `capacity` bordered matrices of size n, and then solves them for any spikes."""

    def __init__(self, n: int, capacity: int) -> None:
        count = math.ceil((n + BORDER) / TILE)
        self._n, self._count = n, 0
        self._tiles, self._row = aligned(count * (count + 1) // 2, TILE, TILE), aligned(count, TILE)
        self._scratch = *aligned(2, count, 2, TILE, TILE), aligned(4, TILE, TILE)
        self._lanes = aligned((count + 1) * TILE, DEPTH, NARROW)
        self._work = aligned(WORK_ROWS, n + 3, WIDE)
        self._bands, self._border = np.empty((capacity, 3, n)), np.empty((capacity, 3))

    def add(self, tile: Callable[[Floats, Floats, Floats], None]) -> None:
        """`tile` fills the tiles, and is given a row of scratch in two shapes."""
        tile(self._tiles, self._row, self._row.ravel())
        reduce_to_band(self._tiles, *self._scratch, self._lanes, self._count % NARROW)
        self._count += 1
        if self._count % NARROW == 0:
            self._chase(NARROW)

    def _chase(self, filled: int) -> None:
        chase(self._lanes, self._n + BORDER)
        rows, lanes = slice(self._count - filled, self._count), self._lanes[..., :filled]
        self._bands[rows] = lanes[BORDER : BORDER + self._n, :3].T
        self._border[rows] = lanes[[0, 1, 1], [2, 1, 2]].T
        self._lanes[:] = 0

    def finish(self) -> None:
        if self._count % NARROW:
            self._chase(self._count % NARROW)
        self._count = 0

    def eigenpairs(self, which: np.ndarray, terms: Terms, keep: int) -> Floats:
        """Of the matrices `which` with their spikes: values and overlaps, over (problem, index)."""
        # In the new basis v wᵀ + w vᵀ has only entries (0, 0) and (1, 0).
        border = self._border[which]
        corner = terms.cross[:, None] * border[:, :1] * border[:, 1:] * [2, 1]
        corner[:, 0] += terms.square
        solver, width = (top_eigenpair, 1) if keep == 1 else (all_eigenpairs, self._n)
        out = np.empty((2, which.size, width))
        converged = solver(self._bands, which, terms.noise, corner, self._work, out)
        if not (converged and np.isfinite(out).all()):
            raise ConvergenceError("the eigenvalues of a realization did not converge")
        out = np.take_along_axis(out, np.argsort(-out[:1])[..., :keep], axis=2)
        out[0] = terms.observed(out[0])
        return out
