"""Options that several commands share. Values stay text here; the study parses and checks them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from mcflow.options import Option, brief
from mcflow.study.from_files import FILE_OPTIONS, file_path
from mcflow.study.table import MODEL_OPTIONS, STUDY_OPTIONS
from theory.results.description import store_path

Decorator = Callable[[Any], Any]


def flags(*options: Option) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed([option for option in options if option.help]):
            kind: dict[str, Any] = (
                {"metavar": option.metavar} if option.metavar else {"is_flag": True}
            )
            default = "" if option.default is None else f"  [default: {brief(option.default)}]"
            flag = f"--{option.name.replace('_', '-')}"
            command = click.option(flag, help=option.help + default, **kind)(command)
        return command

    return decorate


def reworded(name: str, text: str) -> Option:
    """A study's option as another command takes it."""
    return replace(STUDY_OPTIONS[name], help=text, default=None)


model_options = flags(*MODEL_OPTIONS.values(), *FILE_OPTIONS.values())
config_option = click.option(
    "--config", type=file_path, metavar="FILE", help="The same options in TOML. Flags win."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
store_argument = click.argument("store", type=store_path)
output_option = click.option(
    "--output",
    "-o",
    type=file_path,
    metavar="FILE",
    help="A .png, .pdf or .svg. If it exists, a number is added to the name.",
)
