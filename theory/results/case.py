"""A case: one point of a parameter sweep, with the settings needed to compute or read its results.

A user's learner is a function that trains weights and yields them at each time. It yields either a
matrix or a layer (`mcflow.Layer`), which holds weights of any shape, with their own teacher
directions and extra scalars.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats, InputError
from theory.model import Model
from theory.results.layer_form import LayerForm
from theory.results.variables import EIGENVALUES, MEASURES, SIDES, Variable, users_variable
from theory.setup.definition import Setup
from theory.setup.shape import Shape

LEARNER = "the learner"  # the learner's key in `functions`; no measure can have this name

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Case:
    parameters: dict[str, Any]  # n, gamma, alpha, lambda_minus and any other swept parameters
    model: Model
    seed: int
    keep: int
    realizations: int
    times: Floats
    grid: tuple[float, ...]  # the values of θ, or of the scaling variable w if `by_w`
    by_w: bool = False
    method: str = ""
    precision: str = "double"
    # This is false if the spectra are already stored, so that only `measures` are computed.
    with_spectrum: bool = True
    measures: tuple[str, ...] = ()
    # The user's functions (measures and learner) by name, and the length of each measure's result.
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    lengths: Mapping[str, int] = field(default_factory=dict)
    among_other_theta: bool = False  # true if the whole study has more than one θ or w
    with_right: bool = True  # false if right singular vectors' results are not stored
    path: tuple[float, ...] = ()  # all of the study's times, sorted; `times` may be a subset
    basis: str = "modes"  # the basis that a learner works in: "modes" or "features"
    layer: LayerForm | None = None  # set if a user's learner yields layers
    name: str = ""  # identifies the case in a store, even after the study grows

    @property
    def n(self) -> int:
        return self.parameters["n"]

    @property
    def setup(self) -> Setup:
        return self.model.setup

    @cached_property
    def shape(self) -> Shape:
        """The shape of the weights, (outputs, inputs), or of the layer if a learner yields one."""
        return self.layer.shape if self.layer else self.model.setup.shape(self.n)

    @property
    def sides(self) -> tuple[int, int]:
        """The numbers of teacher directions for the left overlaps and for the right overlaps."""
        rank, has_right = self.model.rank, self.with_right and self.setup.observed.right_name
        return self.layer.sides if self.layer else (rank, rank * bool(has_right))

    @property
    def numbers(self) -> tuple[str, ...]:
        """The names of the scalars that a learner reports with each layer."""
        return self.layer.numbers if self.layer else ()

    @property
    def needs_sample_basis(self) -> bool:
        """Whether the sample covariance's eigenvectors are needed when the inputs are sampled."""
        return "losses" in self.measures or self.basis == "features"

    @property
    def samples(self) -> int:
        return self.model.setup.samples(self.n)

    @property
    def grid_name(self) -> str:
        return "w" if self.by_w else "theta"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the draws and of the arithmetic on them. Stored results are doubles."""
        return np.dtype(self.precision)  # "single" or "double"

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        axes = slice(1 + (max(self.sides) > 1))
        sides = (replace(v, axes=v.axes[axes]) for v, k in zip(SIDES, self.sides, strict=True) if k)
        numbers = (users_variable(name, 0) for name in self.numbers)
        variables = [EIGENVALUES, *sides, *numbers] if self.with_spectrum else []
        for name in self.measures:
            variables += MEASURES.get(name) or [users_variable(name, self.lengths.get(name, 0))]
        return tuple(each for each in variables if self.sides[1] or not each.of_right)

    def axes(self, variable: Variable) -> tuple[str, ...]:
        return "realization", self.grid_name, "time", *variable.axes

    def shape_of(self, variable: Variable) -> tuple[int, ...]:
        sizes = {"index": self.keep, "direction": max(self.sides)}
        own = (sizes.get(axis) or self.lengths[variable.name] for axis in variable.axes)
        return self.realizations, len(self.grid), self.times.size, *own

    @property
    def realization_bytes(self) -> int:
        return 8 * sum(math.prod(self.shape_of(variable)[1:]) for variable in self.variables)

    @property
    def theta(self) -> Floats:
        """The values of θ, over (grid, time)."""
        if self.by_w:
            return self._theta_at_w
        return np.broadcast_to(np.array(self.grid)[:, None], (len(self.grid), self.times.size))

    @cached_property
    def _theta_at_w(self) -> Floats:
        self.model.setup.require_one_direction("w")
        self.model.setup.require_theory("w")
        w = np.array(self.grid)[:, None]
        theta = np.where(
            w == -np.inf, 0, self.model.at_size(self.n).theta_at_w(w, self.times, self.n)
        )
        for i, j in np.argwhere(~np.isfinite(theta))[:1]:
            raise InputError(
                f"no theta gives w = {self.grid[i]:g} at n = {self.n} and time {self.times[j]:g}; "
                "lower w, raise n, or leave that time out"
            )
        return theta


def describe(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value:.12g}" for name, value in parameters.items())


def compact_name(parameters: Mapping[str, float]) -> str:
    """Returns the parameters as the name of a case or a file."""
    return ",".join(f"{name}={value!r}" for name, value in parameters.items())
