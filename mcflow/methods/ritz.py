"""The leading eigenpairs from a band Lanczos run on the noise, started from v and w.

The projection has half-bandwidth 2, and the spike touches only its corner, so one run serves every
θ. A pair counts only once its residual |S u − λ u| is below `TOLERANCE`. Lanczos vectors are kept
orthogonal, so there are no ghosts. A Gaussian matrix repeats no eigenvalue but 0, and has no other
eigenvector orthogonal to v: whatever lies outside a finished run is kernel.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import lapack

from mcflow.methods.spikes import Terms
from theory import ConvergenceError, Model
from theory.errors import Floats

TOLERANCE = 1e-8  # of the larger of |λ| and the noise's size, as `Terms.scales` gives it
BREAKDOWN = 1e-12  # of the noise's size: a shorter Lanczos vector is rounding
ROUNDING = 1e-14  # of the norm
_SMALLEST_FOLDED = 1e-6


def typical_steps(model: Model, n: int, keep: int, theta: Floats, times: Floats) -> Floats:
    """At each time. Fitted to runs, for estimates of cost alone."""
    model = replace(model, observable="symmetric")  # whose edge is crowded much alike
    if model.spectrum.reaches_zero:
        times = np.minimum(times, 1e6)
    edge, width = model.edge(times), 1 if len(theta) == 1 else 1.5
    crowding = np.nan_to_num(model.edge_scales(times).kappa * edge**1.5)
    steps = width * (8 + 7 * np.cbrt(crowding * n)) * (0.7 + 0.3 * keep**0.67)
    if keep == 1:
        with np.errstate(divide="ignore", invalid="ignore"):
            rate = np.arccosh(model.outlier(theta.min(axis=0), times) / edge)
            steps = np.fmin(steps, width**2 * (8 + 20 / rate))
    return np.minimum(steps + 2 * keep, n)


def most_steps(n: int, keep: int) -> int:
    """Several times what any model needs."""
    return min(n, int(200 + 60 * n ** (1 / 3) * keep**0.67) + 8 * keep)


@dataclass
class Search:
    """One time of one realization, whose `terms` have an entry for each θ.

    The run fills `bands`, whose entry [k, j + 2] is entry (j + k, j) of the projected noise.
    Columns −2 and −1 hold the coordinates of v and w.
    """

    n: int
    terms: Terms
    out: Floats  # (2, theta, index): eigenvalues and overlaps
    may_fold: bool = True
    steps: int = 0
    next_check: int = 1
    solved: int = 0
    bands: Floats = field(default_factory=lambda: np.zeros((3, 64)))

    @property
    def finished(self) -> bool:
        return self.solved == self.terms.size.size

    def fold_in_spike(self) -> float | None:
        """After one step, a lone θ can join the matrix, and w is no longer needed as a start.

        Returns how much of w's residual to add to v's before dropping it.
        """
        noise, cross, square = self.terms.noise, self.terms.cross, self.terms.square
        if not self.may_fold or noise.size > 1 or noise[0] < _SMALLEST_FOLDED:
            return None
        self.terms = replace(self.terms, cross=0 * cross, square=0 * square)
        self.bands[0, 2] += (2 * cross[0] * self.bands[1, 1] + square[0]) / noise[0]
        return float(cross[0] / noise[0])

    def check(self, residuals: Floats, exhausted: bool) -> None:
        """`residuals` are the lengths of what the last two images leave outside the space."""
        keep, worst = self.out.shape[2], np.inf
        while not self.finished and (exhausted or self.steps >= keep + 8):
            worst = self._solve(residuals, exhausted)
            if not worst <= 1:
                break
            self.solved += 1
        if self.finished:
            self.out[0] = self.terms.observed(self.out[0])
            return
        if exhausted or self.steps >= most_steps(self.n, keep):
            raise ConvergenceError(
                f"Lanczos did not converge in {self.steps} steps at n = {self.n}"
            )
        # Checks hold Python's lock, so they are rare while the end is far.
        stride = max(int(self.steps * min(np.log(max(worst, 3)) / 100, 0.15)), 4)
        self.next_check = min(max(self.steps + stride, keep + 15), most_steps(self.n, keep))
        if self.bands.shape[1] < self.next_check + 4:
            self.bands = np.pad(self.bands, ((0, 0), (0, self.next_check + 4)))

    def _solve(self, residuals: Floats, exhausted: bool) -> float:
        """Tries the next θ. Returns its largest residual, in tolerances."""
        keep, m = self.out.shape[2], self.steps
        noise, cross, square = (
            weights[self.solved]
            for weights in (self.terms.noise, self.terms.cross, self.terms.square)
        )
        matrix = noise * self.bands[:, 2 : m + 2]
        matrix[:2, 0] += cross * self.bands[1:, 1] * (2, 1) + (square, 0)
        values, vectors = _leading_pairs(matrix, min(keep, m))
        zeros = np.zeros(min(keep, self.n - m) if exhausted else 0)
        pairs = np.hstack([[values, vectors[:, 0] ** 2], [zeros, zeros]])
        self.out[:, self.solved] = pairs[:, np.argsort(-pairs[0], kind="stable")[:keep]]
        if exhausted:
            return 0.0
        allowed = TOLERANCE * self.terms.scales(self.solved, values) + ROUNDING
        if values[-1] < -allowed[-1]:
            return np.inf  # zero may be repeated, which shows only as the run goes on
        return float((noise * (np.abs(vectors[:, -2:]) @ residuals) / allowed).max())


def _leading_pairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """By bisection and inverse iteration, since LAPACK's own vectors would cost O(m³)."""
    m = matrix.shape[1]
    width = min(2 if matrix[2].any() else 1, m - 1)
    values, _, found, _, info = lapack.dsbevx(
        matrix[: width + 1].copy(), 0, 0, m - count + 1, m, compute_v=0, range=2, lower=1
    )
    if info or found != count:
        raise ConvergenceError("the eigenvalues of a Lanczos projection did not converge")
    values, vectors = values[:count][::-1], np.zeros((count, m))
    full = np.zeros((3 * width + 1, m), order="F")
    for k in range(1, width + 1):
        full[2 * width + k, :-k] = full[2 * width - k, k:] = matrix[k, :-k]
    for i, value in enumerate(values):
        full[2 * width] = matrix[0] - (value + 2e-15 * max(abs(value), 1))
        factors, pivots, _ = lapack.dgbtrf(full, width, width)
        diagonal = factors[2 * width]
        diagonal[np.abs(diagonal) < 1e-20] = 1e-20
        x = np.sin((i + np.arange(1.0, m + 1)) ** 2)  # orthogonal to nothing in particular
        for _ in range(3):
            x = lapack.dgbtrs(factors, width, width, x, pivots)[0]
            for _ in range(2 if i else 0):
                x -= vectors[:i] @ x @ vectors[:i]
            x /= np.sqrt(x @ x)
        vectors[i] = x
    return values, vectors
