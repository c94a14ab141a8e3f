"""The convergence test of band Lanczos, for a noise matrix S plus a spike of strength θ.

The matrix to solve is noise · S + cross · (v wᵀ + w vᵀ) + square · v vᵀ, where only the three
factors depend on θ. Lanczos runs on S alone, starting from v and w. The projection of S on the
Lanczos vectors has half-bandwidth 2. The spike changes only its top left corner, so one run serves
every θ. A Ritz pair is accepted once its residual is below the tolerance. The Lanczos vectors are
kept orthogonal, so there are no spurious copies of eigenvalues.

A Gaussian matrix's nonzero eigenvalues are simple, and their eigenvectors are not orthogonal to v.
So once the Krylov space stops growing, all vectors orthogonal to that space have the eigenvalue 0.
"""

from typing import NamedTuple

import numpy as np

from mcflow.kernels.jit import Cube, Indices, Matrix, Vector, inner
from mcflow.kernels.krylov.projection import VALUES, VECTORS, leading_pairs
from mcflow.kernels.vectors.passes import dot

# Indices into `Search.counters`. OWED is how many of the next vectors must be reorthogonalized.
STEPS, NEXT_CHECK, SOLVED, OWED, STATE = range(5)
GOING, FINISHED, FAILED = range(3)  # the values of counters[STATE]

_SMALLEST_FOLDED = 1e-6
_LEAST_RESIDUAL = 1e-14  # the floor on the allowed residual, relative to the matrix's norm


class Limits(NamedTuple):
    n: int
    most_steps: int
    # The allowed residual is tolerance · min(max(|λ|, noise), cap · |λ|) + _LEAST_RESIDUAL.
    tolerance: float
    cap: float
    # If |λ| is below `zero` times the norm, λ counts as 0 and `zero` replaces _LEAST_RESIDUAL.
    zero: float
    spent: float  # a residual vector of S (not of noise · S) counts as 0 below this length
    drift: float  # the largest overlap allowed between a Lanczos vector and the earlier ones
    two_starts: bool = False  # whether to skip `fold_in_spike`, and so keep both starting vectors


class Search(NamedTuple):
    """The state of one run, which serves every θ of one matrix."""

    # bands[k, j + 2] is entry (j + k, j) of the projection of S. Columns 0 and 1 hold the Lanczos
    # coordinates of v and w. An optional row 3 has the coordinates of an extra vector, the probe.
    bands: Matrix
    terms: Matrix  # the factors (noise, cross, square) for each θ
    # found[θ, index] is (eigenvalue, eigenvector · v, eigenvector · probe). Without a probe, any
    # entries after the second hold the eigenvector's Lanczos coordinates. These coordinates are
    # zeros for an eigenvector outside the Krylov space.
    found: Cube
    counters: Indices
    scratch: Matrix


@inner
def begin(search: Search) -> None:
    counters = search.counters
    counters[STEPS], counters[NEXT_CHECK], counters[SOLVED], counters[STATE] = 0, 1, 0, GOING
    counters[OWED] = 0
    for k in range(3):
        for j in range(4):
            search.bands[k, j] = 0.0


@inner
def fold_in_spike(search: Search) -> float:
    """Merges the spike into the projected matrix after step 1, so that the run needs only v.

    Returns a factor c. The caller must add c times the older residual vector (from w) to the newer
    one (from S v), and then zero the older one. If there are several θ, or `noise` is too small to
    divide by, it changes nothing and returns −1.
    """
    terms, bands = search.terms, search.bands
    noise, cross, square = terms[0, 0], terms[0, 1], terms[0, 2]
    if len(terms) > 1 or noise < _SMALLEST_FOLDED:
        return -1.0
    terms[0, 1] = terms[0, 2] = 0.0
    bands[0, 2] += (2 * cross * bands[1, 1] + square) / noise
    return cross / noise


