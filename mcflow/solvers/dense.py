"""The dense solver: any number of eigenpairs, with one costly reduction for all θ.

The matrix to solve is a symmetric noise matrix S plus a spike, which is built from vectors v and y
(see `eigenproblems`). These vectors are added to S as its first rows and columns, called a border.
The bordered matrix is reduced to a band of half-bandwidth 16 (the wide band), and then to one of
half-bandwidth 2. After that the spike, and so θ, affects only the band's top left corner.
`kernels/dense` implements each stage.

A point is one matrix at one θ.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from mcflow.batching import Team, fitting, lazy, slices
from mcflow.costs import Cost
from mcflow.kernels.dense import all_values, band, chase, eigenvectors, leading_values, spikes
from mcflow.kernels.layout import NARROW, WIDE, aligned, triangle_size
from mcflow.kernels.vectors.packs import REGISTER_BITS
from mcflow.kernels.vectors.tiles import TILE
from mcflow.solvers.base import Found, Load, Solver, Workspace
from mcflow.solvers.eigenproblems import Border, SquareError
from mcflow.weights.base import Indices, Reals, Weights
from theory.errors import ConvergenceError, Floats

# A bound on the rounding error in a squared singular value, relative to the squared norm of the
# weights. The largest error measured is 1.6e-15.
ERROR = SquareError(0, 4e-15)
# Limits on the gap between two eigenvalues, in units of machine epsilon × the band's largest entry.
# Inverse iteration loses some orthogonality below _CLOSE, and fails below _REPEATED.
_CLOSE, _REPEATED = 1e10, 1e3


def reduced_at_once(n: int, with_vectors: bool) -> int:
    """Returns the most matrices of size n that the dense solver should hold."""
    if with_vectors:  # eigenvectors need each matrix's Householder reflections, which take memory
        return max(fitting(4 * (n + 32) ** 2), min(fitting(n**2), 64), NARROW) // NARROW * NARROW
    return WIDE * 2 * fitting(WIDE * 8 * (TILE + 1) * (n + 2))  # only the bands are kept


def _bisects(n: int, keep: int) -> bool:
    """Returns whether finding the values one by one is faster than finding all at once."""
    return keep > 1 and 16 * (keep + 1) < n


class Dense(Solver):
    # A spike of rank r puts 2r vectors in the border, and the border has at most TILE rows.
    most_rank = TILE // 2
    lanes = WIDE

    @property
    def words(self) -> str:
        return f"{self.eigenproblem.words} reduced to a band"

    def workspace(self, weights: Weights, team: Team) -> Workspace:
        return _Reduction(self, weights)

    def _result_bytes(self, load: Load) -> int:
        """Returns the bytes that one matrix's results take, including temporary copies."""
        sides = 3 - len(self.eigenproblem.own_sides)
        return 8 * load.thetas * (self.keep * (3 + sides**2 * load.directions) + 20)

    def batch_size(self, load: Load) -> int:
        n = self.eigenproblem.size(load.shape)
        # If the weights are far from square, vectors of length max(shape) take the most memory.
        each = max(self._result_bytes(load), 64 * (max(load.shape) - n))
        return min(reduced_at_once(n, self.with_vectors), fitting(each))

    def capacity(self, n: int, count: int) -> int:
        """Returns how many matrices of size n to collect before solving them together.

        They arrive in batches of `count`. Small batches are collected to fill the SIMD lanes.
        """
        batches = 1 if count > 8 * WIDE else WIDE // math.gcd(count, WIDE)
        return count * max(min(batches, reduced_at_once(n, self.with_vectors) // count), 1)

    def waiting(self, load: Load) -> int:
        return self.capacity(self.eigenproblem.size(load.shape), load.matrices)

    def memory(self, load: Load) -> float:
        n, waiting = self.eigenproblem.size(load.shape) + 32, self.waiting(load)
        slots = min(_filled_at_once(load.shape), load.matrices)
        tiles = n**2 / 2 * (waiting if self.with_vectors else 1)
        bands = (max(waiting, 2 * WIDE) * (load.rank > 1) + waiting + WIDE) * (TILE + 1)
        dtype = self.eigenproblem.dense_precision(load.dtype)
        triangles = slots * triangle_size(self.eigenproblem.size(load.shape), dtype)
        rows = (waiting + 4 * WIDE) * (3 + 3 * load.directions) + 1000 * self.with_vectors
        arrays = dtype.itemsize * (triangles + tiles + n * bands) + 8 * n * rows
        filling = self.eigenproblem.filling_bytes(load.shape) * load.is_written_out
        return arrays + slots * filling + 2 * waiting * self._result_bytes(load)

    def cost(self, load: Load) -> Cost:
        n, precision = self.eigenproblem.size(load.shape), self.eigenproblem.dense_precision
        width = precision(load.dtype).itemsize / 8
        to_wide_band = Cost(matrix_flops=4 / 3 * n**3, vector_flops=70 * n**2)
        chases = 1 if load.rank <= 1 else load.thetas
        reducing = width * (to_wide_band + Cost(vector_flops=chases * 80 * n**2))
        if _bisects(n, self.keep):
            flops = 650 * (self.keep + 1) * n + 8 * n**2
        else:
            flops = 1500 * n + 40 * n**2 * (self.keep > 1)
        each_theta = Cost(vector_flops=flops * (0.85 + 0.15 * load.directions))
        each = load.fill + reducing + load.thetas * each_theta + Cost(scalar_flops=200 * n)
        return load.matrices * each


def _filled_at_once(shape: tuple[int, int]) -> int:
    return fitting(32 * (shape[0] + 8) * (shape[1] + 8))


class _Reduction(Workspace):
    """Reduces each added matrix to a wide band. `finish` runs the later stages on all of them."""

    def __init__(self, solver: Dense, weights: Weights) -> None:
        self._solver, self._thetas, self._rank = solver, weights.thetas, weights.rank
        self._dtype: Any = solver.eigenproblem.dense_precision(weights.dtype)
        self._n = n = solver.eigenproblem.size(weights.shape)
        self._batch_size, self._capacity = weights.count, solver.capacity(n, weights.count)
        self._waiting, self._used = list[Weights](), 0
        self._grams = np.zeros((self._capacity, weights.rank, weights.rank))
        count = min(_filled_at_once(weights.shape), weights.count)
        self._triangles = self._zeros(count, triangle_size(n, self._dtype))
        self._border = 0  # the number of rows in the border, or 0 until a batch is added

    def _zeros(self, *shape: int) -> Reals:
        return aligned(*shape, precision=self._dtype)

    def _make_room(self, border: Border) -> None:
        """Allocates the arrays that depend on the border's size."""
        self._directions = directions = border.projected
        self._border = max(border.v.shape[1] + border.y.shape[1], chase.BORDER)
        n, count = self._n, math.ceil((self._n + self._border) / TILE)
        row, (owed, ux) = self._zeros(count, TILE), self._zeros(2, count, 2, TILE, TILE)
        self._workspace = band.Workspace(row, row.ravel(), owed, ux, self._zeros(4, TILE, TILE))
        self._probes = self._zeros(self._capacity, border.probes.shape[1], count * TILE)
        kept = self._capacity if self._solver.with_vectors else 1
        self._tiles = self._zeros(kept, count * (count + 1) // 2, TILE, TILE)
        self._wide_bands = np.empty((self._capacity, n + self._border, TILE + 1), self._dtype)
        lanes, size = REGISTER_BITS // (8 * self._dtype.itemsize), n + chase.BORDER + TILE
        self._chasing = self._zeros(size, chase.DEPTH, lanes), self._zeros(directions, size, lanes)
        self._bands = np.empty((max(self._capacity, 2 * WIDE), 3 + directions, n + chase.BORDER))
        self._lanes = aligned(all_values.SCRATCH_ROWS + directions, n + 3, WIDE)
        self._projections = aligned(directions, self._solver.keep, WIDE)

    @property
    def is_full(self) -> bool:
        return self._used + self._batch_size > self._capacity

    def add(self, weights: Weights) -> None:
        for part in slices(weights.count, len(self._triangles)):
            which = np.arange(part.start, part.stop)
            border = self._solver.eigenproblem.fill(weights, which, self._triangles)
            self._projected = border.projected
            if not border.projected:  # the kernels need a vector to project on
                border = border._replace(probes=np.zeros((which.size, 1, self._n)), projected=1)
            if not self._border:
                self._make_room(border)
            self._reduce(border, slice(self._used + part.start, self._used + part.stop))
        self._waiting.append(weights)
        self._used += weights.count

    def _reduce(self, border: Border, own: slice) -> None:
        """Reduces the matrices S in `_triangles` to wide bands, stored at the indices `own`."""
        probes, rows = border.probes, np.hstack([border.v, border.y])
        borders = np.zeros((len(rows), self._border, self._n), self._dtype)
        borders[:, : rows.shape[1]] = rows
        if border.grams is not None:
            self._grams[own] = border.grams
        tiles = self._tiles[own] if self._solver.with_vectors else self._tiles
        self._probes[own] = 0
        self._probes[own, :, self._border : self._border + self._n] = probes
        turned = self._probes[own].reshape(*probes.shape[:2], len(self._workspace.row), TILE)
        band.reduce(self._triangles, borders, turned, tiles, self._workspace, self._wide_bands[own])

    def finish(self) -> list[Found]:
        if not self._waiting:
            return []
        eigenproblem, results, first = self._solver.eigenproblem, [], 0
        noise, strengths = np.concatenate([weights.sizes() for weights in self._waiting], axis=1)
        pairs = self._eigenpairs(eigenproblem.terms(noise, strengths))
        all_found = eigenproblem.values(pairs[..., 0], noise, strengths)
        for weights in self._waiting:
            own = slice(first, first := first + weights.count * weights.thetas)
            values, vectors = all_found[own], partial(self._eigenvectors, own.start)
            sides = eigenproblem.sides(weights, values, pairs[own, :, 1 : 1 + self._projected])
            errors = eigenproblem.errors(weights, values, ERROR)
            results.append(Found(weights, eigenproblem, values, sides, errors, vectors))
        self._waiting, self._used = [], 0
        return results

    def _eigenpairs(self, terms: Floats) -> Floats:
        """Returns the eigenvalues and projections, indexed by (point, eigenpair, entry).

        Entry 0 is the eigenvalue. The others are the eigenvector's dot products with the vectors
        that `Border.projected` selects. `terms` holds the factors on S and the spike at each point.
        """
        self._terms = terms
        self._pairs = np.empty((len(terms), self._solver.keep, 1 + self._directions))
        if self._rank > 1:
            # A spike of rank above 1 does not fit in the corner of a band of half-bandwidth 2. So
            # add it to the wide band, and repeat the second reduction (bulge chasing) for each θ.
            for part in slices(len(terms), len(self._bands)):
                spiked = self._spiked(points := np.arange(part.start, part.stop))
                probes = self._probes[points // self._thetas]
                chase.chase(spiked, probes, *self._chasing, self._bands)
                each, ones = np.arange(len(spiked)), np.ones(len(spiked))
                self._diagonalize(each, ones, np.zeros((len(spiked), 2)), self._pairs[part])
        else:
            chase.chase(self._wide_bands[: self._used], self._probes, *self._chasing, self._bands)
            # After the reduction, the spike changes only entries (0, 0) and (1, 0) of the band.
            which, (noise, cross, square) = np.arange(len(terms)) // self._thetas, terms.T.copy()
            v, y = self._bands[which, 2, :1], self._bands[which, 1:3, 1]
            corner = cross[:, None] * v * y * [2, 1]
            corner[:, 0] += square
            self._diagonalize(which, noise, corner, self._pairs)
        if not np.isfinite(self._pairs).all():
            raise ConvergenceError("the eigenvalues of a matrix did not converge")
        return self._pairs

    def _diagonalize(self, which: Indices, scale: Floats, corner: Floats, out: Floats) -> None:
        keep, points = self._solver.keep, all_values.Points(self._bands, which, scale, corner)
        if keep == 1:
            leading_values.top_eigenpair(points, self._lanes, self._projections, out)
        elif not _bisects(self._n, keep):
            all_values.all_eigenpairs(points, self._lanes, out)
        else:
            leading_values.few_eigenpairs(points, self._lanes, self._projections, out)
            if (close := ~np.isfinite(out).all(axis=(1, 2))).any():
                again, own = out[close], (which[close], scale[close], corner[close])
                all_values.all_eigenpairs(all_values.Points(self._bands, *own), self._lanes, again)
                out[close] = again

    def _spiked(self, points: Indices) -> Reals:
        """Returns the wide band at each point, with the spike added."""
        bands, which, terms = self._wide_bands, points // self._thetas, self._terms[points]
        out = np.empty((len(points), bands[0].size), self._dtype)
        scratch, flat = np.empty((3, max(self._rank, 1), TILE)), bands.reshape(len(bands), -1)
        spikes.add_spikes(flat, self._grams, which, terms, self._border, scratch, out)
        return out.reshape(-1, *bands.shape[1:])

    @lazy
    def _scratch(self) -> eigenvectors.Scratch:
        return eigenvectors.Scratch(
            factors=aligned(self._n + TILE, eigenvectors.FACTOR_WIDTH, WIDE),
            iterates=aligned(3, self._n + 2 * TILE, WIDE),
            columns=self._zeros(2 + len(self._workspace.row), TILE, TILE),
            lanes=aligned(self._n + TILE, TILE + 1, WIDE),
        )

    def _eigenvectors(self, first: int, points: Indices, count: int) -> Floats:
        """Returns the top `count` eigenvectors at these points of one batch.

        `first` is the index of that batch's first point among all the points solved together.
        """
        assert self._solver.with_vectors
        points, out = first + points, np.empty((len(points), count, self._n))
        own = self._spiked(points)[:, self._border :]
        norms = np.abs(own).reshape(len(out), -1).max(axis=1, initial=1e-30).astype(float)
        bands = np.zeros((len(out), TILE + self._n, TILE + 1))
        np.multiply(own, 1 / norms[:, None, None], out=bands[:, TILE:])
        values = self._pairs[points, :count, 0] / norms[:, None]
        rounding, which = float(np.finfo(self._dtype).eps), points // self._thetas
        given = eigenvectors.Given(which, bands, values, self._border, 200 * rounding)
        kernel = eigenvectors.top_vectors if count == 1 else eigenvectors.many_vectors
        kernel(self._tiles, given, self._scratch, out)
        gaps = (values[:, :-1] - values[:, 1:]) / rounding
        close = np.pad(gaps < min(_CLOSE, 1e-3 / rounding), [(0, 0), (1, 1)])
        for k in np.flatnonzero(close.any(axis=1)):
            rows = close[k, 1:] | close[k, :-1]
            trusted = gaps[k].min() > min(_REPEATED, 2e-6 / rounding) and np.isfinite(out[k]).all()
            out[k, rows] = np.linalg.qr(out[k, rows].T).Q.T if trusted else np.nan
        return out
