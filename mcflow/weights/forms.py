"""Weights that are held as arrays, and two wrappers that adapt other weights to a solver.

Each matrix is A = noise · B + strength · Σ v wᵀ, where B is the noise matrix and the sum is called
the spike. A *point* is one matrix at one θ.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mcflow.batching import Team
from mcflow.kernels.layout import aligned, padded
from mcflow.weights.base import Images, Indices, Multiplier, Reals, Weights, unit_partners
from theory.errors import Floats

# Noise below this fraction of the spike's strength is too weak to split repeated eigenvalues.
FAINTEST_NOISE = 1e-4


class Whole(Weights):
    """Matrices that are given as an array over (matrix, row, column), with no separate spike.

    The entries must be finite. `directions` and `right` are the left and right directions, over
    (matrix, direction, entry). If their first axis has length 1, all the matrices share them.
    """

    def __init__(self, matrices: Floats, directions: Floats, right: Floats | None = None) -> None:
        self.count, self.shape = len(matrices), (matrices.shape[1], matrices.shape[2])
        self._matrices, self._directions, self._right = matrices, directions, right
        self.strengths, flat = np.zeros((self.count, 1)), matrices.reshape(self.count, -1)
        with np.errstate(over="ignore", under="ignore"):
            self.noise = np.sqrt(np.vecdot(flat, flat) / self.shape[0])
        for m in np.flatnonzero(~((self.noise > 1e-140) & (self.noise < 1e140))):
            self.noise[m] = np.abs(flat[m]).max()  # the squares may have overflowed or underflowed

    def directions(self, which: Indices) -> Floats:
        return self._directions[which % len(self._directions)]

    def right_directions(self, which: Indices) -> Floats:
        if self._right is None:
            return super().right_directions(which)
        return self._right[which % len(self._right)]

    def noise_matrices(self, which: Indices) -> Floats:
        out = np.empty((len(which), *self.shape))
        units = np.where(self.noise[which] > 0, self.noise[which], 1)
        return np.divide(self._matrices[_as_slice(which)], units[:, None, None], out=out)


class Spiked(Whole):
    """Random matrices noise · B + θ Σ v wᵀ, with B and the spike's vectors given as arrays.

    `b` holds each B. `teacher` is a pair: the left directions v, and the right directions. `fitted`
    holds the w before they are normalized, over (matrix, direction, column). `theta` is over
    (matrix, θ).
    """

    is_gaussian = True

    def __init__(
        self,
        b: Floats,
        noise: Floats,
        teacher: tuple[Floats, Floats],
        fitted: Floats,
        theta: Floats,
    ) -> None:
        self.count, self.shape, self.noise = len(b), (b.shape[1], b.shape[2]), noise
        self._matrices, (self._directions, self._right), self.fitted = b, teacher, fitted
        self._partners, sizes = unit_partners(fitted)
        self.thetas, self.rank = theta.shape[1], fitted.shape[1]
        self.strengths = sizes[:, None] * theta

    def partners(self, which: Indices) -> Floats:
        return self._partners[which]

    def noise_matrices(self, which: Indices) -> Floats:
        return self._matrices[_as_slice(which)]


def _as_slice(which: Indices) -> Indices | slice:
    """Returns a slice if the indices are consecutive, which saves a copy, and else the indices."""
    return slice(which[0], which[-1] + 1) if (np.diff(which) == 1).all() else which


class SpikeInside(Weights):
    """Presents each point of the weights `base` as a matrix of its own.

    The new B is the whole of A, spike included, up to a scale. So `rank` is 0.
    """

    def __init__(self, base: Weights) -> None:
        self.base, self.count, self.shape = base, base.count * base.thetas, base.shape
        self.dtype, self.is_gaussian = base.dtype, base.is_gaussian
        self.strengths = np.zeros((self.count, 1))
        self._noise, self._strengths = np.repeat(base.noise, base.thetas), base.strengths.ravel()
        self.noise = np.maximum(self._noise, FAINTEST_NOISE * self._strengths)
        self._units = np.where(self.noise > 0, self.noise, 1)
        self.faint = self._noise <= FAINTEST_NOISE * self._strengths

    def parts(self, which: Indices) -> tuple[Indices, Floats, Floats, Floats]:
        """Returns the pieces of each matrix's B, as the arrays (index, factor, v, w).

        B is `factor` times the B of matrix `index` in `base`, plus the spike Σ v wᵀ.
        """
        own, factors = which // self.base.thetas, self._noise[which] / self._units[which]
        right = self.base.partners(own) * self._spike_sizes(which)[:, None, None]
        return own, factors, self.base.directions(own), right

    def tolerates_rounding(self, which: Indices, keep: int) -> NDArray[np.bool_]:
        own, _, left, right = self.parts(which)
        largest_entries = np.vecdot(np.abs(left).max(axis=2), np.abs(right).max(axis=2))
        is_like_the_noise = largest_entries < 2 / np.sqrt(max(self.shape))
        return self.base.tolerates_rounding(own, keep) & is_like_the_noise & ~self.faint[which]

    def _spike_sizes(self, which: Indices) -> Floats:
        return self._strengths[which] / self._units[which]

    def directions(self, which: Indices) -> Floats:
        return self.base.directions(which // self.base.thetas)

    def right_directions(self, which: Indices) -> Floats:
        return self.base.right_directions(which // self.base.thetas)

    def noise_matrices(self, which: Indices) -> Floats:
        return self.fill_columns(which, np.empty((len(which), *self.shape[::-1])))

    def fill_columns(self, which: Indices, out: Reals) -> Floats:
        from mcflow.kernels.vectors.passes import add_outers

        if out.dtype != np.float64:
            return super().fill_columns(which, out)
        own, factors, left, right = self.parts(which)
        self.base.fill_columns(own, out)
        columns = out[: len(which), : self.shape[1], : self.shape[0]]
        for m in np.flatnonzero(factors != 1):
            columns[m] *= factors[m]
        add_outers(out, right.copy(), left.copy())
        return columns.mT

    def fill_sums(self, which: Indices, out: Reals) -> None:
        own, factors, left, right = self.parts(which)
        self.base.fill_sums(own, out)
        _scale_and_add_spikes(out, factors, left, right)

    def fill_row_grams(self, which: Indices, out: Reals) -> Images:
        own, factors, left, right = self.parts(which)
        of_directions, of_spike = self.base.fill_row_grams(own, out)
        images = Images(of_directions, of_spike * self._spike_sizes(which)[:, None, None])
        return _add_to_grams(out, factors, images, (left, right), self.right_directions(which))

    def fill_column_grams(self, which: Indices, out: Reals) -> Images:
        own, factors, left, right = self.parts(which)
        images = self.base.fill_column_grams(own, out)
        return _add_to_grams(out, factors, images, (right, left), left)

    def multiplier(self, which: Indices, team: Team) -> Multiplier:
        return _SpikedProducts(self, which, team)


def _add_to_grams(
    grams: Reals, factors: Floats, images: Images, spike: tuple[Floats, Floats], directions: Floats
) -> Images:
    """Updates each B Bᵀ in `grams` to C Cᵀ, where C = factor · B + v wᵀ and `spike` is (v, w).

    `images` holds B times the `directions`, and B w. Returns C times the `directions`.

    The update uses (B + v wᵀ)(B + v wᵀ)ᵀ = B Bᵀ + v zᵀ + z vᵀ, where z = B w + ½ (w · w) v.
    """
    (v, w), (of_directions, y) = spike, (factors[:, None, None] * each for each in images)
    _scale_and_add_spikes(grams, factors**2, v, y + w @ w.mT @ v / 2)
    return Images(of_directions + directions @ w.mT @ v, y[:, :0])


def _scale_and_add_spikes(triangles: Reals, factors: Floats, left: Floats, right: Floats) -> None:
    from mcflow.kernels.vectors.triangles import add_spikes

    for m in np.flatnonzero(factors != 1):
        triangles[m] *= factors[m]
    add_spikes(triangles, *(np.ascontiguousarray(side, triangles.dtype) for side in (left, right)))


class _SpikedProducts(Multiplier):
    def __init__(self, weights: SpikeInside, which: Indices, team: Team) -> None:
        super().__init__(weights, which)
        own, self._factors, self._left, self._right = weights.parts(which)
        self._base = weights.base.multiplier(own, team)

    def _with_spikes(self, x: Reals, out: Reals, *sides: tuple[Floats, Floats]) -> None:
        """Scales each row of `out` by its factor, then adds v wᵀ x for each (v, w) in `sides`.

        Each row is computed separately, so its rounding does not depend on the rest of the batch.
        """
        out *= self._factors[:, None]
        for left, right in sides:
            along = np.vecdot(x[:, None, : right.shape[2]], right)
            out[:, : left.shape[2]] += (along[:, None] @ left)[:, 0]

    def plain(self, x: Reals, out: Reals) -> None:
        self._base.plain(x, out)
        self._with_spikes(x, out, (self._left, self._right))

    def transposed(self, x: Reals, out: Reals) -> None:
        self._base.transposed(x, out)
        self._with_spikes(x, out, (self._right, self._left))

    def symmetric(self, x: Reals, out: Reals) -> None:
        self._base.symmetric(x, out)
        self._with_spikes(x, out, (self._left, self._right), (self._right, self._left))


class Doubled(Weights):
    """Presents the matrix A at each of the chosen `points` as the larger matrix [[0, A], [0, 0]].

    That matrix plus its transpose has A's singular values as eigenvalues, with both signs. Small
    values thus keep the accuracy that squaring them in A Aᵀ would lose. The argument `multiplier`
    is a function that returns a `Multiplier` for given matrices of `base`.
    """

    def __init__(
        self, base: Weights, points: Indices, multiplier: Callable[[Indices, Team], Multiplier]
    ) -> None:
        self.base_multiplier = multiplier
        self.base, self.own, self.count = base, points // base.thetas, len(points)
        self.shape, self.dtype, self.rank = (sum(base.shape),) * 2, base.dtype, base.rank
        self.noise, self.strengths = base.noise[self.own], base.strengths.ravel()[points, None]

    @property
    def most_rank(self) -> int:
        return self.base.most_rank

    def directions(self, which: Indices) -> Floats:
        v = self.base.directions(self.own[which])
        return np.pad(v, [(0, 0), (0, 0), (0, self.base.shape[1])])

    def partners(self, which: Indices) -> Floats:
        return np.pad(self.base.partners(self.own[which]), [(0, 0)] * 2 + [(self.base.shape[0], 0)])

    def noise_matrices(self, which: Indices) -> Floats:
        (rows, columns), matrices = self.base.shape, self.base.noise_matrices(self.own[which])
        return np.pad(matrices, [(0, 0), (0, columns), (rows, 0)])

    def multiplier(self, which: Indices, team: Team) -> Multiplier:
        return _DoubledProducts(self, which, team)


class _DoubledProducts(Multiplier):
    def __init__(self, weights: Doubled, which: Indices, team: Team) -> None:
        super().__init__(weights, which)
        self._base = weights.base_multiplier(weights.own[which], team)
        self._rows, self._columns = weights.base.shape
        width = padded(max(weights.base.shape), weights.dtype)
        self._x, self._image = aligned(2, len(which), width, precision=weights.dtype)

    def plain(self, x: Reals, out: Reals) -> None:
        self._x[:, : self._columns] = x[:, self._rows :][:, : self._columns]
        self._base.plain(self._x, self._image)
        out[:, : self._rows], out[:, self._rows :] = self._image[:, : self._rows], 0

    def transposed(self, x: Reals, out: Reals) -> None:
        self._x[:, : self._rows] = x[:, : self._rows]
        self._base.transposed(self._x, self._image)
        out[:, self._rows :][:, : self._columns] = self._image[:, : self._columns]
