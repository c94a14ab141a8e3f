"""Options from a TOML file, under those from flags."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcflow.files.options import READING, SOURCES, names_a_file, with_files_read
from mcflow.resources import Resources
from mcflow.study import EXCLUDES, Study
from mcflow.validation import refuse_unknown
from theory import InputError

_KEYS = [
    name
    for name in (*Study.model_fields, *SOURCES, *READING, *Resources.model_fields)
    if name not in ("measured", "samples")
]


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
    refuse_unknown(options, _KEYS, f"in config {path}, ")
    for name, value in options.items():
        if name in SOURCES or (name == "teacher" and names_a_file(value)):
            options[name] = path.parent / str(value)
    return options


def with_config(flags: Mapping[str, Any], path: Path | None) -> dict[str, Any]:
    """Flags win, also over a different kind of spectrum in the file. Input files are read."""
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    options = read_config(path) if path else {}
    rivals = EXCLUDES | dict.fromkeys(SOURCES, (*EXCLUDES["measured"], *SOURCES))
    for chosen, excluded in rivals.items():
        for name in excluded:
            if chosen in given:
                options.pop(name, None)
            if name in given:
                options.pop(chosen, None)
    if given.keys() & {"header", "no_header"}:
        options.pop("header", None)
        options.pop("no_header", None)
    if options.get("gaussian") is False:
        del options["gaussian"]
    return with_files_read(options | given)
