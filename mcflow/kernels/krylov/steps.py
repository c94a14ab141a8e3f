"""Steps of band Lanczos. A vector's image is its product with the matrix.

A run starts from two vectors, so it carries two residuals, the older and the newer. They become the
next two basis vectors. A vector is reorthogonalized against the whole basis only once it starts to
lose orthogonality. That loss is estimated from its dot products with two sketches, which are sums
of the basis vectors with irregular weights. Vectors are zero-padded to whole packs (SIMD vectors).
"""

from typing import NamedTuple

import numpy as np

from mcflow.kernels.jit import (
    Cube,
    IndexMatrix,
    Indices,
    RealCube,
    RealMatrix,
    RealVector,
    Stacks,
    inline,
    inner,
    kernel,
)
from mcflow.kernels.krylov.ritz import (
    GOING,
    NEXT_CHECK,
    OWED,
    STATE,
    STEPS,
    Limits,
    Search,
    begin,
    check,
    fold_in_spike,
)
from mcflow.kernels.vectors.packs import Packs, local, narrow_vector, total
from mcflow.kernels.vectors.passes import dot
from mcflow.kernels.vectors.rounding import pack_at
from mcflow.kernels.vectors.triangles import product

RESIDUALS = 4  # the number of rows of `residuals`: the older, the newer and the two sketches
_ROWS = 4  # how many basis vectors or matrix columns one loop handles, to save memory reads


class Searches(NamedTuple):
    """The arrays of several `Search` objects, stacked. A run's index in them is called its slot."""

    bands: Cube
    terms: Cube
    found: Stacks
    counters: IndexMatrix
    scratch: Cube


@inline
def _search_of(searches: Searches, run: int) -> Search:
    bands, terms, found, counters, scratch = searches
    return Search(bands[run], terms[run], found[run], counters[run], scratch[run])


@inner
def _dot(a: RealVector, b: RealVector) -> float:
    left, right, sums = narrow_vector(a), narrow_vector(b), 0.0
    for i in range(len(left)):
        sums += left[i] * right[i]
    return float(total(sums))


@inner
def _combine(out: RealVector, a: float, x: RealVector, b: float, y: RealVector) -> None:
    """Sets out = a x + b y. `out` may be the same array as x or y."""
    target, first, second = narrow_vector(out), narrow_vector(x), narrow_vector(y)
    for i in range(len(target)):
        target[i] = a * first[i] + b * second[i]


@inner
def _project_out(basis: RealMatrix, vector: RealVector) -> None:
    """Removes from `vector` its components along the rows of `basis`, four rows at a time.

    One loop subtracts four rows, which are in the cache, while it waits for the next four.
    """
    m, x = len(basis), narrow_vector(vector)
    factors, sums, whole = local(x, _ROWS), local(x, _ROWS), m - m % _ROWS
    for r in range(_ROWS):
        factors[r] = 0.0
    for top in range(0, whole + _ROWS if whole else 0, _ROWS):
        earlier, later = max(top - _ROWS, 0), min(top, whole - _ROWS)
        for r in range(_ROWS):
            sums[r] = 0.0
        for i in range(len(x)):
            rest = x[i]
            for r in range(_ROWS):
                rest -= factors[r] * narrow_vector(basis[earlier + r])[i]
            for r in range(_ROWS):
                sums[r] += narrow_vector(basis[later + r])[i] * rest
            x[i] = rest
        for r in range(_ROWS):
            factors[r] = total(sums[r])
    for row in range(whole, m):
        _combine(vector, 1.0, vector, -_dot(basis[row], vector), basis[row])


@inline
def _add_columns(
    is_rounded: bool, matrix: RealVector, scales: RealVector, x: Packs, y: Packs, j: int
) -> None:
    """Adds b (b · x) to y, for each column b of `matrix` numbered j to j + 3."""
    size, sums = len(x), local(x, _ROWS)
    for r in range(_ROWS):
        sums[r] = 0.0
    for i in range(size):
        for r in range(_ROWS):
            sums[r] += pack_at(matrix, np.uintp((j + r) * size + i), is_rounded) * x[i]
    for r in range(_ROWS):
        sums[r] = total(sums[r]) * (scales[j + r] ** 2 if is_rounded else 1)
    for i in range(size):
        summed = y[i]
        for r in range(_ROWS):
            summed += sums[r] * pack_at(matrix, np.uintp((j + r) * size + i), is_rounded)
        y[i] = summed


