"""`mcflow compare`."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

import theory
from mcflow.cli.options import format_options, selection_options, store_argument
from mcflow.cli.output import show
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, with_error
from mcflow.reports.records import grouped, records_in
from mcflow.reports.report import Record
from mcflow.selection import Labels, Selection, select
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
    table = list(records_in(theory.compare(selection.everything), keep="realizations"))
    show(Report(table, _parts(table, selection)), form)


def _parts(table: list[Record], selection: Selection) -> Iterator[Table | str]:
    model, labels = selection.model, selection.labels
    for point, rows in grouped(table, [*SWEEPABLE, selection.study.grid_name]):
        title = labels.describe(point)
        yield from _spectrum_tables(rows, model, labels, title)
        if losses := [name for name in LOSSES if name in rows[0]]:
            at_times = [own[0] for _, own in grouped(rows, ["time"])]
            yield _losses_table(at_times, losses, labels, title)
    yield from _remarks(table, selection)
    counts = Counter(row["verdict"] for row in table)
    yield (
        f"{counts['differs']} of {len(table)} rows differ from the theory"
        f"{' (!)' * bool(counts['differs'])}. Agreeing: {counts['agrees']}. "
        f"Inconclusive{' (?)' * bool(counts['inconclusive'])}: {counts['inconclusive']}."
    )


def _remarks(table: list[Record], selection: Selection) -> Iterator[str]:
    """Yields remarks on what is not judged, and why."""
    model = selection.model
    if any(math.isinf(row["edge"]) for row in table):
        yield from {f"{c.model.no_limit}." for c in selection.study.cases if c.model.no_limit}
    places = {row.get("place") for row in table}  # a lone direction has none
    for place, meaning in _PLACES.items():
        if place in places:
            text = model.observed.reworded(meaning.format(rank=model.rank))
            yield f'Where the place is "{place}", {text}'
    unexplained = (row for row in table if row.get("place") not in ("not kept", "coupled"))
    if model.caveat:
        yield model.caveat
    elif count := sum(math.isnan(row["top_tolerance"]) for row in unexplained):
        causes = ["it hangs on a few randomly drawn modes"] * model.taught.scatters
        causes += ["A is still nearly symmetric"] * bool(
            model.observed.right_name and model.start_symmetry
        )
        yield f"In {count} rows the top is not judged: {', or '.join(causes)}."


def _spectrum_tables(
    rows: list[Record], model: theory.Model, labels: Labels, title: str
) -> Iterator[Table]:
    """Yields the table of the top value, or one for each of several directions."""
    noun, overlap = model.observed.noun, model.observed.overlap_noun
    if model.rank == 1:
        yield _spectrum_table(rows, (f"top {noun}", overlap, "top is"), labels, title)
        return
    for point, own in grouped(rows, ["direction"]):
        a = point["direction"]
        named = f"{title}, direction {a} of strength {model.strengths[a]:g}"
        yield _spectrum_table(own, (noun, overlap, "place"), labels, named)


def _spectrum_table(
    rows: list[Record], names: tuple[str, str, str], labels: Labels, title: str
) -> Table:
    value, overlap, place = names
    theories = ("this N", "N = inf", "tolerance")
    right = ("right overlap", *theories) if "right_overlap" in rows[0] else ()
    header = ("time", value, *theories, overlap, *theories, *right, "bulk", place, "verdict")
    cells = [[labels.of("time", row["time"]), *_cells(row)] for row in rows]
    counts = [row["realizations"] for row in rows]
    if len(set(counts)) > 1:  # while the study's growth is unfinished
        cells = [[*own, str(count)] for own, count in zip(cells, counts, strict=True)]
        return Table((*header, "realizations"), cells, title)
    title += f"; {counts[0]} realizations"
    if any(not math.isnan(row["bulk_distance"] + row["bulk_tolerance"]) for row in rows):
        title += f"; the bulk's tolerance is {Number(rows[0]['bulk_tolerance'], 2)}"
    return Table(header, cells, title)


def _losses_table(rows: list[Record], losses: list[str], labels: Labels, title: str) -> Table:
    header = [word for name in losses for word in (name.replace("_", " "), "exact", "tolerance")]
    cells = [
        [labels.of("time", row["time"]), *(c for name in losses for c in _loss_cells(row, name))]
        for row in rows
    ]
    return Table(["time", *header], cells, f"{title}; the losses")


def _loss_cells(row: Record, name: str) -> Iterator[Cell]:
    yield with_error(row[name], row[f"{name}_error"], _MARKS[row[f"{name}_verdict"]])
    yield Number(row[f"{name}_expected"], 6)
    yield Number(row[f"{name}_tolerance"], 2)


def _cells(row: Record) -> Iterator[Cell]:
    for name, digits in (("top", 5), ("overlap", 4), ("right_overlap", 4)):
        if name not in row:
            continue
        yield with_error(row[name], row[f"{name}_error"], _MARKS[row[f"{name}_verdict"]])
        yield with_error(row[f"{name}_expected"], row[f"{name}_uncertainty"])
        yield Number(row[f"{name}_limit"], digits)
        yield Number(row[f"{name}_tolerance"], 2)
    distance = row["bulk_distance"]
    yield Number(distance, 2, "" if math.isnan(distance) else _MARKS[row["bulk_verdict"]])
    yield row.get("place", "outlier" if row["detached"] else "edge")
    yield row["verdict"]
