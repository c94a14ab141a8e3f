"""What to simulate: frozen, validated, and the same from flags, TOML and Python."""

import math
import secrets
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from mcflow import fields, notation
from mcflow.case import Case
from mcflow.fields import Number, Sweep, Whole
from mcflow.validation import Options, brief
from theory import InputError, Model, Spectrum
from theory.sweeps import SWEEPABLE, as_list, case_parameters, kept, realization_count

MAX_CASES = 10_000
MAX_POINTS = 10**7  # of θ and time together
MAX_REALIZATIONS = 10**8  # over all cases
MAX_LEADING = 200  # eigenpairs of an iterative method

# The options that each choice leaves no room for.
EXCLUDES = {
    "measured": ("alpha", "lambda_minus", "power_law", "blocks", "gaussian"),
    "gaussian": ("alpha", "lambda_minus", "power_law", "blocks"),
    "blocks": ("alpha", "lambda_minus", "power_law"),
    "power_law": ("alpha",),
    "w": ("theta",),
    "part": ("target_error",),
}


class Study(Options):
    """Make one with `new`, which fills in what depends on other options."""

    n: fields.Sizes = 500
    gamma: Sweep = 1.0
    alpha: Sweep | None = None
    lambda_minus: Sweep | None = None
    blocks: fields.Blocks | None = None
    power_law: Number | None = None
    gaussian: Literal[True] | None = None
    measured: fields.Values | None = None  # all N singular values, from a file or an array
    samples: Whole | None = None  # M, where those came from data
    teacher: fields.Teacher = "even"
    init_scale: Number = 1.0
    noise: Number = 1.0
    step_size: Number | None = None
    momentum: Number = 0.0
    weight_decay: Number = 0.0
    observable: Literal["symmetric", "singular"] = "symmetric"
    theta: fields.Thetas | None = None
    w: fields.Ws | None = None
    times: fields.Times = ()
    realizations: fields.Counts = 20
    target_error: Annotated[Number, Field(gt=0, le=1)] | None = None
    seed: Annotated[Whole, Field(ge=0, lt=2**128)] = Field(
        default_factory=lambda: secrets.randbits(128)
    )
    part: fields.Part | None = None
    method: Literal["dense", "lanczos", "implicit"] = "dense"
    keep: fields.Keep = "all"

    @staticmethod
    def new(options: Mapping[str, Any]) -> "Study":
        asked = Study.parse(options)
        given = asked.model_fields_set
        defaults: dict[str, Any] = {"alpha": 0.5, "lambda_minus": 0.1, "theta": (6.0,)}
        for chosen in given & EXCLUDES.keys():
            for name in EXCLUDES[chosen]:
                if name in given:
                    raise InputError(f"{name} and {chosen} cannot both be given")
                defaults.pop(name, None)
        if asked.part and "seed" not in given:
            raise InputError("part needs an explicit seed, the same for every part")
        if asked.measured:
            defaults["n"] = len(asked.measured)
        if asked.method != "dense":
            defaults["keep"] = 1
        if asked.target_error:
            defaults["realizations"] = 2**14
        study = asked.model_copy(update={k: v for k, v in defaults.items() if k not in given})
        if study.measured:
            study = study._sized_by_input("gamma" in given)
        study._check_size()
        return study if study.times else study.model_copy(update={"times": study._default_times()})

    def _default_times(self) -> tuple[float, ...]:
        models = (Model.from_options(self.options | case) for case in case_parameters(self.options))
        first, last = np.inf, 0.0
        for model in models:
            smallest, largest = model.spectrum.extremes()
            smallest = max(smallest, 0.01 * largest * model.spectrum.drawn)
            first, last = min(first, 0.1 / largest**2), max(last, 20 / smallest**2)
        if not self.step_size:
            return notation.grid(f"log:{first}:{last}:50")
        scale = model.optimizer.times_per_flow_time()
        steps = np.geomspace(max(first * scale, 1), max(last * scale, 20 / (1 - self.momentum)), 50)
        return tuple(np.unique(steps.round()).tolist())

    def _sized_by_input(self, gamma_given: bool) -> "Study":
        spectrum = Spectrum.from_options(self.options)
        for n in as_list(self.n):
            spectrum.rank_at(n, 1)
        gammas = [spectrum.checked_gamma(g if gamma_given else None) for g in as_list(self.gamma)]
        return self.model_copy(update={"gamma": gammas[0]}) if self.samples else self

    def _check_size(self) -> None:
        sizes, counts = as_list(self.n), as_list(self.realizations)
        cases = math.prod(len(as_list(getattr(self, name))) for name in SWEEPABLE)
        if len(counts) not in (1, len(sizes)):
            raise InputError(
                f"realizations has {len(counts)} counts, but n has {len(sizes)} values"
            )
        for amount, what, limit in (
            (cases, "cases", MAX_CASES),
            (len(self.grid) * len(self.times), "pairs of theta and time", MAX_POINTS),
            (cases * max(counts), "realizations over all its cases", MAX_REALIZATIONS),
        ):
            if amount > limit:
                raise InputError(f"the study has {amount} {what}, but at most {limit} are allowed")
        if self.keep != "all" and self.keep > max(sizes):
            raise InputError(f"keep is {self.keep}, but n is only {brief(self.n)}")
        if self.method != "dense" and kept(self.options, max(sizes)) > MAX_LEADING:
            raise InputError(
                f"keep is {self.keep}, but the {self.method} method finds at most {MAX_LEADING}"
            )

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Study.model_fields}

    @property
    def grid(self) -> tuple[float, ...]:
        return self.w or self.theta or ()

    @cached_property
    def cases(self) -> list[Case]:
        options, times = self.options, np.array(self.times)
        return [
            Case(
                case, Model.from_options(options | case), self.seed, kept(options, case["n"]),
                realization_count(options, case["n"]), times, self.grid, by_w=self.w is not None,
            )
            for case in case_parameters(options)
        ]  # fmt: skip

    def to_json(self) -> dict[str, Any]:
        """Strict JSON has no infinity, and many readers round long integers."""
        return {name: _plain(value) for name, value in self.options.items()} | {
            "seed": str(self.seed)
        }


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) and math.isinf(value) else value
