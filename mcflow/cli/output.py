"""Tables, JSON and hints."""

import itertools
import json
import math
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from theory import InputError


class Unfinished(Exception):
    """A run that ended early, with its message and exit status."""


def grouped(table: Any, names: list[str]) -> list[tuple[dict[str, Any], Any]]:
    """A data frame's rows for each value of those `names` that it has."""
    names = [name for name in names if name in table]
    groups = table.groupby(names, sort=False)
    return [(dict(zip(names, values, strict=True)), rows) for values, rows in groups]


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        cells = (cell.rjust(width) for cell, width in zip(row, widths, strict=True))
        click.echo("  ".join(cells).rstrip())


def print_json(value: Any) -> None:
    click.echo(json.dumps(_strict(value), indent=2, allow_nan=False))


def _strict(value: Any) -> Any:
    """JSON has neither NaN nor infinity: they become null and "inf"."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def figure(value: float, digits: int = 5) -> str:
    return "-" if math.isnan(value) else f"{value:.{digits}g}"


def time_text(t: float) -> str:
    """A count of steps is given in full."""
    return f"{t:.0f}" if t % 1 == 0 and t < 1e15 else figure(t)


def with_error(mean: float, error: float) -> str:
    """Rounded to two digits of the error."""
    if not error > 1e-12 * abs(mean):
        return figure(mean)
    decimals = 1 - math.floor(math.log10(error))
    if not 0 <= decimals <= 12:
        return f"{mean:.6g} ± {error:.2g}"
    return f"{mean:.{decimals}f} ± {error:.{decimals}f}"


def with_uncertainty(value: float, uncertainty: float) -> str:
    """A prediction, which must not look exact where its uncertainty is unknown."""
    if math.isnan(uncertainty) and not math.isnan(value):
        return f"{figure(value, 3)} ± ?"
    return with_error(value, uncertainty)


def beside(store: Path, suffix: str = "") -> Path:
    """Where a picture of the store goes by default."""
    path = store.resolve()
    return path.with_name(f"{path.name.removesuffix('.zarr')}{suffix}.png")


def command_line(verb: str, store: Path) -> str:
    """A command that can be pasted, also where mcflow's environment is not activated."""
    program = ["mcflow"] if shutil.which("mcflow") else [sys.executable, "-m", "mcflow"]
    name = f"./{store}" if str(store).startswith("-") else str(store)
    return shlex.join([*program, verb, name])


def save_figure(picture: Any, path: Path) -> None:
    kind = path.suffix[1:].lower()
    if kind not in ("png", "pdf", "svg"):
        raise InputError(f"output is {path}, but must end in .png, .pdf or .svg")
    if not path.parent.is_dir():
        raise InputError(f"output is {path}, but there is no folder {path.parent}")
    free = path
    for copy in itertools.count(2):
        if not free.exists():
            break
        free = path.with_stem(f"{path.stem}-{copy}")
    picture.savefig(free, format=kind)
    click.echo(f"Wrote {free}", err=True)
