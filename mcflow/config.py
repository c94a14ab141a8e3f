"""Options from a TOML file, under those from flags."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcflow.resources import Resources
from mcflow.study import EXCLUDES, Study
from mcflow.validation import refuse_unknown
from theory import InputError


def read_config(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"config {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"config {path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"config {path} is not valid TOML: {error}") from None
    options: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name in options:
            raise InputError(f"config {path} sets {name} twice")
        options[name] = value
    refuse_unknown(options, [*Study.model_fields, *Resources.model_fields], f"in config {path}, ")
    return options


def with_config(flags: Mapping[str, Any], path: Path | None) -> dict[str, Any]:
    """Flags win, also over a different kind of spectrum in the file."""
    given = {name: value for name, value in flags.items() if value is not None}
    options = read_config(path) if path else {}
    for chosen, excluded in EXCLUDES.items():
        for name in excluded:
            if chosen in given:
                options.pop(name, None)
            if name in given:
                options.pop(chosen, None)
    return options | given
