"""The dense kernels in order, with their workspaces."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mcflow.kernels.assemble import BORDER
from mcflow.kernels.chase import DEPTH, chase
from mcflow.kernels.few import few_eigenpairs
from mcflow.kernels.layout import WIDE, aligned
from mcflow.kernels.packs import REGISTER_BITS
from mcflow.kernels.reduce import Workspace, reduce_given
from mcflow.kernels.spectrum import all_eigenpairs
from mcflow.kernels.tiles import TILE
from mcflow.kernels.top import WORK_ROWS, top_eigenpair
from mcflow.methods.dense.sizes import bisects
from mcflow.methods.spikes import Terms
from theory import ConvergenceError
from theory.errors import Floats

LEADING_COORDINATES = TILE - BORDER  # which the reduction to half-bandwidth 16 leaves alone


class Reduction:
    """Takes up to `capacity` bordered matrices of size n, and then solves them for any spikes.

    `precision` is that of the work up to half-bandwidth 2. The rest is cheap, and always double.
    """

    def __init__(self, n: int, capacity: int, precision: DTypeLike = np.float64) -> None:
        def zeros(*shape: int) -> NDArray[Any]:
            return aligned(*shape, precision=precision)

        size = n + BORDER
        count = math.ceil(size / TILE)
        self._n, self._count, self._precision = n, 0, precision
        tiles, row = zeros(count * (count + 1) // 2, TILE, TILE), zeros(count, TILE)
        owed, ux = zeros(2, count, 2, TILE, TILE)
        self._workspace = Workspace(tiles, row, row.ravel(), owed, ux, zeros(4, TILE, TILE))
        self._wide_bands = np.empty((capacity, size, TILE + 1), precision)
        lanes = REGISTER_BITS // np.finfo(self._wide_bands.dtype).bits
        self._lanes = zeros(size + TILE, DEPTH, lanes)
        self._bands, self._work = np.empty((capacity, 3, size)), aligned(WORK_ROWS, n + 3, WIDE)

    def add(self, matrices: Floats, v: Floats, w: Floats) -> None:
        """Symmetric matrices of norm about 1, each with the two vectors that span its spike."""
        given = [np.require(x, self._precision, ["C", "W"]) for x in (matrices, v, w)]
        self.add_by(lambda *target: reduce_given(*given, *target), len(matrices))

    def add_for_directions(self, matrix: Floats, directions: Floats) -> None:
        """One matrix with no spike, once for each direction that its overlaps are to be with.

        Those are rows, of up to `LEADING_COORDINATES` entries before their zeros.
        """
        first, (count, length) = self._count, directions.shape
        self.add(matrix[None], *np.zeros((2, 1, self._n)))
        self._count = first + count
        self._wide_bands[first + 1 : self._count] = self._wide_bands[first]
        self._wide_bands[first : self._count, 0, BORDER : BORDER + length] = directions

    def add_by(self, reduce: Callable[[Workspace, NDArray[Any]], None], count: int) -> None:
        """Matrices that `reduce` makes in the workspace, and so need not be held."""
        reduce(self._workspace, self._wide_bands[self._count : self._count + count])
        self._count += count

    def finish(self) -> None:
        """The matrices added can now be solved, and the next ones take their place."""
        chase(self._wide_bands[: self._count], self._lanes, self._bands)
        self._count = 0

    def eigenpairs(self, which: np.ndarray, terms: Terms, keep: int) -> Floats:
        """Of the matrices `which` with their spikes: values and overlaps, over (problem, index)."""
        # In the new basis v wᵀ + w vᵀ has only entries (0, 0) and (1, 0).
        bands = self._bands
        corner = (terms.cross * bands[which, 2, 0])[:, None] * bands[which, 1:, 1] * [2, 1]
        corner[:, 0] += terms.square

        def solved(solver: Callable[..., None], chosen: Any = slice(None)) -> Floats:
            out = np.empty((2, which[chosen].size, keep))
            solver(bands, which[chosen], terms.noise[chosen], corner[chosen], self._work, out)
            return out

        if bisects(self._n, keep):
            out = solved(few_eigenpairs)
            if (close := ~np.isfinite(out[1]).all(axis=1)).any():
                out[:, close] = solved(all_eigenpairs, close)
        else:
            out = solved(top_eigenpair if keep == 1 else all_eigenpairs)
        if not np.isfinite(out).all():
            raise ConvergenceError("the eigenvalues of a realization did not converge")
        out[0] = terms.observed(out[0])
        return out
