"""Uniformly random frames (sets of orthonormal vectors), and coordinates along them.

Gram–Schmidt turns the rows of a Gaussian matrix G into a frame Q. So G = L Q, where L is lower
triangular with a positive diagonal. In that frame, the rows of another matrix Z have the
coordinates Q Zᵀ. Two kernels find these without forming Q. Both cut the matrices into zero-padded
16 × 16 tiles. A row of tiles is called a strip.
"""

import numpy as np

from mcflow.kernels.dense.band import clear, factor_panel
from mcflow.kernels.jit import Cube, Matrix, Stacks, Vector, inner, kernel
from mcflow.kernels.vectors.packs import wide
from mcflow.kernels.vectors.passes import dot
from mcflow.kernels.vectors.tiles import TILE, add_product, add_transposed


@kernel
def orthonormalize(normals: Cube) -> None:
    """Orthonormalizes the few rows of each matrix in place, by two passes of Gram–Schmidt."""
    for m in range(len(normals)):
        rows = normals[m]
        for a in range(len(rows)):
            for step in range(2 * a):
                along = dot(rows[a], rows[step % a], rows.shape[1])
                for i in range(rows.shape[1]):
                    rows[a, i] -= along * rows[step % a, i]
            length = np.sqrt(dot(rows[a], rows[a], rows.shape[1]))
            for i in range(rows.shape[1]):
                rows[a, i] /= length


@inner
def _to_tiles(matrix: Matrix, tiles: Stacks, first: int) -> None:
    """Copies the matrix into `tiles` from tile column `first` on, and pads it with zeros."""
    rows, columns = matrix.shape
    for i in range(rows + -rows % TILE):
        for j in range(-(-columns // TILE)):
            target = tiles[i // TILE, first + j, i % TILE]
            source = matrix[min(i, rows - 1), TILE * j : columns * (i < rows)]
            if source.size >= TILE:
                for c in range(TILE):
                    target[c] = source[c]
            else:
                for c in range(TILE):
                    target[c] = source[c] if c < source.size else 0.0


@inner
def _reflect(strip: Cube, u: Cube, panel: Cube, x: Matrix) -> None:
    """Applies the block Householder reflection I + U Vᵀ to `strip` from the right.

    `u` holds U, `panel` holds Vᵀ, and `x` is scratch.
    """
    clear(x)
    for i in range(len(strip)):
        add_product(x, strip[i], u[i])
    for i in range(len(strip)):
        add_product(strip[i], x, panel[i])


@inner
def _triangulate(tiles: Stacks, panels: int, u: Stacks, scratch: Cube, signs: Vector) -> None:
    """Makes the first `panels` strips lower triangular, by Householder reflections from the right.

    The later strips are reflected too. `signs` gets the signs of the triangle's diagonal. To reuse
    the cache, each pass over a strip applies the reflections found from len(u) earlier strips.
    """
    lower, t, x = scratch[0], scratch[1], scratch[2]
    for first in range(0, panels, len(u)):
        stop = min(first + len(u), panels)
        for s in range(first, len(tiles)):
            for j in range(first, min(s, stop)):
                _reflect(tiles[s, j:], u[j - first], tiles[j, j:], x)
            if s < stop:
                panel, own = tiles[s, s:], u[s - first]
                factor_panel(panel, lower, t, x)
                for r in range(TILE):
                    signs[TILE * s + r] = np.copysign(1.0, lower[r, r])
                    wide(t)[r] = -wide(t)[r]
                for i in range(len(panel)):
                    clear(own[i])
                    add_transposed(own[i], panel[i], t)


@kernel
def coordinates_by_reflections(
    normals: Cube, z: Cube, tiles: Stacks, u: Stacks, scratch: Cube, signs: Vector, out: Cube
) -> None:
    """Sets out[m] to Q Zᵀ, where Z is z[m] and Q is the orthonormalized rows of normals[m].

    Z is stacked below the normals, so the reflections that triangulate them also act on Z.
    """
    count, others = out.shape[1:]
    panels = -(-count // TILE)
    for m in range(len(out)):
        _to_tiles(normals[m], tiles, 0)
        _to_tiles(z[m], tiles[panels:], 0)
        _triangulate(tiles, panels, u, scratch, signs)
        for first in range(0, others, TILE):
            strip = tiles[panels + first // TILE]
            for k in range(count):
                tile, row, sign = strip[k // TILE], out[m, k, first:], signs[k]
                for r in range(min(TILE, row.size)):
                    row[r] = sign * tile[r, k % TILE]


@inner
def _eliminate(strip: Cube, rows: int, inverse: Matrix, copy: Matrix) -> None:
    """Left-multiplies `strip` by L⁻¹, where L is the Cholesky factor of strip[0][:rows, :rows]."""
    head = strip[0]
    clear(inverse)
    for k in range(rows):
        inverse[k, k] = 1.0
        for r in range(k):
            factor = head[r, k]
            wide(head)[k] -= factor * wide(head)[r]
            wide(inverse)[k] -= factor * wide(inverse)[r]
        scale = 1 / np.sqrt(head[k, k])
        wide(head)[k] *= scale
        wide(inverse)[k] *= scale
    for i in range(1, len(strip)):
        for r in range(TILE):
            wide(copy)[r], wide(strip)[i, r] = wide(strip)[i, r], 0.0
        add_product(strip[i], inverse, copy)


@kernel
def coordinates_by_cholesky(grams: Cube, tiles: Stacks, scratch: Cube, products: Cube) -> None:
    """Replaces each G Zᵀ in `products` by Q Zᵀ, where Q is the orthonormalized rows of G.

    `grams` holds each G Gᵀ. Working from its Cholesky factor squares G's condition number.
    """
    count, others = products.shape[1:]
    panels, negated = len(tiles), scratch[0]
    for m in range(len(products)):
        _to_tiles(grams[m], tiles, 0)
        _to_tiles(products[m], tiles, panels)
        for s in range(panels):
            for j in range(s):
                for r in range(TILE):
                    wide(negated)[r] = -wide(tiles)[j, s, r]
                for i in range(s, tiles.shape[1]):
                    add_transposed(tiles[s, i], negated, tiles[j, i])
            _eliminate(tiles[s, s:], min(TILE, count - TILE * s), scratch[1], scratch[2])
        for k in range(count):
            for first in range(0, others, TILE):
                source = tiles[k // TILE, panels + first // TILE, k % TILE]
                row = products[m, k, first:]
                for c in range(min(TILE, row.size)):
                    row[c] = source[c]
