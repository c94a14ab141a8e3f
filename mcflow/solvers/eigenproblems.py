"""The symmetric eigenproblems of a weight matrix A: those of A + Aᵀ, A Aᵀ and Aᵀ A.

The weights are A = a B + b Σ v wᵀ, where a and b are scalars and B is the noise matrix. The sum
over pairs of vectors (v, w) is the spike. The teacher's left directions are v, and its right ones
are r. Once A is scaled so that a, b ≤ 1, each symmetric matrix can be written as

    noise · S + cross · Σ (v yᵀ + y vᵀ) + square · Σ v (w·w′) v′ᵀ,

where (v′, w′) runs over the same pairs as (v, w). Each class below defines its matrix S and its
vectors y. The teacher's strength θ changes only the scalar factors `noise`, `cross` and `square`.
So a solver works on S once, and each θ is cheap.

The vectors that a solver needs beside S are called the border. They are v, y and any probes, which
are extra vectors to project the eigenvectors on. A point is one matrix at one θ. The second solve
(`second_solve`) recomputes any values that may be inaccurate.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mcflow.weights.base import Images, Indices, Multiplier, Reals, Weights
from theory.errors import Floats

LEFT, RIGHT = 0, 1  # labels for the left and the right singular vectors


class SquareError(NamedTuple):
    """The two coefficients of a solver's error in a squared singular value σ².

    The error is `of_noise` · a² + `of_norm` · ‖A‖², where a is the factor on the noise B.
    """

    of_noise: float
    of_norm: float


class Border(NamedTuple):
    """The vectors that a solver needs besides S. Each is indexed by (matrix, vector, entry)."""

    probes: Floats  # extra vectors, which serve only to project the eigenvectors on
    v: Floats
    y: Floats
    # The eigenvectors are projected on this many vectors, counted in the order probes, v, y.
    projected: int
    grams: Floats | None = None  # the products w·w′, or None if the formula has no `square` term


@dataclass(frozen=True)
class Eigenproblem(ABC):
    words: ClassVar[str]
    # Which singular vectors of A the eigenvectors are: (LEFT,) for A Aᵀ and (RIGHT,) for Aᵀ A. The
    # eigenvectors of A + Aᵀ count as both. The size of S is A.shape[own_sides[0]].
    own_sides: ClassVar[tuple[int, ...]]
    # Lanczos scales its tolerance for an eigenvalue λ by min(max(|λ|, noise), residual_cap·|λ|),
    # where `noise` is the factor on S.
    residual_cap: ClassVar[float]
    # A Lanczos residual vector that is shorter than this is treated as rounding error.
    shortest_vector: ClassVar[float] = 1e-12
    # The error that Lanczos leaves in a squared singular value σ². For float64 it is twice the
    # residual allowed at convergence. For float32 it makes any σ below ‖A‖/5 get a second solve.
    lanczos_errors: ClassVar[Mapping[str, SquareError]] = {
        "float64": SquareError(2e-8, 2e-14),
        "float32": SquareError(0, 8e-8),
    }

    def size(self, shape: tuple[int, int]) -> int:
        """Returns the size of S for weights of this shape."""
        return shape[self.own_sides[0]]

    def terms(self, noise: Floats, strengths: Floats) -> Floats:
        """Returns the factors noise, cross and square of the module's formula, along the last axis.

        `noise` is a and `strengths` is b. Both are first divided by the larger of the two.
        """
        size = np.maximum(noise, strengths)
        a, b = (part / np.where(size > 0, size, 1) for part in (noise, strengths))
        return np.stack(self._terms(*(np.where(x > 1e-30, x, 0) for x in (a, b))), axis=-1)

    def values(self, eigenvalues: Floats, noise: Floats, strengths: Floats) -> Floats:
        """Returns the singular values of A, or the eigenvalues of A + Aᵀ, at their true scale.

        `eigenvalues` belong to the rescaled symmetric matrix given by `terms(noise, strengths)`.
        """
        # Adding 0 turns −0 into 0. Otherwise that sign would depend on the rest of the batch.
        return self._values(eigenvalues) * np.maximum(noise, strengths)[..., None] + 0.0

    @abstractmethod
    def _terms(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]: ...

    @abstractmethod
    def _values(self, eigenvalues: Floats) -> Floats: ...

    @abstractmethod
    def dense_precision(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Returns the type in which the dense solver must work, for weights of this type."""

    def filling_bytes(self, shape: tuple[int, int]) -> int:
        """Returns the extra bytes needed to write out one S, if B is first formed as an array."""
        return 8 * (shape[0] * shape[1] + self.size(shape) ** 2)

    @abstractmethod
    def fill(self, weights: Weights, which: Indices, out: Reals) -> Border:
        """Writes the S of each matrix in `which` into a row of `out`, and returns their border.

        Each S is stored as a packed triangle.
        """

    @abstractmethod
    def border(self, weights: Weights, which: Indices, images: Images) -> Border:
        """Returns the border. `images` holds the products B r and B w, or else Bᵀ v."""

    @abstractmethod
    def sides(self, weights: Weights, values: Floats, along: Floats) -> Sequence[Floats]:
        """Returns the projections on the teacher's directions.

        A + Aᵀ gives one array. A Aᵀ and Aᵀ A give two, for the left and the right singular vectors.
        `along` has the eigenvectors' projections on the border, by (point, eigenpair, vector).
        """

    @abstractmethod
    def errors(self, weights: Weights, values: Floats, error: SquareError) -> Floats:
        """Returns a bound on each value's relative error, given the solver's `error` in σ²."""

    @abstractmethod
    def decompose(self, a: Floats, keep: int) -> tuple[Floats, Floats, Floats]:
        """Returns the top `keep` values, left vectors and right vectors of the weight matrix `a`.

        LAPACK computes them. Each vector is a row.
        """


