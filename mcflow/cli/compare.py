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
_PLACES = {
    "mixed": "outliers lie so close that their eigenvectors mix. A direction's overlaps with "
    "those are summed, and their values are weighted by them.",
    "edge": "the direction is not clear of the bulk. Only the first value under the outliers is "
    "judged.",
    "not kept": "the direction is not judged, as its eigenvectors were not kept. That can take "
    "--keep {rank}.",
    "coupled": "the direction is not judged. The teacher's columns are not orthogonal within each "
    "eigenspace of the inputs, so the theory of one direction is only a reference.",
}


@click.command()
@store_argument
@selection_options()
@format_options
def compare(store: Path, form: str, **given: str | None) -> None:
    """Print the simulation in STORE beside the theory.

    "this N" is the finite-N theory ± its own uncertainty, and the tolerance adds sampling error to
    that. A ! marks what differs by more, and a ? what is inconclusive: its tolerance is over half
    the value, or unknown. "bulk" is the distance of all eigenvalues from the Dyson law. Stored
    losses are set beside their exact means, and count in the verdict. With several directions,
    each has its own rows, which follow it where outliers cross.
    """
    selection = select(store, given)
    table = theory.compare(selection.everything).to_dataframe().reset_index()
    table = table[table["realizations"] > 0]
    show(Report(table.to_dict("records"), _parts(table, selection)), form)


def _parts(table: Any, selection: Selection) -> Iterator[Table | str]:
    study, labels = selection.study, selection.labels
    model = study.cases[0].model
    for point, rows in grouped(table, [*SWEEPABLE, study.grid_name]):
        title = labels.describe(point)
        yield from _spectrum_tables(rows, model, labels, title)
        if losses := [name for name in LOSSES if name in rows]:
            yield _losses_table(rows.drop_duplicates("time"), losses, labels, title)
    yield from _remarks(table, model)
    counts = Counter(table["verdict"])
    yield (
        f"{counts['differs']} of {len(table)} rows differ from the theory"
        f"{' (!)' * bool(counts['differs'])}. Agreeing: {counts['agrees']}. "
        f"Inconclusive{' (?)' * bool(counts['inconclusive'])}: {counts['inconclusive']}."
    )


def _remarks(table: Any, model: theory.Model) -> Iterator[str]:
    """Yields remarks on what is not judged, and why."""
    if np.isinf(table["edge"]).any():
        yield f"{NO_EDGE}."
    places = table.reindex(columns=["place"])["place"]  # NaN for a lone direction
    unjudged = table["top_tolerance"].isna() & ~places.isin(["not kept", "coupled"])
    for place, meaning in _PLACES.items():
        if (places == place).any():
            text = model.observed.reworded(meaning.format(rank=model.rank))
            yield f'Where the place is "{place}", {text}'
    if model.law.caveat:
        yield model.law.caveat
    elif count := int(unjudged.sum()):
        yield f"In {count} rows the top is not judged: it hangs on a few randomly drawn modes."


def _spectrum_tables(rows: Any, model: theory.Model, labels: Labels, title: str) -> Iterator[Table]:
    """Yields the table of the top value, or one for each of several directions."""
    noun, overlap = model.observed.noun, model.observed.overlap_noun
    if model.rank == 1:
        yield _spectrum_table(rows, (f"top {noun}", overlap, "top is"), labels, title)
        return
    for a, own in rows.groupby("direction"):
        named = f"{title}, direction {a} of strength {model.strengths[a]:g}"
        yield _spectrum_table(own, (noun, overlap, "place"), labels, named)


def _spectrum_table(rows: Any, names: tuple[str, str, str], labels: Labels, title: str) -> Table:
    value, overlap, place = names
    theories = ("this N", "N = inf", "tolerance")
    header = ("time", value, *theories, overlap, *theories, "bulk", place, "verdict")
    cells = [[labels.of("time", row["time"]), *_cells(row)] for row in rows.to_dict("records")]
    if rows["realizations"].nunique() > 1:  # while the study's growth is unfinished
        cells = [[*own, str(count)] for own, count in zip(cells, rows["realizations"], strict=True)]
        return Table((*header, "realizations"), cells, title)
    title += f"; {rows['realizations'].iloc[0]} realizations"
    if (rows["bulk_distance"] + rows["bulk_tolerance"]).notna().any():
        title += f"; the bulk's tolerance is {Number(rows['bulk_tolerance'].iloc[0], 2)}"
    return Table(header, cells, title)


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
    yield row.get("place", "outlier" if row["detached"] else "edge")
    yield row["verdict"]
