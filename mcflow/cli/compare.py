"""`mcflow compare`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

import theory
from mcflow.cli.options import format_options, selection_options, store_argument
from mcflow.cli.output import grouped, show
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, with_error
from mcflow.selection import Labels, Selection, select
from theory.model import NO_EDGE
from theory.results.study import SWEEPABLE
from theory.results.variables import LOSSES

_MARKS = {"agrees": "", "differs": "! ", "inconclusive": "? "}


@click.command()
@store_argument
@selection_options()
@format_options
def compare(store: Path, form: str, **given: str | None) -> None:
    """Print the simulation in STORE beside the theory.

    "this N" is the finite-N theory ± its own uncertainty, and the tolerance adds sampling error to
    that. A ! marks what differs by more, and a ? what is inconclusive: its tolerance is over half
    the value, or unknown. "bulk" is the distance of all eigenvalues from the Dyson law. Stored
    losses are set beside their exact means, and count in the verdict.
    """
    selection = select(store, given)
    table = theory.compare(selection.dataset).to_dataframe().reset_index()
    table = table[table["realizations"] > 0]
    show(Report(table.to_dict("records"), _parts(table, selection)), form)


def _parts(table: Any, selection: Selection) -> Iterator[Table | str]:
    study, labels = selection.study, selection.labels
    top, theories = f"top {study.cases[0].model.observed.noun}", ("this N", "N = inf", "tolerance")
    header = ("time", top, *theories, "overlap", *theories, "bulk", "top is", "verdict")
    for point, rows in grouped(table, [*SWEEPABLE, study.grid_name]):
        title = f"{labels.describe(point)}; {rows['realizations'].iloc[0]} realizations"
        if rows["bulk_distance"].notna().any():
            title += f"; the bulk's tolerance is {Number(rows['bulk_tolerance'].iloc[0], 2)}"
        cells = [[labels.of("time", row["time"]), *_cells(row)] for row in rows.to_dict("records")]
        yield Table(header, cells, title)
        if losses := [name for name in LOSSES if name in rows]:
            yield _losses_table(rows, losses, labels, labels.describe(point))
    if np.isinf(table["edge"]).any():
        yield f"{NO_EDGE}."
    if unjudged := int(table["top_tolerance"].isna().sum()):
        yield f"In {unjudged} rows the top is not judged: it hangs on a few randomly drawn modes."
    counts = Counter(table["verdict"])
    yield (
        f"{counts['differs']} of {len(table)} rows differ from the theory"
        f"{' (!)' * bool(counts['differs'])}. Agreeing: {counts['agrees']}. "
        f"Inconclusive{' (?)' * bool(counts['inconclusive'])}: {counts['inconclusive']}."
    )


def _losses_table(rows: Any, losses: list[str], labels: Labels, title: str) -> Table:
    header = [word for name in losses for word in (name.replace("_", " "), "exact", "tolerance")]
    cells = [
        [labels.of("time", row["time"]), *(c for name in losses for c in _loss_cells(row, name))]
        for row in rows.to_dict("records")
    ]
    return Table(["time", *header], cells, f"{title}; the losses")


def _loss_cells(row: Mapping[str, Any], name: str) -> Iterator[Cell]:
    yield with_error(row[name], row[f"{name}_error"], _MARKS[row[f"{name}_verdict"]])
    yield Number(row[f"{name}_expected"], 6)
    yield Number(row[f"{name}_tolerance"], 2)


def _cells(row: Mapping[str, Any]) -> Iterator[Cell]:
    for name, digits in (("top", 5), ("overlap", 4)):
        yield with_error(row[name], row[f"{name}_error"], _MARKS[row[f"{name}_verdict"]])
        yield with_error(row[f"{name}_expected"], row[f"{name}_uncertainty"])
        yield Number(row[f"{name}_limit"], digits)
        yield Number(row[f"{name}_tolerance"], 2)
    distance = row["bulk_distance"]
    yield Number(distance, 2, "" if np.isnan(distance) else _MARKS[row["bulk_verdict"]])
    yield "outlier" if row["detached"] else "edge"
    yield row["verdict"]
