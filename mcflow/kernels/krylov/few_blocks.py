"""Band Lanczos on a symmetric Gaussian matrix S, whose entries are drawn only when they are needed.

Lanczos needs only products with S, and the part of S that no product has touched is still Gaussian.
So each product, called the vector's image, can be drawn on demand at a cost independent of N.

The N indices of S form a few blocks, and an entry's variance depends only on its two blocks.
Vectors are stored as coordinates in a small orthonormal basis. It spans the starting vectors and
the images drawn so far, less the finished Lanczos vectors. The basis is split into groups:

- Group 0, the core, holds the directions whose images have been drawn.
- Group p + 1 holds the directions in block p that have appeared only as parts of images.

`known[g]` is the submatrix of S between group g and the core. The rest of S is not yet drawn and is
independent of `known`, so rotating a group's basis does not change its distribution. Each step:

1. Reflects each group's basis, so that the next Lanczos vector q has one nonzero entry in it.
2. Moves those directions to the core, and draws their images. An image adds one new direction to
   each block. The squared coordinate along that direction is a scaled χ² variable, which is the
   only draw that depends on N.
3. Reflects q onto one axis of the core and drops it, so later vectors are orthogonal to q.

Each reflection is a low-rank update of `known`. The updates are kept in the vectors _LEFT and
_RIGHT until the next step multiplies by `known`, so that a step passes over `known` only once.
"""

from typing import NamedTuple

import numpy as np

from mcflow.kernels.dense.band import NEGLIGIBLE
from mcflow.kernels.jit import (
    Cube,
    Indices,
    Matrix,
    Stacks,
    Vector,
    WordMatrix,
    Words,
    inner,
    kernel,
)
from mcflow.kernels.krylov.ritz import (
    FAILED,
    GOING,
    NEXT_CHECK,
    STATE,
    STEPS,
    Limits,
    Search,
    begin,
    check,
    fold_in_spike,
)
from mcflow.kernels.layout import NARROW
from mcflow.kernels.random.generator import chisquare, fill_normals, normal
from mcflow.kernels.vectors.packs import local, narrow_vector, total
from mcflow.kernels.vectors.passes import dot

ROWS = 4  # how many rows of `known` are taken at once, so that they share the loads of the vectors
_HELD = 4 * ROWS

# Row numbers in each group's array of vectors. OLDER and NEWER are the residuals that become the
# next two Lanczos vectors. _PROBE is an extra vector on which the eigenvectors may be projected.
OLDER, NEWER, _Q, _IMAGE, _LEFT, _RIGHT, _BACK, _PROBE, VECTORS = 0, 1, 2, 3, 4, 6, 8, 9, 10


class Samples(NamedTuple):
    """The matrices to sample. Matrix i is for training time number i % len(spreads)."""

    states: WordMatrix
    # spreads[time, 0, p, q] is the standard deviation of an entry between blocks p and q, and
    # spreads[time, 1, p, p] is that of a diagonal entry. A negative value means the entries are 0.
    spreads: Stacks
    unseen: Vector  # each block's dimension, less the one direction that the starting vectors use
    starts: Cube  # the two starting vectors and the probe, indexed by (matrix, vector, block)
    terms: Cube
    found: Stacks


class Space(NamedTuple):
    """The state of the run on one matrix. counters[STEPS] is negative if no run is active."""

    known: Cube
    vectors: Cube
    sizes: Indices
    unseen: Vector
    asked: Indices
    bands: Matrix
    counters: Indices
    scratch: Matrix


@inner
def _add(target: Vector, factor: float, source: Vector, size: int) -> None:
    for i in range(size):
        target[i] += factor * source[i]


@inner
def _clear(vector: Vector, start: int, stop: int) -> None:
    for i in range(start, stop):
        vector[i] = 0


@inner
def _product(vectors: Cube, sizes: Indices, one: int, other: int) -> float:
    result = 0.0
    for g in range(len(sizes)):
        result += dot(vectors[g, one], vectors[g, other], sizes[g])
    return result


