"""`mcflow predict`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from mcflow.cli.hints import show_theory
from mcflow.cli.options import (
    config_option,
    flags,
    format_options,
    model_options,
    reworded,
    theory_options,
)
from mcflow.cli.output import ends_as_columns
from mcflow.planes import require_few
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, time_cell, with_uncertainty
from mcflow.selection import Labels
from mcflow.study.building import new_study
from theory.analysis.forecast import forecast
from theory.model import Model
from theory.results.study import Study

Entry = dict[str, Any]

_UNKNOWN_LOSSES = (
    "A loss of - has no exact mean for a sampled population. A huge --n gives its limit."
)
_MIXING = (
    "Where outliers meet, their eigenvectors mix, and a direction's overlap is its sum over them."
)


@click.command()
@flags(
    reworded("theta", "Teacher strengths.  [default: 6]"),
    reworded("times", "Also print the edge, threshold and outlier at these times."),
    reworded(
        "n", "With --times, also the means at this size, ± their uncertainty, and the exact losses."
    ),
)
@model_options
@config_option
@format_options
def predict(config: Path | None, form: str, **given: Any) -> None:
    """Print the regime, the windows and the best time to stop.

    With several --strengths it does so for each direction, and says if one time shows them all.
    """
    options = theory_options(given, config)
    study, timed, sized = new_study(options), "times" in options, "n" in options
    model = study.cases[0].model
    count = len(study.cases) * len(study.grid) * model.rank
    require_few(count * (len(study.times) if timed else 100))
    cases = [
        (
            {k: v for k, v in case.parameters.items() if k != "n" or sized},
            forecast(case, timed, sized),
        )
        for case in study.cases
    ]
    document = [
        point | entry | _remarks(entry, model) for point, entries in cases for entry in entries
    ]
    records = [record for entry in document for record in _records(entry)]
    show_theory(Report(records, _parts(study, cases), document), form, model)


def _remarks(entry: Entry, model: Model) -> Entry:
    remarks = {"caveat": model.setup.caveat} if model.setup.caveat else {}
    return remarks | ({"together": _together(entry, model.rank)} if "direction" in entry else {})


def _together(entry: Entry, rank: int) -> str:
    directions = "both directions" if rank == 2 else f"all {rank} directions"
    if windows := entry["common_windows"]:
        return f"One time shows {directions}: any t from {_windows(windows)}."
    return f"No one time shows {directions}."


def _records(entry: Entry) -> list[Entry]:
    flat = {name: value for name, value in entry.items() if name != "times"}
    flat |= {"windows": len(entry["windows"])} | ends_as_columns(entry["windows"], "t1", "t2")
    if (common := entry.get("common_windows")) is not None:
        flat |= {"common_windows": len(common)} | ends_as_columns(common, "common_t1", "common_t2")
    return [flat | row for row in entry.get("times", [{}])]


def _parts(study: Study, cases: list[tuple[Entry, list[Entry]]]) -> Iterator[Table | str]:
    labels, model = Labels(study), study.cases[0].model
    words, several = model.setup.observed.reworded, model.rank > 1
    header = ["regime", "outlier from t to t" if model.step_size is None else "outlier in steps"]
    for side in model.sides:
        header += [
            f"{side.setup.observed.prefix}t_opt",
            side.setup.observed.reworded("overlap there"),
        ]
    for point, entries in cases:
        if several:
            for start in range(0, len(entries), model.rank):
                yield _of_directions(
                    entries[start : start + model.rank], point, labels, header, model
                )
        else:
            summary = [
                (labels.of("theta", each["theta"]), *_summary(each, model)) for each in entries
            ]
            yield Table(("theta", *header), summary, labels.describe(point))
        for entry in entries:
            if rows := [_cells(row, labels) for row in entry.get("times", ())]:
                title = labels.describe(point | {"theta": entry["theta"]})
                title += f", direction {entry['direction']}" if several else ""
                names = [_heading(name, model) for name in rows[0]]
                yield Table(
                    [labels.time_noun, *names[1:]], [list(row.values()) for row in rows], title
                )
    if several:
        yield words(_MIXING)
    timed = (row for _, entries in cases for entry in entries for row in entry.get("times", ()))
    if model.setup.population and any(math.isnan(row.get("test_loss", 0)) for row in timed):
        yield _UNKNOWN_LOSSES
    yield from dict.fromkeys(
        f"{c.model.setup.no_limit}." for c in study.cases if c.model.setup.no_limit
    )


def _of_directions(
    entries: list[Entry], point: Entry, labels: Labels, header: list[str], model: Model
) -> Table:
    rows = [
        (str(each["direction"]), f"{each['strength']:.12g}", *_summary(each, model))
        for each in entries
    ]
    title = labels.describe(point | {"theta": entries[0]["theta"]})
    return Table(
        ("direction", "strength", *header), rows, title, [_together(entries[0], len(rows))]
    )


def _windows(windows: list[tuple[float, float]]) -> str:
    return ", ".join(
        " to ".join(str(time_cell(t)) for t in dict.fromkeys(ends)) for ends in windows
    )


def _heading(name: str, model: Model) -> str:
    for overlap, words in model.setup.observed.overlaps.items():
        if name.startswith(overlap):
            return name.replace(overlap, words)
    return model.setup.observed.reworded(name)


def _summary(entry: Entry, model: Model) -> tuple[Cell, ...]:
    best: list[Cell] = []
    for side in (each.setup.observed.prefix for each in model.sides):
        best += [time_cell(entry[f"{side}t_opt"]), Number(entry[f"{side}overlap_at_t_opt"], 4)]
    return entry["regime"], _windows(entry["windows"]) or "never", *best


def _cells(row: dict[str, float], labels: Labels) -> dict[str, Cell]:
    cells: dict[str, Cell] = {name: Number(value) for name, value in row.items()}
    cells["time"] = labels.of("time", row["time"])
    for uncertainty in (name for name in row if name.endswith("_uncertainty")):
        expected = uncertainty.replace("_uncertainty", "_expected")
        cells[expected] = with_uncertainty(row[expected], row[uncertainty])
        del cells[uncertainty]
    return cells
