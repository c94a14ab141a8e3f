"""The cases of a study: one for each combination of the values of n, γ, α and λ₋."""

from collections.abc import Mapping
from itertools import product
from typing import Any

SWEEPABLE = ("n", "gamma", "alpha", "lambda_minus")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def swept(study: Mapping[str, Any]) -> dict[str, list[float]]:
    """The parameters that were given as lists, each of which is a dimension of the results."""
    return {name: list(study[name]) for name in SWEEPABLE if isinstance(study[name], list | tuple)}


def case_parameters(study: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every case, swept or not, with the last parameter varying fastest."""
    names = [name for name in SWEEPABLE if study[name] is not None]
    combinations = product(*(as_list(study[name]) for name in names))
    return [dict(zip(names, values, strict=True)) for values in combinations]


def kept(study: Mapping[str, Any], n: int) -> int:
    """How many eigenpairs a case of size `n` stores."""
    return n if study["keep"] == "all" else min(study["keep"], n)


def realization_count(study: Mapping[str, Any], n: int) -> int:
    counts = as_list(study["realizations"])
    return counts[as_list(study["n"]).index(n) if len(counts) > 1 else 0]


def grid_name(study: Mapping[str, Any]) -> str:
    return "theta" if study["w"] is None else "w"


def result_shape(study: Mapping[str, Any]) -> tuple[int, ...]:
    """(realization, theta, time, index), large enough for every case."""
    count, width = max(as_list(study["realizations"])), kept(study, max(as_list(study["n"])))
    return count, len(study[grid_name(study)]), len(study["times"]), width


def describe(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value:.12g}" for name, value in parameters.items())


def group_name(parameters: Mapping[str, float]) -> str:
    return ",".join(f"{name}={value!r}" for name, value in parameters.items())
