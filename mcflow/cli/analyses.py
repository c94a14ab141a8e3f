"""The commands that analyse a store over sizes or over realizations."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import theory
from mcflow.cli.options import json_option, output_option, store_argument
from mcflow.cli.output import (
    beside,
    figure,
    grouped,
    print_json,
    print_table,
    save_figure,
    with_error,
)
from mcflow.cli.results import selected, selection_options
from theory.results.case import describe
from theory.results.study import SWEEPABLE

_MOST_PANELS = 12


@click.command()
@store_argument
@selection_options
@output_option
@json_option
def scaling(store: Path, output: Path | None, as_json: bool, **selection: str | None) -> None:
    """Fit exponents and limits to a sweep over n. Also draws its collapse onto the edge law.

    The top eigenvalue's shift and fluctuation, and the overlap, fall as N^-exponent.
    """
    import matplotlib

    from theory.plots import STYLE, collapse_figure

    dataset = selected(store, selection)
    table = theory.scaling(dataset).to_dataframe().reset_index()
    if output or not as_json:
        with matplotlib.rc_context(STYLE):
            save_figure(
                collapse_figure(theory.collapse(dataset)), output or beside(store, "-collapse")
            )
    if as_json:
        print_json(table.to_dict("records"))
        return
    grid = "w" if "w" in table else "theta"
    names = ("shift_exponent", "fluctuation_exponent", "overlap_exponent", "limit")
    for parameters, rows in grouped(table, [*SWEEPABLE, "time"]):
        records = rows.to_dict("records")
        click.echo(describe(parameters))
        print_table(
            [grid, *(word for name in names for word in (name.replace("_", " "), "theory"))],
            [
                [figure(row[grid]), *(cell for name in names for cell in _estimate(row, name))]
                for row in records
            ],
        )
        found, predicted = _estimate(records[0], "theta_c")
        if found == "-":
            found = "not resolved; it takes a grid like --w lin:-2:2:5"
        click.echo(f"theta_c from the data: {found}. Theory: {predicted}\n")


def _estimate(row: dict[str, float], name: str) -> tuple[str, str]:
    digits = 3 if name.endswith("exponent") else 7
    return with_error(row[name], row[f"{name}_error"]), figure(row[f"{name}_theory"], digits)


@click.command()
@store_argument
@click.option("--level", default=0.99, show_default=True, help="The quantile that detects.")
@selection_options
@output_option
@json_option
def trajectories(
    store: Path, level: float, output: Path | None, as_json: bool, **selection: str | None
) -> None:
    """Show each realization's window and best time.

    The outlier appears at t1, stands best at t_opt and vanishes at t2. It counts once it is beyond
    the Tracy-Widom quantile at --level, so t1 is later and t2 earlier than at N = inf.
    """
    import matplotlib
    from matplotlib.figure import Figure

    from theory.plots import STYLE, plot_passages
    from theory.results.selection import some_cases

    dataset = selected(store, selection)
    passages = theory.trajectories(dataset, level)
    table = passages.to_dataframe().reset_index()
    table = table[table["done"]]
    groups = grouped(table, [*SWEEPABLE, "theta"])
    if output or not as_json:
        with matplotlib.rc_context(STYLE):
            shown = groups[:_MOST_PANELS]
            picture = Figure(figsize=(4.5, 1.9 * len(shown) + 0.3))
            for (point, _), (ax,) in zip(
                shown, picture.subplots(len(shown), squeeze=False), strict=True
            ):
                own = {name: value for name, value in point.items() if name in passages.dims}
                plot_passages(passages.sel(own), ax).set_title(describe(own))
            picture.legend(*ax.get_legend_handles_labels(), loc="outside right center")
            save_figure(picture, output or beside(store, "-trajectories"))
    if as_json:
        print_json(table.to_dict("records"))
        return
    models = {describe(case.parameters): case.model for case in some_cases(dataset)}
    for point, rows in groups:
        theta = point.pop("theta")
        _print_passages(
            f"{describe(point)}, theta = {theta:g}", rows, models[describe(point)], theta
        )


def _print_passages(title: str, rows: Any, model: theory.Model, theta: float) -> None:
    seen, best = rows[rows["detected"]], float(model.t_opt(theta))
    click.echo(f"{title}: an outlier in {len(seen)} of {len(rows)} realizations")
    if len(seen):
        window = next((w for w in model.windows(theta) if w[0] <= best <= w[1]), (np.nan, np.nan))
        lines = []
        for name, predicted in (("t1", window[0]), ("t_opt", best), ("t2", window[1])):
            times = seen[name].dropna()
            quantiles = times.quantile([0.1, 0.5, 0.9], interpolation="nearest")
            lines.append([name, str(len(times)), *(figure(t, 4) for t in (*quantiles, predicted))])
        print_table(("", "resolved", "10%", "median", "90%", "N = inf"), lines)
    for end, words in (("t1", "open"), ("t2", "close")):
        if missing := int(seen[end].isna().sum()):
            click.echo(f"The time grid does not {words} the window in {missing} of them.")
    click.echo()
