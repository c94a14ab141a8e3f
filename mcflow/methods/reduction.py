"""The dense kernels in order, with their workspaces. Importing this loads or compiles them."""

import math

import numpy as np

from mcflow.kernels.assemble import BORDER, assemble
from mcflow.kernels.band import reduce_to_band
from mcflow.kernels.chase import DEPTH, chase
from mcflow.kernels.jit import aligned
from mcflow.kernels.packs import NARROW, WIDE
from mcflow.kernels.spectrum import all_eigenpairs
from mcflow.kernels.tiles import TILE
from mcflow.kernels.top import WORK_ROWS, top_eigenpair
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

    def add(self, normals: Floats, d: Floats, c: Floats, v: Floats, w: Floats) -> None:
        assemble(normals, d, c, v, w, self._tiles, self._row, self._row.ravel())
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

    def finish(self) -> Floats:
        """Entries (0, 0) and (1, 0) of each v wᵀ + w vᵀ, which are all it has in the new basis."""
        if self._count % NARROW:
            self._chase(self._count % NARROW)
        border, self._count = self._border[: self._count], 0
        return border[:, :1] * border[:, 1:] * [2, 1]

    def eigenpairs(self, which: Floats, unit: Floats, corner: Floats, keep: int) -> Floats:
        """Of unit · matrix[which] + corner: eigenvalues and overlaps, over (problem, index)."""
        size = np.maximum(unit, np.abs(corner).max(axis=1))
        divisor = np.where(size > 0, size, 1)
        scale = unit / divisor
        solver, width = (top_eigenpair, 1) if keep == 1 else (all_eigenpairs, self._n)
        out = np.empty((2, which.size, width))
        problems = which, np.where(scale > 1e-30, scale, 0), corner / divisor[:, None]
        if not (solver(self._bands, *problems, self._work, out) and np.isfinite(out).all()):
            raise ConvergenceError("the eigenvalues of a realization did not converge")
        out = np.take_along_axis(out, np.argsort(-out[:1])[..., :keep], axis=2)
        out[0] = out[0] * size[:, None] + 0.0  # the sign of a zero would depend on other lanes
        return out
