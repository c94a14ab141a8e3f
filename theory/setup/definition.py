"""The model, defined once for the simulation and the theory: its modes and their filters.

The weights A are K × N, and the inputs X hold M = γN samples. A mode is an eigenvector of XXᵀ, and
a null mode has the eigenvalue 0. Modes with the same eigenvalue are called equal. In the modes'
basis, each column of A is a linear combination of the initial weights, the teacher and the noise.
Its coefficients are the mode's filters. The size `n` is N.

A block is a group of equal modes, and the spectrum gives each block a fraction of the modes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from theory.errors import (
    Floats,
    InputError,
    checked_count,
    checked_number,
)
from theory.setup.noise_law import NoiseLaw, noise_law_named
from theory.setup.observable import Observable, observable_named
from theory.setup.optimizer import Optimizer, optimizer_of
from theory.setup.parameters import OWN_SCALARS, SCALARS, STARTS, WHERE_A_LEARNER_GOES, Parameters
from theory.setup.shape import Shape, shape_at, shape_defaults
from theory.setup.spectra.blocks import Discrete
from theory.setup.spectra.constructors import Spectrum
from theory.setup.spectra.eigenbasis import encoded_rotation
from theory.setup.spectra.law import Atoms, SpectrumLaw
from theory.setup.spectra.measured import Measured
from theory.setup.spectra.sampled import population_of
from theory.setup.teacher import (
    Placement,
    Teacher,
    checked_strengths,
    teacher_of,
)

MOST_STEPS = 1e12


class Filters(NamedTuple):
    """A mode's coefficients of the initial weights (d), the teacher (f) and the label noise (c).

    h is √N times the standard deviation of the thermal noise in each of the mode's weights.
    """

    d: Floats
    f: Floats
    c: Floats
    h: Floats

    def fresh(self, gamma: ArrayLike) -> Floats:
        """Returns √N times the standard deviation of a weight's label noise plus thermal noise."""
        return np.hypot(self.c / np.sqrt(gamma), self.h)


class Modes(NamedTuple):
    """The groups of equal modes at N = ∞, with the null group last.

    A group's mass is the teacher's squared length in that group.
    """

    singular_values: Floats
    fractions: Floats
    masses: Floats


class Layout(NamedTuple):
    """The groups of equal modes at a finite size, in the order of the weights' columns."""

    singular_values: Floats
    sizes: NDArray[np.int64]
    masses: Floats
    samples: int


