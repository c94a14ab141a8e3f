"""A study: what is simulated, its cases, and how its results are laid out after it has grown."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import cycle, product
from typing import Any

import numpy as np

from theory.model import Model
from theory.results.case import Case, compact_name
from theory.setup.parameters import OWN_SCALARS, SCALARS

SWEEPABLE = ("n", *SCALARS)
# These key the random stream and are in every group's name, so stored studies fix the list.
KEYED = ("n", "gamma", "alpha", "lambda_minus")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


@dataclass(frozen=True)
class Patch:
    """Values of θ (or w), times and variables that are stored together: a group of each case."""

    grid: tuple[float, ...]
    times: tuple[float, ...]
    measures: tuple[str, ...]
    with_spectrum: bool = True


@dataclass(frozen=True)
class History:
    """What growth leaves behind, so that nothing stored has to move. It is empty until then."""

    patches: tuple[Patch, ...] = ()
    # The value that each parameter had before it was swept. Groups' names leave it out.
    unnamed: Mapping[str, float] = field(default_factory=dict)
    # Before format 5, a case's place in this list decided which realizations a part got.
    turns: tuple[str, ...] = ()

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "History":
        patches = (
            Patch(
                _floats(patch["grid"]),
                _floats(patch["times"]),
                tuple(patch["measures"]),
                patch["with_spectrum"],
            )
            for patch in stored.get("patches", ())
        )
        return History(tuple(patches), stored.get("unnamed", {}), tuple(stored.get("turns", ())))

    def to_json(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in asdict(self).items() if value}


@dataclass(frozen=True, kw_only=True)
class Study:
    """A valid and complete study. A tuple for `n` or for a scalar of the model is a sweep."""

    n: int | tuple[int, ...]
    model: Mapping[str, Any]  # as `Model.options` names them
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
    # What each function in `measure` returns at each n: a vector's length, or 0 for a number.
    lengths: Mapping[str, Mapping[str, int]]
    right_overlaps: bool  # false for the symmetric observable, and in stores before format 5
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # never stored
    history: History = field(default_factory=History)
    # The method that was chosen for each case, by its name, if the study names no method.
    methods: Mapping[str, str] = field(default_factory=dict)
    # What each function returned at a few named points, by which a merge tells an edited one.
    witnesses: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)
    # For each case that cannot be finished, by its name: the `reason`, and how many `patches` and
    # `realizations` it had before the growth that failed. Only those count.
    failed: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    outdated: bool = False  # whether all that is stored must be computed again

    @staticmethod
    def from_options(options: Mapping[str, Any], history: History | None = None) -> "Study":
        usual = {name: row.default for name, row in OWN_SCALARS.items()} | {"learner": None}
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
        options |= {name: value for name, value in _SINCE_FORMAT_5.items() if name not in stored}
        return Study.from_options(options, History.from_json(history or {}))

    def to_json(self) -> dict[str, Any]:
        """Returns the options with infinities and the seed as text, which any reader can take."""
        return _plain(self.options) | {"seed": str(self.seed)}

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
    def patches(self) -> tuple[Patch, ...]:
        return self.history.patches or (Patch(self.grid, self.times, self.measure),)

    def realizations_at(self, n: int) -> int:
        return self._counts[n]

    @cached_property
    def _counts(self) -> dict[int, int]:
        return dict(zip(as_list(self.n), cycle(as_list(self.realizations))))

    def kept_of(self, n: int, model: Model) -> int:
        count = model.spectrum_size(n)
        return count if self.keep == "all" else min(int(self.keep), count)

    @property
    def parameter_names(self) -> list[str]:
        """The parameters that tell a case from the others, also in other studies of this seed."""
        named = {name for name in KEYED if self.options[name] is not None} | self.sweeps.keys()
        return [name for name in SWEEPABLE if name in named]

    def updated(self, **changes: Any) -> "Study":
        """Returns `dataclasses.replace`, with the models that are built if they stay the same."""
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
            cases.append(
                Case(
                    parameters=own,
                    model=model,
                    seed=self.seed,
                    keep=self.kept_of(own["n"], model),
                    with_right=self.right_overlaps,
                    realizations=self.realizations_at(own["n"]),
                    times=times,
                    path=path,
                    grid=self.grid,
                    by_w=self.w is not None,
                    method=self.methods.get(compact_name(self._named(own)), self.method),
                    precision=self.precision,
                    measures=self.measure,
                    functions=self.functions,
                    lengths={
                        name: by_n[key]
                        for name, by_n in self.lengths.items()
                        if (key := str(own["n"])) in by_n
                    },
                )
            )
        return cases

    def named(self, case: Case) -> dict[str, Any]:
        """Returns the parameters in the name of the case's group."""
        return self._named(case.parameters)

    def _named(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        unnamed = self.history.unnamed
        return {name: value for name, value in parameters.items() if value != unnamed.get(name)}

    def name_of(self, case: Case) -> str:
        return compact_name(self.named(case))

    def patches_of(self, case: Case) -> list[Case]:
        if not self.history.patches:
            return [case]
        others = len(self.grid) > 1
        return [
            replace(
                case,
                grid=patch.grid,
                times=np.array(patch.times),
                measures=patch.measures,
                with_spectrum=patch.with_spectrum,
                among_other_theta=others,
            )
            for patch in self.patches
        ]


_NO_OPTIONS = ("model", "functions", "history", "methods", "witnesses", "failed", "outdated")
# What a study that lacks these options meant.
_SINCE_FORMAT_5 = {"right_overlaps": False, "init": "goe"}
_OWN_OPTIONS = [each.name for each in fields(Study) if each.name not in _NO_OPTIONS]


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(map(float, values))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and math.isinf(value) else value
