"""The Dyson equation on the real axis at one time: the density and the distribution function.

Above the axis only one solution has Im 1/gₖ > 0 for all k. Newton's method follows it down from far
above, to a height of a few dozen rounding errors, so that no smoothing is left in the result.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from theory.dyson.family import Family
from theory.dyson.profile import Numbers, Profile, solve
from theory.errors import ConvergenceError, Floats
from theory.setup.definition import Modes
from theory.setup.embedding import Embedding

_HEIGHT = 1e-14
_MAX_STEPS = 600
_BATCH_ELEMENTS = 50_000


@dataclass(frozen=True)
class AxisSolution:
    """The Dyson equation's solution at points x + i·height, in the profile's units."""

    height: Floats
    y: Numbers
    density: Floats
    above: Floats  # the mass of the bulk above x
    inside: NDArray[np.bool_]
    teacher_sums: Numbers  # (points, 3): φ, ψ and χ


@dataclass(frozen=True)
class Bulk:
    """The bulk at one time.

    `spread` is half the change of bₖ across each cell of a continuum, and None for blocks.

    A thin tail of a continuum puts a pole of g closer to the axis than any affordable node spacing,
    and a sum over nodes would break it into false bands. So g is integrated exactly over each cell.
    """

    profile: Profile  # of one row
    spread: Floats | None

    @property
    def unit(self) -> float:
        return float(self.profile.unit[0])

    @property
    def embedding(self) -> Embedding:
        return self.profile.embedding

    @cached_property
    def basis(self) -> Floats:
        return self.embedding.axis_basis(self.profile.basis[0])

    @property
    def _coupling(self) -> Floats:
        return self.embedding.axis_coupling

    @cached_property
    def _weighted_basis(self) -> Floats:
        return self.basis * self.profile.fractions

    def density(self, x: Floats) -> Floats:
        if self.unit == 0:
            return np.zeros_like(x)
        pole = self.embedding.poles(x, self._silent)
        points = np.where(pole, 5, np.maximum(self._scaled(x), self.embedding.density_floor))
        density = self.embedding.density(x, self.solve(points).density / self.unit)
        return np.where(pole, np.inf, density)

    def cdf(self, x: Floats) -> Floats:
        if self.unit == 0:
            return (x >= 0).astype(float)
        above = self.solve(np.where(x == 0, 5, self._scaled(x))).above
        below = np.where(x == 0, (1 + self.atom) / 2, np.where(x > 0, 1 - above, above))
        return self.embedding.cdf(below)

    @property
    def atom(self) -> float:
        """Returns the mass at zero, from modes with no noise at all."""
        return max(2 * self._silent - 1, 0.0)

    @property
    def _silent(self) -> float:
        return round(float(self.profile.fractions[0, self.basis[2] == 0].sum()), 14)

    def _scaled(self, x: Floats) -> Floats:
        # The bulk is even, and σ ≤ 4 puts it all below 4.
        return np.minimum(np.abs(x), 5 * self.unit) / self.unit

    def solve(self, x: Floats) -> AxisSolution:
        """Returns the solution at points x ≥ 0, which are in the profile's units."""
        batches = np.array_split(x, 1 + x.size * self.basis.shape[1] // _BATCH_ELEMENTS)
        parts = [self._solve_batch(batch) for batch in batches]
        return AxisSolution(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def has_pole(self, y: Numbers) -> NDArray[np.bool_]:
        """Returns where 1/g changes sign within a continuum, which keeps the density above zero."""
        if self.spread is None:
            return np.zeros(len(y), bool)
        cells = self.spread.any(axis=0)
        centre, half = y.real @ self.basis[:, cells], np.abs(y.real @ self.spread[:, cells])
        return np.logical_and((centre < half).any(axis=1), (centre > -half).any(axis=1))

    def _solve_batch(self, x: Floats) -> tuple[Numbers, ...]:
        height = _HEIGHT * np.maximum(x, 1e-6)
        y = self._descend(x, height)
        g, moments, _ = self._resolvent(y)
        mean = moments @ self.embedding.source
        # The share of Im g that the height causes directly: √distance outside, height/√distance in.
        direct = height * (np.abs(g) ** 2 @ self.profile.fractions[0]) / -mean.imag
        inside = (direct < np.sqrt(_HEIGHT)) | self.has_pole(y)
        # The logarithmic potential is stationary in g, so its imaginary part has a closed form.
        angles = self._mean_angle(y, g) @ self.profile.fractions[0]
        above = (angles + (moments * (moments @ self._coupling)).sum(axis=1).imag / 2) / np.pi
        v, w = self.profile.on_v, self.profile.f[0]
        sums = g @ (self.profile.masses * np.array([v, v * w, w * w])).T
        # Far out in a thin tail the density is less than what the height adds.
        density = np.where(inside & (direct < 0.01), -mean.imag / np.pi, 0)
        if not (np.isfinite(sums).all() and (np.abs(above - 0.25) < 0.25 + 1e-6).all()):
            raise ConvergenceError("the Dyson equation left its branch on the real axis")
        return height, y, density, np.clip(above, 0, 0.5), inside, sums

    def _descend(self, x: Floats, final: Floats) -> Numbers:
        reached = np.full(x.size, 8.0)
        settled = (x + 1j * reached)[:, None] * self.embedding.source
        ratio = np.full(x.size, 0.25)
        height, y = reached * ratio, settled.copy()
        tries = np.zeros(x.size, int)
        active = np.arange(x.size)
        for _ in range(_MAX_STEPS):
            if not active.size:
                return settled
            y[active], error, exact = self._newton(x[active] + 1j * height[active], y[active])
            tries[active] += 1
            last = height[active] == final[active]
            good = (exact | (error < np.where(last, 1e-9, 0.1))) & np.isfinite(error)
            lost = ~good & (~np.isfinite(error) | (tries[active] > 12))

            won, failed = active[good], active[lost]
            reached[won], settled[won] = height[won], y[won]
            ratio[won] = np.maximum(ratio[won] ** np.where(tries[won] <= 2, 1.5, 1), 1e-4)
            ratio[failed] = np.sqrt(height[failed] / reached[failed])
            y[failed] = settled[failed]
            moved = active[good | lost]
            height[moved] = np.maximum(reached[moved] * ratio[moved], final[moved])
            tries[moved] = 0
            active = active[~(good & last)]
        raise ConvergenceError("the Dyson equation did not converge on the real axis")

    def _newton(self, z: Numbers, y: Numbers) -> tuple[Numbers, Floats, NDArray[np.bool_]]:
        """Returns the next y, the step's size (inf off the branch), and where y has converged."""
        g, moments, gram = self._resolvent(y)
        residual = z[:, None] * self.embedding.source - y - moments @ self._coupling
        step = solve(np.eye(3) - self._coupling @ gram, residual)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            # When half the modes are silent, y₀ y₂ is pinned near x = 0 and y₀ / y₂ is almost free.
            # Steps in log y follow that curved valley; straight ones leave it.
            relative = step[:, ::2] / y[:, ::2]
            curved = (np.abs(relative) < 1).all(axis=1) & (
                (np.abs(y[:, 2]) > 10) | self.embedding.always_curved
            )
            step[curved, ::2] = y[curved, ::2] * np.expm1(relative[curved])
            inverse, change = (y + step) @ self.basis, step @ self.basis
            # Off the support Im g is tiny, yet it carries the derivative, so it has its own test.
            drift = np.abs(change.imag / inverse.imag).max(axis=1)
            error = np.maximum(np.abs(change / inverse).max(axis=1), drift)
        error[~(inverse.imag > 0).all(axis=1)] = np.inf
        size = np.abs(g) + self._steepness(y, g) * (np.abs(y) @ np.abs(self.basis))
        rounding = 1e-15 * (np.abs(y) + size @ np.abs(self._weighted_basis).T @ self._coupling)
        return y + step, error, (np.abs(residual) <= rounding).all(axis=1) & (drift < 0.1)

    def _steepness(self, y: Numbers, g: Numbers) -> Floats:
        """Returns how fast a cell's mean g changes with 1/g. A pole at its end makes that vast."""
        if self.spread is None:
            return np.abs(g) ** 2
        centre, half = y @ self.basis, y @ self.spread
        return np.maximum(np.abs(g) ** 2, 1 / np.abs((centre - half) * (centre + half)))

    def _resolvent(self, y: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """Returns g, Σ α b g, and −d(Σ α b g)/dy."""
        basis, spread, g = self.basis, self.spread, 1 / (y @ self.basis)
        if spread is None:
            return g, g @ self._weighted_basis.T, self._outer(g * g, basis, basis)
        # Means over x in [−1, 1] of xᵏ/(1 + rx) and xᵏ/(1 + rx)², all from (atanh(r)/r − 1)/r².
        r = (y @ spread) * g
        square, large = r * r, np.abs(r) > 0.02
        rest = 1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9))
        rest[large] = (np.arctanh(r[large]) / r[large] - 1) / square[large]
        mean, ends = g * (1 + square * rest), 1 / (1 - square)
        moments = (
            mean @ self._weighted_basis.T - (g * r * rest) @ (spread * self.profile.fractions).T
        )
        mixed = self._outer(g * g * r * (rest - ends), basis, spread)
        gram = self._outer(g * g * ends, basis, basis) + mixed + mixed.swapaxes(1, 2)
        return mean, moments, gram + self._outer(g * g * (ends - 2 * rest), spread, spread)

    def _outer(self, values: Numbers, left: Floats, right: Floats) -> Numbers:
        products = ((left * self.profile.fractions)[:, None] * right).reshape(9, -1)
        return (values @ products.T).reshape(-1, 3, 3)

    def _mean_angle(self, y: Numbers, g: Numbers) -> Floats:
        inverse = y @ self.basis
        if self.spread is None:
            return np.angle(inverse)
        half = y @ self.spread
        return (np.angle(inverse - half) + np.angle(inverse + half)) / 2 + (inverse * g).imag


def bulk_at(family: Family, t: float) -> Bulk:
    """Returns the bulk of the family's first member at time `t`."""
    model, times = family.model, np.array([t])
    cells = model.spectrum.cells()
    if cells is None:
        return Bulk(family.profile([0], times), None)
    centres, ends = cells
    modes = Modes(*np.array(model.modes_of(centres, model.null_fraction))[:, None])
    profile = replace(family, modes=modes).profile([0], times)
    unit = profile.unit[0] / np.sqrt(profile.embedding.copies)
    d, _, c = np.array(model.filters(ends, t)) / (unit or 1)
    at_ends = np.array([profile.embedding.second(d), d**2 + c**2 / model.gamma])
    spread = np.zeros_like(profile.basis[0])
    spread[1:, : ends.shape[1]] = np.diff(at_ends, axis=1)[:, 0] / 2
    # The cell's centre lies on the chord, so that P stays positive at both of its ends.
    profile.basis[0, 1:, : ends.shape[1]] = at_ends.mean(axis=1)
    return Bulk(profile, spread)
