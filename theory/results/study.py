"""A study: what is simulated, its cases, and the order in which it has grown.

A case is one point of the parameter sweep. It is simulated on a grid of θ, or of w, which is the
scaled distance of θ from the threshold θ_c. A measure is a quantity stored besides the spectrum.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np

from theory.errors import Floats
from theory.model import Model
from theory.results.case import LEARNER, Case, compact_name
from theory.results.layer_form import LayerForm
from theory.results.variables import SPECTRUM, variable_names
from theory.setup.parameters import OWN_SCALARS, SCALARS

SWEEPABLE = ("n", *SCALARS)
# These parameters seed the draws and name the cases, so changing the list breaks stored studies.
KEYED = ("n", "gamma", "alpha", "lambda_minus")
FORMAT_VERSION = 6

Description = dict[str, Any]  # a study and its metadata, as a store holds them


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


class Addition(NamedTuple):
    """The θ (or w), times and measures that a study began with, or that one extension added.

    An extension adds values to only one of the three.
    """

    grid: tuple[float, ...] = ()
    times: tuple[float, ...] = ()
    measures: tuple[str, ...] = ()

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Addition":
        return Addition(_floats(stored["grid"]), _floats(stored["times"]), (*stored["measures"],))


class Box(NamedTuple):
    """The new results of one `Addition`: slices of the θ and time axes, and the measures there."""

    grid: slice
    times: slice
    measures: tuple[str, ...]
    with_spectrum: bool
    numbers: tuple[str, ...]  # the names of the scalars that a user-written learner reports

    @property
    def variables(self) -> list[str]:
        spectrum = [*(variable.name for variable in SPECTRUM), *self.numbers]
        return spectrum * self.with_spectrum + variable_names(self.measures)


class History(NamedTuple):
    """The order in which cases, θ, times and measures were added. Empty until the study grows."""

    additions: tuple[Addition, ...] = ()
    cases: tuple[str, ...] = ()
    # Case names, for a study that was split across jobs (see `Study.part`) before store format 5.
    # A case's index in this list decides which job computes each of the case's realizations.
    turns: tuple[str, ...] = ()

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "History":
        additions = tuple(map(Addition.from_json, stored.get("additions", ())))
        return History(additions, (*stored.get("cases", ()),), (*stored.get("turns", ()),))

    def to_json(self) -> dict[str, Any]:
        own = self._asdict() | {"additions": tuple(each._asdict() for each in self.additions)}
        return {name: plain(value) for name, value in own.items() if value}


@dataclass(frozen=True, kw_only=True)
class Study:
    """All of a study's options, validated. An option in `SWEEPABLE` is swept if it is a tuple."""

    n: int | tuple[int, ...]
    model: Mapping[str, Any]  # the model's options, named as in `Model.options`
    theta: tuple[float, ...] | None
    w: tuple[float, ...] | None
    times: tuple[float, ...]
    realizations: int | tuple[int, ...]
    target_error: float | None
    seed: int
    part: tuple[int, int] | None
    method: str
    keep: int | str
    precision: str
    measure: tuple[str, ...]
    # lengths[name][str(n)] is the length of the vector that the user's measure `name` returns at
    # size n, or 0 for a single number. If the user's learner yields weights of its own shape, the
    # extra key `LEARNER` holds a description of them instead (a `LayerForm` as JSON).
    lengths: Mapping[str, Mapping[str, Any]]
    basis: str
    right_overlaps: bool  # false for the symmetric observable, and in stores before format 5
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # never stored
    history: History = field(default_factory=History)
    # The method chosen for each case, by case name, if the study's method is "auto".
    methods: Mapping[str, str] = field(default_factory=dict)
    # Checksums of each user function's results at a few points. They reveal an edited function.
    witnesses: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)
    # The cases that cannot be finished, by name. Each has a `reason`, and the numbers of `boxes`
    # and `realizations` that it had before the failed run. Only those earlier results are loaded.
    failed: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @staticmethod
    def from_options(options: Mapping[str, Any], history: History | None = None) -> "Study":
        usual = {name: row.default for name, row in OWN_SCALARS.items()}
        usual |= {"learner": None, "online": False}
        defaults = {name: value for name, value in usual.items() if name not in options}
        model = {name: value for name, value in options.items() if name not in _OWN_OPTIONS}
        own = {name: options[name] for name in _OWN_OPTIONS}
        return Study(model=model | defaults, **own, history=history or History())

    @cached_property
    def options(self) -> dict[str, Any]:
        return {"n": self.n, **self.model} | {name: getattr(self, name) for name in _OWN_OPTIONS}

    @staticmethod
    def from_json(stored: Mapping[str, Any], history: Mapping[str, Any] | None = None) -> "Study":
        options = {name: _tuples(value) for name, value in stored.items()}
        options |= {name: _floats(stored[name]) for name in ("times", "w") if stored[name]}
        options["seed"] = int(stored["seed"])
        options |= {name: value for name, value in _ONCE_IMPLIED.items() if name not in stored}
        return Study.from_options(options, History.from_json(history or {}))

    def to_json(self) -> dict[str, Any]:
        """Returns the options as portable JSON, with infinities and the seed as text."""
        return plain(self.options) | {"seed": str(self.seed)}

    @property
    def grid_name(self) -> str:
        return "theta" if self.w is None else "w"

    @property
    def grid(self) -> tuple[float, ...]:
        return self.w or self.theta or ()

    @property
    def sweeps(self) -> dict[str, tuple[float, ...]]:
        """The values of each swept parameter, which is a dimension of the results."""
        return {name: v for name in SWEEPABLE if isinstance(v := self.options[name], tuple)}

    @cached_property
    def additions(self) -> tuple[Addition, ...]:
        return self.history.additions or (Addition(self.grid, self.times, self.measure),)

    @cached_property
    def stored_grid(self) -> Floats:
        return np.concatenate([addition.grid for addition in self.additions])

    @cached_property
    def stored_times(self) -> Floats:
        return np.concatenate([addition.times for addition in self.additions])

    @cached_property
    def boxes(self) -> list[Box]:
        """The `Box` of each addition. Together they cover all results, and do not overlap."""
        boxes, thetas, times, measures = [], 0, 0, tuple[str, ...]()
        numbers = tuple(self.lengths.get(LEARNER, {}).get("numbers", ()))
        for new in self.additions:
            grid = slice(thetas if new.grid else 0, thetas := thetas + len(new.grid))
            span = slice(times if new.times else 0, times := times + len(new.times))
            measures, has_points = tuple(sorted(measures + new.measures)), any(new[:2])
            own = measures if has_points else new.measures
            boxes.append(Box(grid, span, own, has_points, numbers))
        return boxes

    def realizations_at(self, n: int) -> int:
        return self._counts[n]

    @cached_property
    def _counts(self) -> dict[int, int]:
        return dict(zip(as_list(self.n), cycle(as_list(self.realizations))))

    def kept_of(self, count: int) -> int:
        """Returns how many of a matrix's `count` eigenvalues are stored."""
        return count if self.keep == "all" else min(int(self.keep), count)

    @property
    def parameter_names(self) -> list[str]:
        """The names of the parameters that identify a case: those in `KEYED` or swept."""
        named = {name for name in KEYED if self.options[name] is not None} | self.sweeps.keys()
        return [name for name in SWEEPABLE if name in named]

    def updated(self, **changes: Any) -> "Study":
        """Returns a copy with these changes, which reuses the cached models if they still apply."""
        study = replace(self, **changes)
        if "_models" in vars(self) and not changes.keys() & {"n", "model"}:
            vars(study)["_models"] = self._models
        return study

    @cached_property
    def _models(self) -> list[tuple[dict[str, Any], Model]]:
        """The parameters and the model of each case."""
        options, names = self.options, self.parameter_names
        points = product(*(as_list(options[name]) for name in names))
        parameters = (dict(zip(names, values, strict=True)) for values in points)
        return [(own, Model.from_options(options | own)) for own in parameters]

    @cached_property
    def cases(self) -> list[Case]:
        """A case for each point of the sweeps, with the last parameter varying fastest."""
        times, path, cases = np.array(self.times), tuple(sorted(self.times)), []
        for own, model in self._models:
            name, shape, noted = (
                self._name(own),
                model.setup.shape(own["n"]),
                self.lengths.get(LEARNER),
            )
            layer = LayerForm.of(noted, shape) if noted else None
            cases.append(
                Case(
                    parameters=own,
                    model=model,
                    seed=self.seed,
                    keep=self.kept_of(min(layer.shape if layer else shape)),
                    basis=self.basis,
                    layer=layer,
                    with_right=self.right_overlaps,
                    realizations=self.realizations_at(own["n"]),
                    times=times,
                    path=path,
                    grid=self.grid,
                    by_w=self.w is not None,
                    method=self.methods.get(name, self.method),
                    name=name,
                    precision=self.precision,
                    measures=self.measure,
                    functions=self.functions,
                    lengths={
                        function: by_n[key]
                        for function, by_n in self.lengths.items()
                        if (key := str(own["n"])) in by_n
                    },
                )
            )
        return cases

    def _name(self, parameters: Mapping[str, Any]) -> str:
        """Returns a case's name. It omits parameters at their defaults, except those in `KEYED`."""
        values = {name: parameters.get(name, self.options[name]) for name in SWEEPABLE}
        usual = {name: None if name in KEYED else SCALARS[name].default for name in SWEEPABLE}
        return compact_name({name: v for name, v in values.items() if v != usual[name]})


_NO_OPTIONS = ("model", "functions", "history", "methods", "witnesses", "failed")
# The values to assume for options that older stores lack.
_ONCE_IMPLIED = {"right_overlaps": False, "init": "goe", "basis": "modes"}
_OWN_OPTIONS = [each.name for each in fields(Study) if each.name not in _NO_OPTIONS]


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(map(float, values))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def plain(value: Any) -> Any:
    """Returns the value in a form that JSON can hold."""
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and math.isinf(value) else value
