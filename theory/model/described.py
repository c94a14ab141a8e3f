"""The part of `Model` that holds its parameters, and derives other models from them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from theory.errors import Floats, InputError, checked_count
from theory.setup.definition import Setup
from theory.setup.noise_law import NoiseLaw
from theory.setup.parameters import Parameters
from theory.setup.spectra.constructors import Spectrum
from theory.setup.teacher import stored_teacher

_NAMES = [each.name for each in fields(Parameters)]

AnyModel = TypeVar("AnyModel", bound="Described")


@dataclass(frozen=True)
class Described(Parameters):
    def __post_init__(self) -> None:
        self._take(Setup(**{name: getattr(self, name) for name in _NAMES}))

    def _take(self, setup: Setup) -> Self:
        """Copies the checked parameters of `setup` into this model, and returns the model."""
        vars(self).update({name: getattr(setup, name) for name in _NAMES}, _setup=setup)
        return self

    @property
    def setup(self) -> Setup:
        """The model's internals, which the engine and the theory work with. Not for users."""
        return vars(self)["_setup"]

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Returns the model that `options` describes. Keys that are not the model's are ignored."""
        own = {each.name: options.get(each.name, each.default) for each in fields(cls)[1:]}
        spectrum = Spectrum.from_options(options)
        return cls(spectrum, **own | {"teacher": stored_teacher(own["teacher"], spectrum)})

    def options(self) -> dict[str, Any]:
        """Returns this model under the names that the command line and the store use."""
        return self.setup.options()

    @property
    def rank(self) -> int:
        """The number of the teacher's directions."""
        return self.setup.rank

    @property
    def law(self) -> NoiseLaw:
        """The law of the label noise."""
        return self.setup.law

    def output_teacher(self, n: int) -> Floats:
        """Returns the teacher's left direction at size `n`, with the shape (K,) or (K, rank).

        It is the same in every realization. Square weights raise InputError, since their left
        direction equals the right one.
        """
        directions = self.setup.shape(checked_count("n", n)).own_directions(self.rank)
        return directions[0] if self.rank == 1 else directions.T

    @cached_property
    def right(self) -> Self:
        """A copy of this model whose overlaps and `t_opt` refer to the right singular vector.

        >>> from theory import Model
        >>> model = Model(aspect=4)
        >>> round(float(model.t_opt(6)), 2), round(float(model.right.t_opt(6)), 2)
        (3.96, 13.42)
        """
        return replace(self, observable=self.setup.observed.right.name)

    @property
    def sides(self) -> tuple[Self, ...]:
        """The tuple (self, self.right) if singular values are observed, and otherwise (self,)."""
        return (self, self.right) if self.setup.observed.right_name else (self,)

    def direction(self, a: int) -> Self:
        """Returns the model whose teacher has only direction `a`, counted from 0.

        The direction keeps its strength, so θ means the same in both models. If
        `directions_decouple`, the result predicts that direction's outlier at N = ∞.

        >>> from theory import Model
        >>> model = Model(strengths=[3, 7], teacher=[[0.9, 0.1], [0.1, 0.9]])
        >>> model.direction(0).regime(1), model.direction(1).regime(1)
        ('transient', 'strong')
        """
        return with_setup(self, self.setup.direction(a))

    @property
    def directions_decouple(self) -> bool:
        """Whether each of the teacher's directions behaves at N = ∞ as if it were alone.

        Random directions do. Given vectors must be orthogonal within each eigenspace of XXᵀ.
        """
        return self.setup.taught.decouples

    @cached_property
    def _directions(self) -> tuple[Self, ...]:
        return tuple(self.direction(a) for a in range(self.rank))

    def at_size(self, n: int) -> Self:
        """Returns the model with its spectrum, γ and aspect rounded to whole counts at size `n`."""
        return with_setup(self, self.setup.at_size(n))


def with_setup(model: AnyModel, setup: Setup) -> AnyModel:
    """Returns a model of the same class as `model` for `setup`, without checking it again."""
    return model if setup is model.setup else object.__new__(type(model))._take(setup)


def decoupled_directions(model: AnyModel) -> tuple[AnyModel, ...]:
    """Returns the model of each direction. Raises InputError if the directions interact."""
    if not model.directions_decouple:
        raise InputError(
            "the teacher's columns share eigenvectors of XX^T, so they feel each other and "
            "no outlier or window is predicted; simulate them, or predict one column alone"
        )
    return model._directions
