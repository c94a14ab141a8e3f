"""`mcflow scaling`."""

import math
from collections.abc import Iterator
from pathlib import Path

import click

import theory
from mcflow.cli.hints import show_theory
from mcflow.cli.options import format_options, output_option, selection_options, store_argument
from mcflow.cli.output import beside, draw, wants_picture
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, with_error
from mcflow.reports.records import grouped, records_in
from mcflow.reports.report import Record
from mcflow.selection import Selection, select
from theory.results.addresses import Address
from theory.results.study import SWEEPABLE

_HEADER = ("estimate", "found", "statistical", "systematic", "chi2/dof", "theory")
_ERRORS = "Quote the error after the value. It is the statistical and systematic ones together."
_CROSSOVER = (
    "crossover: these sizes are near the threshold but not at a fixed w, so no asymptotic law\n"
    "applies. The exponents are only local slopes, and the limit may miss by more than its error.\n"
    "Run larger sizes, or hold w fixed with --w. Singular values also have no law while A is\n"
    "nearly symmetric, and neither has Student's noise with up to 20/3 degrees of freedom."
)
_NO_THRESHOLD = "Where theta_c is not resolved, it takes a grid like --w lin:-2:2:5, at 3 sizes."
_NO_END = "t_c is not resolved; it takes times close to both sides of a window's end, at 3 sizes."


@click.command()
@store_argument
@click.option("--assume-limit", is_flag=True, help="Your own learner has a limit in N, so fit it.")
@selection_options()
@output_option
@format_options
def scaling(
    store: Address, output: Path | None, form: str, assume_limit: bool, **given: str | None
) -> None:
    """Fit exponents, limits, theta_c and the ends of windows to a sweep over n.

    The top eigenvalue's shift and fluctuation, and the overlap, fall as N^-exponent. It draws the
    collapse onto the edge law, and beside that picture the fits with their residuals. Where
    there is no limit in N, as for SGD at a fixed batch size, it fits nothing and says why.
    """
    selection = select(store, given)
    found, fits = theory.scaling_with_fits(selection.dataset, assume_limit=assume_limit)
    table = list(records_in(found))
    with_limit = [row for row in table if not row["no_limit"]]
    if wants_picture(output, form) and with_limit:
        if selection.model.setup.has_closed_form:
            collapse = theory.collapse(selection.dataset)
            draw(output or beside(store, "-collapse"), theory.plots.collapse_figure, collapse)
        if fits:
            path = output.with_stem(f"{output.stem}-fits") if output else beside(store, "-fits")
            draw(path, theory.plots.fits_figure, fits)
    report = Report(table, _parts(with_limit, selection) if with_limit else ())
    show_theory(report, form, selection.model, found.attrs["left_out"])


def _parts(table: list[Record], selection: Selection) -> Iterator[Table | str]:
    grid, labels = selection.study.grid_name, selection.labels
    words = selection.model.setup.observed.reworded
    thresholds = [not math.isnan(row["theta_c"]) for row in table]
    any_threshold, with_end = any(thresholds), [row for row in table if not math.isnan(row["t_c"])]
    for point, records in grouped(table, [*SWEEPABLE, "time"]):
        cells = [
            [labels.of(grid, row[grid]), *_cells(row, name, words(name.replace("_", " ")))]
            for row in records
            for name in ("shift_exponent", "fluctuation_exponent", "overlap_exponent", "limit")
        ]
        if any_threshold:
            cells.append(["all", *_cells(records[0], "theta_c", "theta_c")])
        yield Table((grid, *_HEADER), cells, labels.describe(point), keys=2)
    for point, rows in grouped(with_end, [*SWEEPABLE, grid]):
        ends = sorted((own[0] for _, own in grouped(rows, ["t_c"])), key=lambda row: row["t_c"])
        cells = [_cells(row, "t_c", "t_c") for row in ends]
        yield Table(_HEADER, cells, f"Ends of windows at {labels.describe(point)}")
    yield _ERRORS
    if any(row["crossover"] for row in table):
        yield _CROSSOVER
    if not all(thresholds):
        yield _NO_THRESHOLD
    if grid == "theta" and len({row["time"] for row in table}) > 1 and not with_end:
        yield _NO_END


def _cells(row: Record, name: str, label: str) -> list[Cell]:
    predicted: Cell = Number(row[f"{name}_theory"], 3 if name.endswith("exponent") else 7)
    if row["crossover"] and name not in ("theta_c", "t_c"):
        predicted = "crossover"
    parts = (Number(row[f"{name}_{part}"], 2) for part in ("statistical", "systematic", "chi2"))
    return [label, with_error(row[name], row[f"{name}_error"]), *parts, predicted]
