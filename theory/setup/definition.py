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
    checked_shares,
)
from theory.setup.observable import Observable, observable_named
from theory.setup.optimizer import Optimizer, optimizer_of
from theory.setup.parameters import OWN_SCALARS, SCALARS, Parameters
from theory.setup.spectra.constructors import Spectrum
from theory.setup.spectra.gaussian import largest_plausible
from theory.setup.spectra.law import Atoms
from theory.setup.spectra.measured import Measured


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


class TeacherMasses(tuple[float, ...]):
    """A teacher that is known to be block masses, and not a vector."""

    direction: Floats | None = None  # the unit vector that they came from, if any

    @classmethod
    def of(cls, masses: tuple[float, ...], direction: Floats | None) -> Self:
        teacher = cls(masses)
        teacher.direction = direction
        return teacher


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
        object.__setattr__(self, "teacher", self._checked_teacher())
        self.optimizer.require_stable(self.spectrum.extremes()[1] ** 2 + self.weight_decay)

    def _checked_teacher(self) -> str | tuple[float, ...]:
        if isinstance(self.teacher, str):
            if self.teacher not in ("even", "random"):
                raise InputError(
                    f"teacher is {self.teacher!r}, but must be even, random or block masses"
                )
            return self.teacher
        if self.spectrum.drawn:
            raise InputError("Gaussian inputs have no blocks for teacher masses; leave teacher out")
        if isinstance(self.spectrum, Measured) and not isinstance(self.teacher, TeacherMasses):
            masses = self.spectrum.teacher_masses(self.teacher)
            return TeacherMasses.of(masses, self.spectrum.teacher_direction(self.teacher))
        masses = checked_shares("the teacher masses", self.teacher)
        fractions = self.spectrum.block_fractions()
        # A null mass of 0 is allowed with no null block, so that γ can be swept through 1.
        if self.null_fraction or masses[fractions.size :] == (0,):
            fractions = np.append(fractions, self.null_fraction)
        if len(masses) != fractions.size:
            null = ", the null block last" if self.null_fraction else ""
            raise InputError(
                f"teacher has {len(masses)} masses, but needs {fractions.size}: one a block{null}"
            )
        if np.any((fractions == 0) & (np.array(masses) > 0)):
            raise InputError("teacher has mass in a block whose fraction is 0")
        return TeacherMasses.of(masses, getattr(self.teacher, "direction", None))

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """The inverse of `options`. Other keys are ignored."""
        own = {each.name: options[each.name] for each in fields(cls)[1:]}
        if not isinstance(own["teacher"], str):
            own["teacher"] = TeacherMasses(own["teacher"])
        return cls(Spectrum.from_options(options), **own)

    def options(self) -> dict[str, Any]:
        """This model under the names that the command line and the store use."""
        own = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        return self.spectrum.options() | own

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
        """Against a drawn eigenbasis, any teacher is."""
        return self.teacher == "random" or self.spectrum.drawn

    def filters(self, singular_values: Floats, t: ArrayLike) -> Filters:
        """With the shape of `t` followed by one axis of modes."""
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
        """At N = ∞."""
        return self.modes_of(self.spectrum.atoms(), self.null_fraction)

    def modes_of(self, atoms: Atoms, null_fraction: float) -> Modes:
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
        """The model whose fractions and γ are exactly those that size `n` realizes."""
        values, sizes, masses, samples = self._layout(n, self.spectrum.pools_at_rank)
        if isinstance(self.spectrum, Measured):
            return replace(self, gamma=samples / n)
        live = values > 0
        teacher = self.teacher if isinstance(self.teacher, str) else masses.tolist()
        return replace(
            self,
            spectrum=Spectrum.blocks(values[live], sizes[live] / sizes[live].sum()),
            gamma=samples / n,
            teacher="random" if self.random_teacher else teacher,
        )
