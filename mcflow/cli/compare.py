"""`mcflow compare`."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import click
import numpy as np

import theory
from mcflow.cli.options import format_options, selection_options, store_argument
from mcflow.cli.output import show
from mcflow.cli.verdicts import answer, quantities
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, with_error
from mcflow.reports.records import grouped, records_in
from mcflow.reports.report import Record
from mcflow.selection import Labels, Selection, select
from theory.results.addresses import Address
from theory.results.study import SWEEPABLE
from theory.results.variables import LOSSES

# The size of the report without --all. It fits on a screen, with room for the shell's prompt.
_WIDTH, _LINES, _FEWEST_ROWS = 100, 17, 5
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
@click.option("--all", "whole", is_flag=True, help="Print every row and column.")
@selection_options()
@format_options
def compare(store: Address, whole: bool, form: str, **given: str | None) -> None:
    """Say whether the simulation in STORE agrees with the theory.

    The answer comes first, and then a few rows, with those that differ at the top. "theory" is the
    prediction at this N. A ! marks what is further from it than the tolerance. A ? marks what is
    inconclusive: its tolerance is over half the value, or unknown. The "bulk" is the distribution
    of all eigenvalues. CSV and JSON always hold everything, and LaTeX every row.
    """
    selection = select(store, given)
    table = list(records_in(theory.compare(selection.everything), keep="realizations"))
    parts = _parts(table, selection) if whole else _in_short(table, selection, form == "latex")
    show(Report(table, parts), form)


def _wrapped(sentences: Iterable[str]) -> list[str]:
    lines = (textwrap.wrap(each, _WIDTH, subsequent_indent="  ") for each in sentences)
    return [line for own in lines for line in own]


def _in_short(table: list[Record], selection: Selection, every_row: bool) -> Iterator[Table | str]:
    opening, remarks = _wrapped(answer(table, selection)), _wrapped(_remarks(table, selection))
    room = max(_LINES - len(opening) - len(remarks) - 4, _FEWEST_ROWS)
    rows = table if every_row else _telling(table, room)
    yield "\n".join([*opening, ""])
    yield _short_table(rows, table, selection, every_row)
    yield from remarks


def _telling(table: list[Record], room: int) -> list[Record]:
    """Returns up to `room` evenly spaced rows. Rows that differ from the theory take priority."""
    shown: list[Record] = []
    for differs in (True, False):
        own = [row for row in table if (row["verdict"] == "differs") == differs]
        places = np.linspace(0, len(own) - 1, min(room - len(shown), len(own)))
        shown += [own[round(place)] for place in places]
    return shown


def _short_table(
    rows: list[Record], table: list[Record], selection: Selection, wide: bool
) -> Table:
    """Returns a table of `rows`. Unless `wide`, it has only the columns that fit the screen."""
    labels, model = selection.labels, selection.model
    axes = [
        k
        for k in (*SWEEPABLE, selection.study.grid_name, "direction", "realizations")
        if k in rows[0]
    ]
    varied = [k for k in axes if len({row[k] for row in table}) > 1]
    shared = {k: rows[0][k] for k in axes if k not in varied and k in labels.stored}
    title = labels.describe(shared)
    title += "" if "realizations" in varied else f"; {rows[0]['realizations']} realizations"
    keys = [
        (
            labels.time_noun if k == "time" else k,
            [labels.of(k, row[k]) if k in labels.stored else str(row[k]) for row in rows],
        )
        for k in (*varied, "time")
    ]
    columns: list[tuple[str, Sequence[Cell]]] = [*keys]
    names = quantities(rows[0], model)
    disputed = [k for k in names if any(row[f"{k}_verdict"] == "differs" for row in rows)]
    for name in dict.fromkeys([*disputed, *(k for k in names if k != "bulk")]):
        more = _short_columns(rows, name, names[name], model)
        width = sum(2 + max(len(str(c)) for c in (head, *own)) for head, own in (*columns, *more))
        if wide or width - 2 <= _WIDTH or len(columns) == len(keys):
            columns += more
    header, cells = zip(*columns, strict=True)
    note = f"This is {len(rows)} of {len(table)} rows. --all prints every row and column."
    title = "\n".join(_wrapped([title]))
    return Table(header, [*zip(*cells, strict=True)], title, [note] * (not wide), len(keys))


def _short_columns(
    rows: list[Record], name: str, words: str, model: theory.Model
) -> list[tuple[str, Sequence[Cell]]]:
    marks = [_MARKS[row[f"{name}_verdict"]] * model.setup.has_closed_form for row in rows]
    pairs = list(zip(rows, marks, strict=True))
    if name == "bulk":
        return [(words, [Number(row["bulk_distance"], 2, mark) for row, mark in pairs])]
    found = [with_error(row[name], row[f"{name}_error"], mark) for row, mark in pairs]
    source = (
        f"{name}_limit" if model.setup.caveat and f"{name}_limit" in rows[0] else f"{name}_expected"
    )
    predicted = [Number(row[source], 4) for row in rows]
    return [(words, found), ("reference" if model.setup.caveat else "theory", predicted)]


def _parts(table: list[Record], selection: Selection) -> Iterator[Table | str]:
    model, labels = selection.model, selection.labels
    yield "\n".join([*_wrapped(answer(table, selection)), ""])
    for point, rows in grouped(table, [*SWEEPABLE, selection.study.grid_name]):
        title = labels.describe(point)
        yield from _spectrum_tables(rows, model, labels, title)
        if losses := [name for name in LOSSES if name in rows[0]]:
            at_times = [own[0] for _, own in grouped(rows, ["time"])]
            yield _losses_table(at_times, losses, labels, title)
    yield from _remarks(table, selection)


def _remarks(table: list[Record], selection: Selection) -> Iterator[str]:
    """Yields remarks on what is not judged, and why."""
    model = selection.model
    if any(math.isinf(row["edge"]) for row in table):
        yield from {
            f"{c.model.setup.no_limit}." for c in selection.study.cases if c.model.setup.no_limit
        }
    places = {row.get("place") for row in table}  # None if the teacher has one direction
    for place, meaning in _PLACES.items():
        if place in places:
            text = model.setup.observed.reworded(meaning.format(rank=model.rank))
            yield f'Where the place is "{place}", {text}'
    unexplained = (row for row in table if row.get("place") not in ("not kept", "coupled"))
    if model.setup.caveat:
        yield model.setup.caveat
    elif count := sum(math.isnan(row["top_tolerance"]) for row in unexplained):
        causes = ["it hangs on a few randomly drawn modes"] * model.setup.taught.scatters
        causes += ["A is still nearly symmetric"] * bool(
            model.setup.observed.right_name and model.setup.start_symmetry
        )
        yield f"In {count} rows the top is not judged: {', or '.join(causes)}."


def _spectrum_tables(
    rows: list[Record], model: theory.Model, labels: Labels, title: str
) -> Iterator[Table]:
    """Yields a table of the top value and its overlaps for each direction of the teacher."""
    observed = model.setup.observed
    overlaps = {name: words for name, words in observed.overlaps.items() if name in rows[0]}
    if model.rank == 1:
        yield _spectrum_table(rows, {"top": f"top {observed.noun}"} | overlaps, labels, title)
        return
    for point, own in grouped(rows, ["direction"]):
        a = point["direction"]
        named = f"{title}, direction {a} of strength {model.strengths[a]:g}"
        yield _spectrum_table(own, {"top": observed.noun} | overlaps, labels, named)


def _spectrum_table(rows: list[Record], names: dict[str, str], labels: Labels, title: str) -> Table:
    """Returns the table of the quantities in `names`, which maps each to its heading."""
    means = (word for words in names.values() for word in (words, "this N", "N = inf", "tolerance"))
    place = "place" if "place" in rows[0] else "top is"
    header = (labels.time_noun, *means, "bulk", place, "verdict")
    cells = [[labels.of("time", row["time"]), *_cells(row, names)] for row in rows]
    counts = [row["realizations"] for row in rows]
    if len(set(counts)) > 1:  # the counts differ while an extension of the study is unfinished
        cells = [[*own, str(count)] for own, count in zip(cells, counts, strict=True)]
        return Table((*header, "realizations"), cells, title)
    title += f"; {counts[0]} realizations"
    if any(not math.isnan(row["bulk_distance"] + row["bulk_tolerance"]) for row in rows):
        title += f"; the bulk's tolerance is {Number(rows[0]['bulk_tolerance'], 2)}"
    return Table(header, cells, title)


def _losses_table(rows: list[Record], losses: list[str], labels: Labels, title: str) -> Table:
    header = [word for name in losses for word in (name.replace("_", " "), "this N", "tolerance")]
    cells = [
        [labels.of("time", row["time"]), *(c for name in losses for c in _loss_cells(row, name))]
        for row in rows
    ]
    return Table([labels.time_noun, *header], cells, f"{title}; the losses")


def _loss_cells(row: Record, name: str) -> Iterator[Cell]:
    yield with_error(row[name], row[f"{name}_error"], _MARKS[row[f"{name}_verdict"]])
    mean, uncertainty = row[f"{name}_expected"], row[f"{name}_uncertainty"]
    yield with_error(mean, uncertainty) if uncertainty else Number(mean, 6)
    yield Number(row[f"{name}_tolerance"], 2)


def _cells(row: Record, names: Iterable[str]) -> Iterator[Cell]:
    for name in names:
        yield with_error(row[name], row[f"{name}_error"], _MARKS[row[f"{name}_verdict"]])
        yield with_error(row[f"{name}_expected"], row[f"{name}_uncertainty"])
        yield Number(row[f"{name}_limit"], 5 if name == "top" else 4)
        yield Number(row[f"{name}_tolerance"], 2)
    distance = row["bulk_distance"]
    yield Number(distance, 2, "" if math.isnan(distance) else _MARKS[row["bulk_verdict"]])
    yield row.get("place", "outlier" if row["detached"] else "edge")
    yield row["verdict"]
