"""`mcflow scaling`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import theory
from mcflow.cli.options import format_options, output_option, selection_options, store_argument
from mcflow.cli.output import beside, draw, grouped, show, wants_picture
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, with_error
from mcflow.selection import Selection, select
from theory.results.study import SWEEPABLE

_FITS = ("shift_exponent", "fluctuation_exponent", "overlap_exponent", "limit")


@click.command()
@store_argument
@selection_options()
@output_option
@format_options
def scaling(store: Path, output: Path | None, form: str, **given: str | None) -> None:
    """Fit exponents and limits to a sweep over n. Also draws its collapse onto the edge law.

    The top eigenvalue's shift and fluctuation, and the overlap, fall as N^-exponent.
    """
    selection = select(store, given)
    table = theory.scaling(selection.dataset).to_dataframe().reset_index()
    if wants_picture(output, form):
        collapse = theory.collapse(selection.dataset)
        draw(output or beside(store, "-collapse"), theory.plots.collapse_figure, collapse)
    show(Report(table.to_dict("records"), _parts(table, selection)), form)


def _parts(table: Any, selection: Selection) -> Iterator[Table | str]:
    grid, labels = selection.study.grid_name, selection.labels
    header = [grid, *(word for name in _FITS for word in (name.replace("_", " "), "theory"))]
    for point, rows in grouped(table, [*SWEEPABLE, "time"]):
        records = rows.to_dict("records")
        cells = [
            [labels.of(grid, row[grid]), *(cell for name in _FITS for cell in _fit(row, name))]
            for row in records
        ]
        found, predicted = _fit(records[0], "theta_c")
        if rows["theta_c"].isna().all():
            found = "not resolved; it takes a grid like --w lin:-2:2:5"
        footer = ("theta_c from the data: ", found, ". Theory: ", predicted)
        yield Table(header, cells, labels.describe(point), footer)


def _fit(row: dict[str, float], name: str) -> tuple[Cell, Cell]:
    digits = 3 if name.endswith("exponent") else 7
    return with_error(row[name], row[f"{name}_error"]), Number(row[f"{name}_theory"], digits)