class Multipliable(Eigenproblem):
    """An eigenproblem that Lanczos can solve from products with B and Bᵀ, with no S written out."""

    passes: ClassVar[int]  # how many passes over B one product with S takes

    @abstractmethod
    def multiply(self, multiplier: Multiplier, x: Reals, out: Reals) -> None:
        """Sets out[i] = Sᵢ x[i], where Sᵢ is built from the i-th matrix B in `multiplier`."""

    @abstractmethod
    def border_by(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Border:
        """Returns the border, using `multiplier` for any products with B that it needs."""


class Eigenvalues(Multipliable):
    """The eigenproblem of A + Aᵀ. In the module's formula, S is B + Bᵀ and y is w."""

    words, own_sides, passes = "A + A^T", (LEFT, RIGHT), 1
    # A few large eigenvalues can dominate the norm of the noise. Without this cap, the tolerance
    # would follow that norm and be too loose for the smaller eigenvalues.
    residual_cap = 100.0

    def _terms(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a, b, 0 * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return eigenvalues

    def dense_precision(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return dtype

    def fill(self, weights: Weights, which: Indices, out: Reals) -> Border:
        weights.fill_sums(which, out)
        return self.border(weights, which)

    def border(self, weights: Weights, which: Indices, images: Images | None = None) -> Border:
        v = weights.directions(which)
        return Border(v[:, :0], v, weights.partners(which), v.shape[1])

    def border_by(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Border:
        return self.border(weights, which)

    def multiply(self, multiplier: Multiplier, x: Reals, out: Reals) -> None:
        multiplier.symmetric(x, out)

    def sides(self, weights: Weights, values: Floats, along: Floats) -> Sequence[Floats]:
        return (along,)

    def errors(self, weights: Weights, values: Floats, error: SquareError) -> Floats:
        return np.zeros((len(values), 1))

    def decompose(self, a: Floats, keep: int) -> tuple[Floats, Floats, Floats]:
        values, vectors = np.linalg.eigh(a + a.T)
        return values[::-1][:keep], vectors.T[::-1][:keep], vectors.T[::-1][:keep]


class SingularValues(Eigenproblem):
    """The base class for A Aᵀ and Aᵀ A, whose eigenvalues are A's squared singular values."""

    # No cap is needed, since values far below the norm of the noise get a second solve.
    residual_cap = 1e100

    def _terms(self, a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a * a, a * b, b * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return np.sqrt(np.maximum(eigenvalues, 0))

    def dense_precision(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype(float)

    def errors(self, weights: Weights, values: Floats, error: SquareError) -> Floats:
        noise, spike = weights.sizes()
        norm = np.maximum(values[:, 0], np.maximum(noise, spike))
        floor = np.hypot(error.of_noise**0.5 * noise, error.of_norm**0.5 * norm)
        with np.errstate(all="ignore"):
            errors = np.fmin((floor[:, None] / values) ** 2 / 2, 1)
        # With no noise and a spike of rank one, all singular values but the first are exactly 0.
        # The zeros need no second solve if their vectors can be chosen orthogonal to the teacher,
        # which is always possible unless all the singular values are kept.
        if weights.rank <= 1 and values.shape[1] < min(weights.shape):
            errors[noise == 0] = 0
        return errors

    def decompose(self, a: Floats, keep: int) -> tuple[Floats, Floats, Floats]:
        lefts, values, rights = np.linalg.svd(a, full_matrices=False)
        return values[:keep], lefts.T[:keep], rights[:keep]


class LeftVectors(SingularValues, Multipliable):
    """The eigenproblem of A Aᵀ, whose eigenvectors u are the left singular vectors of A.

    In the module's formula, S is B Bᵀ and y is B w. The right singular vector Aᵀu/σ has the
    projection u · A r/σ on the teacher's direction r. Each B r is a probe, to supply u · B r.
    """

    words, own_sides, passes = "A A^T", (LEFT,), 2

    def fill(self, weights: Weights, which: Indices, out: Reals) -> Border:
        return self.border(weights, which, weights.fill_row_grams(which, out))

    def border(self, weights: Weights, which: Indices, images: Images) -> Border:
        probes, v, w = images.of_directions, weights.directions(which), weights.partners(which)
        return Border(probes, v, images.of_spike, probes.shape[1] + v.shape[1], _grams(w, w))

    def border_by(self, weights: Weights, which: Indices, multiplier: Multiplier) -> Border:
        vectors = weights.right_directions(which), weights.partners(which)
        return self.border(weights, which, Images(*map(multiplier.images, vectors)))

    def multiply(self, multiplier: Multiplier, x: Reals, out: Reals) -> None:
        multiplier.gram(x, out)

    def sides(self, weights: Weights, values: Floats, along: Floats) -> Sequence[Floats]:
        every = np.arange(weights.count)
        right = weights.right_directions(every)
        on_probes, left = np.split(along, [right.shape[1]], axis=2)
        couplings = _grams(weights.partners(every), right)
        return left, _other_side(weights, values, on_probes, left[..., : weights.rank], couplings)


class RightVectors(SingularValues):
    """The eigenproblem of Aᵀ A, whose eigenvectors are the right singular vectors of A.

    In the module's formula, S is Bᵀ B, y is Bᵀ v, and the vectors v and w swap roles.
    """

    words, own_sides = "A^T A", (RIGHT,)

    def fill(self, weights: Weights, which: Indices, out: Reals) -> Border:
        return self.border(weights, which, weights.fill_column_grams(which, out))

    def border(self, weights: Weights, which: Indices, images: Images) -> Border:
        vectors = weights.right_directions(which), weights.partners(which), images.of_directions
        spike = weights.directions(which)[:, : weights.rank]
        return Border(*vectors, sum(each.shape[1] for each in vectors), _grams(spike, spike))

    def sides(self, weights: Weights, values: Floats, along: Floats) -> Sequence[Floats]:
        every = np.arange(weights.count)
        v, count = weights.directions(every), weights.right_directions(every[:1]).shape[1]
        right, on_w, on_y = np.split(along, [count, count + weights.rank], axis=2)
        return _other_side(weights, values, on_y, on_w, _grams(v[:, : weights.rank], v)), right


def smaller_side(shape: tuple[int, int]) -> SingularValues:
    """Returns the eigenproblem of A Aᵀ or of Aᵀ A, whichever matrix is smaller."""
    return RightVectors() if shape[0] > shape[1] else LeftVectors()


def _grams(first: Floats, second: Floats) -> Floats:
    return np.vecdot(first[:, :, None], second[:, None])


def _other_side(
    weights: Weights, values: Floats, of_noise: Floats, of_spike: Floats, couplings: Floats
) -> Floats:
    """Returns the right singular vectors' projections on the teacher's directions r.

    Each is u · A r/σ for the left vector u with singular value σ, or 0 if σ is 0. `of_noise` is
    u · B r, `of_spike` is u · v, and `couplings` is w · r. To get the left vectors' projections
    instead, pass the same quantities for Aᵀ, in which v and w swap roles.
    """
    noise, couplings = (np.repeat(x, weights.thetas, axis=0) for x in (weights.noise, couplings))
    couplings = couplings * weights.strengths.reshape(-1, 1, 1)
    # At rank one, broadcasting gives the same result as the matrix product, and is faster.
    spikes = of_spike * couplings if weights.rank == 1 else of_spike @ couplings
    total = noise[:, None, None] * of_noise + spikes
    positive = values[..., None] > 0
    return np.divide(total, values[..., None], np.zeros_like(total), where=positive).clip(-1, 1)
