"""Where reports and pictures go."""

import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from mcflow.reports import FORMATS, Report
from theory import InputError
from theory.results.addresses import Address


class Unfinished(Exception):
    """Raised when a run ends early. Its arguments are the message and the exit status."""


def ends_as_columns(ranges: Sequence[Sequence[float]], start: str, end: str) -> dict[str, float]:
    """Returns the (low, high) pairs in `ranges` as the named columns of one table row.

    `start` and `end` name the first pair's columns, which hold NaN if `ranges` is empty. Later
    pairs use the same names with _2, _3 and so on.
    """
    columns = {start: math.nan, end: math.nan}
    for number, (low, high) in enumerate(ranges, 1):
        suffix = f"_{number}" if number > 1 else ""
        columns |= {start + suffix: low, end + suffix: high}
    return columns


def show(report: Report, form: str) -> None:
    for piece in FORMATS[form](report):
        click.echo(piece, nl=False)
    click.echo()


def wants_picture(output: Path | None, form: str) -> bool:
    """Returns whether to draw: always with --output, and otherwise only in the table format."""
    return output is not None or form == "table"


def beside(store: Address, suffix: str = "") -> Path:
    """Returns a PNG path next to the store, or in the current folder if the store is a URL."""
    path = Path(Path(store).name) if isinstance(store, str) else store.resolve()
    return path.with_name(f"{path.name.removesuffix('.zarr')}{suffix}.png")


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


def draw(path: Path, figure_of: Callable[..., Any], *arguments: Any) -> None:
    import matplotlib

    from theory.plots import STYLE

    with matplotlib.rc_context(STYLE):
        save_figure(figure_of(*arguments), path)
