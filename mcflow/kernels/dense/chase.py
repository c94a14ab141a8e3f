"""Reduction from half-bandwidth 16 to 2 by bulge chasing, with a matrix in each SIMD lane.

The matrix's first rows are its border, which holds the extra vectors that `band` put there. The
last two border rows are kept as coordinates 0 and 1, and the earlier ones are dropped. The
reduction is an orthogonal similarity that fixes coordinates 0 and 1, so the two kept vectors end up
in the span of coordinates 2 and 3. The same reflections are applied to the directions on which the
eigenvectors will be projected.

Sweep j clears column j. Its reflection makes a bulge below the band. The next reflection clears the
bulge's first column, and so on to the end. Later sweeps clear the rest of each bulge.
"""

from typing import Any

from numba import uintp

from mcflow.kernels.dense.band import negligible
from mcflow.kernels.jit import Cube, RealCube, inner, kernel
from mcflow.kernels.vectors.packs import (
    REGISTER_BITS,
    Packs,
    copysign,
    local,
    registers,
    sqrt,
    where,
)
from mcflow.kernels.vectors.tiles import TILE
from mcflow.kernels.vectors.unrolled import unrolled

BORDER = 2  # how many rows of the border the results keep
DEPTH = 2 * TILE  # the length of a stored column: the band, and room for the bulges
_LENGTH = TILE - 1  # the length of a Householder vector
# This many sweeps run together to share the cache. Each stays one step behind the previous sweep.
_SWEEPS_AT_ONCE = 16


def _dot(x: list[Any], y: list[Any]) -> Any:
    """Returns x · y. It uses three independent partial sums, to hide the latency of additions."""
    sums = [x[i] * y[i] for i in range(3)]
    for i in range(3, _LENGTH):
        sums[i % 3] += x[i] * y[i]
    return sums[0] + sums[1] + sums[2]


def _reflection(stride: int) -> Any:
    @unrolled
    def reflect(entries: Packs, mirror: Packs, tau: Any) -> None:
        places, u = range(0, _LENGTH * stride, stride), [mirror[i] for i in range(_LENGTH)]
        dot = _dot([entries[at] for at in places], u) * tau
        if REGISTER_BITS < 512:  # only AVX-512 has registers for both vectors
            entries.forget()
        for i, at in enumerate(places):
            entries[at] -= dot * u[i]

    return reflect


_reflect_column, _reflect_row = _reflection(1), _reflection(DEPTH - 1)


@unrolled
def _reflect_both_ways(block: Packs, mirror: Packs, tau: Any, half_tau: Any) -> None:
    places = [(r, c, c * DEPTH + r - c) for c in range(_LENGTH) for r in range(c, _LENGTH)]
    u = [mirror[i] for i in range(_LENGTH)]
    p = [block[i * DEPTH] * u[i] for i in range(_LENGTH)]
    # Go diagonal by diagonal, so that consecutive terms add to different entries of p.
    for r, c, at in sorted(places, key=lambda place: place[0] - place[1])[_LENGTH:]:
        entry = block[at]
        p[r], p[c] = p[r] + entry * u[c], p[c] + entry * u[r]
    p = [x * tau for x in p]
    dot = _dot(p, u) * half_tau
    p = [x - dot * y for x, y in zip(p, u, strict=True)]
    block.forget()
    for r, c, at in places:
        block[at] = block[at] - u[r] * p[c] - p[r] * u[c]


@inner
def _step(band: Packs, carried: Packs, column: int, first: int, size: int) -> None:
    """Zeroes `column` below row `first`, by a reflection of the coordinates first:first + 15.

    Entry (r, c) is band[c · DEPTH + r − c]. The vectors in `carried` are reflected too. They lie
    end to end, with `size` + 16 entries each.
    """
    u, target = local(band, _LENGTH), band[uintp(column * (DEPTH - 1) + first) :]
    square = 0.0
    for i in range(_LENGTH):
        u[i], target[i] = target[i], 0.0
        square += u[i] * u[i]
    target[0] = -copysign(sqrt(square), u[0])
    tau = where(square > negligible(band), 1 / (square - u[0] * target[0]), 0.0)
    u[0] -= target[0]
    for c in range(column + 1, first):
        _reflect_column(band[uintp(c * (DEPTH - 1) + first) :], u, tau)
    _reflect_both_ways(band[uintp(first * DEPTH) :], u, tau, 0.5 * tau)
    for r in range(_LENGTH, min(_LENGTH + TILE, size - first)):
        _reflect_row(band[uintp(first * DEPTH + r) :], u, tau)
    for start in range(first, len(carried), size + TILE):
        _reflect_column(carried[uintp(start) :], u, tau)


@kernel
def chase(
    wide_bands: RealCube, probes: RealCube, lanes: RealCube, rows: RealCube, bands: Cube
) -> None:
    """Reduces each wide_bands[m] to half-bandwidth 2, with entry (c + k, c) in bands[m, k, c].

    The result keeps only the border's last two rows. The rows of bands[m, 3:] get the directions in
    the new basis: first the `probes`, and then as many border vectors as fit, in order. `lanes` and
    `rows` are scratch, and must be 16 columns longer than the result.
    """
    band, carried, size, width = registers(lanes), registers(rows), bands.shape[2], lanes.shape[2]
    skipped, probed = wide_bands.shape[1] - size, probes.shape[1]
    for start in range(0, len(wide_bands), width):
        filled = min(width, len(wide_bands) - start)
        for c in range(len(lanes)):
            for k in range(DEPTH):
                band[c * DEPTH + k] = 0.0
            for lane in range(filled if c < size else 0):
                for k in range(TILE + 1):
                    lanes[c, k, lane] = wide_bands[start + lane, skipped + c, k]
        for i in range(len(carried)):
            carried[i] = 0.0
        for lane in range(filled):
            for a in range(probed):
                for c in range(BORDER, size):
                    rows[a, c, lane] = probes[start + lane, a, skipped + c]
            for a in range(len(rows) - probed):
                for c in range(BORDER, TILE + 1 + a - skipped):
                    rows[probed + a, c, lane] = wide_bands[start + lane, a, skipped + c - a]
        for leader in range(0, size - 3, _SWEEPS_AT_ONCE):
            for wave in range((size - leader) // TILE + _SWEEPS_AT_ONCE + 1):
                for lag in range(min(wave + 1, _SWEEPS_AT_ONCE)):
                    sweep, step = leader + lag, wave - lag
                    first = sweep + 2 + step * TILE
                    if first < size - 1:
                        _step(band, carried, first - TILE if step else sweep, first, size)
        for c in range(size):
            for lane in range(filled):
                for k in range(3):
                    bands[start + lane, k, c] = lanes[c, k, lane]
                for a in range(len(rows)):
                    bands[start + lane, 3 + a, c] = rows[a, c, lane]
