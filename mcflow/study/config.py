"""Options from a TOML file, which flags override."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcflow.options import OptionTable, refuse_unknown
from mcflow.study.from_files import FILE_OPTIONS, SOURCES, file_path, names_a_file, with_files_read
from mcflow.study.table import STUDY_OPTIONS
from theory import InputError
from theory.setup.parameters import WHERE_A_LEARNER_GOES


def _read_config(path: Path, known: OptionTable) -> dict[str, Any]:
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
            raise InputError(f"config {path} sets {name!r} twice")
        options[name] = value
    if "learner" in options:
        raise InputError(f"config {path} cannot set a learner; in Python, {WHERE_A_LEARNER_GOES}")
    refuse_unknown(
        options, (name for name, option in known.items() if option.help), f"in config {path}, "
    )
    for name, value in options.items():
        if name in SOURCES or (name == "teacher" and names_a_file(value)):
            options[name] = path.parent / file_path(value)
    return options


def with_config(flags: Mapping[str, Any], path: Path | None, more: OptionTable) -> dict[str, Any]:
    """Returns the config file's options merged with `flags`, with any data files read in.

    A flag overrides the same option in the file, and any option that conflicts with it, such as
    another kind of spectrum. `more` lists the options that the file may hold besides the study's.
    """
    given = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    known = {**STUDY_OPTIONS, **FILE_OPTIONS, **more}
    options = _read_config(path, known) if path else {}
    for chosen, option in known.items():
        for name in option.excludes:
            if chosen in given:
                options.pop(name, None)
            if name in given:
                options.pop(chosen, None)
    if options.get("gaussian") is False:
        del options["gaussian"]
    return with_files_read(options | given)
