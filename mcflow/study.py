"""What to simulate: frozen, validated, and the same from flags, TOML and Python."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from mcflow import notation
from mcflow.validation import Options, brief
from theory import InputError, Model
from theory.errors import checked_array
from theory.model import checked_theta, checked_times
from theory.sweeps import SWEEPABLE, as_list, case_parameters, kept

MAX_N = 10**15
MAX_CASES = 10_000
MAX_REALIZATIONS = 10**8  # over all cases

# The options that each way of choosing a spectrum leaves no room for.
EXCLUDES = {"blocks": ("alpha", "lambda_minus", "power_law"), "power_law": ("alpha", "blocks")}


def _sweep(value: Any) -> float | tuple[float, ...]:
    return notation.grid(value) if notation.is_list(value) else notation.number(value)


def _sizes(value: Any) -> int | tuple[int, ...]:
    sizes = _sweep(value)
    checked_array("n", sizes, 1, MAX_N)
    return tuple(map(notation.whole, sizes)) if isinstance(sizes, tuple) else notation.whole(sizes)


def _theta(value: Any) -> tuple[float, ...]:
    return tuple(checked_theta(notation.grid(value)).tolist())


def _times(value: Any) -> tuple[float, ...]:
    return tuple(checked_times(notation.grid(value)).tolist())


def _teacher(value: Any) -> str | tuple[float, ...]:
    if isinstance(value, str) and value in ("even", "random"):
        return value
    try:
        return tuple(map(notation.number, notation.items(value)))
    except ValueError:
        raise ValueError("it must be even, random, or block masses like 0.05,0.95") from None


def _keep(value: Any) -> int | str:
    if str(value) == "all":
        return "all"
    if (count := notation.whole(value)) < 1:
        raise ValueError("it must be all, or 1 or more")
    return count


Number = Annotated[float, BeforeValidator(notation.number)]
Whole = Annotated[int, BeforeValidator(notation.whole)]
Sweep = Annotated[float | tuple[float, ...], PlainValidator(_sweep)]
Blocks = Annotated[tuple[tuple[float, float], ...], PlainValidator(notation.blocks)]


@dataclass(frozen=True)
class Case:
    """One point of a sweep, with all that a worker needs to draw its realizations."""

    parameters: dict[str, Any]
    model: Model
    seed: int
    keep: int

    @property
    def n(self) -> int:
        return self.parameters["n"]


class Study(Options):
    """Make one with `new` or `resumed`, which fill in what depends on other options."""

    n: Annotated[int | tuple[int, ...], PlainValidator(_sizes)] = 500
    gamma: Sweep = 1.0
    alpha: Sweep | None = None
    lambda_minus: Sweep | None = None
    blocks: Blocks | None = None
    power_law: Number | None = None
    teacher: Annotated[str | tuple[float, ...], PlainValidator(_teacher)] = "even"
    init_scale: Number = 1.0
    noise: Number = 1.0
    theta: Annotated[tuple[float, ...], PlainValidator(_theta)] = (6.0,)
    times: Annotated[tuple[float, ...], PlainValidator(_times)] = ()
    realizations: Annotated[Whole, Field(ge=1)] = 20
    seed: Annotated[Whole, Field(ge=0, lt=2**128)] = Field(
        default_factory=lambda: secrets.randbits(128)
    )
    method: Literal["dense"] = "dense"
    keep: Annotated[int | Literal["all"], PlainValidator(_keep)] = "all"

    @staticmethod
    def new(options: Mapping[str, Any]) -> "Study":
        study = Study.parse(options)
        defaults = {"alpha": 0.5, "lambda_minus": 0.1}
        for chosen, excluded in EXCLUDES.items():
            for name in excluded if getattr(study, chosen) is not None else ():
                if getattr(study, name) is not None:
                    raise InputError(f"{name} and {chosen} cannot both be given")
                defaults.pop(name, None)
        study = study.model_copy(
            update={name: value for name, value in defaults.items() if getattr(study, name) is None}
        )
        study._check_size()
        smallest, largest = zip(*(c.model.spectrum.extremes() for c in study.cases), strict=True)
        default_times = f"log:{0.1 / max(largest) ** 2}:{20 / min(smallest) ** 2}:50"
        return study.model_copy(update={"times": study.times or notation.grid(default_times)})

    def resumed(self, options: Mapping[str, Any]) -> "Study":
        """This stored study with more realizations, if `options` ask for that and nothing else."""
        asked = Study.parse(options)
        differences = [
            _difference(name, getattr(self, name), getattr(asked, name))
            for name in Study.model_fields
            if name in asked.model_fields_set - {"realizations"}
            and as_list(getattr(self, name)) != as_list(getattr(asked, name))
        ]
        count = (
            asked.realizations if "realizations" in asked.model_fields_set else self.realizations
        )
        if count < self.realizations:
            differences.append(f"realizations is {self.realizations} there and can only grow")
        if differences:
            raise InputError(
                f"the store holds another study: {'; '.join(differences)}. "
                "Leave those options out to resume, or name a new store"
            )
        return Study.new(self.to_json() | {"realizations": count})

    def _check_size(self) -> None:
        cases = math.prod(len(as_list(getattr(self, name))) for name in SWEEPABLE)
        if cases > MAX_CASES:
            raise InputError(f"the sweep has {cases} cases, but at most {MAX_CASES} are allowed")
        if cases * self.realizations > MAX_REALIZATIONS:
            raise InputError(
                f"realizations is {self.realizations}, but a study has at most "
                f"{MAX_REALIZATIONS} over all its cases"
            )
        if self.keep != "all" and self.keep > max(as_list(self.n)):
            raise InputError(f"keep is {self.keep}, but n is only {brief(self.n)}")

    @cached_property
    def cases(self) -> list[Case]:
        options = {name: getattr(self, name) for name in Study.model_fields}
        return [
            Case(case, Model.from_options(options | case), self.seed, kept(options, case["n"]))
            for case in case_parameters(options)
        ]

    def to_json(self) -> dict[str, Any]:
        """Strict JSON has no infinity, and many readers round long integers."""
        return {name: getattr(self, name) for name in Study.model_fields} | {
            "times": [t if math.isfinite(t) else "inf" for t in self.times],
            "seed": str(self.seed),
        }


def _difference(name: str, stored: Any, asked: Any) -> str:
    if stored is None:
        return f"{name} is not set there and {brief(asked)} here"
    if brief(stored) != brief(asked):
        return f"{name} is {brief(stored)} there and {brief(asked)} here"
    there, here = next(p for p in zip(as_list(stored), as_list(asked), strict=True) if p[0] != p[1])
    return f"{name} has {there} there and {here} here"
