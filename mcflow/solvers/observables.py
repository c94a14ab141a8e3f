"""The symmetric matrix whose eigenpairs are sought, for A = a B + b Σ v wᵀ with a, b ≤ 1.

For either observable it is `noise` times a matrix of B alone, plus `cross` Σ (v yᵀ + y vᵀ), plus
`square` Σ v (w·w′) v′ᵀ. Only those three terms depend on θ.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from mcflow.kernels.layout import aligned, padded
from mcflow.weights.base import Indices, Multiplier, Reals, Weights
from theory.errors import Floats

ACCURACY = 1e-6  # of each singular value


class SquareError(NamedTuple):
    """A solver's error in σ², as shares of the squares of the noise's size and of the norm."""

    of_noise: float
    of_norm: float


class Eigenproblem(ABC):
    residual_cap: float  # see `kernels.krylov.ritz.Limits`
    squares = False  # if so it needs double precision, and can leave small values in doubt

    def terms(self, noise: Floats, strengths: Floats) -> Floats:
        """Returns the three terms along a last axis, in units of the larger of the two sizes."""
        size = np.maximum(noise, strengths)
        a, b = (part / np.where(size > 0, size, 1) for part in (noise, strengths))
        return np.stack(self._terms(*(np.where(x > 1e-30, x, 0) for x in (a, b))), axis=-1)

    def values(self, eigenvalues: Floats, noise: Floats, strengths: Floats) -> Floats:
        """Returns what is observed, from eigenvalues over (..., index) in the unit of `terms`."""
        # Adding 0 clears the sign of a zero, which would depend on other lanes.
        return self._values(eigenvalues) * np.maximum(noise, strengths)[..., None] + 0.0

    def errors(self, values: Floats, noise: Floats, spike: Floats, error: SquareError) -> Floats:
        """Returns a bound on the relative error that squaring has left in each value."""
        return np.zeros((len(values), 1))

    @abstractmethod
    def _terms(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]: ...

    @abstractmethod
    def _values(self, eigenvalues: Floats) -> Floats: ...

    @abstractmethod
    def fill(self, weights: Weights, which: Indices, out: Reals) -> Floats:
        """Writes each matrix of B alone as a packed triangle, and returns the y."""

    def form(self, weights: Weights, which: Indices, out: Reals) -> Floats:
        """Does `fill` in the form that a Krylov step multiplies fastest."""
        return self.fill(weights, which, out)

    @abstractmethod
    def multiply(self, multiplier: Multiplier, x: Reals, out: Reals) -> None:
        """Sets `out` to the product of each matrix of B alone with its row of x."""

    @abstractmethod
    def second_starts(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Floats:
        """Returns the y of a spike of rank one, without forming any matrix."""

    @abstractmethod
    def decompose(self, a: Floats, keep: int) -> tuple[Floats, Floats]:
        """Returns the leading values of one matrix and their vectors as rows, by LAPACK."""


class Eigenvalues(Eigenproblem):
    """A + Aᵀ, where y is w."""

    # A few loud modes can set the noise's size, and the values after theirs must converge too.
    residual_cap = 100.0

    def _terms(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a, b, 0 * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return eigenvalues

    def fill(self, weights: Weights, which: Indices, out: Reals) -> Floats:
        weights.fill_sums(which, out)
        return weights.partners(which)

    def multiply(self, multiplier: Multiplier, x: Reals, out: Reals) -> None:
        multiplier.symmetric(x, out)

    def second_starts(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Floats:
        return weights.partners(which)[:, 0]

    def decompose(self, a: Floats, keep: int) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(a + a.T)
        return values[::-1][:keep], vectors.T[::-1][:keep]


class SingularValues(Eigenproblem):
    """A Aᵀ, where y is B w. Its eigenvectors are the left singular vectors of A."""

    residual_cap = 1e100  # values far below the noise's size are found again without squaring
    squares = True

    def _terms(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a * a, a * b, b * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return np.sqrt(np.maximum(eigenvalues, 0))

    def errors(self, values: Floats, noise: Floats, spike: Floats, error: SquareError) -> Floats:
        norm = np.maximum(values[:, 0], np.maximum(noise, spike))
        floor = np.hypot(error.of_noise**0.5 * noise, error.of_norm**0.5 * norm)
        # With no noise there is one value, and zeros, which are all exact.
        floor = np.where(noise > 0, floor, 0)
        with np.errstate(all="ignore"):
            return np.nan_to_num((floor[:, None] / values) ** 2 / 2, posinf=1.0).clip(max=1)

    def fill(self, weights: Weights, which: Indices, out: Reals) -> Floats:
        from mcflow.kernels.vectors.triangles import pack

        b = weights.noise_matrices(which)
        pack(out, b @ b.mT, False)
        return weights.partners(which) @ b.mT

    def form(self, weights: Weights, which: Indices, out: Reals) -> Floats:
        """Writes B's columns, padded. Forming B Bᵀ would cost more than a whole run."""
        length = padded(weights.shape[0], out.dtype)
        b = weights.fill_columns(which, out.reshape(len(out), -1, length))
        return weights.partners(which) @ b.mT

    def multiply(self, multiplier: Multiplier, x: Reals, out: Reals) -> None:
        multiplier.gram(x, out)

    def second_starts(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Floats:
        width = padded(max(weights.shape), weights.dtype)
        w, y = aligned(2, len(which), width, precision=weights.dtype)
        w[:, : weights.shape[1]] = weights.partners(which)[:, 0]
        multiplier.plain(w, y)
        return y[:, : weights.shape[0]]

    def decompose(self, a: Floats, keep: int) -> tuple[Floats, Floats]:
        lefts, values, _ = np.linalg.svd(a, full_matrices=False)
        return values[:keep], lefts.T[:keep]


def eigenproblem_of(two_sided: bool) -> Eigenproblem:
    """Returns what to solve for an observable whose spectrum is, or is not, even about 0."""
    return Eigenvalues() if two_sided else SingularValues()
