"""The user's options for reading a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from theory import InputError
from theory.setup.spectra.missing import Missing

# Matches characters that a terminal acts on: control codes, line breaks and text-direction marks.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Choice:
    columns: tuple[str, ...] = ()  # column names or 1-based numbers, or just ("all",)
    drop: tuple[str, ...] = ()
    header: bool | None = None
    missing: Missing = field(default_factory=Missing)
    drops_if_there: bool = False  # ignore names in `drop` that this file lacks

    @staticmethod
    def parse(options: Mapping[str, Any]) -> "Choice":
        header = options.get("header")
        if options.get("no_header"):
            if header:
                raise InputError("header and no_header cannot both be given")
            header = False
        columns, drop = (column_keys(options.get(name, ())) for name in ("columns", "drop"))
        return Choice(columns, drop, header, Missing.parse(options.get("missing")))


def column_keys(given: Any) -> tuple[str, ...]:
    keys = given if isinstance(given, list | tuple) else str(given).split(",")
    return tuple(printable(str(key)) for key in keys)


def printable(text: str) -> str:
    """Returns users' text on one line, with control characters spelled out, like \\x1b."""
    one_line = re.sub(r"[\t\n\r]+", " ", text).strip()
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], one_line)
