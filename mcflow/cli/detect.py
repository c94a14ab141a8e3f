"""`mcflow detect`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from mcflow.cli.options import flags, format_options, output_option
from mcflow.cli.output import beside, draw, show, wants_picture
from mcflow.detection.options import DETECT_OPTIONS
from mcflow.files.choice import Choice
from mcflow.options import Option, parse_options, switch, table
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number
from mcflow.study.from_files import FILE_OPTIONS, file_path

_PER_FILE = ("columns", "drop", "header", "no_header")
_CHOICES = table(
    *(FILE_OPTIONS[name] for name in (*_PER_FILE, "missing")),
    Option("target_columns", str, "LIST", "With it, --columns and --drop are for --data alone."),
    Option("target_drop", str, "LIST", "Likewise, the targets' columns to leave out."),
    Option("target_header", switch, "", "As --header, for the targets alone."),
    Option("target_no_header", switch, "", "As --no-header, for the targets alone."),
)
_SHOWN = 10  # the most entries of a direction that a table shows
_DIRECTIONS = {
    "direction": ("The direction", "feature"),
    "target_direction": ("The direction among the targets", "target"),
}
_OVERLAPS = {
    "symmetric": {"estimated overlap": "estimated_overlap"},
    "singular": {
        "estimated overlap, targets": "estimated_overlap",
        "estimated overlap, features": "estimated_right_overlap",
    },
}


@click.command()
@click.option("--data", type=file_path, required=True, metavar="FILE", help="Samples in rows.")
@click.option(
    "--targets", type=file_path, required=True, metavar="FILE", help="A row for each sample."
)
@flags(*_CHOICES.values())
@click.option(
    "--center/--no-center",
    default=True,
    help="Subtract each column's mean from both tables, or keep it.  [default: center]",
)
@flags(*DETECT_OPTIONS.values())
@output_option
@format_options
def detect(data: Path, targets: Path, output: Path | None, form: str, **given: Any) -> None:
    """Test your own inputs and targets for a signal, and find when to stop.

    It runs the flow from zero, and ranks the top eigenvalue among those of cyclic shifts and
    sign flips of the targets. Where the files' columns differ in number or names, it takes the
    top singular value, and finds a direction among the features and one among the targets. A
    result that is not significant does not show that the tables are unrelated.
    """
    from mcflow.detection import api
    from mcflow.detection.pairing import require_same_samples
    from mcflow.files.pairs import read_pair

    options = parse_options(DETECT_OPTIONS, {name: given[name] for name in DETECT_OPTIONS})
    choices = _choice(given, ""), _choice(given, "target_")
    x, y = read_pair(data, targets, *choices, alike=options.get("observable") != "singular")
    advice = "; --target-columns and --target-header read the two files differently"
    require_same_samples(x.shape, y.shape, advice)
    found = api.detect(x, y, missing="none", **options)  # `read_pair` dropped incomplete rows
    show(_report(found), form)
    if wants_picture(output, form):
        from theory.plots.detection import detection_figure

        draw(output or beside(targets.with_suffix(""), "-detect"), detection_figure, found)


def _choice(given: dict[str, Any], prefix: str) -> Choice:
    own = {name: given[prefix + name] for name in _PER_FILE} | {"missing": given["missing"]}
    return Choice.parse({name: value for name, value in own.items() if value})


def _report(found: Any) -> Report:
    summary = {name: array.item() for name, array in found.items() if not array.dims} | found.attrs
    sides = {name: _entries(found, name) for name in _DIRECTIONS if name in found}
    curves = found.drop_dims(["feature", "target"], errors="ignore")
    curves = curves[[name for name in curves if curves[name].dims]].to_dataframe().reset_index()
    document = summary | sides | {"curves": curves.to_dict("records")}
    blank = {column: None for entries in sides.values() for column in entries[0]}
    records = [blank | entry | summary for entries in sides.values() for entry in entries]
    return Report(records, _parts(summary, sides), document)


def _entries(found: Any, name: str) -> list[dict[str, Any]]:
    return found[[name]].to_dataframe().reset_index().to_dict("records")


def _parts(summary: dict[str, Any], sides: dict[str, Any]) -> Iterator[Table | str]:
    answered = not np.isnan(summary["p_value"])
    verdict = f"{'' if summary['significant'] else 'not '}significant at level {summary['level']:g}"
    names = _OVERLAPS[summary["observable"]].items()
    overlaps: list[list[Cell]] = [[label, Number(summary[name], 3)] for label, name in names]
    rows: list[list[Cell]] = [
        ["result", verdict if answered else "no answer"],
        ["observable", summary["observable"]],
        ["p-value", Number(summary["p_value"], 3)],
        ["stop at t", Number(summary["t_stop"])],
        *overlaps,
        ["estimated theta", Number(summary["estimated_theta"], 3)],
        ["estimated noise", Number(summary["estimated_noise"], 3)],
        ["shifts and flips", f"{summary['shifts']} of each, from seed {summary['seed']}"],
    ]
    yield Table((), rows)
    if summary["caveat"]:
        yield summary["caveat"]
    if summary["withheld"]:
        lack = "The overlap and theta are not estimated" if answered else "There is no answer"
        yield f"{lack}: {summary['withheld']}."
    yield f"The time is {summary['stop_rule']}.\n"
    for name, entries in sides.items():
        title, axis = _DIRECTIONS[name]
        largest = np.argsort([-abs(entry[name]) for entry in entries], kind="stable")[:_SHOWN]
        title += "" if summary["significant"] else ", which may be only noise"
        if len(entries) > _SHOWN:
            title += f": the largest {_SHOWN} of {len(entries)} entries (--format csv has all)"
        rows = [[entries[i][axis], Number(entries[i][name], 3)] for i in largest]
        yield Table((axis, "entry"), rows, title)
