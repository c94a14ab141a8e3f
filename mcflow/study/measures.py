"""The options `measure` (extra results to store) and `learner` (a user's training function).

A store identifies a user's function by its `__name__`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mcflow import notation
from theory import InputError
from theory.results.case import LEARNER
from theory.results.study import SWEEPABLE
from theory.results.variables import LOSSES, MEASURES, SPECTRUM, is_result

# Names that a store already uses.
_TAKEN = {
    *("realization", "theta", "w", "time", "index", "direction", "done", "block"),
    *("singular_values", "block_sizes", "teacher_masses", *SWEEPABLE, *MEASURES),
    *(variable.name for own in (SPECTRUM, *MEASURES.values()) for variable in own),
}


def parse_measures(value: Any) -> tuple[Any, ...]:
    measures = tuple(notation.items(value))
    for measure in measures:
        if not isinstance(measure, str) and not callable(measure):
            raise ValueError(f"each must be {', '.join(MEASURES)} or a function")
    return measures


def learner_name(value: Any) -> str:
    """Returns the name to store for a learner, which is given as a function or as a name."""
    if not callable(value) and not isinstance(value, str):
        raise ValueError("it must be a function that takes a mcflow.Problem")
    value = getattr(value, "func", value)  # unwraps a `functools.partial`
    return value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)


def learner_in(given: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
    return {LEARNER: given["learner"]} if callable(given.get("learner")) else {}


def names_and_functions(
    measures: tuple[Any, ...], stored: Mapping[str, Any]
) -> tuple[tuple[str, ...], dict[str, Callable[..., Any]]]:
    """Returns the measures' sorted names, and a dict of the user's functions among them.

    A user's measure may be given by name alone if that name is already in `stored`.
    """
    functions = {_name_of(each): each for each in measures if callable(each)}
    names = [each for each in measures if isinstance(each, str)]
    if len({name.lower() for name in functions}) < len(measures) - len(names):
        raise InputError("two functions in measure have the same name")
    for name in set(names) - MEASURES.keys() - stored.keys():
        raise InputError(
            f"measure is {name!r}, but must be {', '.join(MEASURES)} or, in Python, a function"
        )
    return tuple(sorted({*names, *functions})), functions


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        raise InputError("a measure is stored under its function's name, so define it with def")
    if _is_reserved(name):
        raise InputError(f"a measure cannot be named {name}, which the store uses; rename it")
    return name


def _is_reserved(name: str) -> bool:
    is_taken = name.lower() in _TAKEN or not is_result(name)
    return is_taken or name.startswith("__") or name.endswith("_index")


def require_free_names(numbers: Sequence[str], measures: Sequence[str]) -> None:
    """Raises InputError if a name in `numbers` is invalid, reserved or used twice.

    `numbers` names the scalars that a user's learner reports with each `Layer`.
    """
    names = [name.lower() for name in (*numbers, *measures)]
    for name in numbers:
        is_taken = (_is_reserved(name) and name not in LOSSES) or names.count(name.lower()) > 1
        if is_taken or not name.isidentifier():
            raise InputError(f"a layer's number cannot be stored as {name!r}; rename it")
