"""The symmetric matrix whose eigenpairs are sought, for A = a B + b Σ v wᵀ with a, b ≤ 1.

For either observable it is `noise` times a matrix of B alone, plus `cross` Σ (v yᵀ + y vᵀ), plus
`square` Σ v (w·w′) v′ᵀ. Only those three terms depend on θ.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcflow.kernels.layout import padded
from mcflow.weights.base import Images, Indices, Multiplier, Reals, Weights
from theory.errors import Floats

ACCURACY = 1e-6  # of each singular value


class SquareError(NamedTuple):
    """A solver's error in σ², as shares of the squares of the noise's size and of the norm."""

    of_noise: float
    of_norm: float


class Border(NamedTuple):
    """The vectors that the dense solver takes with a matrix, each over (matrix, vector, entry)."""

    probes: Floats  # these are only projected on
    v: Floats
    y: Floats
    grams: Floats | None = None  # the w·w′, if the term `square` needs them


class Eigenproblem(ABC):
    residual_cap: float  # see `kernels.krylov.ritz.Limits`
    squares = False  # if so it needs double precision, and can leave small values in doubt
    transposed = False  # if so its eigenvectors are the right singular vectors
    by_columns = False  # if so `fill` writes B's columns, and not a triangle

    def as_triangle(self, weights: Weights) -> "Eigenproblem":
        """Returns the eigenproblem with the same values that fills the smallest triangle."""
        return self

    def terms(self, noise: Floats, strengths: Floats) -> Floats:
        """Returns the three terms along a last axis, in units of the larger of the two sizes."""
        size = np.maximum(noise, strengths)
        a, b = (part / np.where(size > 0, size, 1) for part in (noise, strengths))
        return np.stack(self._terms(*(np.where(x > 1e-30, x, 0) for x in (a, b))), axis=-1)

    def values(self, eigenvalues: Floats, noise: Floats, strengths: Floats) -> Floats:
        """Returns what is observed, from eigenvalues over (..., index) in the unit of `terms`."""
        # Adding 0 clears the sign of a zero, which would depend on other lanes.
        return self._values(eigenvalues) * np.maximum(noise, strengths)[..., None] + 0.0

    def errors(self, weights: Weights, values: Floats, error: SquareError) -> Floats:
        """Returns a bound on the relative error that squaring has left in each value."""
        return np.zeros((len(values), 1))

    @abstractmethod
    def _terms(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]: ...

    @abstractmethod
    def _values(self, eigenvalues: Floats) -> Floats: ...

    @abstractmethod
    def fill(self, weights: Weights, which: Indices, out: Reals) -> Border:
        """Writes each matrix of B alone, packed unless `by_columns`, and returns its border."""

    @abstractmethod
    def sides(self, weights: Weights, values: Floats, along: Floats) -> Sequence[Floats]:
        """Returns the projections on the directions, and any on the right directions.

        `along` has those on a border's vectors, over (problem, index, vector).
        """

    @abstractmethod
    def multiply(self, multiplier: Multiplier, x: Reals, out: Reals) -> None:
        """Sets `out` to the product of each matrix of B alone with its row of x."""

    @abstractmethod
    def second_starts(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Floats:
        """Returns the y of a spike of rank one, without forming any matrix."""

    @abstractmethod
    def decompose(self, a: Floats, keep: int) -> tuple[Floats, Floats, Floats]:
        """Returns a matrix's leading values, and its left and right vectors as rows, by LAPACK."""


