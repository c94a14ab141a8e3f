"""Solves the Dyson equation near the real axis, for the bulk's density and distribution function.

`profile` defines the symbols. At z = x + i·height, only one solution has Im 1/gₖ > 0 for all k.
Newton's method follows it from a large height down to about 1e-14, so the result is not smoothed.

Several bulks are solved at once, with equally many points x each. The last axis of the solver's
arrays holds the first bulk's points, then the second's, and so on.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.dyson.family import Family
from theory.dyson.profile import Numbers, Profile, solve
from theory.errors import ConvergenceError, Floats
from theory.setup.definition import Modes
from theory.setup.embedding import Embedding

_HEIGHT = 1e-14
MAX_STEPS = 600
_BATCH_POINTS, _BATCH_ELEMENTS = 4000, 50_000


@dataclass(frozen=True)
class AxisSolution:
    """The Dyson equation's solution at points x + i·height, in the profile's units."""

    height: Floats
    y: Numbers  # (points, 3)
    density: Floats
    above: Floats  # the mass of the bulk above x
    inside: NDArray[np.bool_]
    # (points, 5): φ, ψ and χ of `Profile.teacher_sums`, then (p − v)ᵀgv and (p − v)ᵀgw.
    # Overlaps are measured against the vector p.
    teacher_sums: Numbers


@dataclass(frozen=True)
class Bulk:
    """A batch of bulks, one for each row of the profile.

    A continuous spectrum is cut into narrow bins, called cells. `spread` is half the change of bₖ
    across each cell, or None for a discrete spectrum. g is integrated exactly over each cell,
    because quadrature would create false gaps where the density is tiny and g is close to a pole.
    """

    profile: Profile
    spread: Floats | None  # (rows, 3, modes)

    def __getitem__(self, rows: Any) -> "Bulk":
        return Bulk(self.profile[rows], None if self.spread is None else self.spread[rows])

    @property
    def embedding(self) -> Embedding:
        return self.profile.embedding

    @cached_property
    def basis(self) -> Floats:
        """The vectors bₖ, with the shape (rows, 3, modes)."""
        return self.embedding.axis_basis(self.profile.basis.swapaxes(0, 1)).swapaxes(0, 1)

    @cached_property
    def _weighted_basis(self) -> Floats:
        return self.basis * self.profile.fractions[:, None]

    def density(self, x: Floats) -> Floats:
        """Returns the density at `x`, which has the shape (rows, points)."""
        solution, pole = self.solve_observed(x)
        even = solution.density.reshape(x.shape) / self._unit
        observed = self.embedding.density(x, even, self.profile.fractions)
        return np.where(self._noisy, np.where(pole, np.inf, observed), 0)

    def cdf(self, x: Floats) -> Floats:
        """Returns the share of the bulk at or below `x`, which has the shape (rows, points)."""
        above = self.solve(np.where(x == 0, 5, self._scaled(x))).above.reshape(x.shape)
        atom = self.embedding.atom(self._silent, self.profile.fractions)
        below = np.where(x == 0, (1 + atom) / 2, np.where(x > 0, 1 - above, above))
        return np.where(self._noisy, self.embedding.cdf(below, self.profile.fractions), x >= 0)

    def resolvent(self, z: Numbers) -> tuple[Numbers, Numbers]:
        """Returns a single bulk's Stieltjes transform at `z`, and g, shaped (points, modes)."""
        unit, fractions = self.profile.unit[0], self.profile.fractions
        # The bulk is symmetric about 0, so z in one quadrant gives the other three.
        x, height = np.abs([z.real, z.imag]) / (unit or 1)
        height = np.maximum(height, _HEIGHT * np.maximum(x, 1e-6))
        mean = 1 / (x + 1j * height)
        g = np.tile(mean[:, None], fractions.size)
        near = np.flatnonzero((np.abs(mean) > 1e-9) & (unit > 0))
        for own in np.array_split(near, near.size * fractions.size // _BATCH_ELEMENTS + 1):
            if own.size:
                each, moments, _ = self._resolvent(self._descend(x[own], height[own]))
                # Leave out the zero eigenvalues that rectangular weights A give [[0, A], [Aᵀ, 0]].
                change = self.embedding.source @ moments - mean[own]
                mean[own] += change / self.embedding.observed_share(fractions)
                g[own] = each.T
        both = np.column_stack([mean, g]) / (unit or 1)
        both = np.where(z.real[:, None] < 0, -both.conj(), both)
        both = np.where(z.imag[:, None] < 0, both.conj(), both)
        return both[:, 0], both[:, 1:]

    @property
    def _noisy(self) -> NDArray[np.bool_]:
        return self.profile.unit[:, None] > 0

    @property
    def _unit(self) -> Floats:
        return np.where(self._noisy, self.profile.unit[:, None], 1)

    @property
    def _silent(self) -> Any:
        """The share of the modes that have no noise at all, with the shape (rows, 1)."""
        return (self.profile.fractions * (self.basis[:, 2] == 0)).sum(1, keepdims=True).round(14)

    @property
    def _room(self) -> int:
        """How many points a batch may hold."""
        return max(min(_BATCH_POINTS, _BATCH_ELEMENTS // self.basis.shape[2]), 1)

    def _scaled(self, x: Floats) -> Floats:
        # The bulk is symmetric, so use |x|. In the profile's units every σₖₗ ≤ 4, so the bulk ends
        # by 4 and x can be capped at 5.
        return np.minimum(np.abs(x), 5 * self._unit) / self._unit

    def solve(self, x: Floats) -> AxisSolution:
        """Solves at points x ≥ 0 in the profile's units. Each row has equally many points."""
        x = x.reshape(len(self.profile), -1)
        step, parts = max(self._room // x.shape[1], 1), []
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            batches = np.array_split(x[rows], math.ceil(x.shape[1] / self._room), axis=1)
            bulk = self[rows] if step < len(x) else self
            parts += [bulk._solve_batch(batch.ravel()) for batch in batches]
        return AxisSolution(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def solve_observed(self, x: Floats) -> tuple[AxisSolution, NDArray[np.bool_]]:
        """Returns the solution at `x`, and a mask of the density's poles.

        `x` is in the eigenvalues' true units. The solution is meaningless at the poles.
        """
        pole = self.embedding.poles(x, self._silent)
        points = np.where(pole, 5, np.maximum(self._scaled(x), self.embedding.density_floor))
        return self.solve(points), pole

    def mode_sums(self, y: Numbers, weights: Floats) -> Numbers:
        """Returns Σ weightsₖ gₖ of a single bulk, for each row of `weights` and point of `y`."""
        batches = np.array_split(y, math.ceil(len(y) / self._room))
        return np.hstack([_apply(weights[None], self._resolvent(own.T)[0]) for own in batches])

    def has_pole(self, y: Numbers) -> NDArray[np.bool_]:
        """Returns for each point whether 1/g changes sign across a continuous spectrum's cells.

        The density is positive at such a point.
        """
        if self.spread is None:
            return np.zeros(y.shape[1], bool)
        cells = self.spread.any(axis=(0, 1))
        centre, half = (_apply(v[:, :, cells].mT, y.real) for v in (self.basis, self.spread))
        half = np.abs(half)
        return np.logical_and((centre < half).any(axis=0), (centre > -half).any(axis=0))

    def _solve_batch(self, x: Floats) -> tuple[Numbers, ...]:
        height, fractions = _HEIGHT * np.maximum(x, 1e-6), self.profile.fractions[:, None]
        y = self._descend(x, height)
        g, moments, _ = self._resolvent(y)
        mean = self.embedding.source @ moments
        # `direct` is the share of Im g that is due to the small height above the axis. At a
        # distance δ from an edge it is about √δ outside the bulk, but only height/√δ inside.
        direct = height * _apply(fractions, np.abs(g) ** 2)[0] / -mean.imag
        inside = (direct < np.sqrt(_HEIGHT)) | self.has_pole(y)
        # The mass above x is Im ∫ log(z − λ) dμ(λ)/π, where μ is the bulk. That integral is
        # stationary in g, which gives it this closed form.
        angles = _apply(fractions, self._mean_angle(y, g))[0]
        above = (angles + (moments * self._coupled(moments)).sum(axis=0).imag / 2) / np.pi
        v, w, masses = self.profile.on_v, self.profile.f, self.profile.masses
        pairs = (v, v), (v, w), (w, w), (v, self.profile.off_v), (w, self.profile.off_v)
        sums = _apply(np.stack([masses * one * other for one, other in pairs], axis=1), g)
        # Report 0 if the height accounts for 1% or more of Im g, which happens far out in a tail.
        density = np.where(inside & (direct < 0.01), -mean.imag / np.pi, 0)
        if not (np.isfinite(sums).all() and (np.abs(above - 0.25) < 0.25 + 1e-6).all()):
            raise ConvergenceError("the Dyson equation left its branch on the real axis")
        return height, y.T, density, np.clip(above, 0, 0.5), inside, sums.T

    def _descend(self, x: Floats, final: Floats) -> Numbers:
        reached = np.maximum(8.0, 4 * final)
        settled = self.embedding.source[:, None] * (x + 1j * reached)
        ratio = np.full(x.size, 0.25)
        height, y = reached * ratio, settled.copy()
        tries = np.zeros(x.size, int)
        active = np.arange(x.size)
        for _ in range(MAX_STEPS):
            if not active.size:
                return settled
            error, exact = self._step(x + 1j * height, y, active)
            tries[active] += 1
            last = height[active] == final[active]
            good = (exact | (error < np.where(last, 1e-9, 0.1))) & np.isfinite(error)
            lost = ~good & (~np.isfinite(error) | (tries[active] > 12))

            won, failed = active[good], active[lost]
            reached[won], settled[:, won] = height[won], y.take(won, axis=1)
            ratio[won] = np.maximum(ratio[won] ** np.where(tries[won] <= 2, 1.5, 1), 1e-4)
            ratio[failed] = np.sqrt(height[failed] / reached[failed])
            y[:, failed] = settled[:, failed]
            moved = active[good | lost]
            height[moved] = np.maximum(reached[moved] * ratio[moved], final[moved])
            tries[moved] = 0
            active = active[~(good & last)]
        raise ConvergenceError("the Dyson equation did not converge on the real axis")

    def _step(
        self, z: Numbers, y: Numbers, active: NDArray[np.intp]
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Takes a Newton step in place at the `active` points.

        Returns the size of each step, and which points have converged.
        """
        counts = np.bincount(active // (z.size // len(self.profile)), minlength=len(self.profile))
        bulk, counts = self if counts.all() else self[counts > 0], counts[counts > 0, None]
        # `_newton` needs equally many points per bulk, so pad each by repeating its last point.
        slots, ends = np.arange(counts.max()), counts.cumsum(axis=0)
        points = active[np.minimum(ends - counts + slots, ends - 1).ravel()]
        moved, error, exact = bulk._newton(z[points], y.take(points, axis=1))
        own = np.flatnonzero(slots < counts)
        y[:, active] = moved.take(own, axis=1)
        return error[own], exact[own]

    def _newton(self, z: Numbers, y: Numbers) -> tuple[Numbers, Floats, NDArray[np.bool_]]:
        """Returns the next y, the step's size (inf if some Im 1/g ≤ 0), and where y converged."""
        g, moments, gram = self._resolvent(y)
        residual = self.embedding.source[:, None] * z - y - self._coupled(moments)
        jacobian = np.eye(3)[:, :, None] - self._coupled(gram.reshape(3, -1)).reshape(3, 3, -1)
        step, length = solve(jacobian.transpose(2, 0, 1), residual.T).T, np.abs(y)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            # Step in log y₀ and log y₂ where needed. If half the modes have no noise, then near
            # x = 0 the equation fixes y₀ y₂ but hardly y₀ / y₂, and a linear step spoils y₀ y₂.
            short = (np.abs(step[::2]) < length[::2]).all(axis=0)
            curved = np.flatnonzero(short & ((length[2] > 10) | self.embedding.always_curved))
            step[::2, curved] = y[::2, curved] * np.expm1(step[::2, curved] / y[::2, curved])
            inverse, change = _apply(self.basis.mT, y + step), _apply(self.basis.mT, step)
            # Test Im 1/g separately: outside the bulk it is tiny, but it gives the derivative in x.
            drift = np.abs(change.imag / inverse.imag).max(axis=0)
            error = np.maximum((np.abs(change) / np.abs(inverse)).max(axis=0), drift)
        error[~(inverse.imag > 0).all(axis=0)] = np.inf
        size = np.abs(g) + self._steepness(y, g) * _apply(np.abs(self.basis.mT), length)
        rounding = 1e-15 * (length + self._coupled(_apply(np.abs(self._weighted_basis), size)))
        return y + step, error, (np.abs(residual) <= rounding).all(axis=0) & (drift < 0.1)

    def _coupled(self, values: Numbers) -> Numbers:
        return _apply(self.embedding.axis_coupling[None], values)

    def _steepness(self, y: Numbers, g: Numbers) -> Floats:
        """Returns how fast a cell's mean g changes with 1/g.

        This is huge if g has a pole at an end of the cell.
        """
        if self.spread is None:
            return np.abs(g) ** 2
        centre, half = _apply(self.basis.mT, y), _apply(self.spread.mT, y)
        return np.maximum(np.abs(g) ** 2, 1 / np.abs((centre - half) * (centre + half)))

    def _resolvent(self, y: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """Returns g, the moments Σ αₖ bₖ gₖ, and minus their Jacobian in y."""
        basis, spread, g = self.basis, self.spread, 1 / _apply(self.basis.mT, y)
        if spread is None:
            return g, _apply(self._weighted_basis, g), self._outer(g * g, basis, basis)
        # Across a cell, g varies as 1/(1 + rx) for x in [−1, 1]. The means of xᵏ/(1 + rx) and
        # xᵏ/(1 + rx)² all follow from `rest` = (atanh(r)/r − 1)/r².
        r = _apply(spread.mT, y) * g
        square, large = r * r, np.abs(r) > 0.02
        rest = 1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9))
        rest[large] = (np.arctanh(r[large]) / r[large] - 1) / square[large]
        mean, ends = g * (1 + square * rest), 1 / (1 - square)
        moments = _apply(self._weighted_basis, mean)
        moments -= _apply(spread * self.profile.fractions[:, None], g * r * rest)
        mixed = self._outer(g * g * r * (rest - ends), basis, spread)
        gram = self._outer(g * g * ends, basis, basis) + mixed + mixed.swapaxes(0, 1)
        return mean, moments, gram + self._outer(g * g * (ends - 2 * rest), spread, spread)

    def _outer(self, values: Numbers, left: Floats, right: Floats) -> Numbers:
        products = (left * self.profile.fractions[:, None])[:, :, None] * right[:, None]
        return _apply(products.reshape(len(left), 9, -1), values).reshape(3, 3, -1)

    def _mean_angle(self, y: Numbers, g: Numbers) -> Floats:
        inverse = _apply(self.basis.mT, y)
        if self.spread is None:
            return np.angle(inverse)
        half = _apply(self.spread.mT, y)
        return (np.angle(inverse - half) + np.angle(inverse + half)) / 2 + (inverse * g).imag


def _apply(matrices: Floats, values: Numbers) -> Numbers:
    """Multiplies each bulk's matrix by the `values` at that bulk's points.

    The matrices are real, so complex `values` are multiplied as pairs of real numbers.
    """

    def by_row(array: Numbers) -> Floats:
        return array.view(float).reshape(len(array), len(matrices), -1).swapaxes(0, 1)

    values = np.ascontiguousarray(values)
    if len(matrices) == 1:
        return (matrices[0] @ values.view(float)).view(values.dtype)
    result = np.empty((matrices.shape[1], values.shape[1]), values.dtype)
    np.matmul(matrices, by_row(values), out=by_row(result))
    return result


def bulk_at(family: Family, t: float) -> Bulk:
    """Returns the bulk of the family's first member at time `t`."""
    model, times = family.model, np.array([t])
    cells = model.spectrum.cells()
    if cells is None:
        return Bulk(family.profile([0], times), None)
    centres, ends = cells
    modes = Modes(*np.array(model.modes_of(centres, model.null_fraction))[:, None])
    profile = replace(family, modes=modes).profile([0], times)
    unit = profile.unit[0] / np.sqrt(profile.width[0])
    filters = model.filters(ends, t)
    d, fresh = filters.d / (unit or 1), filters.fresh(model.gamma) / (unit or 1)
    at_ends = np.array([profile.embedding.second(d * model.start_symmetry), d**2 + fresh**2])
    spread = np.zeros_like(profile.basis[0])
    spread[1:, : ends.shape[1]] = np.diff(at_ends, axis=1)[:, 0] / 2
    # Set bₖ to the mean of the cell's two ends, so that bₖ ± `spread` has a positive noise power.
    profile.basis[0, 1:, : ends.shape[1]] = at_ends.mean(axis=1)
    return Bulk(profile, spread[None])