@inner
def _settle_and_multiply(known: Matrix, own: Matrix, size: int, core: Matrix, width: int) -> None:
    """Applies the deferred low-rank updates to one group's `known`, and multiplies by the result.

    It sets own[_IMAGE] = known · core[_Q] and own[_BACK] = knownᵀ · own[_Q]. `core` holds the
    core's vectors, of length `width`. `own` holds the group's vectors, of length `size`. Only its
    rows _BACK and _RIGHT have the length `width`.
    """
    for k in (_LEFT, _LEFT + 1, _Q):
        _clear(own[k], size, size + ROWS)
    for vector in (own[_RIGHT], own[_RIGHT + 1], core[_Q]):
        _clear(vector, width, width + NARROW)
    _clear(own[_BACK], 0, width + 2 * NARROW)
    first, second = narrow_vector(own[_RIGHT]), narrow_vector(own[_RIGHT + 1])
    q, back = narrow_vector(core[_Q]), narrow_vector(own[_BACK])
    held = local(q, _HELD)
    for top in range(0, size, ROWS):
        for r in range(ROWS):
            held[4 * r], held[4 * r + 1] = own[_LEFT, top + r], own[_LEFT + 1, top + r]
            held[4 * r + 2], held[4 * r + 3] = own[_Q, top + r], 0.0
        for j in range((width + NARROW - 1) // NARROW):
            a, b, x, summed = first[j], second[j], q[j], back[j]
            for r in range(ROWS):
                row = narrow_vector(known[top + r])
                row[j] = entry = row[j] - held[4 * r] * a - held[4 * r + 1] * b
                summed += entry * held[4 * r + 2]
                held[4 * r + 3] += entry * x
            back[j] = summed
        for r in range(ROWS):
            own[_IMAGE, top + r] = total(held[4 * r + 3])


@inner
def _reflector(q: Vector, size: int, u: Vector) -> tuple[float, float]:
    """Fills `u` and returns (ρ, τ), so that the reflection I − τ u uᵀ maps q to (0, …, 0, ρ)."""
    square = dot(q, q, size)
    length = -np.copysign(np.sqrt(square), q[size - 1])
    for i in range(size):
        u[i] = q[i]
    u[size - 1] -= length
    return length, 1 / (square - length * q[size - 1])


@inner
def _move_to_core(known: Cube, vectors: Cube, sizes: Indices, g: int, width: int) -> None:
    """Reflects the Lanczos vector's part in group g onto one axis, which then joins the core.

    The core is group 0. `width` is its size before this Lanczos step.
    """
    own, core, last, new = vectors[g], vectors[0], sizes[g] - 1, sizes[0]
    u, change, back = own[_LEFT], own[_RIGHT], own[_BACK]
    length, tau = _reflector(own[_Q], last + 1, u)
    for k in (NEWER, _IMAGE, _PROBE):
        _add(own[k], -tau * dot(u, own[k], last + 1), u, last + 1)
        core[k, new] = own[k, last]
    for j in range(width):
        change[j] = tau * (back[j] - length * known[g, last, j])
        known[0, new, j] = known[0, j, new] = back[j] / length
    _add(core[_IMAGE], 1.0, back, width)
    core[_Q, new] = length
    sizes[g], sizes[0] = last, new + 1


@inner
def _draw_image(
    rng: Words,
    known: Cube,
    vectors: Cube,
    sizes: Indices,
    new: int,
    spread: Vector,
    unseen: Vector,
) -> None:
    """Draws the image of the core's basis vector `new`, except for its coordinates in the core."""
    weight = vectors[0, _Q, new]
    for p in range(len(spread)):
        own, size = vectors[p + 1], sizes[p + 1]
        if spread[p] < 0:
            for i in range(size):
                known[p + 1, i, new] = 0.0
            continue
        fill_normals(rng, own[_BACK, :size])
        for i in range(size):
            known[p + 1, i, new] = entry = spread[p] * own[_BACK, i]
            own[_IMAGE, i] += weight * entry
        if unseen[p] > 0:
            _clear(known[p + 1, size], 0, new)
            known[p + 1, size, new] = entry = spread[p] * np.sqrt(chisquare(rng, unseen[p]))
            own[_IMAGE, size], own[NEWER, size], own[_LEFT, size] = weight * entry, 0.0, 0.0
            own[_PROBE, size] = 0.0
            sizes[p + 1], unseen[p] = size + 1, unseen[p] - 1


@inner
def _remove_from_core(known: Cube, vectors: Cube, sizes: Indices) -> None:
    """Reflects the Lanczos vector q onto the core's last axis, and drops that axis.

    vectors[g, _IMAGE] must hold group g's part of S q.
    """
    core, size = vectors[0], sizes[0]
    u, p, last = core[_RIGHT + 1], core[_LEFT + 1], size - 1
    length, tau = _reflector(core[_Q], size, u)
    for g in range(len(sizes)):
        own = vectors[g]
        for i in range(sizes[g]):
            entry = known[g, i, last] - (own[_LEFT, i] * own[_RIGHT, last] if g else 0.0)
            own[_LEFT + 1, i] = tau * (own[_IMAGE, i] - length * entry)
        for j in range(size):
            own[_RIGHT + 1, j] = u[j]
    _add(p, -0.5 * tau * dot(p, u, size), u, size)
    for j in range(size):
        core[_LEFT, j], core[_RIGHT, j] = u[j], p[j]
    for k in (NEWER, _IMAGE, _PROBE):
        _add(core[k], -tau * dot(u, core[k], size), u, size)
    sizes[0] = last


@inner
def _choose(vectors: Cube, sizes: Indices, bands: Matrix, step: int, spent: float) -> bool:
    """Sets the next Lanczos vector q, and projects q out of the newer residual.

    q is the older residual, normalized. A residual of length at most `spent` counts as zero. If the
    older one is zero, q comes from the newer one. Returns False if both are zero.
    """
    older = np.sqrt(_product(vectors, sizes, OLDER, OLDER))
    source = OLDER if older > spent else NEWER
    length = np.sqrt(_product(vectors, sizes, source, source))
    if length <= spent:
        return False
    for g in range(len(sizes)):
        for i in range(sizes[g]):
            vectors[g, _Q, i] = vectors[g, source, i] / length
    coupling = _product(vectors, sizes, NEWER, _Q)
    for g in range(len(sizes)):
        _add(vectors[g, NEWER], -coupling, vectors[g, _Q], sizes[g])
    bands[2, step], bands[1, step + 1] = length if source == OLDER else 0.0, coupling
    return True


@inner
def _advance(
    rng: Words,
    spreads: Cube,
    space: Space,
    step: int,
    stop: int,
    spent: float,
) -> int:
    """Takes Lanczos steps from number `step` to `stop`, and returns the step number reached.

    It ends early if both residuals have a length of at most `spent`.
    """
    known, vectors, sizes, unseen, asked, bands, _, _ = space
    core = vectors[0]
    while step < stop and _choose(vectors, sizes, bands, step, spent):
        width = sizes[0]
        for g in range(len(sizes)):
            _settle_and_multiply(known[g], vectors[g], sizes[g], core, width)
        for g in range(1, len(sizes)):
            own = vectors[g]
            _clear(own[_LEFT], 0, sizes[g])
            _clear(own[_RIGHT], 0, width + len(unseen))
            if dot(own[_Q], own[_Q], sizes[g]) > NEGLIGIBLE:
                asked[sizes[0] - width] = g - 1
                _move_to_core(known, vectors, sizes, g, width)
        for i in range(width, sizes[0]):
            p = asked[i - width]
            for j in range(width, i + 1):
                spread = spreads[int(i == j), p, asked[j - width]]
                known[0, i, j] = known[0, j, i] = spread * normal(rng) if spread >= 0 else 0.0
            _draw_image(rng, known, vectors, sizes, i, spreads[0, p], unseen)
        for i in range(width, sizes[0]):
            core[_IMAGE, i] += dot(known[0, i, width:], core[_Q, width:], sizes[0] - width)
        bands[0, step + 2] = dot(core[_IMAGE], core[_Q], sizes[0])
        if len(bands) > 3:
            bands[3, step + 2] = dot(core[_PROBE], core[_Q], sizes[0])
        _remove_from_core(known, vectors, sizes)
        for g in range(len(sizes)):
            own = vectors[g]
            for i in range(sizes[g]):
                own[OLDER, i], own[NEWER, i] = own[NEWER, i], own[_IMAGE, i]
        step += 1
    return step


@inner
def _reset(space: Space, unseen: Vector, starts: Matrix) -> None:
    for g in range(len(space.sizes)):
        space.sizes[g] = min(g, 1)
        for vector in range(VECTORS):
            _clear(space.vectors[g, vector], 0, space.vectors.shape[2])
    for p in range(len(unseen)):
        space.unseen[p] = unseen[p]
        space.vectors[p + 1, OLDER, 0], space.vectors[p + 1, NEWER, 0] = starts[0, p], starts[1, p]
        space.vectors[p + 1, _PROBE, 0] = starts[2, p]


@kernel
def sample(draws: Samples, first: int, space: Space, limits: Limits) -> int:
    """Runs Lanczos on the matrices from `first` on, and fills `draws.found`.

    It stops at a matrix that fails or needs a larger `space`, and returns that matrix's index.
    Otherwise it returns the number of matrices.
    """
    vectors, sizes, counters = space.vectors, space.sizes, space.counters
    for i in range(first, len(draws.states)):
        search = Search(space.bands, draws.terms[i], draws.found[i], counters, space.scratch)
        rng, spreads = draws.states[i], draws.spreads[i % len(draws.spreads)]
        if counters[STEPS] < 0:
            begin(search)
            _reset(space, draws.unseen, draws.starts[i])
        while counters[STATE] == GOING:
            stop = counters[NEXT_CHECK]
            if stop + 4 > space.bands.shape[1]:
                return i
            counters[STEPS] = steps = _advance(
                rng, spreads, space, counters[STEPS], stop, limits.spent
            )
            strength = fold_in_spike(search) if stop == 1 else -1.0
            if strength >= 0:
                for g in range(len(sizes)):
                    _add(vectors[g, NEWER], strength, vectors[g, OLDER], sizes[g])
                    _clear(vectors[g, OLDER], 0, sizes[g])
            older = np.sqrt(_product(vectors, sizes, OLDER, OLDER))
            newer = np.sqrt(_product(vectors, sizes, NEWER, NEWER))
            check(search, limits, older, newer, steps < stop or steps == limits.n)
        if counters[STATE] == FAILED:
            return i
        counters[STEPS] = -1
    return len(draws.states)
