"""The dense solver: any number of eigenpairs, with one costly reduction for all θ.

Each matrix of B alone is bordered by the vectors that span its spike, and reduced to a band. The
spike then touches only the band's corner. `kernels/dense` has the stages.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from mcflow.batching import fitting, lazy, slices
from mcflow.kernels.dense import all_values, band, chase, eigenvectors, leading_values, spikes
from mcflow.kernels.layout import WIDE, aligned, triangle_size
from mcflow.kernels.vectors.packs import REGISTER_BITS
from mcflow.kernels.vectors.tiles import TILE
from mcflow.solvers.base import (
    NARROW_BAND,
    WIDE_BAND,
    Found,
    Solver,
    bisects,
    reduced_at_once,
)
from mcflow.solvers.observables import ACCURACY, SquareError
from mcflow.solvers.small_values import mend
from mcflow.weights.base import Indices, Reals, Weights
from theory.errors import ConvergenceError, Floats

ERROR = SquareError(0, 4e-15)  # rounding, measured at up to 1.6e-15
# In roundings of the largest entry: inverse iteration leaves vectors of closer values not quite
# orthogonal, and cannot tell those of repeated values apart.
_CLOSE, _REPEATED = 1e10, 1e3


class Dense(Solver):
    def solve(self, batches: Iterable[Weights]) -> Iterator[Found]:
        reduction, waiting = None, list[Weights]()
        for weights in map(WIDE_BAND.fitted, batches):
            if reduction and not reduction.has_room(weights.count):
                yield from self._finish(reduction, waiting)
            if not reduction or not reduction.has_room(weights.count):
                reduction = _Reduction(self, weights)
            reduction.add(weights)
            waiting.append(weights)
            if not reduction.has_room(weights.count):
                yield from self._finish(reduction, waiting)
        if reduction:
            yield from self._finish(reduction, waiting)

    def _finish(self, reduction: "_Reduction", waiting: list[Weights]) -> Iterator[Found]:
        """Solves the batches that wait, together, so that they fill the kernels' lanes."""
        if not waiting:
            return
        noise, strengths = np.concatenate([weights.sizes() for weights in waiting], axis=1)
        pairs, first = reduction.eigenpairs(self.observable.terms(noise, strengths)), 0
        observable = reduction.observable
        values = observable.values(pairs[..., 0], noise, strengths)
        while waiting:
            weights = waiting.pop(0)
            own = slice(first, first := first + weights.count * weights.thetas)
            vectors = partial(reduction.eigenvectors, own.start)
            sides = observable.sides(weights, values[own], pairs[own, :, 1:])
            found = Found(weights, observable, values[own], sides, vectors)
            errors = observable.errors(weights, found.values, ERROR)
            for problem in np.flatnonzero((errors > ACCURACY).any(axis=1)).tolist():
                mend(found, problem, errors[problem], Dense)
            yield found


