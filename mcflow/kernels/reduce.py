"""Many matrices in one call, each put in tiles with its border and reduced to half-bandwidth 16."""

from typing import NamedTuple

from mcflow.kernels.assemble import BORDER, noise_row, put_row, start_row
from mcflow.kernels.band import reduce_to_band
from mcflow.kernels.jit import RealCube, RealMatrix, RealStacks, RealVector, kernel


class Workspace(NamedTuple):
    tiles: RealCube
    row: RealMatrix
    flat: RealVector  # the same memory as `row`
    owed: RealStacks
    ux: RealStacks
    scratch: RealCube


@kernel
def reduce_drawn(
    normals: RealMatrix,
    d: RealCube,
    c: RealCube,
    v: RealMatrix,
    w: RealCube,
    work: Workspace,
    wide_bands: RealCube,
) -> None:
    """B + Bᵀ for each realization and time. What all realizations share is given once."""
    times = d.shape[1]
    for m in range(len(wide_bands)):
        r, t = m // times, m % times
        own_d, own_c = d[r % len(d), t], c[r % len(c), t]
        own_v, own_w = v[r % len(v)], w[r % len(w), t]
        for index in range(work.flat.size):
            if start_row(work.flat, index, own_v, own_w):
                noise_row(normals[r], own_d, own_c, index - BORDER, work.flat[index:])
            put_row(work.tiles, work.row, index)
        reduce_to_band(work.tiles, work.owed, work.ux, work.scratch, wide_bands[m])


@kernel
def reduce_given(
    matrices: RealCube, v: RealMatrix, w: RealMatrix, work: Workspace, wide_bands: RealCube
) -> None:
    """Only the upper triangles are read."""
    for m in range(len(wide_bands)):
        for index in range(work.flat.size):
            if start_row(work.flat, index, v[m], w[m]):
                out, source = work.flat[index:], matrices[m, index - BORDER, index - BORDER :]
                for i in range(source.size):
                    out[i] = source[i]
            put_row(work.tiles, work.row, index)
        reduce_to_band(work.tiles, work.owed, work.ux, work.scratch, wide_bands[m])
