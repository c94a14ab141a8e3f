"""Tables of options. An option's flag, help, TOML key and validation all come from its row."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from theory import InputError


@dataclass(frozen=True)
class Option:
    name: str
    # `parse` converts a value from a flag, TOML or Python, or raises ValueError with the reason.
    parse: Callable[[Any], Any]
    metavar: str  # the value's placeholder in the help, or empty if the flag takes no value
    help: str  # empty if the option has no flag and no TOML key
    default: Any = None
    excludes: tuple[str, ...] = ()  # the options that cannot be given with this one


OptionTable = Mapping[str, Option]


def table(*options: Option) -> dict[str, Option]:
    return {option.name: option for option in options}


def parse_options(options: OptionTable, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the parsed value of each option in `given`. A value of None counts as not given."""
    refuse_unknown((name for name, value in given.items() if value is not None), options)
    parsed = {}
    for name, option in options.items():
        if given.get(name) is None:
            continue
        try:
            parsed[name] = option.parse(given[name])
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{name} is {brief(given[name])}: {error}") from None
    return parsed


def refuse_unknown(names: Iterable[str], known: Iterable[str], where: str = "") -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the options are {', '.join(known)}"
            raise InputError(f"{where}{name!r} is not an option; {hint}")


def brief(value: Any) -> str:
    """Returns a value as it would be typed, on one short line."""
    if isinstance(value, list | tuple):
        text = ",".join(brief(item) for item in value[:6]) or "empty"
        return text if len(value) <= 6 else f"{text},... ({len(value)} values)"
    text = f"{value:.12g}" if isinstance(value, float) else " ".join(str(value).split())
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:61])
    return (text if len(text) <= 60 else text[:60] + "...") or "empty"


@dataclass(frozen=True)
class OneOf:
    """A parser that accepts only one of `words`."""

    words: tuple[str, ...]

    def __call__(self, value: Any) -> str:
        if not (isinstance(value, str) and value in self.words):
            raise ValueError(f"it must be {', '.join(self.words[:-1])} or {self.words[-1]}")
        return value


def one_of(*words: str) -> OneOf:
    return OneOf(words)


def within(parse: Callable[[Any], Any], low: float, high: float) -> Callable[[Any], Any]:
    def checked(value: Any) -> Any:
        if not low <= (number := parse(value)) <= high:
            raise ValueError(f"it must be from {low:g} to {high:g}")
        return number

    return checked


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("it must be true or false")
    return value