class Eigenvalues(Eigenproblem):
    """A + Aᵀ, where y is w."""

    # A few loud modes can set the noise's size, and the values after theirs must converge too.
    residual_cap = 100.0

    def _terms(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a, b, 0 * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return eigenvalues

    def fill(self, weights: Weights, which: Indices, out: Reals) -> Border:
        weights.fill_sums(which, out)
        v = weights.directions(which)
        return Border(v[:, :0], v, weights.partners(which))

    def sides(self, weights: Weights, values: Floats, along: Floats) -> Sequence[Floats]:
        return (along,)

    def multiply(self, multiplier: Multiplier, x: Reals, out: Reals) -> None:
        multiplier.symmetric(x, out)

    def second_starts(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Floats:
        return weights.partners(which)[:, 0]

    def decompose(self, a: Floats, keep: int) -> tuple[Floats, Floats, Floats]:
        values, vectors = np.linalg.eigh(a + a.T)
        return values[::-1][:keep], vectors.T[::-1][:keep], vectors.T[::-1][:keep]


class SingularValues(Eigenproblem):
    """A Aᵀ, where y is B w. Its eigenvectors u are the left singular vectors of A.

    A right vector is Aᵀu/σ. So its projection on r is u · A r/σ, and the probes are the B r.
    """

    residual_cap = 1e100  # values far below the noise's size are found again without squaring
    squares = by_columns = True

    def _terms(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a * a, a * b, b * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return np.sqrt(np.maximum(eigenvalues, 0))

    def errors(self, weights: Weights, values: Floats, error: SquareError) -> Floats:
        noise, spike = weights.sizes()
        norm = np.maximum(values[:, 0], np.maximum(noise, spike))
        floor = np.hypot(error.of_noise**0.5 * noise, error.of_norm**0.5 * norm)
        with np.errstate(all="ignore"):
            errors = np.fmin((floor[:, None] / values) ** 2 / 2, 1)
        # One direction with no noise gives one value and exact zeros. Their vectors may be taken
        # orthogonal to the teacher, unless all of them are kept.
        if weights.rank <= 1 and values.shape[1] < min(weights.shape):
            errors[noise == 0] = 0
        return errors

    def as_triangle(self, weights: Weights) -> Eigenproblem:
        return _OfRightVectors() if weights.transposes_grams else _OfLeftVectors()

    def _border(self, weights: Weights, which: Indices, images: Images) -> Border:
        w = weights.partners(which)
        return Border(
            images.of_directions, weights.directions(which), images.of_spike, _grams(w, w)
        )

    def fill(self, weights: Weights, which: Indices, out: Reals) -> Border:
        """Writes B's columns, padded, so that a short Krylov run need not pay for B Bᵀ."""
        length = padded(weights.shape[0], out.dtype)
        b = weights.fill_columns(which, out.reshape(len(out), -1, length))
        return self._border(weights, which, weights.images(which, b))

    def sides(self, weights: Weights, values: Floats, along: Floats) -> Sequence[Floats]:
        every = np.arange(weights.count)
        right, count = weights.right_directions(every), weights.directions(every[:1]).shape[1]
        probes, left = np.split(along, [right.shape[1], right.shape[1] + count], axis=2)[:2]
        couplings = _grams(weights.partners(every), right)
        return left, _across(weights, values, probes, left[..., : weights.rank], couplings)

    def multiply(self, multiplier: Multiplier, x: Reals, out: Reals) -> None:
        multiplier.gram(x, out)

    def second_starts(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Floats:
        return multiplier.images(weights.partners(which))[:, 0]

    def decompose(self, a: Floats, keep: int) -> tuple[Floats, Floats, Floats]:
        lefts, values, rights = np.linalg.svd(a, full_matrices=False)
        return values[:keep], lefts.T[:keep], rights[:keep]


class _OfLeftVectors(SingularValues):
    """A Aᵀ, with B Bᵀ written out."""

    by_columns = False

    def fill(self, weights: Weights, which: Indices, out: Reals) -> Border:
        return self._border(weights, which, weights.fill_grams(which, out))


class _OfRightVectors(_OfLeftVectors):
    """Aᵀ A, which must be written out. The v and the w change places, and y is Bᵀ v."""

    transposed = True

    def _border(self, weights: Weights, which: Indices, images: Images) -> Border:
        right, spike = weights.right_directions(which), weights.directions(which)[:, : weights.rank]
        return Border(right, weights.partners(which), images.of_directions, _grams(spike, spike))

    def sides(self, weights: Weights, values: Floats, along: Floats) -> Sequence[Floats]:
        every = np.arange(weights.count)
        v, count = weights.directions(every), weights.right_directions(every[:1]).shape[1]
        right, on_w, on_y = np.split(along, [count, count + weights.rank], axis=2)
        return _across(weights, values, on_y, on_w, _grams(v[:, : weights.rank], v)), right


def _grams(first: Floats, second: Floats) -> Floats:
    return np.vecdot(first[:, :, None], second[:, None])


def _across(
    weights: Weights, values: Floats, of_noise: Floats, of_spike: Floats, couplings: Floats
) -> Floats:
    """Returns u · A r/σ, from u · B r, u · v and each matrix's w · r. It is 0 where σ is."""
    noise, couplings = (np.repeat(x, weights.thetas, axis=0) for x in (weights.noise, couplings))
    couplings = couplings * weights.strengths.reshape(-1, 1, 1)
    # A matrix product is slow for a single direction.
    spikes = of_spike * couplings if weights.rank == 1 else of_spike @ couplings
    total = noise[:, None, None] * of_noise + spikes
    positive = values[..., None] > 0
    return np.divide(total, values[..., None], np.zeros_like(total), where=positive).clip(-1, 1)


def eigenproblem_of(two_sided: bool) -> Eigenproblem:
    """Returns what to solve for an observable whose spectrum is, or is not, even about 0."""
    return Eigenvalues() if two_sided else SingularValues()
