"""`mcflow phase`."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import theory
from mcflow.cli.hints import show_theory
from mcflow.cli.options import (
    config_option,
    flags,
    format_options,
    model_options,
    output_option,
    reworded,
    theory_options,
)
from mcflow.cli.output import beside, draw, ends_as_columns, wants_picture
from mcflow.planes import DEFAULT_THETA, Plane, scalar_plane, time_plane
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, time_cell, with_error, with_uncertainty
from mcflow.reports.records import records_in
from mcflow.selection import COORDINATES, select
from theory import InputError
from theory.analysis.forecast import decay_against_stopping, records
from theory.errors import Floats
from theory.phases import PhaseDiagram, TimeDiagram
from theory.results.addresses import Address, store_address
from theory.setup.parameters import SCALARS

_MOST_ROWS = 21
_BOUNDARIES = {
    "onset": "The theta above which there is an outlier at some time",
    "final": "The theta above which it is still there at the last time",
}
_FAIR = (
    "The fair comparison is with the stop from zero weights. Weight decay erases the initial\n"
    "weights, while an early stop keeps some of them as noise. That is what the last column loses."
)


@click.command()
@click.argument("store", type=store_address, required=False)
@click.option(
    "--against",
    type=click.Choice(
        [*(name.replace("_", "-") for name, row in SCALARS.items() if row.axis), "time"]
    ),
    default="lambda-minus",
    metavar="NAME",
    show_default=True,
    help="The other axis: time, or an option below that takes a LIST, which then gives its values.",
)
@flags(
    reworded("n", "With STORE, only these stored sizes."),
    reworded("theta", f"Teacher strengths.  [default: {DEFAULT_THETA}]"),
    reworded("times", "For --against time.  [default: 200 that span the spectrum]"),
)
@click.option(
    "--width", default=0.01, show_default=True, help="The relative width that ends the wedge."
)
@click.option(
    "--level", default=0.99, show_default=True, help="With STORE, the quantile that detects."
)
@model_options
@config_option
@output_option
@format_options
def phase(
    store: Address | None,
    against: str,
    width: float,
    level: float,
    config: Path | None,
    output: Path | None,
    form: str,
    **given: Any,
) -> None:
    """Draw a phase diagram, and print its boundaries.

    With no STORE it is the theory's, and goes to phase.png. A STORE with a grid of theta and one
    swept scalar gives the simulated diagram, over the theory's at N = inf and at its own N. The
    scalars' options then select stored values.
    """
    if store is not None:
        return _of_store(store, level, output, form, given | {"config": config})
    if given["n"] is not None:
        raise InputError("the theory's diagram is at N = inf; for one at a size, give a store")
    options, name = theory_options(given, config), against.replace("-", "_")
    diagram: Any
    plot: Any
    plane = time_plane(options) if name == "time" else scalar_plane(options, name)
    plane.model.setup.require_one_direction("a phase diagram")
    if name == "time":
        diagram, plot = theory.time_diagram(*plane), theory.plots.plot_time_diagram
        report = _time_report(diagram)
    else:
        plot = theory.plots.plot_phase_diagram
        diagram = theory.phase_diagram(plane.model, plane.theta, **{name: plane.values})
        report = _scalar_report(diagram, plane, width)
    if wants_picture(output, form):
        draw(output or Path("phase.png"), _figure, plot, diagram)
    show_theory(report, form, plane.model)


def _of_store(
    store: Address, level: float, output: Path | None, form: str, given: dict[str, Any]
) -> None:
    from theory.analysis.simulated_phases import swept_scalar
    from theory.results.selection import some_cases

    for name in (name for name, value in given.items() if value and name not in COORDINATES):
        raise InputError(f"a store has its own model, so leave out --{name.replace('_', '-')}")
    selection = select(store, {name: given.get(name) for name in COORDINATES})
    found, labels = theory.simulated_phases(selection.dataset, level), selection.labels
    rows, swept = list(records_in(found.drop_dims("theta"))), [*selection.study.sweeps] or ["n"]
    parts: list[Table | str] = []
    for name, title in _BOUNDARIES.items():
        cells = [[*(labels.of(k, row[k]) for k in swept), *_boundary(row, name)] for row in rows]
        parts.append(
            Table([*swept, "simulated", "this N", "N = inf"], cells, title, keys=len(swept))
        )
    parts.append(
        f"At a boundary, half of the draws have an outlier that is detected at level {level:g}."
    )
    remarks = []
    if np.isfinite(last := float(selection.dataset["time"].max())):
        remarks.append(f"The last stored time is {last:g}. Add inf to see which outliers last.")
    if wants_picture(output, form):
        if swept_scalar(found):
            from theory.plots.diagrams import draw_simulated_phases

            model = some_cases(selection.dataset)[0].model
            plot = partial(draw_simulated_phases, model=model)
            draw(output or beside(store, "-phases"), _figure, plot, found)
        else:
            remarks.append("A picture takes one n, and several values of one other scalar.")
    show_theory(Report(records_in(found), parts), form, selection.model, remarks)


def _boundary(row: Any, name: str) -> list[Cell]:
    expected = with_uncertainty(row[f"{name}_expected"], row[f"{name}_uncertainty"])
    return [with_error(row[name], row[f"{name}_error"]), expected, Number(row[f"{name}_limit"], 4)]


def _figure(plot: Any, diagram: Any) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5, 3.3))
    plot(diagram, ax=figure.subplots())
    return figure


def _time_report(diagram: TimeDiagram) -> Report:
    columns = {"time": diagram.times, "theta_c": diagram.theta_c}
    document = _lists(columns | {"theta": diagram.theta, "t_opt": diagram.t_opt})
    if diagram.right_t_opt is not None:
        document["right_t_opt"] = diagram.right_t_opt.tolist()
    return Report(
        records(columns),
        [_table({diagram.time_noun: diagram.times, "theta_c": diagram.theta_c})],
        document,
    )


def _scalar_report(diagram: PhaseDiagram, plane: Plane, width: float) -> Report:
    columns = {diagram.parameter: diagram.values, "onset": diagram.onset, "final": diagram.final}
    columns["wedge_width"] = diagram.wedge_width
    document = _lists(columns) | {"reentrant": diagram.reentrant}
    rows = [
        row | ends_as_columns(ranges, "reentrant_from", "reentrant_to")
        for row, ranges in zip(records(columns), diagram.reentrant, strict=True)
    ]
    parts: list[Table | str] = [
        _table(columns),
        "Weak below theta = onset; the outlier stays for ever above theta = final.",
    ]
    if diagram.parameter == "lambda_minus":
        critical = theory.critical_lambda_minus(plane.model, width=width)
        document |= {"width": width, "critical_lambda_minus": critical}
        if np.isfinite(critical):
            parts.append(
                f"The wedge between is thinner than {width:g} above lambda_minus = {critical:.5g}."
            )
    if diagram.parameter == "weight_decay":
        thetas = np.sort(plane.theta)[_few(plane.theta.size, 7)]
        document["best"] = best = decay_against_stopping(plane.model, thetas)
        parts += _decay_parts(best, plane.model)
    return Report(rows, parts, document)


def _decay_parts(best: list[dict[str, float]], model: theory.Model) -> list[Table | str]:
    overlap = model.setup.observed.overlap_noun
    header = ["theta", "weight_decay", overlap, "t_opt from zero", overlap]
    if model.init_scale:
        header += [f"t_opt from init_scale {model.init_scale:g}", overlap]
    cells = [[Number(value, 4) for value in row.values()][: len(header)] for row in best]
    title = "The best decay at t = inf, beside the best stop with no decay:"
    return [Table(header, cells, title), *([_FAIR] if model.init_scale else [])]


def _lists(columns: dict[str, Floats]) -> dict[str, Any]:
    return {name: column.tolist() for name, column in columns.items()}


def _table(columns: dict[str, Floats]) -> Table:
    rows = np.transpose(list(columns.values()))
    shown = rows[_few(len(rows), _MOST_ROWS)].tolist()
    return Table(list(columns), [[time_cell(x), *map(Number, rest)] for x, *rest in shown])


def _few(size: int, most: int) -> Any:
    return np.unique(np.linspace(0, size - 1, most).round().astype(int))
