"""Between vectors in rows, and vectors side by side in the lanes of packs."""

from mcflow.kernels.jit import Indices, RealCube, RealStacks, kernel


@kernel
def to_lanes(vectors: RealCube, rows: Indices, which: int, out: RealCube) -> None:
    """From vectors[rows, which] to `out`, which is over (pack, mode, lane)."""
    _, n, lanes = out.shape
    for first in range(0, rows.size, lanes):
        own, pack = rows[first : first + lanes], out[first // lanes]
        for i in range(n):
            for lane in range(own.size):
                pack[i, lane] = vectors[own[lane], which, i]


@kernel
def from_lanes(parts: RealStacks, rows: Indices, which: int, vectors: RealCube) -> None:
    """The reverse, for the sum of `parts`, which are left as zeros."""
    count, _, n, lanes = parts.shape
    for first in range(0, rows.size, lanes):
        own, summed = rows[first : first + lanes], parts[0, first // lanes]
        for part in range(1, count):
            pack = parts[part, first // lanes]
            for i in range(n):
                for lane in range(lanes):
                    summed[i, lane] += pack[i, lane]
                    pack[i, lane] = 0
        for i in range(n):
            for lane in range(own.size):
                vectors[own[lane], which, i] = summed[i, lane]
            for lane in range(lanes):
                summed[i, lane] = 0
