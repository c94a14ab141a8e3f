"""The model, defined once for the simulation and the theory, and what the theory says of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from theory import finite_size, outlier, support
from theory.bulk import Bulk
from theory.errors import (
    LARGEST_SCALE,
    Floats,
    InputError,
    checked_array,
    checked_count,
    checked_number,
    checked_shares,
)
from theory.family import Family, Filters, Modes
from theory.finite_size import EdgeScales, Expected, Prediction
from theory.spectrum import Atoms, Spectrum
from theory.timeline import Timeline


class Stop(NamedTuple):
    time: Floats
    overlap: Floats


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
        return self._map(lambda profile, fold: [fold.position * profile.unit], t)[0]

    def theta_c(self, t: ArrayLike) -> Floats:
        """The θ above which an outlier stands over the bulk."""
        return self._map(lambda profile, fold: [outlier.threshold(profile, fold)], t)[0]

    def outlier(self, theta: ArrayLike, t: ArrayLike) -> Floats:
        """The position of the top outlier, and NaN where there is none."""
        return self._map(outlier.top_outlier, t, checked_theta(theta))[0]

    def overlap(self, theta: ArrayLike, t: ArrayLike) -> Floats:
        """(u·v)² of the top eigenvector u, and 0 where there is no outlier."""
        return self._map(outlier.top_outlier, t, checked_theta(theta))[1]

    def density(self, x: ArrayLike, t: ArrayLike) -> Floats:
        """The density of the bulk. An atom at zero is not part of it, and shows in `cdf`."""
        return self._map_bulk(Bulk.density, x, t)

    def cdf(self, x: ArrayLike, t: ArrayLike) -> Floats:
        """The fraction of the bulk at or below x."""
        return self._map_bulk(Bulk.cdf, x, t)

    def support(self, t: float) -> list[tuple[float, float]]:
        """The intervals of the bulk, in rising order. An atom at zero is (0, 0)."""
        t = checked_number("t", t, 0, np.inf)
        return support.intervals(self._bulk(t), float(self.edge(t)))

    def outliers(self, theta: float, t: float) -> list[tuple[float, float]]:
        """(position, overlap) of each outlier above, below or in a gap, largest first."""
        theta, t = (
            checked_number("theta", theta, 0, LARGEST_SCALE),
            checked_number("t", t, 0, np.inf),
        )
        return support.outliers(self._bulk(t), self._family.profile([0], np.array([t])), theta)

    def windows(self, theta: float) -> list[tuple[float, float]]:
        """The intervals of time with an outlier over the bulk. The last may end at inf."""
        theta = checked_number("theta", theta, 0, LARGEST_SCALE)
        return self._timeline.windows(np.array([theta]))[0]

    def regime(self, theta: ArrayLike) -> Any:
        """By the windows: weak (none), transient (one), strong (one, endless) or reentrant."""
        names = self._timeline.regimes(0, checked_theta(theta))
        return names if np.ndim(theta) else str(names)

    def t_opt(self, theta: ArrayLike) -> Floats:
        """The time of the largest overlap: NaN if weak, and inf if none is larger than the last."""
        return self.best_stop(theta).time

    def best_stop(self, theta: ArrayLike) -> Stop:
        """`t_opt` and the overlap there. With no initialisation it can be 0, the limit t → 0⁺."""
        thetas = checked_theta(theta)
        columns = self._timeline.best_stop(thetas.ravel())
        return Stop(*(column.reshape(thetas.shape)[()] for column in columns))

    def edge_scales(self, t: ArrayLike) -> EdgeScales:
        """κ, κ_F and r, which map the top of the spectrum onto the edge law."""
        return EdgeScales(*self._map(finite_size.edge_scales, t))

    def w(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Floats:
        """The scaling variable: the distance from the threshold in widths of its finite-N blur."""
        with np.errstate(divide="ignore"):
            return (1 / self.theta_c(t) - 1 / checked_theta(theta)) * self._w_per_unit(t, n)

    def theta_at_w(self, w: ArrayLike, t: ArrayLike, n: ArrayLike) -> Floats:
        """The θ that gives this `w`, and NaN where none does."""
        with np.errstate(divide="ignore", invalid="ignore"):
            inverse = 1 / self.theta_c(t) - checked_array("w", w) / self._w_per_unit(t, n)
            return np.where(inverse > 0, 1 / inverse, np.nan)[()]

    def _w_per_unit(self, t: ArrayLike, n: ArrayLike) -> Floats:
        scales = self.edge_scales(t)
        return np.cbrt(scales.kappa * _checked_sizes(n)) / scales.kappa_f

    def expected(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Expected:
        """The mean top eigenvalue and overlap at size `n`, on both sides of the threshold."""
        prediction = self.prediction(theta, t, n)
        return Expected(prediction.top, prediction.overlap)

    def prediction(self, theta: ArrayLike, t: ArrayLike, n: ArrayLike) -> Prediction:
        """`expected`, with the spread and skewness over realizations."""
        predict = partial(finite_size.predict, random=self.teacher == "random")
        return Prediction(*self._map(predict, t, checked_theta(theta), _checked_sizes(n)))

    @cached_property
    def _family(self) -> Family:
        return Family.of([self.modes], self.filters, self.gamma)

    @cached_property
    def _timeline(self) -> Timeline:
        return timeline([self])

    def time_span(self) -> tuple[float, float]:
        """Before the first time θ_c only falls, and after the last it is θ_c(∞) to rounding."""
        smallest, largest = self.spectrum.extremes()
        first, decays = 1 / largest**2, 40.0
        if self.init_scale and self.noise:
            # The initial weights and the fitted noise change places at times that this sets.
            ratio = self.init_scale * np.sqrt(self.gamma) / self.noise
            first, decays = min(first, ratio / largest), decays + np.log1p(ratio * largest)
        elif self.init_scale:
            decays = 750
        return 1e-4 * first, float(decays / smallest**2)

    def _bulk(self, t: float) -> Bulk:
        cells = self.spectrum.cells()
        if cells is None:
            return Bulk(self._family.profile([0], np.array([t])), None)
        centres, ends = cells
        family = Family.of([self._modes(centres, max(1 - self.gamma, 0))], self.filters, self.gamma)
        profile = family.profile([0], np.array([t]))
        d, _, c = np.array(self.filters(ends, t)) / (profile.unit[0] or 1)
        spread = np.zeros_like(profile.basis[0])
        spread[1:, : ends.shape[1]] = np.diff([d, d**2 + c**2 / self.gamma], axis=1)[:, 0] / 2
        # The cell's centre lies on the chord, so that u stays positive at both of its ends.
        profile.basis[0, 1:, : ends.shape[1]] = np.mean([d, d**2 + c**2 / self.gamma], axis=1)
        return Bulk(profile, spread)

    def _map(
        self, function: Callable[..., Sequence[Floats]], t: ArrayLike, *others: Floats
    ) -> list[Floats]:
        return self._family.map(function, 0, checked_times(t), *others)

    def _map_bulk(
        self, function: Callable[[Bulk, Floats], Floats], x: ArrayLike, t: ArrayLike
    ) -> Floats:
        points, times = np.broadcast_arrays(checked_array("x", x), checked_times(t))
        result = np.empty(points.shape)
        for time in np.unique(times):
            result[times == time] = function(self._bulk(time), points[times == time])
        return result[()]


def timeline(models: Sequence[Model]) -> Timeline:
    """For models that differ only in their spectra."""
    family = Family.of([model.modes for model in models], models[0].filters, models[0].gamma)
    return Timeline(family, np.array([model.time_span() for model in models]))


def _checked_sizes(n: ArrayLike) -> Floats:
    return checked_array("n", n, 1, 1e30)


def checked_times(t: ArrayLike) -> Floats:
    return checked_array("a time", t, 0, np.inf)


def checked_theta(theta: ArrayLike) -> Floats:
    return checked_array("theta", theta, 0, LARGEST_SCALE)
