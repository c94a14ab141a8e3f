"""The interface through which a solver reads a batch of weights.

Each matrix is A = noise · B + strength · Σ v wᵀ, where `noise` and `strength` are numbers. B is the
noise matrix, and the sum is called the spike. The vectors v are the teacher's left directions, and
each w is called the partner of its v. The teacher's right directions are written r.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcflow.batching import Team, fitting, lazy, slices
from mcflow.kernels.layout import aligned, padded
from theory.errors import Floats

Indices = NDArray[np.intp]
Reals = NDArray[Any]  # in the weights' own precision


class Images(NamedTuple):
    """Products of B or Bᵀ with the vectors r, w or v, each over (matrix, vector, entry).

    For products with B, `of_directions` holds B r and `of_spike` holds B w. For products with Bᵀ,
    `of_directions` holds Bᵀ v for every v, and `of_spike` holds Bᵀ v for each v in the spike.
    """

    of_directions: Floats
    of_spike: Floats


class Multiplier:
    """Multiplies vectors by the noise matrices B of a batch, one vector for each matrix.

    Row i of `x` is multiplied by matrix `which[i]`. Padding at the end of a row is left alone. This
    class forms each B as an array. Weights that can multiply faster provide a subclass.
    """

    def __init__(self, weights: "Weights", which: Indices) -> None:
        self._weights, self._which, (self._rows, self._columns) = weights, which, weights.shape
        width = padded(self._columns, weights.dtype)
        self._between = aligned(len(which), width, precision=weights.dtype)

    @lazy
    def _matrices(self) -> Floats:
        return self._weights.noise_matrices(self._which)

    def plain(self, x: Reals, out: Reals) -> None:
        """Sets `out` to B x."""
        out[:, : self._rows] = (self._matrices @ x[:, : self._columns, None])[..., 0]

    def transposed(self, x: Reals, out: Reals) -> None:
        """Sets `out` to Bᵀ x."""
        out[:, : self._columns] = (x[:, None, : self._rows] @ self._matrices)[:, 0]

    def symmetric(self, x: Reals, out: Reals) -> None:
        """Sets `out` to (B + Bᵀ) x."""
        self.plain(x, out)
        self.transposed(x, self._between)
        out += self._between

    def gram(self, x: Reals, out: Reals) -> None:
        """Sets `out` to B Bᵀ x."""
        self.transposed(x, self._between)
        self.plain(self._between, out)

    def images(self, vectors: Floats) -> Floats:
        """Returns each B times its `vectors`. Input and result are over (matrix, vector, entry)."""
        dtype, found = self._between.dtype, np.empty((*vectors.shape[:2], self._rows))
        width = padded(max(self._rows, self._columns), dtype)
        x, image = aligned(2, len(vectors), width, precision=dtype)
        for k in range(vectors.shape[1]):
            x[:, : self._columns] = vectors[:, k]
            self.plain(x, image)
            found[:, k] = image[:, : self._rows]
        return found


class Weights(ABC):
    """A batch of matrices A = noise · B + strength · Σ v wᵀ, with a strength for every θ.

    B has a norm of order 1. The sum Σ v wᵀ is the spike. The v are the `directions`, on which the
    solvers project eigenvectors. The w are the `partners`, and their squared lengths sum to 1.
    With a `rank` of 0 there is no spike, and the directions may be any vectors.

    A *point* is one matrix at one θ, and points are numbered with θ running fastest. `which` is
    always an array of indices of matrices in the batch.
    """

    count: int
    shape: tuple[int, int]
    dtype: np.dtype[Any] = np.dtype(np.float64)  # the precision in which solvers work
    thetas = 1
    rank = 0
    noise: Floats  # the factor that multiplies B, for each matrix
    strengths: Floats  # the factor that multiplies the spike, over (matrix, θ)
    fitted: Floats  # each w times the strength for θ = 1, over (matrix, direction, column)
    numbers: Mapping[str, Floats] = {}  # scalars that a user's learner reported, one per point
    is_gaussian = False  # if True, B is known to have no repeated eigenvalue except 0
    faint: Any = False  # True for each matrix whose noise is too weak to split equal eigenvalues

    @property
    def most_rank(self) -> int:
        """An upper bound on the rank of B."""
        return min(self.shape)

    def sizes(self) -> tuple[Floats, Floats]:
        """Returns the factors that multiply B and the spike, as two arrays over the points."""
        return np.repeat(self.noise, self.thetas), self.strengths.ravel()

    def tolerates_rounding(self, which: Indices, keep: int) -> NDArray[np.bool_]:
        """Returns whether quantizing each B to integers keeps its top `keep` eigenpairs accurate.

        Two conditions must hold. B's entries must be random and far below ‖B‖, so that rounding
        errors average out. The top `keep` eigenvalues or singular values must not be far below ‖B‖.
        """
        return np.zeros(len(which), bool)

    @abstractmethod
    def directions(self, which: Indices) -> Floats:
        """Returns the left directions v, over (matrix, direction, row)."""

    def right_directions(self, which: Indices) -> Floats:
        """Returns the directions on which right singular vectors are projected.

        They are over (matrix, direction, column). By default there are none.
        """
        return np.zeros((len(which), 0, self.shape[1]))

    def partners(self, which: Indices) -> Floats:
        """Returns the spike's right-hand vectors w, over (matrix, direction, column)."""
        return np.zeros((len(which), 0, self.shape[1]))

    @abstractmethod
    def noise_matrices(self, which: Indices) -> Floats:
        """Returns each B, in double precision."""

    def multiplier(self, which: Indices, team: Team) -> Multiplier:
        """Returns a `Multiplier` for these matrices."""
        return Multiplier(self, which)

    def fill_columns(self, which: Indices, out: Reals) -> Floats:
        """Writes each Bᵀ into the top left corner of a matrix in `out`, and returns each B."""
        b, (rows, columns) = self.noise_matrices(which), self.shape
        out[: len(b), :columns, :rows] = b.mT
        return b

    def fill_sums(self, which: Indices, out: Reals) -> None:
        """Writes each B + Bᵀ into a row of `out`, as a packed triangle."""
        from mcflow.kernels.vectors.triangles import pack

        b = self.noise_matrices(which)  # B and Bᵀ give the same sum, so pack the contiguous one
        pack(out, b if b.flags.c_contiguous else np.ascontiguousarray(b.mT), True)

    def fill_row_grams(self, which: Indices, out: Reals) -> Images:
        """Writes each B Bᵀ into a row of `out` as a packed triangle. Returns B r and B w."""
        from mcflow.kernels.vectors.triangles import pack

        b = self.noise_matrices(which)
        pack(out, b @ b.mT, False)
        return self.images(which, b)

    def fill_column_grams(self, which: Indices, out: Reals) -> Images:
        """Writes each Bᵀ B into a row of `out` as a packed triangle.

        Returns the products of Bᵀ with the left directions v.
        """
        from mcflow.kernels.vectors.triangles import pack

        b = self.noise_matrices(which)
        pack(out, b.mT @ b, False)
        images = self.directions(which) @ b
        return Images(images, images[:, : self.rank])

    def images(self, which: Indices, b: Floats) -> Images:
        """Returns B r and B w, where `b` holds each B and the r are the right directions."""
        # Two products with single vectors are faster than one with a pair.
        return Images(self.right_directions(which) @ b.mT, self.partners(which) @ b.mT)

    def products(self, points: Indices, vectors: Floats, transposed: bool) -> Floats:
        """Returns A or Aᵀ times `vectors`. Input and result are over (point, vector, entry)."""
        from mcflow.kernels.vectors.passes import add_outers

        own, out = points // self.thetas, np.empty((*vectors.shape[:2], self.shape[transposed]))
        scaled, numbers = vectors * self.noise[own, None, None], np.unique(own)
        for part in slices(numbers.size, fitting(32 * self.shape[0] * self.shape[1])):
            b = self.noise_matrices(numbers[part])
            by_number = dict(zip(numbers[part].tolist(), b if transposed else b.mT, strict=True))
            for i in np.flatnonzero(np.isin(own, numbers[part])).tolist():
                np.matmul(scaled[i], by_number[own.item(i)], out=out[i])
        v, w = self.directions(own)[:, : self.rank], self.partners(own)
        near, far = (v, w) if transposed else (w, v)
        along = near @ vectors.mT * self.strengths.ravel()[points, None, None]
        add_outers(out, along.copy(), far.copy())
        return out

    def matrix(self, point: int) -> Floats:
        """Returns the full matrix A for one point, which is one matrix of the batch at one θ."""
        number, theta = divmod(point, self.thetas)
        which = np.array([number])
        spike = self.directions(which)[0, : self.rank].T @ self.partners(which)[0]
        spike *= self.strengths[number, theta]
        spike += self.noise[number] * self.noise_matrices(which)[0]
        return spike


def as_columns(directions: Floats) -> Floats:
    """Returns a copy of the directions as a matrix's columns. One direction becomes a 1-D array."""
    return (directions[0] if len(directions) == 1 else directions.T).copy()


def in_units(values: Floats, units: Floats) -> Floats:
    """Returns `values / units`, with negligible results set to 0. A unit of 0 counts as 1."""
    scaled = values / np.where(units > 0, units, 1)
    # Such small values are far below rounding. Their products would be subnormal, which is slow.
    return np.where(np.abs(scaled) > 1e-30, scaled, 0)


def unit_partners(w: Floats) -> tuple[Floats, Floats]:
    """Returns (w / norm, norm), where norm² is the sum of the squared lengths of a matrix's w.

    `w` is over (…, direction, column).
    """
    largest = np.abs(w).max(axis=(-2, -1), keepdims=True)
    w = in_units(w, largest)
    lengths = np.sqrt(np.vecdot(w, w).sum(axis=-1))[..., None, None]
    return in_units(w, lengths), (largest * lengths)[..., 0, 0]
