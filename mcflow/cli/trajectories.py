"""`mcflow trajectories`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import theory
from mcflow.cli.hints import show_theory
from mcflow.cli.options import format_options, output_option, selection_options, store_argument
from mcflow.cli.output import beside, draw, grouped, wants_picture
from mcflow.cli.time_grid import grid_end_remarks, median_bracket
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, time_cell
from mcflow.selection import Selection, select
from theory.analysis.spreads import spreads
from theory.results.study import SWEEPABLE

_HEADER = ("", "resolved", "10%", "median", "90%", "grid shift", "N = inf")
_SHIFT = "grid shift: the median change of that time when every second stored time is left out."


@click.command()
@store_argument
@click.option("--level", default=0.99, show_default=True, help="The quantile that detects.")
@selection_options()
@output_option
@format_options
def trajectories(
    store: Path, level: float, output: Path | None, form: str, **given: str | None
) -> None:
    """Show each realization's window and best time.

    The outlier appears at t1, stands best at t_opt and vanishes at t2. It counts once it is beyond
    the Tracy-Widom quantile at --level, so t1 is later and t2 earlier than at N = inf.
    """
    selection = select(store, given)
    passages = theory.trajectories(selection.dataset, level=level)
    table = passages.to_dataframe().reset_index()
    table = table[table["done"]]
    if wants_picture(output, form):
        draw(output or beside(store, "-trajectories"), theory.plots.passages_figure, passages)
    report = Report(table.to_dict("records"), _parts(table, selection))
    show_theory(report, form, selection.study.cases[0].model)


def _parts(table: Any, selection: Selection) -> Iterator[Table | str]:
    models = {frozenset(case.parameters.items()): case.model for case in selection.study.cases}
    for point, rows in grouped(table, [*SWEEPABLE, "theta"]):
        seen, title = rows[rows["detected"]], selection.labels.describe(point)
        title += f": an outlier in {len(seen)} of {len(rows)} realizations"
        theta = point.pop("theta")
        found = spreads(seen, models[frozenset(point.items())], theta) if len(seen) else {}
        cells: list[list[Cell]] = [
            [
                name,
                str(resolved),
                *(time_cell(t, 4) for t in times),
                _shift(seen, name),
                time_cell(limit, 4),
            ]
            for name, (resolved, *times, limit) in found.items()
        ]
        remarks = [
            f"The time grid does not {verb} the window in {missing} of them."
            for end, verb in (("t1", "open"), ("t2", "close"))
            if (missing := int(seen[end].isna().sum()))
        ]
        if at_ends := list(grid_end_remarks(seen, "The largest overlap")):
            remarks += [*at_ends, "The row of t_opt leaves those out, so widen --times."]
        if (inside := seen.dropna(subset="t_opt")).size:
            remarks.append(
                f"The median t_opt is interpolated in the range {median_bracket(inside, 't_opt')}."
            )
        yield Table(_HEADER, cells, title, ["\n".join(remarks)])
    yield _SHIFT


def _shift(seen: Any, name: str) -> str:
    shifts = seen[f"{name}_grid_shift"].dropna()
    return f"{shifts.median():.1%}" if len(shifts) else "-"
