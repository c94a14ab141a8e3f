"""The model, defined once for the simulation and the theory: its modes and their filters."""

from collections.abc import Callable, Mapping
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
from theory.setup.parameters import OWN_SCALARS, SCALARS, Parameters
from theory.setup.spectra.constructors import Spectrum
from theory.setup.spectra.eigenbasis import encoded_rotation
from theory.setup.spectra.gaussian import largest_plausible
from theory.setup.spectra.law import Atoms
from theory.setup.spectra.measured import Measured
from theory.setup.teacher import Placement, Teacher, checked_strengths, stored_teacher, teacher_of


class Filters(NamedTuple):
    """For each mode, d is what is left of A₀, and f and c are the teacher and noise fitted."""

    d: Floats
    f: Floats
    c: Floats


class Modes(NamedTuple):
    """The groups of equal modes at N = ∞, with the null group last."""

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
class Definition(Parameters):
    """The part of `Model` that a simulation needs."""

    def __post_init__(self) -> None:
        if not isinstance(self.spectrum, Spectrum):
            raise InputError(f"spectrum is {self.spectrum!r}, but must be a theory.Spectrum")
        observable_named(self.observable)
        for row in (SCALARS["gamma"], *OWN_SCALARS.values()):
            value = getattr(self, row.name)
            if value is not None or getattr(Parameters, row.name) is not None:
                object.__setattr__(
                    self, row.name, checked_number(row.name, value, row.low, row.high)
                )
        object.__setattr__(self, "gamma", self.spectrum.checked_gamma(self.gamma))
        object.__setattr__(self, "spectrum", self.spectrum.at_gamma(self.gamma))
        object.__setattr__(self, "noise_law", self.law.name)
        object.__setattr__(self, "strengths", checked_strengths(self.strengths))
        object.__setattr__(self, "teacher", self.taught.words)
        self.optimizer.require_stable(self.spectrum.extremes()[1] ** 2 + self.weight_decay)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Returns the model that `options` describes. Keys that are not the model's are ignored."""
        own = {each.name: options.get(each.name, each.default) for each in fields(cls)[1:]}
        spectrum = Spectrum.from_options(options)
        return cls(spectrum, **own | {"teacher": stored_teacher(own["teacher"], spectrum)})

    def options(self) -> dict[str, Any]:
        """Returns this model under the names that the command line and the store use."""
        own = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        if (rotation := self.own_rotation()) is not None:
            own["rotation"] = encoded_rotation(rotation)
        return self.spectrum.options() | own

    @property
    def law(self) -> NoiseLaw:
        return noise_law_named(self.noise_law)

    def own_rotation(self) -> Floats | None:
        """Returns the data's eigenvectors in columns, or None if the noise ignores them."""
        if self.law.rotation_invariant or not isinstance(self.spectrum, Measured):
            return None
        return self.spectrum.rotation(self.taught.vector)

    @cached_property
    def taught(self) -> Teacher:
        """The object that the words in `teacher` stand for."""
        return teacher_of(self.teacher, self.spectrum, self.gamma, self.rank)

    @property
    def rank(self) -> int:
        """The number of the teacher's directions."""
        return len(self.strengths)

    def direction(self, a: int) -> Self:
        """Returns the rank-one model of direction `a`, from 0, which takes the same θ.

        Where `directions_decouple`, they do not feel each other at N = ∞, so each has its windows.

        >>> from theory import Model
        >>> model = Model(strengths=[3, 7], teacher=[[0.9, 0.1], [0.1, 0.9]])
        >>> model.direction(0).regime(1), model.direction(1).regime(1)
        ('transient', 'strong')
        """
        if checked_count("a direction", a, low=0) >= self.rank:
            raise InputError(f"a direction is {a}, but the last is {self.rank - 1}")
        if self.rank == 1:
            return self
        return replace(self, strengths=self.strengths[a], teacher=self.taught.words_of(a))

    @property
    def directions_decouple(self) -> bool:
        """Whether each direction follows `direction(a)` at N = ∞.

        Drawn ones do. Given vectors do only if they are orthogonal within each eigenspace of XXᵀ.
        """
        return self.taught.decouples

    @cached_property
    def decoupled_directions(self) -> tuple[Self, ...]:
        """The model of each direction. Raises InputError if the directions feel each other."""
        if not self.directions_decouple:
            raise InputError(
                "the teacher's columns share eigenvectors of XX^T, so they feel each other and "
                "no outlier or window is predicted; simulate them, or predict one column alone"
            )
        return tuple(self.direction(a) for a in range(self.rank))

    def require_one_direction(self, what: str) -> None:
        if self.rank > 1:
            raise InputError(
                f"{what} assumes one direction, but the teacher has {self.rank}; in Python, "
                "model.direction(a) is the model of one"
            )

    def placement(self, n: int) -> Placement:
        """Returns the groups of equal modes at size `n`, with each direction's masses in them."""
        return self._placement(n, self.spectrum.atoms_at_rank)

    def _placement(self, n: int, atoms_at: Callable[[int], Atoms]) -> Placement:
        layouts = [self.direction(a)._layout(n, atoms_at) for a in range(self.rank)]
        return Placement(*layouts[0][:2], np.array([layout.masses for layout in layouts]))

    def require_directions_fit(self, n: int) -> None:
        self.taught.require_room(lambda: self.placement(n))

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
        left, fitted = self.optimizer.decay(rates, np.asarray(t, float)[..., None])
        rates = np.where(rates > 0, rates, 1)
        return Filters(
            self.init_scale * left,
            fitted * (squares / rates),
            self.noise * fitted * (singular_values / rates),
        )

    @cached_property
    def modes(self) -> Modes:
        """The groups of equal modes at N = ∞, and the teacher's mean mass in each."""
        return self.modes_of(self.spectrum.atoms(), self.null_fraction)

    def modes_of(self, atoms: Atoms, null_fraction: float) -> Modes:
        values, block = atoms.values, atoms.block
        fractions = atoms.shares / atoms.shares.sum() * (1 - null_fraction)
        if null_fraction > 0:
            values, fractions = np.append(values, 0), np.append(fractions, null_fraction)
            block = np.append(block, self.spectrum.block_fractions().size)
        return Modes(values, fractions, self.taught.masses(Atoms(values, fractions, block)))

    def layout(self, n: int) -> Layout:
        """Returns the modes at size `n`. Raises InputError if a block would be empty."""
        return self._layout(n, self.spectrum.atoms_at_rank)

    def _layout(self, n: int, atoms_at: Callable[[int], Atoms]) -> Layout:
        n = checked_count("n", n)
        rank, samples = self.spectrum.rank_at(n, self.gamma), round(self.gamma * n)
        if self.spectrum.drawn:
            fastest = largest_plausible(n, samples) ** 2 + self.weight_decay
            self.optimizer.require_stable(fastest, f", with room for the draws at n = {n}")
        modes = self.modes_of(atoms_at(rank), 1 - rank / n)
        sizes = np.rint(modes.fractions * n).astype(np.int64)
        return Layout(modes.singular_values, sizes, modes.masses, samples)

    def at_size(self, n: int) -> Self:
        """Returns the model whose fractions and γ are exactly those that size `n` realizes."""
        pools = self.spectrum.pools_at_rank
        values, sizes, _, samples = self._layout(n, pools)
        if isinstance(self.spectrum, Measured):
            return replace(self, gamma=samples / n)
        live = values > 0
        return replace(
            self,
            spectrum=Spectrum.blocks(values[live], sizes[live] / sizes[live].sum()),
            gamma=samples / n,
            teacher=self.taught.words_in_groups(lambda: self._placement(n, pools).masses),
        )
