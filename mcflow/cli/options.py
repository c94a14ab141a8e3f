"""Options that several commands share. Values stay text here; the study parses and checks them."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from mcflow.execution.resources import RESOURCE_OPTIONS
from mcflow.options import Option, brief
from mcflow.reports import FORMATS
from mcflow.selection import COORDINATES
from mcflow.study.config import with_config
from mcflow.study.from_files import FILE_OPTIONS, file_path
from mcflow.study.table import MODEL_OPTIONS, STUDY_OPTIONS
from theory import InputError
from theory.results.addresses import store_address

Decorator = Callable[[Any], Any]


def flags(*options: Option) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed([option for option in options if option.help]):
            kind: dict[str, Any] = (
                {"metavar": option.metavar} if option.metavar else {"is_flag": True}
            )
            default = (
                ""
                if option.default is None or not option.metavar
                else f"  [default: {brief(option.default)}]"
            )
            flag = f"--{option.name.replace('_', '-')}"
            command = click.option(flag, help=option.help + default, **kind)(command)
        return command

    return decorate


def reworded(name: str, text: str) -> Option:
    """Returns a study's option with another help text and no default."""
    return replace(STUDY_OPTIONS[name], help=text, default=None)


def selection_options(*, but: str = "") -> Decorator:
    names = (name for name in COORDINATES if name != but)
    return flags(*(reworded(n, f"Only these stored values of {COORDINATES[n]}.") for n in names))


def format_options(command: Any) -> Any:
    """Adds --format and --json to a command, which receives `form`, a key of `FORMATS`."""

    @click.option(
        "--format", "form", type=click.Choice(list(FORMATS)), help="How to print.  [default: table]"
    )
    @click.option("--json", is_flag=True, help="The same as --format json.")
    @wraps(command)
    def with_form(form: str | None, json: bool, **others: Any) -> None:
        if json and form not in (None, "json"):
            raise InputError(f"--json and --format {form} cannot both be given")
        command(form="json" if json else form or "table", **others)

    return with_form


def theory_options(given: dict[str, Any], config: Path | None) -> dict[str, Any]:
    """Returns the flags merged with the config file, without resource options such as `workers`."""
    options = with_config(given, config, RESOURCE_OPTIONS)
    if "w" in options:
        raise InputError("the config sets w, but this command takes theta; give --theta")
    return {name: value for name, value in options.items() if name not in RESOURCE_OPTIONS}


model_options = flags(*MODEL_OPTIONS.values(), *FILE_OPTIONS.values())
config_option = click.option(
    "--config", type=file_path, metavar="FILE", help="The same options in TOML. Flags win."
)
store_argument = click.argument("store", type=store_address)
output_option = click.option(
    "--output",
    "-o",
    type=file_path,
    metavar="FILE",
    help="A .png, .pdf or .svg. If it exists, a number is added to the name.",
)