@inner
def _miss(
    search: Search, limits: Limits, value: float, vector: Vector, older: float, newer: float
) -> float:
    """Returns the residual of a Ritz pair, divided by the largest residual that is allowed.

    `older` and `newer` are the lengths of the run's two residual vectors.
    """
    m, noise = search.counters[STEPS], search.terms[search.counters[SOLVED], 0]
    size = min(max(abs(value), noise), limits.cap * abs(value))
    floor = limits.zero if abs(value) < limits.zero else _LEAST_RESIDUAL
    allowed = limits.tolerance * size + floor
    residual = noise * (abs(vector[max(m - 2, 0)]) * older + abs(vector[m - 1]) * newer)
    # A negative Ritz value is rejected, since copies of the eigenvalue 0 may still lie above it.
    return np.inf if np.isnan(residual) or value < -allowed else residual / allowed


@inner
def _solve(search: Search, limits: Limits, older: float, newer: float, exhausted: bool) -> float:
    """Computes the Ritz pairs for the first unsolved θ, and stores them in `search.found`.

    Returns the largest ratio of a residual to its limit. If that is above 1, the pairs have not
    converged, and `search.found` may be left unfilled.
    """
    bands, terms, found, counters, scratch = search
    m, theta, keep = counters[STEPS], counters[SOLVED], found.shape[1]
    noise, cross, count = terms[theta, 0], terms[theta, 1], min(keep, m)
    for k in range(3):
        for j in range(m + 3):
            scratch[k, j] = noise * bands[k, j + 2] if j + k < m else 0.0
    scratch[0, 0] += 2 * cross * bands[1, 1] + terms[theta, 2]
    scratch[1, 0] += cross * bands[2, 1] if m > 1 else 0.0
    # Test the lowest wanted pair first, since it is nearly always the last to converge.
    if count > 1 and not exhausted:
        leading_pairs(scratch, m, count - 1, count)
        value, vector = scratch[VALUES, count - 1], scratch[VECTORS + count - 1]
        miss = _miss(search, limits, value, vector, older, newer)
        if miss > 1:
            return miss
    leading_pairs(scratch, m, 0, count)

    zeros, i, worst = limits.n - m if exhausted else 0, 0, 0.0
    for place in range(keep):
        out = found[theta, place]
        for j in range(out.size):
            out[j] = 0.0
        if zeros and (i == count or scratch[VALUES, i] < 0):
            zeros -= 1
            continue
        value, vector = scratch[VALUES, i], scratch[VECTORS + i]
        out[0], out[1] = value, vector[0]
        for j in range(min(m, out.size - 2)):
            out[2 + j] = vector[j]
        if len(bands) > 3:
            out[2] = dot(bands[3, 2:], vector, m)
        if not exhausted or np.isnan(vector[0]):
            worst = max(worst, _miss(search, limits, value, vector, older, newer))
        i += 1
    return worst


@inner
def check(search: Search, limits: Limits, older: float, newer: float, exhausted: bool) -> None:
    """Tests for convergence, and sets the run's state or the step of its next check.

    `older` and `newer` are the lengths of the run's two residual vectors. `exhausted` says that the
    Krylov space can grow no further.
    """
    counters, thetas, keep = search.counters, len(search.terms), search.found.shape[1]
    steps, worst = counters[STEPS], np.inf
    while counters[SOLVED] < thetas and (exhausted or steps >= keep + 8):
        worst = _solve(search, limits, older, newer, exhausted)
        if worst > 1:
            break
        counters[SOLVED] += 1
    if counters[SOLVED] == thetas:
        counters[STATE] = FINISHED
    elif exhausted or steps >= limits.most_steps:
        counters[STATE] = FAILED
    else:
        # The larger the residual, the more steps pass before the next check.
        stride = max(int(steps * min(np.log(max(worst, 3.0)) / 45, 0.3)), 2)
        counters[NEXT_CHECK] = min(max(steps + stride, keep + 12), limits.most_steps)