@dataclass(frozen=True)
class Setup(Parameters):
    """Checks a `Model`'s parameters, fills in their defaults, and derives other quantities."""

    def __post_init__(self) -> None:
        if not isinstance(self.spectrum, Spectrum):
            raise InputError(f"spectrum is {self.spectrum!r}, but must be a theory.Spectrum")
        for row in (SCALARS["gamma"], *OWN_SCALARS.values()):
            value = getattr(self, row.name)
            if value is not None or getattr(Parameters, row.name) is not None:
                object.__setattr__(
                    self, row.name, checked_number(row.name, value, row.low, row.high)
                )
        self._settle_shape()
        self._require_one_learner()
        object.__setattr__(self, "gamma", self.spectrum.checked_gamma(self.gamma))
        object.__setattr__(self, "spectrum", self.spectrum.at_gamma(self.gamma))
        object.__setattr__(self, "noise_law", self.law.name)
        self._require_a_population()
        object.__setattr__(self, "strengths", checked_strengths(self.strengths))
        object.__setattr__(self, "teacher", self.taught.words)
        self.optimizer.require_stable(self.spectrum.extremes()[1] ** 2 + self.weight_decay)
        if self.population and self.population.own_rotation() is not None:
            raise InputError(
                "a noise law on a given covariance needs the inputs' own eigenvectors, which "
                "gaussian draws anew; leave out noise_law, or give the singular values alone"
            )

    def _settle_shape(self) -> None:
        for name, default in shape_defaults(vars(self)).items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)
        if not isinstance(self.init, str) or self.init not in STARTS:
            raise InputError(f"init is {self.init!r}, but must be {' or '.join(STARTS)}")
        square_only = [
            (self.observed.is_signed, "A + A^T needs square weights", "observable singular"),
            (self.start_symmetry, "a GOE start is square", "init iid"),
        ]
        for asked, reason, remedy in square_only:
            if asked and self.outputs_per_input != 1:
                raise InputError(f"{reason}, but aspect is {self.aspect:g}; use {remedy}")

    def _require_one_learner(self) -> None:
        if self.learner is not None and not (isinstance(self.learner, str) and self.learner):
            raise InputError(f"a Model holds only a learner's name; {WHERE_A_LEARNER_GOES}")
        learners = "temperature", "batch_size", "batch_fraction", "learner"
        named = [name for name in learners if getattr(self, name)]
        if len(named) > 1:
            raise InputError(f"{' and '.join(named)} are different learners; give only one")
        if self.is_sgd and self.step_size is None:
            raise InputError(f"{named[0]} needs a step_size")
        if (self.batch_size or 0) % 1:
            raise InputError(f"batch_size is {self.batch_size:g}, but must be a whole number")

    def _require_a_population(self) -> None:
        """Raises InputError if `online` is invalid, or set with options that do not suit it."""
        if not isinstance(self.online, bool):
            raise InputError(f"online is {self.online!r}, but must be True or False")
        has_own_null_modes = isinstance(self.spectrum, Measured)
        for is_wrong, remedy in (
            (not self.batch_size, "give their number as batch_size"),
            (self.spectrum.drawn, "give the population's spectrum, and leave out gaussian"),
            (self.gamma < 1 and not has_own_null_modes, "gamma plays no part; leave it out"),
            (not self.law.rotation_invariant, "their noise is Gaussian; leave out noise_law"),
        ):
            if self.online and is_wrong:
                raise InputError(f"online SGD draws fresh samples at each step, so {remedy}")

    @property
    def is_sgd(self) -> bool:
        return bool(self.batch_size or self.batch_fraction)

    def batch_at(self, n: int) -> int:
        """Returns how many samples a step of SGD takes at size `n`, or 0 for another learner."""
        size = int(self.batch_size or round((self.batch_fraction or 0) * self.samples(n)))
        if self.batch_fraction and not size:
            raise InputError(
                f"batch_fraction {self.batch_fraction:g} of the {self.samples(n)} samples at n {n} "
                "leaves an empty batch; raise it, or n"
            )
        return size

    @property
    def has_closed_form(self) -> bool:
        """Whether the theory applies to this learner. If not, the theory is only for comparison."""
        return not (self.is_sgd or self.learner)

    @property
    def has_heavy_tails(self) -> bool:
        """Whether single large noise entries dominate the variance of the top eigenvalue.

        Under Student's law with ν degrees of freedom, such an entry causes an outlier in a share
        N^(2 − ν/2) of the draws. For ν ≤ 20/3, this adds at least as much variance as the usual
        fluctuations of the bulk's edge, whose variance is of order N^(−4/3).
        """
        return self.noise > 0 and self.law.tail_index <= 20 / 3

    def require_theory(self, what: str) -> None:
        if not self.has_closed_form:
            raise InputError(f"{what} rests on the theory, and this learner has none")

    @property
    def caveat(self) -> str | None:
        """The warning to print beside the theory, or None if the theory applies."""
        if self.has_closed_form:
            return self.law.caveat
        own = "SGD" if self.is_sgd else f"the learner {self.learner}"
        return (
            f"There is no theory for {own}. That of {self.optimizer.noun} is given only as a "
            "reference."
        )

    @property
    def no_limit(self) -> str | None:
        """Why the bulk has no edge at t = ∞, or None if it has one."""
        if self.weight_decay:
            return None
        ending = "no finite edge at t = inf, and so no outlier there"
        if self.spectrum.reaches_zero and (self.noise or self.temperature):
            return f"Gaussian inputs at gamma = 1 have {ending}"
        if self.temperature and self.null_fraction:
            return f"Without weight decay, null modes heat up for ever. The bulk has {ending}"
        return None

    def edgeless(self, t: ArrayLike) -> NDArray[np.bool_]:
        """Returns for each time whether the bulk has no finite edge then."""
        return np.isinf(t) & bool(self.no_limit)

    def require_resolved(self, theta: Floats, levels: Floats) -> None:
        """Raises InputError if an outlier rejoins the bulk later than the theory can resolve.

        `levels` holds the threshold θ_c for an outlier at successive times. The error arises if θ_c
        grows for ever and a teacher strength in `theta` exceeds the last level.
        """
        if self.no_limit and (theta > levels[-1]).any():
            raise InputError(
                f"{self.no_limit}; windows are resolved for theta up to {levels[-1]:.3g}"
            )

    def checked_times(self, t: ArrayLike) -> Floats:
        """Returns the times as an array. Raises InputError if one is too late for the theory."""
        times = self.optimizer.checked_times(t)
        last = self.spectrum.last_time * self.optimizer.times_per_flow_time()
        unresolved = (times > last) & np.isfinite(times) & self.spectrum.reaches_zero
        if self.no_limit and unresolved.any():
            raise InputError(f"{self.no_limit}; finite times are resolved up to {last:g}")
        return times

    def simulated_times(self, t: ArrayLike, n: int) -> Floats:
        """Returns the times as an array. Raises InputError if a simulation cannot reach one."""
        times = self.optimizer.checked_times(t)
        if self.is_sgd and (last := times.max()) > MOST_STEPS:
            raise InputError(f"a time is {last:g}, but SGD takes each step, up to {MOST_STEPS:g}")
        heats_up = self.temperature and not self.weight_decay and np.isinf(times).any()
        if heats_up and self.spectrum.rank_at(n, self.gamma) < n:
            raise InputError(
                "without weight decay, null modes heat up for ever, so the weights have no limit "
                "at t = inf; leave that time out"
            )
        return times

    def options(self) -> dict[str, Any]:
        """Returns the model's options, named as on the command line and in the store."""
        own = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        if not self.law.rotation_invariant:
            own |= self.stored_features()
        return self.spectrum.options() | own

    def stored_features(self) -> dict[str, str]:
        """Returns {"rotation": the data's encoded eigenvectors}, or {} if there are none."""
        features = self.features()
        return {} if features is None else {"rotation": encoded_rotation(features)}

    @property
    def start_symmetry(self) -> float:
        return STARTS[self.init]

    @property
    def outputs_per_input(self) -> float:
        return 1.0 if self.aspect is None else self.aspect

    def shape(self, n: int) -> Shape:
        """Returns (K, N), the shape of the weights at size `n`."""
        return shape_at(self.aspect, n, self.rank)

    def checked_shape(self, given: tuple[int, ...]) -> Shape:
        """Returns the shape of a user's weights. Raises InputError if it is not the model's."""
        if (shape := self.shape(given[1])) != given:
            wanted = "square" if self.aspect is None else "{} × {}".format(*shape)
            raise InputError(
                "the model's weights are {}, but these are {} × {}; set its aspect to rows over "
                "columns".format(wanted, *given)
            )
        return shape

    def samples(self, n: int) -> int:
        """Returns M, the number of samples at size `n`."""
        return round(self.gamma * n)

    def spectrum_size(self, n: int) -> int:
        """Returns how many eigenvalues or singular values the weights have at size `n`."""
        return min(self.shape(n))

    @cached_property
    def population(self) -> Self | None:
        """The model with the inputs' true covariance if `Spectrum.gaussian` got one, else None."""
        if (spectrum := population_of(self.spectrum)) is self.spectrum:
            return None
        return replace(self, spectrum=spectrum, gamma=1.0)

    @property
    def law(self) -> NoiseLaw:
        return noise_law_named(self.noise_law)

    def features(self) -> Floats | None:
        """Returns the eigenvectors of the user's data or covariance as columns.

        The result is None if the model has no such eigenvectors.
        """
        own = self.population or self
        return (
            own.spectrum.rotation(own.taught.vector) if isinstance(own.spectrum, Measured) else None
        )

    def own_rotation(self) -> Floats | None:
        """Returns the data's eigenvectors in columns, or None without data or with Gaussian noise.

        Only a non-Gaussian noise law needs them.
        """
        if self.law.rotation_invariant or not isinstance(self.spectrum, Measured):
            return None
        return self.features()

    @cached_property
    def taught(self) -> Teacher:
        """The `Teacher` object for the option `teacher`."""
        return teacher_of(self.teacher, self.spectrum, self.gamma, self.rank)

    @property
    def rank(self) -> int:
        """The number of the teacher's directions."""
        return len(self.strengths)

    def direction(self, a: int) -> Self:
        """Returns this model with a teacher that has only direction `a`, counted from 0."""
        if checked_count("a direction", a, low=0) >= self.rank:
            raise InputError(f"a direction is {a}, but the last is {self.rank - 1}")
        if self.rank == 1:
            return self
        return replace(self, strengths=self.strengths[a], teacher=self.taught.words_of(a))

    def require_one_direction(self, what: str) -> None:
        if self.rank > 1:
            raise InputError(
                f"{what} assumes one direction, but the teacher has {self.rank}; in Python, "
                "model.direction(a) is the model of one"
            )

    def placement(self, n: int) -> Placement:
        """Returns the groups of equal modes at size `n`, and the teacher's mass in each.

        A mass is a squared length. Each direction of the teacher has its own row of masses.
        """
        return self._placement(n, self.spectrum.atoms_at_rank)

    def _placement(self, n: int, atoms_at: Callable[[int], Atoms]) -> Placement:
        layouts = [self.direction(a)._layout(n, atoms_at) for a in range(self.rank)]
        return Placement(*layouts[0][:2], np.array([layout.masses for layout in layouts]))

    def require_directions_fit(self, n: int) -> None:
        model = self.population or self
        model.taught.require_room(lambda: model.placement(n))

    @property
    def optimizer(self) -> Optimizer:
        return optimizer_of(self.step_size, self.momentum)

    @property
    def observed(self) -> Observable:
        return observable_named(self.observable)

    @property
    def null_fraction(self) -> float:
        return self.spectrum.null_fraction(self.gamma)

    @property
    def random_teacher(self) -> bool:
        """Whether each realization draws the teacher's directions uniformly on the sphere."""
        return self.taught.is_random

    def filters(self, singular_values: Floats, t: ArrayLike) -> Filters:
        """Returns the filters, each with the shape of `t` followed by an axis of modes."""
        squares = singular_values**2
        rates = squares + self.weight_decay
        left, fitted = self.optimizer.decay(rates, times := np.asarray(t, float)[..., None])
        heat = np.zeros_like(left)
        if np.any(self.temperature):
            gathered = np.where(self.temperature > 0, self.optimizer.heat(rates, times), 0)
            heat = np.sqrt(self.temperature) * np.sqrt(gathered)
        rates = np.where(rates > 0, rates, 1)
        return Filters(
            self.init_scale * left,
            fitted * (squares / rates),
            self.noise * fitted * (singular_values / rates),
            heat,
        )

    @cached_property
    def modes(self) -> Modes:
        """The groups of equal modes at N = ∞, and the teacher's mean mass in each."""
        return self.modes_of(self.spectrum.atoms(), self.null_fraction)

    def modes_of(self, atoms: Atoms, null_fraction: float) -> Modes:
        groups = self.spectrum.with_null(atoms, null_fraction)
        return Modes(groups.values, groups.shares, self.taught.masses(groups))

    def layout(self, n: int) -> Layout:
        """Returns the groups of equal modes at size `n`.

        Raises InputError if the model does not fit that size, as when a block would have no modes.
        """
        return self._layout(n, self.spectrum.atoms_at_rank)

    def _layout(self, n: int, atoms_at: Callable[[int], Atoms]) -> Layout:
        n = checked_count("n", n)
        rank, samples = self.spectrum.rank_at(n, self.gamma), self.samples(n)
        self.shape(n)
        if self.batch_at(n) > samples and not self.online:
            raise InputError(f"batch_size is {self.batch_size:g}, but n {n} has {samples} samples")
        if self.population:
            self.population.layout(n)
        if self.spectrum.drawn:
            fastest = self.spectrum.largest_plausible(n, samples) ** 2 + self.weight_decay
            self.optimizer.require_stable(fastest, f", with room for the draws at n = {n}")
        modes = self.modes_of(atoms_at(rank), 1 - rank / n)
        sizes = np.rint(modes.fractions * n).astype(np.int64)
        return Layout(modes.singular_values, sizes, modes.masses, samples)

    def _with_ratios_of(self, n: int, **changes: Any) -> Self:
        aspect = self.aspect and self.shape(n).rows / n
        return replace(self, gamma=self.samples(n) / n, aspect=aspect, **changes)

    def limit_at(self, n: int) -> Self:
        """Returns the model with γ, K/N and block fractions that give whole counts at size `n`.

        A randomly drawn spectrum keeps its limiting law here, whereas `at_size` discretises it.
        """
        if not self.spectrum.drawn:
            return self.at_size(n)
        self.spectrum.rank_at(n, self.gamma)
        if not (self.population and isinstance(self.population.spectrum, Discrete)):
            return self._with_ratios_of(n)
        own = self.population.at_size(n)
        return self._with_ratios_of(
            n, spectrum=Spectrum.gaussian(own.spectrum), teacher=own.teacher
        )

    def at_size(self, n: int) -> Self:
        """Returns the model with its spectrum, γ and K/N made discrete, as they are at size `n`.

        Counts are rounded to whole numbers, and a continuous spectrum becomes its quantiles.
        """
        own = self.limit_at(n) if self.population else self
        pools = own.spectrum.pools_at_rank
        values, sizes, _, _ = own._layout(n, pools)
        if isinstance(self.spectrum, Measured):
            return self._with_ratios_of(n)
        teacher = own.taught.words_in_groups(lambda: own._placement(n, pools).masses)
        # A population from data may have null modes. `Measured` can hold zeros, but blocks cannot.
        if isinstance(population_of(self.spectrum), Measured):
            spectrum: SpectrumLaw = Measured(tuple(np.repeat(values, sizes).tolist()))
        else:
            live = values > 0
            spectrum = Spectrum.blocks(values[live], sizes[live] / sizes[live].sum())
        return self._with_ratios_of(n, spectrum=spectrum, teacher=teacher)
