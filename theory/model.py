"""The model, defined once for the simulation and the theory, and what the theory says of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from theory import outlier
from theory.bulk import Bulk
from theory.edge import Fold, top_edge
from theory.errors import (
    LARGEST_SCALE,
    Floats,
    InputError,
    checked_array,
    checked_count,
    checked_number,
    checked_shares,
)
from theory.profile import Profile
from theory.spectrum import Atoms, Spectrum

# Keeps a batch of problems in cache, and memory flat however many are asked for.
_BATCH_ELEMENTS = 30_000


class Filters(NamedTuple):
    """Per mode, what is left of A₀ (d), and how much teacher (f) and noise (c) has been fitted."""

    d: Floats
    f: Floats
    c: Floats


class Modes(NamedTuple):
    """Groups of equal modes, the null ones last."""

    singular_values: Floats
    fractions: Floats
    masses: Floats


class Layout(NamedTuple):
    """The model at a finite size: groups of equal modes in matrix order, and M."""

    singular_values: Floats
    sizes: NDArray[np.int64]
    masses: Floats
    samples: int


@dataclass(frozen=True)
class Model:
    """A student that learns a rank-one teacher by gradient flow from inputs with this spectrum.

    `teacher` is "even", "random", or its mass in each block with the null block last.
    Methods that take times or θ broadcast over arrays; 0 and inf are valid times.

    >>> model = Model(Spectrum.two_block(alpha=0.5, lambda_minus=0.1), gamma=1)
    >>> round(float(model.overlap(theta=6, t=10)), 4)
    0.8484
    """

    spectrum: Spectrum = field(default_factory=Spectrum.two_block)
    gamma: float = 1.0
    teacher: str | Sequence[float] = "even"
    init_scale: float = 1.0
    noise: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.spectrum, Spectrum):
            raise InputError(f"spectrum is {self.spectrum!r}, but must be a theory.Spectrum")
        object.__setattr__(self, "gamma", checked_number("gamma", self.gamma, 1e-12, 1e12))
        for name in ("init_scale", "noise"):
            value = checked_number(name, getattr(self, name), 0, LARGEST_SCALE)
            object.__setattr__(self, name, value)
        object.__setattr__(self, "teacher", self._checked_teacher())

    def _checked_teacher(self) -> str | tuple[float, ...]:
        if isinstance(self.teacher, str):
            if self.teacher not in ("even", "random"):
                raise InputError(
                    f"teacher is {self.teacher!r}, but must be even, random or block masses"
                )
            return self.teacher
        masses = checked_shares("the teacher masses", self.teacher)
        fractions = self.spectrum.block_fractions()
        # A null mass of 0 is allowed with no null block, so that γ can be swept through 1.
        if self.gamma < 1 or masses[fractions.size :] == (0,):
            fractions = np.append(fractions, max(1 - self.gamma, 0))
        if len(masses) != fractions.size:
            null = ", the null block of gamma < 1 last" if self.gamma < 1 else ""
            raise InputError(
                f"teacher has {len(masses)} masses, but needs {fractions.size}: one a block{null}"
            )
        if np.any((fractions == 0) & (np.array(masses) > 0)):
            raise InputError("teacher has mass in a block whose fraction is 0")
        return masses

    @staticmethod
    def from_options(options: Mapping[str, Any]) -> "Model":
        """The inverse of `options`. Other keys are ignored."""
        own = {name: options[name] for name in ("gamma", "teacher", "init_scale", "noise")}
        return Model(Spectrum.from_options(options), **own)

    def options(self) -> dict[str, Any]:
        """This model under the names that the command line and the store use."""
        return self.spectrum.options() | {
            "gamma": self.gamma,
            "teacher": self.teacher,
            "init_scale": self.init_scale,
            "noise": self.noise,
        }

    def filters(self, singular_values: Floats, t: ArrayLike) -> Filters:
        """With the shape of `t` followed by one axis of modes."""
        live = singular_values > 0
        divisor = np.where(live, singular_values, 1)
        with np.errstate(over="ignore"):
            exponent = np.where(live, np.asarray(t)[..., None] * divisor**2, 0)
        f = -np.expm1(-exponent)
        return Filters(self.init_scale * np.exp(-exponent), f, self.noise * f / divisor)

    @cached_property
    def modes(self) -> Modes:
        """At N = ∞."""
        return self._modes(self.spectrum.atoms(), max(1 - self.gamma, 0))

    def _modes(self, atoms: Atoms, null_fraction: float) -> Modes:
        values, block = atoms.values, atoms.block
        fractions = atoms.shares / atoms.shares.sum() * (1 - null_fraction)
        if null_fraction > 0:
            values, fractions = np.append(values, 0), np.append(fractions, null_fraction)
            block = np.append(block, self.spectrum.block_fractions().size)
        if isinstance(self.teacher, str):
            return Modes(values, fractions, fractions)
        masses = np.array(self.teacher)[block] * fractions / np.bincount(block, fractions)[block]
        return Modes(values, fractions, masses / masses.sum())

    def layout(self, n: int) -> Layout:
        """The modes at size `n`. Refuses a size at which a block would be empty."""
        n = checked_count("n", n)
        samples = round(self.gamma * n)
        if samples == 0 or (self.gamma < 1 and samples == n):
            missing = "the null block no modes" if samples else "no samples"
            raise InputError(f"gamma {self.gamma:g} at n {n} leaves {missing}; raise n")
        rank = min(samples, n)
        modes = self._modes(self.spectrum.atoms_at_rank(rank), 1 - rank / n)
        sizes = np.rint(modes.fractions * n).astype(np.int64)
        return Layout(modes.singular_values, sizes, modes.masses, samples)

    def at_size(self, n: int) -> "Model":
        """The model whose fractions and γ are exactly those that size `n` realizes."""
        values, sizes, masses, samples = self.layout(n)
        live = values > 0
        return replace(
            self,
            spectrum=Spectrum.blocks(values[live], sizes[live] / sizes[live].sum()),
            gamma=samples / n,
            teacher=self.teacher if isinstance(self.teacher, str) else masses.tolist(),
        )

    def edge(self, t: ArrayLike) -> Floats:
        """The top edge L of the bulk."""
        return self._map(lambda profile, fold, _: [fold.position * profile.unit], t)[0]

    def theta_c(self, t: ArrayLike) -> Floats:
        """The θ above which an outlier stands over the bulk."""
        return self._map(lambda profile, fold, _: [outlier.threshold(profile, fold)], t)[0]

    def outlier(self, theta: ArrayLike, t: ArrayLike) -> Floats:
        """The position of the top outlier, and NaN where there is none."""
        return self._map(outlier.top_outlier, t, theta)[0]

    def overlap(self, theta: ArrayLike, t: ArrayLike) -> Floats:
        """(u·v)² of the top eigenvector u, and 0 where there is no outlier."""
        return self._map(outlier.top_outlier, t, theta)[1]

    def density(self, x: ArrayLike, t: ArrayLike) -> Floats:
        """The density of the bulk. An atom at zero is not part of it, and shows in `cdf`."""
        return self._map_bulk(Bulk.density, x, t)

    def cdf(self, x: ArrayLike, t: ArrayLike) -> Floats:
        """The fraction of the bulk at or below x."""
        return self._map_bulk(Bulk.cdf, x, t)

    def _profile(self, modes: Modes, t: Floats) -> Profile:
        d, f, c = self.filters(modes.singular_values, t)
        return Profile.build(modes.fractions, modes.masses, d, f, c / np.sqrt(self.gamma))

    def _bulk(self, t: float) -> Bulk:
        cells = self.spectrum.cells()
        if cells is None:
            return Bulk(self._profile(self.modes, np.array([t])), None)
        centres, ends = cells
        profile = self._profile(self._modes(centres, max(1 - self.gamma, 0)), np.array([t]))
        d, _, c = np.array(self.filters(ends, t)) / (profile.unit[0] or 1)
        spread = np.zeros_like(profile.basis[0])
        spread[1:, : ends.shape[1]] = np.diff([d, d**2 + c**2 / self.gamma], axis=1)[:, 0] / 2
        return Bulk(profile, spread)

    def _map(
        self,
        function: Callable[[Profile, Fold, Floats], Sequence[Floats]],
        t: ArrayLike,
        theta: ArrayLike = 0.0,
    ) -> list[Floats]:
        """Apply `function` to all (θ, t) in batches, within which equal times share an edge."""
        thetas, times = np.broadcast_arrays(checked_theta(theta), checked_times(t))
        order = np.argsort(times, axis=None)
        parts = []
        batches = min(order.size * self.modes.fractions.size // _BATCH_ELEMENTS, order.size - 1)
        for rows in np.array_split(order, max(batches, 0) + 1):
            distinct, which = np.unique(times.flat[rows], return_inverse=True)
            profile = self._profile(self.modes, distinct)
            parts.append(function(profile[which], top_edge(profile)[which], thetas.flat[rows]))
        columns = np.concatenate(parts, axis=1)[:, np.argsort(order)]
        return [column.reshape(times.shape)[()] for column in columns]

    def _map_bulk(
        self, function: Callable[[Bulk, Floats], Floats], x: ArrayLike, t: ArrayLike
    ) -> Floats:
        points, times = np.broadcast_arrays(checked_array("x", x), checked_times(t))
        result = np.empty(points.shape)
        for time in np.unique(times):
            result[times == time] = function(self._bulk(time), points[times == time])
        return result[()]


def checked_times(t: ArrayLike) -> Floats:
    return checked_array("a time", t, 0, np.inf)


def checked_theta(theta: ArrayLike) -> Floats:
    return checked_array("theta", theta, 0, LARGEST_SCALE)