@inner
def _gram_product(
    matrix: RealVector, scales: RealVector, vector: RealVector, out: RealVector, columns: range
) -> None:
    """Sets `out` to B Bᵀ · vector, in one pass over `matrix`, which holds the columns of B."""
    x, y = narrow_vector(vector), narrow_vector(out)
    for i in range(len(y)):
        y[i] = 0.0
    for j in columns:
        if scales[0]:
            _add_columns(True, matrix, scales, x, y, j)
        else:
            _add_columns(False, matrix, scales, x, y, j)


@inner
def _clean(
    basis: RealMatrix, residuals: RealMatrix, owed: int, search: Search, limits: Limits
) -> float:
    """Reorthogonalizes the newer residual against `basis` if needed, and returns its length.

    The length is 0 if only rounding error is left. When a loss of orthogonality is detected, the
    next `owed` calls reorthogonalize too.
    """
    counters, x = search.counters, residuals[1]
    length, drift = np.sqrt(_dot(x, x)), abs(_dot(x, residuals[2])) + abs(_dot(x, residuals[3]))
    if counters[OWED] == 0 and drift > limits.drift * length:
        counters[OWED] = 1 + owed
    if counters[OWED] > 0:
        counters[OWED], before = counters[OWED] - 1, np.inf
        while limits.spent < length <= before / 2:
            _project_out(basis, x)
            before, length = length, np.sqrt(_dot(x, x))
    return length if length > limits.spent else 0.0


@inner
def _append(basis: RealMatrix, m: int, residuals: RealMatrix, which: int, length: float) -> None:
    """Sets basis[m] to residuals[which] / length, and adds a multiple of it to each sketch."""
    _combine(basis[m], 1 / length, residuals[which], 0.0, residuals[which])
    for k in range(2):
        phase = (0.618034, 0.414214)[k] * (m + 1) ** 2
        _combine(residuals[2 + k], 1.0, residuals[2 + k], 4 * (phase - int(phase)) - 2, basis[m])


@inner
def _choose(basis: RealMatrix, residuals: RealMatrix, search: Search, limits: Limits) -> bool:
    """Appends the next Lanczos vector, from the older residual or, if that is zero, the newer.

    Returns False if both are zero. A loss of orthogonality spreads through the recurrence, so four
    consecutive vectors are then reorthogonalized, or two if only one residual is nonzero.
    """
    m = search.counters[STEPS]
    newer = residuals[1]
    older = np.sqrt(_dot(residuals[0], residuals[0]))
    if older > 0:
        _append(basis, m, residuals, 0, older)
        coupling = _dot(basis[m], newer)
        _combine(newer, 1.0, newer, -coupling, basis[m])
        kept = _clean(basis[: m + 1], residuals, 3, search, limits) > 0
    else:
        coupling, kept = _clean(basis[:m], residuals, 1, search, limits), False
        if coupling == 0:
            return False
        _append(basis, m, residuals, 1, coupling)
    if not kept:
        _combine(newer, 0.0, newer, 0.0, newer)
    search.bands[2, m], search.bands[1, m + 1] = older, coupling
    return True


