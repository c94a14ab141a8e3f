"""`mcflow stopping`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import theory
from mcflow.cli.hints import run_line, show_theory
from mcflow.cli.options import format_options, output_option, selection_options, store_argument
from mcflow.cli.output import beside, draw, grouped, wants_picture
from mcflow.cli.time_grid import grid_end_remarks, median_bracket
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, with_error
from mcflow.selection import Labels, Selection, select
from theory.results.study import SWEEPABLE
from theory.results.variables import MEASURES

_HEADER = ("rule", "median time", "grid allows", "overlap", "loss against the oracle")
_ALLOWS = (
    "grid allows: the stored times on either side. A finer grid can move the stop between them."
)


@click.command()
@store_argument
@selection_options()
@output_option
@format_options
def stopping(store: Path, output: Path | None, form: str, **given: str | None) -> None:
    """Show when each rule stops, and the overlap that it loses.

    oracle stops at the largest overlap, which takes the teacher. blind stops at the largest
    estimated overlap, gap at the largest ratio of the top eigenvalue to the bulk's edge, test_loss
    at the least test loss, and end at the last time. Run with --measure losses,blind for all five.
    For the singular observable, the overlap is the left one.
    """
    selection = select(store, given)
    stops = theory.stopping(selection.dataset)
    table = stops.to_dataframe().reset_index()
    table = table[table["done"]]
    if wants_picture(output, form):
        draw(output or beside(store, "-stopping"), theory.plots.stopping_figure, selection.dataset)
    report = Report(table.to_dict("records"), _parts(table, selection))
    show_theory(report, form, selection.study.cases[0].model)
    _say_what_is_missing(store, selection)


def _parts(table: Any, selection: Selection) -> Iterator[Table | str]:
    header = [selection.study.cases[0].model.observed.reworded(name) for name in _HEADER]
    for point, rows in grouped(table, [*SWEEPABLE, "theta"]):
        count, rules = rows["realization"].nunique(), grouped(rows, ["rule"])
        cells = [[rule["rule"], *_cells(own, selection.labels)] for rule, own in rules]
        remarks = [
            f"{rule['rule']} sees nothing in {unseen} of {count}, which count as overlap 0."
            for rule, own in rules
            if (unseen := int((own["overlap"].notna() & ~own["stopped"]).sum()))
        ]
        for rule, own in rules:
            remarks += grid_end_remarks(own, f"The stop of {rule['rule']}")
        title = f"{selection.labels.describe(point)}; {count} realizations"
        yield Table(header, cells, title, ["\n".join(remarks)])
    yield _ALLOWS


def _cells(rows: Any, labels: Labels) -> Iterator[Cell]:
    from theory.analysis.stopping import median_time

    time, first = median_time(rows["time"].to_numpy()), rows.iloc[0]
    yield labels.of("time", time) if rows["stopped"].any() else Number(time)
    yield median_bracket(rows, "time")
    for name in ("mean_overlap", "loss"):
        yield with_error(first[name], first[f"{name}_error"])


def _say_what_is_missing(store: Path, selection: Selection) -> None:
    from theory.analysis.stopping import RULES

    case = selection.study.cases[0]
    missing = [name for name, rule in RULES.items() if rule.reads not in case.variables]
    if "blind" in missing and not case.model.observed.follows_edge_law:
        missing.remove("blind")
        click.echo("The rule blind needs the symmetric observable.", err=True)
    if missing:
        read = {RULES[name].reads for name in missing}
        wanted = [name for name, variables in MEASURES.items() if read & {*variables}]
        click.echo(f"No measure is stored for {' and '.join(missing)}. To add it:", err=True)
        click.echo(f"  {run_line(store, case.measures, wanted)}", err=True)
