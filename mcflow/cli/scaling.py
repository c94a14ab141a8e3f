"""`mcflow scaling`."""

from collections.abc import Iterator
from pathlib import Path

import click

import theory
from mcflow.cli.hints import show_theory
from mcflow.cli.options import format_options, output_option, selection_options, store_argument
from mcflow.cli.output import beside, draw, show, wants_picture
from mcflow.cli.scaling_rows import Estimate, by_place, estimates_in
from mcflow.cli.scaling_summary import Summary
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Name, Number
from mcflow.reports.records import records_in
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
_NO_END = "No end of a window is resolved; that takes times close to both sides of it, at 3 sizes."


@click.command()
@store_argument
@click.option("--all", "whole", is_flag=True, help="Print every fit, and the parts of its error.")
@click.option("--assume-limit", is_flag=True, help="Your own learner has a limit in N, so fit it.")
@selection_options()
@output_option
@format_options
def scaling(
    store: Address,
    whole: bool,
    output: Path | None,
    form: str,
    assume_limit: bool,
    **given: str | None,
) -> None:
    """Fit exponents, limits, theta_c and the ends of windows to a sweep over n.

    The answer comes first, and then the main fits on one screen. A ! marks a fit that is over 3
    errors from the theory. LaTeX is one table for a paper, and CSV and JSON hold everything.

    The top eigenvalue's shift and fluctuation, and the overlaps, fall as N^-exponent. It draws the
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
    left_out = found.attrs["left_out"]
    if not with_limit or form in ("csv", "json"):
        show_theory(Report(table, ()), form, selection.model, left_out)
        return
    summary = Summary(with_limit, selection, found.attrs)
    if whole:
        parts = [summary.opening(), "", *_parts(with_limit, selection)]
        show_theory(Report(table, parts), form, selection.model, left_out)
    else:
        show(summary.for_a_paper() if form == "latex" else summary.on_one_screen(), form)


def _parts(table: list[Record], selection: Selection) -> Iterator[Table | str]:
    """Yields the full report: when outliers appear and vanish, each time's fits, and remarks."""
    grid, labels = selection.study.grid_name, selection.labels
    estimates = estimates_in(table, selection)
    ends = [each for each in estimates if each.name == "t_c"]
    others = [each for each in estimates if each.name != "t_c"]
    for point, own in by_place(ends, [*SWEEPABLE, grid]):
        title = f"Ends of windows at {labels.describe(point)}"
        yield Table(_HEADER, [*map(_cells, own)], title)
    thresholds = [each.is_resolved for each in others if each.name == "theta_c"]
    shown = [each for each in others if each.name != "theta_c" or any(thresholds)]
    for point, own in by_place(shown, [*SWEEPABLE, "time"]):
        cells = [
            [labels.of(grid, each.place[grid]) if grid in each.place else "all", *_cells(each)]
            for each in own
        ]
        yield Table((grid, *_HEADER), cells, labels.describe(point), keys=2)
    yield _ERRORS
    if any(each.is_crossover for each in estimates):
        yield _CROSSOVER
    if not all(thresholds):
        yield _NO_THRESHOLD
    if grid == "theta" and len({row["time"] for row in table}) > 1 and not ends:
        yield _NO_END


def _cells(estimate: Estimate) -> list[Cell]:
    parts = (Number(estimate.part(part), 2) for part in ("statistical", "systematic", "chi2"))
    return [Name(estimate.label), estimate.found(), *parts, estimate.predicted(7)]