@inner
def _step(
    basis: RealMatrix, residuals: RealMatrix, image: RealVector, search: Search, limits: Limits
) -> None:
    """Takes a Lanczos step from `image`, the matrix's product with the latest basis vector.

    In a run's first call, `image` is unused and the two residuals hold the starting vectors.
    """
    bands, counters, older, newer = search.bands, search.counters, residuals[0], residuals[1]
    m = counters[STEPS]
    if m < 0:
        begin(search)
    else:
        bands[0, m + 2] = _dot(basis[m], image)
        _combine(older, 1.0, newer, 0.0, newer)
        _combine(newer, 1.0, image, -bands[0, m + 2], basis[m])
        for k in range(1, min(m, 2) + 1):
            _combine(newer, 1.0, newer, -bands[k, m + 2 - k], basis[m - k])
        counters[STEPS] = m + 1
    strength = fold_in_spike(search) if m == 0 and not limits.two_starts else -1.0
    if strength >= 0:
        _combine(newer, 1.0, newer, strength, older)
        _combine(older, 0.0, older, 0.0, older)
    exhausted = m + 1 == limits.n
    if m + 1 == counters[NEXT_CHECK] or exhausted:
        check(search, limits, np.sqrt(_dot(older, older)), np.sqrt(_dot(newer, newer)), exhausted)
    if counters[STATE] == GOING and not _choose(basis, residuals, search, limits):
        check(search, limits, 0.0, 0.0, m >= 0)


@inner
def _may_go_on(basis: RealMatrix, search: Search) -> bool:
    """Returns whether the run is unfinished and its basis has room for two more steps."""
    return search.counters[STATE] == GOING and search.counters[STEPS] + 2 < len(basis)


@kernel
def advance(
    bases: RealCube,
    residuals: RealCube,
    searches: Searches,
    limits: Limits,
    slots: Indices,
    vectors: RealMatrix,
    images: RealMatrix,
) -> bool:
    """Takes one Lanczos step in each of the runs in `slots`.

    images[i] is the matrix's product with the latest vector of run slots[i], and vectors[i] gets
    that run's next vector. Returns False if any of the runs has ended or has filled its basis.
    """
    going = True
    for i, slot in enumerate(slots):
        search = _search_of(searches, slot)
        _step(bases[slot], residuals[slot], images[i], search, limits)
        going &= _may_go_on(bases[slot], search)
        latest = bases[slot, search.counters[STEPS]]
        _combine(vectors[i], 1.0, latest, 0.0, latest)
    return going


@kernel
def advance_alone(
    bases: RealCube,
    residuals: RealCube,
    searches: Searches,
    limits: Limits,
    slots: Indices,
    formed: RealMatrix,
    scales: RealCube,
    by_columns: bool,
    image: RealVector,
) -> None:
    """Advances the run in each slot in turn, until it ends or its basis is full.

    formed[slot] holds the run's matrix in the format of `vectors/triangles.py`. With `by_columns`,
    the matrix is B Bᵀ, and formed[slot] holds the columns of the factor B. `image` is scratch.
    """
    count = scales.shape[2]
    # Passes alternate in direction, so that each begins with the columns that are still cached.
    forwards, backwards = range(0, count, _ROWS), range(count - _ROWS, -1, -_ROWS)
    for slot in slots:
        basis, search = bases[slot], _search_of(searches, slot)
        while _may_go_on(basis, search):
            m = search.counters[STEPS]
            columns = backwards if m % 2 else forwards
            if by_columns:
                _gram_product(formed[slot], scales[slot, 0], basis[m], image, columns)
            else:
                product(formed[slot], scales[slot], basis[m], image, columns)
            _step(basis, residuals[slot], image, search, limits)


@kernel
def project(
    bases: RealCube, searches: Searches, vectors: RealCube, start: int, out: Stacks
) -> None:
    """Sets out[run, θ, i, k] to the dot product of eigenvector i with vectors[run, k].

    vectors[run, start] must be parallel to the first Lanczos vector. For k = start, only the first
    Lanczos coordinate is used, so the result is exact even if the basis has lost orthogonality.
    """
    for run in range(len(vectors)):
        search = _search_of(searches, run)
        m, along = search.counters[STEPS], search.scratch[0]
        for k in range(vectors.shape[1]):
            for j in range(m):
                along[j] = 0.0 if j and k == start else _dot(bases[run, j], vectors[run, k])
            for theta in range(out.shape[1]):
                for index in range(out.shape[2]):
                    out[run, theta, index, k] = dot(search.found[theta, index, 2:], along, m)
