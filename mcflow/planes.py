"""Builds a phase diagram's model and its two axes: θ, and either time or a model parameter."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mcflow import notation
from mcflow.options import parse_options
from mcflow.study.building import new_study
from mcflow.study.table import STUDY_OPTIONS
from theory import InputError, Model
from theory.errors import Floats
from theory.results.study import Study, as_list
from theory.setup.parameters import SCALARS

DEFAULT_THETA = "lin:0:12:121"
_MOST_POINTS = 10**7
_SHRINKINGS = (1.0, *(step * 10.0**-power for power in range(1, 63) for step in (5, 2, 1)))


class Plane(NamedTuple):
    # `values` is the second axis. If that axis is a parameter, `model` is built at `values[0]`.
    model: Model
    theta: Floats
    values: Floats


def time_plane(options: Mapping[str, Any]) -> Plane:
    study = _one_case(options, "time")
    model, times = study.cases[0].model, np.array(study.times)
    if "times" not in options:
        times = model.setup.optimizer.log_times(times[0], times[-1], 200)
    require_few(len(study.grid) * times.size)
    return Plane(model, np.array(study.grid), times)


def scalar_plane(options: Mapping[str, Any], name: str) -> Plane:
    asked = parse_options(STUDY_OPTIONS, options)
    if any(name in STUDY_OPTIONS[other].excludes for other in asked):
        raise InputError(f"this spectrum has no {name}; choose another axis with --against")
    values = np.array(as_list(asked[name])) if name in asked else _default_axis(asked, name)
    study = _one_case(asked | {name: values[0]}, name)
    require_few(max(len(study.grid), 1000) * values.size)
    return Plane(study.cases[0].model, np.array(study.grid), values)


def _one_case(options: Mapping[str, Any], against: str) -> Study:
    if any(
        len(as_list(v)) > 1
        for k, v in parse_options(STUDY_OPTIONS, options).items()
        if k in SCALARS
    ):
        raise InputError(f"a diagram against {against} takes one value of each other parameter")
    return new_study({"theta": DEFAULT_THETA, **options, "n": None})


def _default_axis(options: Mapping[str, Any], name: str) -> Floats:
    """Returns the default axis for the parameter `name`, without values that the model refuses.

    The whole axis is first scaled down, if necessary, until the model accepts the last value.
    """
    grid, refusals = notation.grid(SCALARS[name].axis), []

    def taken(value: float) -> float | None:
        try:
            study = _one_case({**options, name: float(f"{value:.12g}")}, name)
        except InputError as refusal:
            refusals.append(refusal)
            return None
        return study.options[name]

    factor = next((each for each in _SHRINKINGS if taken(each * grid[-1]) is not None), 1.0)
    values = {taken(factor * value) for value in grid} - {None}
    if len(values) < 2:
        raise InputError(f"{name} cannot be the axis here: {refusals[0]}")
    return np.sort(np.array(list(values)))


def require_few(points: int) -> None:
    if points > _MOST_POINTS:
        raise InputError(
            f"these grids take {points} points, but at most {_MOST_POINTS} are allowed"
        )
