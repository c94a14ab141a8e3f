"""Steps of band Lanczos with full reorthogonalization, for runs that each wait for an image.

Vectors are padded with zeros to whole packs.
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
    STATE,
    STEPS,
    Limits,
    Search,
    begin,
    check,
    fold_in_spike,
)
from mcflow.kernels.vectors.packs import local, narrow_vector, total
from mcflow.kernels.vectors.triangles import product

_ROWS = 4  # of the basis, that share the loads of a pass


class Searches(NamedTuple):
    """The arrays of a `Search` for each slot."""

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
    """Sets out = a x + b y, where `out` may be either."""
    target, first, second = narrow_vector(out), narrow_vector(x), narrow_vector(y)
    for i in range(len(target)):
        target[i] = a * first[i] + b * second[i]


@inner
def _project_out(basis: RealMatrix, m: int, vector: RealVector) -> None:
    x = narrow_vector(vector)
    sums, whole = local(x, _ROWS), m - m % _ROWS
    for top in range(0, whole, _ROWS):
        for r in range(_ROWS):
            sums[r] = 0.0
        for i in range(len(x)):
            for r in range(_ROWS):
                sums[r] += narrow_vector(basis[top + r])[i] * x[i]
        for r in range(_ROWS):
            sums[r] = total(sums[r])
        for i in range(len(x)):
            rest = x[i]
            for r in range(_ROWS):
                rest -= sums[r] * narrow_vector(basis[top + r])[i]
            x[i] = rest
    for row in range(whole, m):
        _combine(vector, 1.0, vector, -_dot(basis[row], vector), basis[row])


@inner
def _extend(basis: RealMatrix, m: int, source: RealVector, spent: float) -> float:
    """Makes row m the direction in which `source` leaves the space of the rows before it.

    Returns how far it does, which is 0 if only rounding is left.
    """
    x = basis[m]
    _combine(x, 1.0, source, 0.0, source)
    length = np.sqrt(_dot(x, x))
    while length > spent:
        _project_out(basis, m, x)
        before, length = length, np.sqrt(_dot(x, x))
        if length > before / 2:
            _combine(x, 1 / length, x, 0.0, x)
            return length
    return 0.0


@inner
def _choose(basis: RealMatrix, residuals: RealMatrix, search: Search, spent: float) -> bool:
    """Takes the next vector from the older residual, or else the newer. Returns if it could."""
    m, newer = search.counters[STEPS], residuals[1]
    older = _extend(basis, m, residuals[0], spent)
    if older == 0 and _extend(basis, m, newer, spent) == 0:
        return False
    q, kept = basis[m], 1.0 if older else 0.0
    coupling = _dot(q, newer)
    _combine(newer, kept, newer, -kept * coupling, q)
    search.bands[2, m], search.bands[1, m + 1] = older, coupling
    return True


@inner
def _step(
    basis: RealMatrix, residuals: RealMatrix, image: RealVector, search: Search, limits: Limits
) -> None:
    """Takes in the image of the latest vector. At first the two residuals are the two starts."""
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
    strength = fold_in_spike(search) if m == 0 else -1.0
    if strength >= 0:
        _combine(newer, 1.0, newer, strength, older)
        _combine(older, 0.0, older, 0.0, older)
    exhausted = m + 1 == limits.n
    if m + 1 == counters[NEXT_CHECK] or exhausted:
        check(search, limits, np.sqrt(_dot(older, older)), np.sqrt(_dot(newer, newer)), exhausted)
    if counters[STATE] == GOING and not _choose(basis, residuals, search, limits.spent):
        check(search, limits, 0.0, 0.0, m >= 0)


@inner
def _may_go_on(basis: RealMatrix, search: Search) -> bool:
    """Returns False once the run has ended, and while its basis is full."""
    return search.counters[STATE] == GOING and search.counters[STEPS] + 1 < len(basis)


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
    """Takes a step in each slot, and sets its next vector. Returns whether all may go on."""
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
    triangles: RealMatrix,
    image: RealVector,
) -> None:
    """Takes each slot in turn as far as it may go, on its own packed triangle."""
    for slot in slots:
        basis, search = bases[slot], _search_of(searches, slot)
        while _may_go_on(basis, search):
            product(triangles[slot], basis[search.counters[STEPS]], image, 0, image.size)
            _step(basis, residuals[slot], image, search, limits)
