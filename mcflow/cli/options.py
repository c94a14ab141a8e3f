"""Options that several commands share. Values stay text here; the study parses and checks them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from theory.description import store_path

Decorator = Callable[[Any], Any]


def text_options(*rows: tuple[str, str, str]) -> Decorator:
    def decorate(command: Any) -> Any:
        for flag, metavar, text in reversed(rows):
            kind: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True}
            command = click.option(flag, help=text, **kind)(command)
        return command

    return decorate


model_options = text_options(
    ("--gamma", "LIST", "Samples per dimension, M/N.  [default: 1]"),
    ("--alpha", "LIST", "Fraction of the modes at singular value 1.  [default: 0.5]"),
    ("--lambda-minus", "LIST", "The smallest singular value.  [default: 0.1]"),
    ("--blocks", "PAIRS", "Any blocks, as value:fraction pairs like 1:0.3,0.2:0.7."),
    ("--power-law", "BETA", "Squared singular values with density s^-BETA."),
    ("--gaussian", "", "A fresh iid X in each realization."),
    ("--data", "FILE", "Samples in rows: text, Excel, Parquet or an array. It sets n and gamma."),
    ("--covariance", "FILE", "XX^T. It sets n."),
    ("--singular-values", "FILE", "All n singular values of X, zeros included."),
    ("--columns", "LIST", "The file's columns to use, by name or by number from 1, or all."),
    ("--drop", "LIST", "The file's columns to leave out."),
    ("--header", "", "The file's first row names the columns, though it holds numbers."),
    ("--no-header", "", "The file's first row is data."),
    ("--center", "", "Subtract each feature's mean from --data."),
    ("--normalize", "", "Scale a file's top singular value to 1."),
    ("--teacher", "KIND", "even, random, block masses like 0.05,0.95, or a file.  [default: even]"),
    ("--init-scale", "X", "Size of the initial weights.  [default: 1]"),
    ("--noise", "X", "Size of the label noise.  [default: 1]"),
    ("--step-size", "X", "Gradient descent in place of the flow. Times then count steps."),
    ("--momentum", "X", "Heavy ball, with --step-size.  [default: 0]"),
    ("--weight-decay", "X", "The ridge penalty's strength.  [default: 0]"),
    ("--observable", "NAME", "symmetric (A + A^T) or singular (of A).  [default: symmetric]"),
)
config_option = click.option(
    "--config", type=Path, metavar="FILE", help="The same options in TOML. Flags win."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
store_argument = click.argument("store", type=store_path)
output_option = click.option(
    "--output",
    "-o",
    type=Path,
    metavar="FILE",
    help="A .png, .pdf or .svg. If it exists, a number is added to the name.",
)
