"""The singular values of a bidiagonal matrix B, each to nearly full relative accuracy.

Each eigenvalue of BᵀB has a bracket and a guess. Each SIMD lane evaluates det(BᵀB − guess) for one
guess, so even one matrix fills the lanes. The signs of the leading minors count the eigenvalues
below the guess, which narrows every bracket. The next guess is Newton's if that makes good
progress, or else the bracket's midpoint.
"""

import numpy as np

from mcflow.kernels.jit import Indices, Matrix, Vector, inner, kernel
from mcflow.kernels.layout import WIDE
from mcflow.kernels.vectors.packs import copysign, wide

WORK_ROWS = 6
_RESCALED_EVERY = 16  # rescaling once per this many rows keeps the minors in range
_CONVERGED = 1e-12  # Newton stops at this relative step, which leaves an error near its square


@inner
def _evaluate(squares: Vector, lanes: Matrix) -> None:
    """Evaluates det(BᵀB − x) for each guess x in lanes[0]. `squares` has B's squared entries.

    It sets lanes[1] to the number of eigenvalues below x, and lanes[2] to Newton's step. It uses
    the differential qd recurrence. To save a division in each row, the recurrence's auxiliary
    quantity is kept as a numerator `rest` and a denominator `minor`.
    """
    x, n = wide(lanes)[0], (squares.size + 1) // 2
    zero = 0.0 * x
    minor, rest, minor_slope, rest_slope = zero + 1.0, -x, zero, zero - 1.0
    sign, agreements = minor, zero
    for first in range(0, n, _RESCALED_EVERY):
        scale = 1 / (abs(minor) + abs(rest))
        minor, rest = minor * scale, rest * scale
        minor_slope, rest_slope = minor_slope * scale, rest_slope * scale
        for i in range(first, min(first + _RESCALED_EVERY, n)):
            diagonal, beside = (
                squares[np.uint64(2 * i)],
                squares[np.uint64(min(2 * i + 1, 2 * n - 2))],
            )
            minor, minor_slope = diagonal * minor + rest, diagonal * minor_slope + rest_slope
            rest, rest_slope = (
                beside * rest - x * minor,
                beside * rest_slope - minor - x * minor_slope,
            )
            before, sign = sign, copysign(1.0, minor)
            agreements += before * sign
    wide(lanes)[1], wide(lanes)[2] = (n - agreements) / 2, -minor / minor_slope


@inner
def _solve(squares: Vector, work: Matrix, pending: Indices, lanes: Matrix) -> None:
    """Refines the guesses in work[0] into the eigenvalues of BᵀB, in ascending order."""
    guess, low, high, moved, counts, steps = work[0], work[1], work[2], work[3], work[4], work[5]
    n = left = len(pending)
    bound = 0.0
    for square in squares:
        bound = max(bound, 4 * square)
    for k in range(n):
        pending[k], low[k], high[k], moved[k] = k, 0.0, bound, bound
    while left:
        for first in range(0, left, WIDE):
            for lane in range(WIDE):
                lanes[0, lane] = guess[pending[min(first + lane, left - 1)]]
            _evaluate(squares, lanes)
            for lane in range(min(WIDE, left - first)):
                k, x, below = pending[first + lane], lanes[0, lane], int(lanes[1, lane])
                counts[k], steps[k] = below, lanes[2, lane]
                # If `below` is 0 or n, the index −1 or n writes to an unused last entry.
                low[below], high[below - 1] = max(low[below], x), min(high[below - 1], x)
        for k in range(1, n):
            low[k], high[n - 1 - k] = max(low[k], low[k - 1]), min(high[n - 1 - k], high[n - k])
        asked, left = left, 0
        for k in pending[:asked]:
            x, size = guess[k] + steps[k], abs(steps[k])
            # A step moves toward eigenvalue k if it goes up with k eigenvalues below the guess, or
            # down with k + 1 below it.
            ours = counts[k] == k + 0.5 - np.copysign(0.5, steps[k])
            done = ours and size <= _CONVERGED * x
            if not (done or (ours and low[k] < x < high[k] and size < moved[k] / 2)):
                x, size = (low[k] + high[k]) / 2, high[k] - low[k]
                done = not low[k] < x < high[k]
            guess[k], moved[k], pending[left] = x, size, k
            left += not done


@kernel
def squared_singular_values(
    squares: Matrix, spread: float, work: Matrix, pending: Indices, lanes: Matrix, out: Matrix
) -> None:
    """Writes each bidiagonal B's squared singular values, largest first, into a row of `out`.

    A row of `squares` has B's squared entries, alternately on and beside the diagonal. The first
    guesses of the singular values are evenly spaced within `spread` of 1.
    """
    n = len(pending)
    for m in range(len(squares)):
        for k in range(n):
            work[0, k] = (1 + spread * ((2 * k + 1) / n - 1)) ** 2
        _solve(squares[m], work, pending, lanes)
        for k in range(n):
            out[m, k] = work[0, n - 1 - k]
