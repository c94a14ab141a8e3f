"""`mcflow predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from mcflow.cli.options import (
    config_option,
    flags,
    format_options,
    model_options,
    reworded,
    theory_options,
)
from mcflow.cli.output import ends_as_columns, show
from mcflow.planes import require_few
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, time_cell, with_uncertainty
from mcflow.selection import Labels
from mcflow.study.building import new_study
from theory.analysis.forecast import forecast
from theory.model import NO_EDGE
from theory.results.study import Study

Entry = dict[str, Any]

_HEADER = ("theta", "regime", "outlier from t to t", "t_opt", "overlap there")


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
    """Print the regime, the windows and the best time to stop."""
    options = theory_options(given, config)
    study, timed, sized = new_study(options), "times" in options, "n" in options
    require_few(len(study.cases) * len(study.grid) * (len(study.times) if timed else 100))
    cases = [
        (
            {k: v for k, v in case.parameters.items() if k != "n" or sized},
            forecast(case, timed, sized),
        )
        for case in study.cases
    ]
    document = [point | entry for point, entries in cases for entry in entries]
    records = [record for entry in document for record in _records(entry)]
    show(Report(records, _parts(study, cases), document), form)


def _records(entry: Entry) -> list[Entry]:
    flat = {name: value for name, value in entry.items() if name != "times"}
    flat |= {"windows": len(entry["windows"])} | ends_as_columns(entry["windows"], "t1", "t2")
    return [flat | row for row in entry.get("times", [{}])]


def _parts(study: Study, cases: list[tuple[Entry, list[Entry]]]) -> Iterator[Table | str]:
    labels = Labels(study)
    for point, entries in cases:
        yield Table(_HEADER, [_summary(entry, labels) for entry in entries], labels.describe(point))
        for entry in entries:
            if rows := [_cells(row, labels) for row in entry.get("times", ())]:
                title = labels.describe(point | {"theta": entry["theta"]})
                yield Table(list(rows[0]), [list(row.values()) for row in rows], title)
    if any(case.model.edgeless(np.inf) for case in study.cases):
        yield f"{NO_EDGE}."


def _summary(entry: Entry, labels: Labels) -> tuple[Cell, ...]:
    windows = ", ".join(
        " to ".join(str(time_cell(t)) for t in dict.fromkeys(ends)) for ends in entry["windows"]
    )
    best = time_cell(entry["t_opt"]), Number(entry["overlap_at_t_opt"], 4)
    return labels.of("theta", entry["theta"]), entry["regime"], windows or "never", *best


def _cells(row: dict[str, float], labels: Labels) -> dict[str, Cell]:
    cells: dict[str, Cell] = {name: Number(value) for name, value in row.items()}
    cells["time"] = labels.of("time", row["time"])
    for name in ("top", "overlap"):
        expected, uncertainty = f"{name}_expected", f"{name}_uncertainty"
        if cells.pop(uncertainty, None):
            cells[expected] = with_uncertainty(row[expected], row[uncertainty])
    return cells
