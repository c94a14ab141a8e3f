"""The commands that need no simulation: `predict` and `phase`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import theory
from mcflow import notation
from mcflow.cli.options import (
    config_option,
    flags,
    json_option,
    model_options,
    output_option,
    reworded,
)
from mcflow.cli.output import (
    figure,
    print_json,
    print_table,
    save_figure,
    time_text,
    with_uncertainty,
)
from mcflow.execution.resources import RESOURCE_OPTIONS
from mcflow.options import brief
from mcflow.study.building import new_study
from mcflow.study.config import with_config
from theory import InputError
from theory.model import NO_EDGE
from theory.results.case import Case, describe
from theory.results.study import Study

_MOST_POINTS = 10**7
_DEFAULT_AXES = {"lambda_minus": "lin:0.01:1:199", "weight_decay": "log:1e-4:10:101"}


def _study_options(given: dict[str, Any], config: Path | None) -> dict[str, Any]:
    options = with_config(given, config, RESOURCE_OPTIONS)
    if "w" in options:
        raise InputError("the config sets w, but this command takes theta; give --theta")
    return {name: value for name, value in options.items() if name not in RESOURCE_OPTIONS}


@click.command()
@flags(
    reworded("theta", "Teacher strengths.  [default: 6]"),
    reworded("times", "Also print the edge, threshold and outlier at these times."),
    reworded("n", "With --times, also the means at this size, ± their uncertainty."),
)
@model_options
@config_option
@json_option
def predict(config: Path | None, as_json: bool, **given: Any) -> None:
    """Print the regime, the windows and the best time to stop."""
    options = _study_options(given, config)
    study, timed, sized = new_study(options), "times" in options, "n" in options
    _require_few(len(study.cases) * len(study.grid) * (len(study.times) if timed else 100))
    reports = [_report(case, study, timed, sized) for case in study.cases]
    if as_json:
        print_json([parameters | entry for parameters, entries in reports for entry in entries])
        return
    for case, (parameters, entries) in zip(study.cases, reports, strict=True):
        click.echo(describe(parameters))
        header = ("theta", "regime", "outlier from t to t", "t_opt", "overlap there")
        print_table(header, [_summary(entry) for entry in entries])
        if case.model.edgeless(np.inf):
            click.echo(f"{NO_EDGE}.")
        for entry in entries if timed else ():
            click.echo(f"\ntheta = {entry['theta']:g}")
            rows = [_cells(row) for row in entry["times"]]
            print_table(list(rows[0]), [list(row.values()) for row in rows])
        click.echo()


def _report(
    case: Case, study: Study, timed: bool, sized: bool
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    model, times, entries = case.model, case.times, []
    if timed:
        bulk = {"time": times, "edge": model.edge(times), "theta_c": model.theta_c(times)}
    for theta, t_opt, best in zip(study.grid, *model.best_stop(study.grid), strict=True):
        entry = {"theta": theta, "regime": model.regime(theta), "windows": model.windows(theta)}
        entry |= {"t_opt": float(t_opt), "overlap_at_t_opt": float(best)}
        if timed:
            table = bulk | {"outlier": model.outlier(theta, times)}
            table |= {"overlap": model.overlap(theta, times)}
            if sized and not model.singular:
                found = model.realized_prediction(theta, times, case.n)
                table |= {"top_expected": found.top, "overlap_expected": found.overlap}
                table["top_uncertainty"] = found.top_uncertainty
                table["overlap_uncertainty"] = found.overlap_uncertainty
            rows = np.transpose(list(table.values())).tolist()
            entry["times"] = [dict(zip(table, row, strict=True)) for row in rows]
        entries.append(entry)
    return {k: value for k, value in case.parameters.items() if k != "n" or sized}, entries


def _cells(row: dict[str, float]) -> dict[str, str]:
    cells = {name: figure(value) for name, value in row.items()}
    for name in ("top", "overlap"):
        expected, uncertainty = f"{name}_expected", f"{name}_uncertainty"
        if cells.pop(uncertainty, None):
            cells[expected] = with_uncertainty(row[expected], row[uncertainty])
    return cells


def _summary(entry: dict[str, Any]) -> tuple[str, ...]:
    windows = ", ".join(
        " to ".join(map(time_text, dict.fromkeys(ends))) for ends in entry["windows"]
    )
    numbers = time_text(entry["t_opt"]), figure(entry["overlap_at_t_opt"], 4)
    return figure(entry["theta"]), entry["regime"], windows or "never", *numbers


@click.command()
@click.option(
    "--against",
    type=click.Choice(["lambda-minus", "weight-decay", "time"]),
    default="lambda-minus",
    show_default=True,
    help="The other axis. Give its values with --lambda-minus, --weight-decay or --times.",
)
@flags(
    reworded("theta", "Teacher strengths.  [default: lin:0:12:121]"),
    reworded("times", "For --against time.  [default: 200 that span the spectrum]"),
)
@click.option(
    "--width", default=0.01, show_default=True, help="The relative width that ends the wedge."
)
@model_options
@config_option
@output_option
@json_option
def phase(
    against: str,
    width: float,
    config: Path | None,
    output: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Draw a phase diagram. It goes to phase.png, and its boundaries are printed."""
    import matplotlib
    from matplotlib.figure import Figure

    from theory import plots

    options = {"theta": "lin:0:12:121"} | _study_options(given, config) | {"n": None}
    parameter = against.replace("-", "_")
    axis = None if against == "time" else options.pop(parameter, _DEFAULT_AXES[parameter])
    study = new_study(options)
    if len(study.cases) > 1:
        raise InputError(f"a diagram against {against} takes one value of each other parameter")
    model, diagram = study.cases[0].model, None
    with matplotlib.rc_context(plots.STYLE):
        picture = Figure(figsize=(4.5, 3.3))
        if axis is None:
            times = np.array(study.times)
            if "times" not in options:
                times = np.geomspace(times[0], times[-1], 200)
                times = np.unique(times.round()) if model.step_size else times
            _require_few(len(study.grid) * len(times))
            plane = theory.time_diagram(model, study.grid, times)
            plots.plot_time_diagram(plane, picture.subplots())
            table = {"time": plane.times, "theta_c": plane.theta_c}
            extras: dict[str, Any] = {"theta": study.grid, "t_opt": plane.t_opt.tolist()}
        else:
            values = _axis_values(parameter, axis)
            _require_few(max(len(study.grid), 1000) * values.size)
            diagram = theory.phase_diagram(model, study.grid, **{parameter: values})
            plots.plot_phase_diagram(diagram, picture.subplots())
            table = {parameter: values, "onset": diagram.onset, "final": diagram.final}
            table["wedge_width"] = diagram.wedge_width
            extras = {"reentrant": diagram.reentrant}
            if parameter == "lambda_minus":
                critical = theory.critical_lambda_minus(model, width)
                extras |= {"width": width, "critical_lambda_minus": critical}
            else:
                extras["best"] = _decay_against_stopping(
                    model, plots.simulation.spaced(study.grid, 7)
                )
        if output or not as_json:
            save_figure(picture, output or Path("phase.png"))
    if as_json:
        print_json({name: column.tolist() for name, column in table.items()} | extras)
        return
    rows = np.transpose(list(table.values()))
    shown = plots.simulation.spaced(np.arange(len(rows)), 21).astype(int)
    print_table(list(table), [[figure(value) for value in row] for row in rows[shown]])
    if diagram:
        click.echo("\nWeak below theta = onset; the outlier stays for ever above theta = final.")
    if best := extras.get("best"):
        click.echo("\nThe best decay at t = inf, beside the best stop with no decay:")
        print_table(list(best[0]), [[figure(value, 4) for value in row.values()] for row in best])
    if np.isfinite(critical := extras.get("critical_lambda_minus", np.nan)):
        click.echo(
            f"The wedge between is thinner than {width:g} above lambda_minus = {critical:.5g}."
        )


def _axis_values(name: str, given: Any) -> np.ndarray:
    try:
        return np.array(notation.grid(given))
    except ValueError as error:
        raise InputError(f"{name} is {brief(given)}: {error}") from None


def _decay_against_stopping(model: theory.Model, thetas: np.ndarray) -> list[dict[str, float]]:
    names = ("theta", "weight_decay", "overlap", "t_opt", "overlap_at_t_opt")
    stops = np.transpose(model.best_stop(thetas)).tolist()
    return [
        dict(zip(names, (theta, *theory.best_weight_decay(model, theta), *stop), strict=True))
        for theta, stop in zip(thetas.tolist(), stops, strict=True)
    ]


def _require_few(points: int) -> None:
    if points > _MOST_POINTS:
        raise InputError(
            f"these grids take {points} points, but at most {_MOST_POINTS} are allowed"
        )
