"""The leading singular values of A = B + θ v wᵀ by Golub–Kahan steps, which square nothing.

After m steps Aᵀ U = V Lᵀ, where L is lower bidiagonal, and A V = U L but for a residual in the last
column. Both bases are kept orthogonal. Where a space closes, the run goes on from a new direction,
so zero comes as often as it is asked for.
"""

from collections.abc import Generator

import numpy as np

from mcflow.methods.ritz import TOLERANCES, most_steps
from theory import ConvergenceError
from theory.errors import Floats

# Yields vectors, and is sent their images under Bᵀ and B in turn.
Run = Generator[Floats, Floats, None]


class _Basis:
    def __init__(self, n: int, starts: np.random.Generator) -> None:
        self._rows, self._count, self._starts = np.empty((min(32, n), n)), 0, starts

    @property
    def vectors(self) -> Floats:
        return self._rows[: self._count]

    def extend(self, x: Floats) -> float:
        """Adds the direction in which x leaves the space, and returns how far it does."""
        n = x.size
        if self._count == n:
            return 0.0
        if self._count == len(self._rows):
            grown = np.empty((min(int(1.3 * self._count), n), n))
            grown[: self._count], self._rows = self._rows, grown
        q, length = self._outside(x)
        self._rows[self._count] = q if length else self._outside(self._starts.normal(size=n))[0]
        self._count += 1
        return length

    def _outside(self, x: Floats) -> tuple[Floats, float]:
        length = float(np.sqrt(x @ x))
        while length > 1e-25:  # far below rounding
            x = x - self.vectors @ x @ self.vectors
            before, length = length, float(np.sqrt(x @ x))
            if length > before / 2:
                return x / length, length
        return x, 0.0


def leading_singular_pairs(
    unit: float, strength: float, v: Floats, w: Floats, out: Floats, precision: str
) -> Run:
    """Of unit · B + strength · v wᵀ. Values go to out[0], and overlaps to out[1]."""
    n, keep, size = v.size, out.shape[1], max(unit, strength)
    noise, spike = unit / size, strength / size
    tolerance, rounding = TOLERANCES[precision]
    starts = np.random.default_rng(0)  # any direction will do, if it is the same in every run
    left, right = _Basis(n, starts), _Basis(n, starts)
    left.extend(np.zeros(n))
    diagonal, below, next_check = list[float](), list[float](), min(keep + 8, n)
    for steps in range(1, (last := most_steps(n, keep)) + 1):
        x = left.vectors[-1]
        diagonal.append(right.extend(noise * (yield x) + spike * (v @ x) * w))
        x = right.vectors[-1]
        below.append(left.extend(noise * (yield x) + spike * (w @ x) * v))
        if steps < next_check:
            continue
        lefts, values, rights = np.linalg.svd(np.diag(diagonal) + np.diag(below[:-1], -1))
        residuals = below[-1] * np.abs(rights[:keep, -1])
        if (residuals <= tolerance * values[:keep] + rounding * values[0]).all():
            out[:] = size * values[:keep], (left.vectors[:steps] @ v @ lefts[:, :keep]) ** 2
            return
        next_check = min(steps + max(steps // 8, 4), last)
    raise ConvergenceError(f"Golub–Kahan did not converge in {last} steps at n = {n}")
