"""Householder reflections of 16 long rows: panel · Q = (L, 0, …, 0), with L lower triangular.

Q = I − V T Vᵀ. The panel is overwritten by Vᵀ. Entries are of order 1 at most.
"""

from typing import Any

import numpy as np
from numba import types

from mcflow.kernels.jit import RealCube, RealMatrix, inner
from mcflow.kernels.packs import REGISTER_BITS, intrinsic, local, total, wide
from mcflow.kernels.tiles import TILE

# A vector whose squared length is below this counts as zero, before it can underflow.
NEGLIGIBLE = 1e-60
_NEGLIGIBLE_BY_BITS = {64: NEGLIGIBLE, 32: 1e-30}
_ROWS_AT_ONCE = 8 if REGISTER_BITS == 512 else 2  # whose sums stay in registers


@intrinsic
def negligible(_: Any, packs: Any) -> Any:
    """`NEGLIGIBLE` for the precision of an array of packs."""
    value = _NEGLIGIBLE_BY_BITS[packs.dtype.element.bitwidth]
    return types.float64(packs), lambda context, *_: context.get_constant(types.float64, value)


@inner
def factor_panel(panel: RealCube, lower: RealMatrix, t: RealMatrix, scratch: RealMatrix) -> None:
    rows, head, dots = wide(panel), panel[0], scratch[0]
    sums = local(rows, _ROWS_AT_ONCE)
    for k in range(TILE):
        for first in range(0, TILE, _ROWS_AT_ONCE):
            for r in range(_ROWS_AT_ONCE):
                sums[r] = 0.0
            for i in range(len(rows)):
                own = rows[i, k]
                for r in range(_ROWS_AT_ONCE):
                    sums[r] += rows[i, first + r] * own
            for r in range(_ROWS_AT_ONCE):
                dots[first + r] = total(sums[r])

        square, pivot = dots[k], head[k, k]
        length = -np.copysign(np.sqrt(square), pivot)
        tau = 1 / (square - pivot * length) if square > negligible(rows) else 0.0
        for r in range(TILE):
            dots[r] = tau * (dots[r] - length * head[r, k])
        head[k, k] -= length
        for i in range(len(rows)):
            own = rows[i, k]
            for r in range(k + 1, TILE):
                rows[i, r] -= dots[r] * own

        # Column k is finished. It moves out, so that whole rows can go on being used.
        lower[k, k], t[k, k] = length, tau
        for r in range(k + 1, TILE):
            lower[r, k], head[r, k], t[r, k] = head[r, k], 0.0, 0.0
        for r in range(k):
            t[r, k] = 0.0
            for m in range(r, k):
                t[r, k] -= t[r, m] * dots[m]
