"""What the user has settled about a file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from theory import InputError


@dataclass(frozen=True)
class Choice:
    columns: tuple[str, ...] = ()  # names, numbers from 1, or "all" alone
    drop: tuple[str, ...] = ()
    header: bool | None = None
    drops_if_there: bool = False  # a name in `drop` may be meant for another file

    @staticmethod
    def parse(options: Mapping[str, Any]) -> "Choice":
        header = options.get("header")
        if options.get("no_header"):
            if header:
                raise InputError("header and no_header cannot both be given")
            header = False
        columns, drop = (column_keys(options.get(name, ())) for name in ("columns", "drop"))
        return Choice(columns, drop, header)


def column_keys(given: Any) -> tuple[str, ...]:
    keys = given if isinstance(given, list | tuple) else str(given).split(",")
    return tuple(str(key).strip() for key in keys)