class _Reduction:
    """Room for the bands of some batches like `weights`, and the kernels' workspaces."""

    def __init__(self, solver: Solver, weights: Weights) -> None:
        self._solver, self._thetas, self._rank, self._used = solver, weights.thetas, weights.rank, 0
        self._dtype: Any = np.dtype(float) if solver.observable.squares else weights.dtype
        self.observable, self._n = solver.observable.as_triangle(weights), min(weights.shape)
        n = self._n
        # Batches wait only for as long as it takes to fill the lanes.
        most = reduced_at_once(n, solver.with_vectors) // weights.count
        together = 1 if weights.count > 8 * WIDE else WIDE // math.gcd(weights.count, WIDE)
        self._capacity = weights.count * max(min(together, most), 1)
        self._grams = np.zeros((self._capacity, weights.rank, weights.rank))
        self._filled_at_once = min(fitting(32 * (n + 8) * (max(weights.shape) + 8)), weights.count)
        self._triangles = self._zeros(self._filled_at_once, triangle_size(n, self._dtype))
        self._directions = 0

    def _zeros(self, *shape: int) -> Reals:
        return aligned(*shape, precision=self._dtype)

    def _make_room(self, probes: int, read: int, border: int) -> None:
        """`read` is how many of the border's vectors are projected on, beside the probes."""
        directions = probes + read
        self._directions, self._border = directions, max(border, chase.BORDER)
        n, count = self._n, math.ceil((self._n + self._border) / TILE)
        row, (owed, ux) = self._zeros(count, TILE), self._zeros(2, count, 2, TILE, TILE)
        self._workspace = band.Workspace(row, row.ravel(), owed, ux, self._zeros(4, TILE, TILE))
        self._probes = self._zeros(self._capacity, probes, count * TILE)
        kept = self._capacity if self._solver.with_vectors else 1
        self._tiles = self._zeros(kept, count * (count + 1) // 2, TILE, TILE)
        self._wide_bands = np.empty((self._capacity, n + self._border, TILE + 1), self._dtype)
        lanes, size = REGISTER_BITS // (8 * self._dtype.itemsize), n + chase.BORDER + TILE
        self._chasing = self._zeros(size, chase.DEPTH, lanes), self._zeros(directions, size, lanes)
        self._bands = np.empty((max(self._capacity, 2 * WIDE), 3 + directions, n + chase.BORDER))
        self._lanes = aligned(all_values.SCRATCH_ROWS + directions, n + 3, WIDE)
        self._projections = aligned(directions, self._solver.keep, WIDE)

    def has_room(self, count: int) -> bool:
        return self._used + count <= self._capacity

    def add(self, weights: Weights) -> None:
        """Reduces each of the batch's matrices to half-bandwidth 16."""
        for part in slices(weights.count, self._filled_at_once):
            which = np.arange(part.start, part.stop)
            probes, v, y, grams = self.observable.fill(weights, which, self._triangles)
            rows = np.hstack([v, y])
            if not self._directions:
                unread = 0 if self.observable.transposed else self._rank
                self._make_room(probes.shape[1], rows.shape[1] - unread, rows.shape[1])
            borders = np.zeros((which.size, self._border, self._n), self._dtype)
            borders[:, : rows.shape[1]] = rows
            own = slice(self._used + part.start, self._used + part.stop)
            if grams is not None:
                self._grams[own] = grams
            tiles = self._tiles[own] if self._solver.with_vectors else self._tiles
            self._probes[own] = 0
            self._probes[own, :, self._border : self._border + self._n] = probes
            turned = self._probes[own].reshape(*probes.shape[:2], len(self._workspace.row), TILE)
            band.reduce(
                self._triangles, borders, turned, tiles, self._workspace, self._wide_bands[own]
            )
        self._used += weights.count

    def eigenpairs(self, terms: Floats) -> Floats:
        """Returns each problem's values and projections, and frees the room for other matrices."""
        self._terms, count, self._used = terms, self._used, 0
        self._pairs = np.empty((len(terms), self._solver.keep, 1 + self._directions))
        if not NARROW_BAND.holds(self._rank):  # so each θ is chased
            for part in slices(len(terms), len(self._bands)):
                spiked = self._spiked(problems := np.arange(part.start, part.stop))
                probes = self._probes[problems // self._thetas]
                chase.chase(spiked, probes, *self._chasing, self._bands)
                each, ones = np.arange(len(spiked)), np.ones(len(spiked))
                self._diagonalize(each, ones, np.zeros((len(spiked), 2)), self._pairs[part])
        else:
            chase.chase(self._wide_bands[:count], self._probes, *self._chasing, self._bands)
            # In the new basis v yᵀ + y vᵀ has only the entries (0, 0) and (1, 0).
            which, (noise, cross, square) = np.arange(len(terms)) // self._thetas, terms.T.copy()
            v, y = self._bands[which, 2, :1], self._bands[which, 1:3, 1]
            corner = cross[:, None] * v * y * [2, 1]
            corner[:, 0] += square
            self._diagonalize(which, noise, corner, self._pairs)
        if not np.isfinite(self._pairs).all():
            raise ConvergenceError("the eigenvalues of a matrix did not converge")
        return self._pairs

    def _diagonalize(self, which: Indices, scale: Floats, corner: Floats, out: Floats) -> None:
        keep, problems = self._solver.keep, all_values.Points(self._bands, which, scale, corner)
        if keep == 1:
            leading_values.top_eigenpair(problems, self._lanes, self._projections, out)
        elif not bisects(self._n, keep):
            all_values.all_eigenpairs(problems, self._lanes, out)
        else:
            leading_values.few_eigenpairs(problems, self._lanes, self._projections, out)
            if (close := ~np.isfinite(out).all(axis=(1, 2))).any():
                again, own = out[close], (which[close], scale[close], corner[close])
                all_values.all_eigenpairs(all_values.Points(self._bands, *own), self._lanes, again)
                out[close] = again

    def _spiked(self, problems: Indices) -> Reals:
        """Returns the problems' wide bands, with their terms applied and their spikes added."""
        bands, which, terms = self._wide_bands, problems // self._thetas, self._terms[problems]
        out = np.empty((len(problems), bands[0].size), self._dtype)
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

    def eigenvectors(self, first: int, problems: Indices, count: int) -> Floats:
        """Returns the leading vectors of these problems, counted from `first`, or NaN."""
        assert self._solver.with_vectors
        problems, out = first + problems, np.empty((len(problems), count, self._n))
        own = self._spiked(problems)[:, self._border :]
        norms = np.abs(own).reshape(len(out), -1).max(axis=1, initial=1e-30).astype(float)
        bands = np.zeros((len(out), TILE + self._n, TILE + 1))
        np.multiply(own, 1 / norms[:, None, None], out=bands[:, TILE:])
        values = self._pairs[problems, :count, 0] / norms[:, None]
        rounding, which = float(np.finfo(self._dtype).eps), problems // self._thetas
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
