"""The spectrum of M Gaussian samples from a population with a given covariance.

The inputs are X = diag(λ) G, where λ holds the population's singular values and G has iid
N(0, 1/M) entries. With N features, γ is M/N. A mode is an eigenvector of XXᵀ or of the covariance.

In the limit, the eigenvalues x of XXᵀ follow Marchenko and Pastur's equation. Each population
eigenvalue p = λ² has a share α of the modes. Each x corresponds to a point u = a + ib of the curve

    Σ α p²/|u − p|² = γ,    on which    x = |u|² Σ α p/|u − p|² / γ.

Given a, the first equation is monotone in b and is solved numerically. All else is explicit. Ledoit
and Wolf's QuEST (arXiv:1601.05870) traces the support in the same way.

Integrals along the curve are cut into intervals, called panels, each with a Gauss–Legendre rule.
Each panel is also cut into narrow bins, called cells, from which the quantiles are found.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from theory.errors import ConvergenceError, Floats
from theory.setup.spectra import gaussian
from theory.setup.spectra.law import Atoms, Continuum, SpectrumLaw, panel_rule

# A population eigenvalue with a smaller share would round to zero modes at any feasible N.
SMALLEST_SHARE = 1e-13
_MOST_STEPS, _VALUES_AT_ONCE = 400, 2**16
_MASS_ERROR = 1e-10  # the error allowed in one panel's share of the modes
_MOST_PANELS = 5000
# The width in log x down to which panels are split where modes are sparse. The Dyson equation's
# integrand can peak sharply there.
_NARROW = 0.06
_CELLS = 8  # cells per panel


@dataclass(frozen=True)
class Sampled(Continuum):
    population: SpectrumLaw
    gamma: float
    drawn = True

    def options(self) -> dict[str, Any]:
        return self.population.options() | {"gaussian": True}

    def checked_gamma(self, gamma: float | None) -> float:
        return gamma or self.gamma

    def at_gamma(self, gamma: float) -> SpectrumLaw:
        return replace(self, gamma=gamma)

    def null_fraction(self, gamma: float) -> float:
        return max(1 - gamma, self.population.null_fraction(1))

    def rank_at(self, n: int, gamma: float) -> int:
        return min(super().rank_at(n, gamma), self.population.rank_at(n, 1))

    @cached_property
    def groups(self) -> Atoms:
        """The population's groups of equal modes, with any null group last."""
        return self.population.with_null(self.population.atoms(), self.population.null_fraction(1))

    @property
    def _curve(self) -> "_Curve":
        return _curve_of(self)

    def extremes(self) -> tuple[float, float]:
        low, high = self._curve.values(self._curve.outer_ends).tolist()
        return low, high

    @property
    def reaches_zero(self) -> bool:
        return self.extremes()[0] <= 1.001 * gaussian.SMALLEST * self.population.extremes()[0]

    @property
    def last_time(self) -> float:  # type: ignore[override]
        return gaussian.LAST_TIME / self.population.extremes()[0] ** 2

    def largest_plausible(self, n: int, samples: int) -> float:
        values, shares, _ = self.groups
        return gaussian.largest_plausible(float(n * shares @ values**2), samples, values.max())

    def atoms(self) -> Atoms:
        nodes = self._curve.nodes
        return Atoms(nodes.values, nodes.shares / nodes.shares.sum(), np.zeros(nodes.a.size, int))

    def cells(self) -> tuple[Atoms, Floats]:
        ends, shares = self._curve.cells
        centres = Atoms(
            np.sqrt(ends.prod(axis=0)), shares / shares.sum(), np.zeros(shares.size, int)
        )
        return centres, ends

    def quantiles(self, levels: Floats) -> Floats:
        ends, shares = self._curve.cells
        below = np.append(0, shares.cumsum()) / shares.sum()
        return np.interp(levels, np.column_stack([below[:-1], below[1:]]).ravel(), ends.T.ravel())

    def teacher_masses(self, groups: Atoms, masses: Floats) -> Floats:
        """Returns the mean share of the teacher's squared length in each of `groups`.

        `groups` holds the sample's groups of equal modes. `masses` holds the teacher's share in
        each of the population's groups, `self.groups`.
        """
        nodes, live = self._curve.nodes, groups.values > 0
        density = self._curve.weighted(masses, power=1) * nodes.variances / self.gamma
        found = groups.shares * np.interp(groups.values, nodes.values, density) * live
        learned = 1.0 if live.all() else min(float(density @ nodes.shares), 1)
        return np.where(live, found * learned / (found.sum() or 1), 1 - learned)

    def variances(self) -> Floats:
        """Returns Σ eᵀ C e / N for each quadrature node, and then for the null modes.

        C is the population's covariance, and the sum runs over the node's modes e.
        """
        curve, (values, shares, _) = self._curve, self.groups
        live = curve.nodes.shares * curve.nodes.variances * curve.unit
        unseen = self.gamma < 1 - self.population.null_fraction(1)
        return np.append(live, max(shares @ values**2 - live.sum(), 0) * unseen)

    def mean_square(self, masses: Floats, h: Floats) -> Floats:
        """Returns wᵀ C w for w = h(XXᵀ) v, where v is the teacher and C the population covariance.

        Each row of `h` holds one function's values at the quadrature nodes and then at 0, and gives
        one result. `masses[k]` is ωₖ, the teacher's squared length in group k of `self.groups`.

        The formula is Σᵢ hᵢ² Eᵢ Tᵢ − ½ Σᵢⱼ (hᵢ − hⱼ)² Eᵢ Eⱼ (Tᵢ − Tⱼ)/(xᵢ − xⱼ), summed over nodes,
        where E is `variances()`/γ and Tᵢ = Σₖ ωₖ pₖ²/|uᵢ − pₖ|². It follows from the large-N limit
        of R(z) C R(z′), where R is the resolvent of XXᵀ.
        """
        curve, weights = self._curve, self.variances() / self.gamma
        x, reach = np.append(curve.nodes.values**2, 0), curve.weighted(masses, power=2)
        learned = (curve.weighted(masses, power=1) * curve.nodes.variances) @ curve.nodes.shares
        reach, h = np.append(reach, learned / self.gamma), h * np.sqrt(weights)
        result = h**2 @ reach
        for rows in np.array_split(np.arange(x.size), x.size**2 // _VALUES_AT_ONCE // 16 + 1):
            gaps = x[rows, None] - x
            slopes = (reach[rows, None] - reach) / np.where(gaps != 0, gaps, np.inf)
            result -= h[:, rows] ** 2 @ (slopes @ weights)
            result += np.vecdot(h[:, rows] * weights[rows] ** 0.5, h * weights**0.5 @ slopes.T)
        return np.maximum(result, 0)


class _Nodes(NamedTuple):
    a: Floats  # the real part of the node's point u = a + ib on the curve
    heights: Floats  # b², the square of its imaginary part
    values: Floats  # X's singular value at the node, in the original units
    shares: Floats  # each node's share of all N modes
    variances: Floats  # the population's variance along a mode at the node


@lru_cache(maxsize=256)
def _curve_of(spectrum: Sampled) -> "_Curve":
    return _Curve(spectrum.groups, spectrum.gamma)


class _Curve:
    """The curve of points u = a + ib that gives the eigenvalues x of XXᵀ, as defined above.

    The population's eigenvalues p are scaled so that the largest is 1.
    """

    def __init__(self, groups: Atoms, gamma: float) -> None:
        self.unit, self._gamma = groups.values.max() ** 2, gamma
        self._of_groups = groups.values**2 / self.unit
        kept = (groups.values > 0) & (groups.shares >= SMALLEST_SHARE)
        self._p, where = np.unique(self._of_groups[kept], return_inverse=True)
        self._weights = np.bincount(where, groups.shares[kept]) / gamma
        self._reach = self._p * np.sqrt(self._weights)  # the curve is at least this far from each p

    def _pieces(self, *arrays: Floats) -> Any:
        count = arrays[0].size * self._of_groups.size // _VALUES_AT_ONCE + 1
        return zip(*(np.array_split(each[:, None], count) for each in arrays), strict=True)

    def _sums(self, a: Floats, heights: Floats) -> Floats:
        """Returns four rows of sums at the points u = a + ib, where `heights` is b².

        The first is F = Σ α p²/|u − p|²/γ − 1, which is zero on the curve. The next two are its
        slopes −∂F/∂(b²) and −∂F/∂(2a). The last is x/|u|², which gives the eigenvalue x.
        """
        p, found = self._p, []
        for real, height in self._pieces(a, heights):
            inverse = 1 / ((real - p) ** 2 + height)
            terms, far = p * inverse * p, p * p > real * real + height
            # Near u = 0 the entries of `terms` are close to 1, so F would suffer cancellation.
            # Where p > |u|, `less` holds the entry minus 1, from a formula that does not cancel.
            less = np.where(far, (real * (2 * p - real) - height) * inverse, terms)
            excess = less @ self._weights + (far @ self._weights - 1)
            sums = terms * inverse, terms * inverse * (real - p), p * inverse
            found.append([excess, *(each @ self._weights for each in sums)])
        return np.concatenate(found, axis=1)

    def _heights(self, a: Floats) -> Floats:
        """Returns the curve's squared height b² above each real part `a`.

        It solves F = 0, with F from `_sums`. Since 1/(F + 1) is concave in b², Newton's steps rise
        to the root without passing it.
        """
        below = [
            (0.999 * self._reach**2 - (real - self._p) ** 2).max(axis=1)
            for (real,) in self._pieces(a)
        ]
        heights, active = np.concatenate(below).clip(0), np.arange(a.size)
        for _ in range(_MOST_STEPS):
            excess, fall, _, _ = self._sums(a[active], heights[active])
            step = np.maximum(excess * (1 + excess) / fall, 0)
            heights[active] += step
            if not (active := active[step > 1e-9 * heights[active]]).size:
                return heights
        raise ConvergenceError("the spectrum of the sampled inputs did not converge")

    def _ends_from(self, poles: Any, side: Any, limits: Floats) -> Floats:
        """Returns where the curve meets the real axis, searching outward from each p[`poles`].

        The search goes to smaller a where `side` is −1, and to larger a where it is 1. It gives NaN
        if it reaches `limits` first. With F from `_sums`, 1/√(F + 1) is concave in a between
        neighbouring p, so Newton's steps never pass the root.
        """
        a, side = self._p[poles] + side * self._reach[poles], np.broadcast_to(side, limits.shape)
        active = np.arange(a.size)
        for _ in range(_MOST_STEPS):
            a[active[(a - limits)[active] * side[active] >= 0]] = np.nan
            if not (active := active[np.isfinite(a[active])]).size:
                return a
            excess, _, fall, _ = self._sums(a[active], np.zeros(active.size))
            step = (1 + excess) * excess / (np.sqrt(1 + excess) + 1) / fall
            a[active] += np.where(fall * side[active] > 0, step, np.nan)
            active = active[np.abs(step) > 1e-14 * (np.abs(a) + self._p[poles])[active]]
        raise ConvergenceError("the support of the sampled inputs did not converge")

    @cached_property
    def outer_ends(self) -> Floats:
        return self._ends_from([0, -1], np.array([-1, 1]), np.array([-np.inf, np.inf]))

    def _intervals(self) -> Floats:
        """Returns the start and end of each arc of the curve on the real axis, as two rows."""
        p, sizes = self._p, self._reach ** (2 / 3)
        # Only neighbouring p that are this far apart can have a gap in the spectrum between them.
        apart = np.flatnonzero((sizes[1:] + sizes[:-1]) ** 1.5 < np.diff(p))
        gaps = np.array(
            [self._ends_from(apart, 1, p[apart + 1]), self._ends_from(apart + 1, -1, p[apart])]
        )
        inner = gaps[:, gaps[0] < gaps[1]].T.ravel()
        return np.insert(self.outer_ends, 1, inner).reshape(-1, 2).T

    def _trace(self, a: Floats) -> tuple[Floats, Floats]:
        """Returns X's singular value at each real part `a`, and the share of modes above it.

        The share is a fraction of all N modes.
        """
        heights = self._heights(a)
        b, mean = np.sqrt(heights), self._sums(a, heights)[3]
        angles = [np.arctan2(y, real - self._p) @ self._weights for real, y in self._pieces(a, b)]
        above = (1 - self._weights.sum()) * np.arctan2(b, a) + np.concatenate(angles) - b * mean
        return self._values(a, heights, mean), above * self._gamma / np.pi

    def values(self, a: Floats) -> Floats:
        return self._trace(a)[0]

    def _values(self, a: Floats, heights: Floats, mean: Floats) -> Floats:
        least = gaussian.SMALLEST**2 * self._p[0]
        return np.sqrt(np.maximum((a * a + heights) * mean, least) * self.unit)

    def _rule(self, panels: Floats) -> _Nodes:
        """Returns the quadrature's nodes in all the panels.

        Each column of `panels` is one panel. It holds the two ends of the panel's arc of the curve,
        then the angles at which the panel starts and stops. `_between` turns angles into points.
        """
        low, high, first, last = panels[..., None]
        places, widths = panel_rule(np.array([0.0, 1.0]))
        angles = first + (last - first) * places
        a = _between(low, high, angles).ravel()
        widths = (widths / 4 * (last - first) * (high - low) * np.sin(angles)).ravel()
        _, fall, sideways, mean = self._sums(a, heights := self._heights(a))
        slope = 2 * (heights * fall + sideways * (sideways / fall))  # dx/da
        density = self._gamma * np.sqrt(heights) / (np.pi * (a * a + heights))
        return _Nodes(
            a, heights, self._values(a, heights, mean), density * slope * widths, 1 / mean
        )

    @cached_property
    def _panels(self) -> Floats:
        """The quadrature's panels, one in each column, in the form that `_rule` takes.

        Each is halved until it is narrow in log x, and its share of the modes is accurate.
        """
        ends = self._intervals()
        # At the bulk's edge, the Dyson equation's integrand peaks at the modes whose weights have
        # the most noise. These often lie at an end of the spectrum, so panels start narrow there.
        graded, cuts = np.pi / 3.0 ** np.arange(1, 6), [[0, np.pi / 2, np.pi] for _ in ends.T]
        cuts[0] += graded.tolist()
        cuts[-1] += (np.pi - graded).tolist()
        panels = np.array(
            [(*own, *pair) for own, angles in zip(ends.T, map(sorted, cuts), strict=True)
             for pair in pairwise(angles)]
        ).T  # fmt: skip
        finished: list[Floats] = []
        while panels.size:
            if len(finished) > _MOST_STEPS or panels.shape[1] > 8 * ends.size + _MOST_PANELS:
                raise ConvergenceError("the spectrum of the sampled inputs is not resolved")
            traced = self._trace(_between(panels[0], panels[1], panels[2:]).ravel())
            (lower, upper), above = np.reshape(traced, (2, 2, -1))
            mass = self._rule(panels).shares.reshape(lower.size, -1).sum(axis=1)
            width = 2 * np.log(upper / lower)
            inexact = np.abs(above[0] - above[1] - mass) > _MASS_ERROR * max(self._gamma / 100, 1)
            split = (
                (width > 0.5) | ((width > _NARROW) & (width**4 > mass)) | (inexact & (width > 1e-4))
            )
            finished.append(panels[:, ~split])
            panels = np.repeat(panels[:, split], 2, axis=1)
            panels[3, ::2] = panels[2, 1::2] = panels[2:, ::2].mean(axis=0)
        panels = np.hstack(finished)
        return panels[:, np.lexsort(panels[[2, 0]])]

    @cached_property
    def nodes(self) -> _Nodes:
        nodes = self._rule(self._panels)
        return _Nodes(*(each[nodes.shares > 0] for each in nodes))

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        """A pair: the cells' lower and upper singular values as two rows, and the cells' shares."""
        low, high, first, last = self._panels[..., None]
        a = _between(low, high, first + (last - first) * np.linspace(0, 1, _CELLS + 1))
        values, above = np.reshape(self._trace(a.ravel()), (2, *a.shape))
        ends, shares = np.array([values[:, :-1], values[:, 1:]]), -np.diff(above)
        return ends[:, shares > 0], shares[shares > 0]

    def weighted(self, masses: Floats, power: int) -> Floats:
        """Returns the sum of `masses` · p^`power`/|u − p|² at each quadrature node u.

        The sum runs over the population's groups, whose eigenvalues are p.
        """
        p, pieces = self._of_groups, self._pieces(self.nodes.a, self.nodes.heights)
        return np.concatenate([p**power / ((a - p) ** 2 + height) @ masses for a, height in pieces])


def _between(low: Floats, high: Floats, angles: Floats) -> Floats:
    """Returns points that move from `low` to `high` as `angles` go from 0 to π.

    The points crowd at both ends. So an integral over the angle is smooth there, although the
    density has a square-root singularity.
    """
    return np.where(
        angles < np.pi / 2,
        low + (high - low) * np.sin(angles / 2) ** 2,
        high - (high - low) * np.cos(angles / 2) ** 2,
    )


def population_of(spectrum: SpectrumLaw) -> SpectrumLaw:
    """Returns the population of a `Sampled` spectrum, and any other spectrum unchanged."""
    return spectrum.population if isinstance(spectrum, Sampled) else spectrum
