"""When a band Lanczos run on the noise, started from v and w, has found the leading eigenpairs.

The projection has half-bandwidth 2, and the spike touches only its corner, so one run serves every
θ. A pair counts only once its residual |S u − λ u| is below the tolerance. Lanczos vectors are kept
orthogonal, so there are no ghosts. A Gaussian matrix repeats no eigenvalue but 0, and has no other
eigenvector orthogonal to v: whatever lies outside a finished run is kernel.
"""

from typing import NamedTuple

import numpy as np

from mcflow.kernels.jit import Cube, Indices, Matrix, Vector, inner
from mcflow.kernels.krylov.projection import VALUES, VECTORS, leading_pairs
from mcflow.kernels.vectors.passes import dot

# A search's counters. OWED is how many of the next vectors must be made orthogonal to all others.
STEPS, NEXT_CHECK, SOLVED, OWED, STATE = range(5)
GOING, FINISHED, FAILED = range(3)  # its states

_SMALLEST_FOLDED = 1e-6
_LEAST_RESIDUAL = 1e-14  # of the norm


class Limits(NamedTuple):
    n: int
    most_steps: int
    # A residual may be this share of the larger of |λ| and the noise's size, …
    tolerance: float
    cap: float  # … taken as at most this many |λ|, plus `_LEAST_RESIDUAL`.
    zero: float  # of the norm: a smaller value is 0 but for rounding, and may have this residual
    spent: float  # of the noise's size: a shorter Lanczos vector is rounding
    drift: float  # the most that a Lanczos vector may overlap earlier ones
    two_starts: bool = False  # whether to keep both starting vectors even if there is only one θ


class Search(NamedTuple):
    """The state of one run, which serves every θ of one matrix."""

    # Entry [k, j + 2] is entry (j + k, j) of the projected noise. Columns −2 and −1 hold the
    # coordinates of v and w. A fourth row, if there is one, holds those of a probe.
    bands: Matrix
    terms: Matrix  # for each θ, the weights of the noise, of the cross term and of v vᵀ
    # For each θ and index: the eigenvalue, and the eigenvector's projection on the first start.
    # Then comes that on the probe, or else, if there is room, its coordinates in the run's basis.
    # Those are zeros if it lies outside.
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
    """Lets a lone θ join the matrix after one step, so that w is no longer needed as a start.

    Returns how much of w's residual to add to v's before dropping it, or −1.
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
    """Returns the residual of one of the projection's eigenpairs, in tolerances."""
    m, noise = search.counters[STEPS], search.terms[search.counters[SOLVED], 0]
    size = min(max(abs(value), noise), limits.cap * abs(value))
    floor = limits.zero if abs(value) < limits.zero else _LEAST_RESIDUAL
    allowed = limits.tolerance * size + floor
    residual = noise * (abs(vector[max(m - 2, 0)]) * older + abs(vector[m - 1]) * newer)
    # Zero may be repeated, which shows only as the run goes on.
    return np.inf if np.isnan(residual) or value < -allowed else residual / allowed


@inner
def _solve(search: Search, limits: Limits, older: float, newer: float, exhausted: bool) -> float:
    """Tries the next θ. Returns its largest residual, in tolerances."""
    bands, terms, found, counters, scratch = search
    m, theta, keep = counters[STEPS], counters[SOLVED], found.shape[1]
    noise, cross, count = terms[theta, 0], terms[theta, 1], min(keep, m)
    for k in range(3):
        for j in range(m + 3):
            scratch[k, j] = noise * bands[k, j + 2] if j + k < m else 0.0
    scratch[0, 0] += 2 * cross * bands[1, 1] + terms[theta, 2]
    scratch[1, 0] += cross * bands[2, 1] if m > 1 else 0.0
    if count > 1 and not exhausted:  # the last pair is nearly always the last to converge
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
    """Updates the run's state. `older` and `newer` are the lengths of its two residuals."""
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
        # Checks are rare while the end is far.
        stride = max(int(steps * min(np.log(max(worst, 3.0)) / 45, 0.3)), 2)
        counters[NEXT_CHECK] = min(max(steps + stride, keep + 12), limits.most_steps)
