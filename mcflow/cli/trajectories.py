"""`mcflow trajectories`."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

import theory
from mcflow.cli.hints import show_theory
from mcflow.cli.options import format_options, output_option, selection_options, store_argument
from mcflow.cli.output import beside, draw, wants_picture
from mcflow.cli.time_grid import bracket_text, grid_end_remarks
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, time_cell
from mcflow.reports.records import records_in
from mcflow.selection import Selection, select
from theory.analysis.time_grid import GRID_ENDS
from theory.results.addresses import Address
from theory.results.study import SWEEPABLE

if TYPE_CHECKING:
    from theory.results.selection import CaseResults

Columns = dict[str, np.ndarray]  # arrays over the realizations of one case and θ

_HEADER = ("", "resolved", "10%", "median", "90%", "grid shift")
_SHIFT = "grid shift: the median change of that time when every second stored time is left out."


@click.command()
@store_argument
@click.option(
    "--level", default=0.99, show_default=True, help="The chance that noise alone has no window."
)
@click.option(
    "--rule",
    type=click.Choice(["edge", "spacing", "overlap"]),
    help="How an outlier is detected.  [default: the first that the results allow]",
)
@selection_options()
@output_option
@format_options
def trajectories(
    store: Address,
    level: float,
    rule: str | None,
    output: Path | None,
    form: str,
    **given: str | None,
) -> None:
    """Show each realization's window and best time.

    The outlier appears at t1, has its best overlap at t_opt and vanishes at t2. It counts once it
    passes the threshold of --rule at --level, so t1 is later and t2 earlier than at N = inf. Since
    many times are tested, a window must also pass a stricter threshold at least once.

    The rule "edge" needs a theory, "spacing" needs the top 8 values, and "overlap" needs a teacher.
    A quantile over the realizations that lies beyond the stored times is printed like > 60.
    """
    from theory.results.selection import some_cases

    selection = select(store, given)
    passages = theory.trajectories(selection.dataset, level, rule)
    cases = some_cases(selection.dataset)
    if wants_picture(output, form):
        draw(output or beside(store, "-trajectories"), theory.plots.passages_figure, passages)
    report = Report(records_in(passages, keep="done"), _parts(passages, cases, selection))
    show_theory(report, form, cases[0].model if cases[0].has_prediction else None)


def _parts(
    passages: Any, cases: list["CaseResults"], selection: Selection
) -> Iterator[Table | str]:
    from theory.analysis.detectors import DETECTORS

    rule, by_values = passages["rule"].item(), {(*c.parameters.values(),): c for c in cases}
    header = (*_HEADER, "N = inf") if cases[0].has_prediction else _HEADER
    passages = passages.transpose(..., "realization")
    columns = {name: column.to_numpy() for name, column in passages.items()}
    # `axes` follows the order of the arrays' dimensions. Parameters not swept have a single value.
    axes = {k: np.atleast_1d(passages[k]).tolist() for k in (*SWEEPABLE, "theta") if k in passages}
    places = np.ndindex(columns["done"].shape[:-1])
    for place, values in zip(places, product(*axes.values()), strict=True):
        if total := int(columns["done"][place].sum()):
            point = dict(zip(axes, values, strict=True))
            detected = columns["detected"][place]
            seen = {name: column[place][detected] for name, column in columns.items()}
            count = int(detected.sum())
            title = (
                f"{selection.labels.describe(point)}: an outlier in {count} of {total} realizations"
                f" by the {rule} rule"
            )
            cells = _rows(seen, _limits(by_values[values[:-1]], point["theta"])) if count else []
            yield Table(header, [*cells], title, ["\n".join(_remarks(seen, count))])
    yield _SHIFT
    yield DETECTORS[rule].remark
    if cases[0].followed[""].observed.prefix:
        yield "t_opt is that of the right overlap, since there is no left one."


def _limits(case: "CaseResults", theta: float) -> dict[str, float]:
    """Returns the theory's t1, t_opt and t2 at N = ∞ by name, or {} if there is no theory."""
    from theory.analysis.spreads import limits

    if not case.has_prediction:
        return {}
    found = limits(case.model, theta)
    return found | {"t_opt": found[f"{case.followed[''].observed.prefix}t_opt"]}


def _rows(seen: Columns, in_limit: dict[str, float]) -> Iterator[list[Cell]]:
    from theory.analysis.spreads import LEVELS, window_times

    for name, times in window_times(seen):
        quantiles = _cells(np.transpose(times.quantiles(LEVELS)).tolist())
        resolved, shifts = np.count_nonzero(~np.isnan(times.value)), seen[f"{name}_grid_shift"]
        shift = "-" if np.isnan(shifts).all() else f"{np.nanmedian(shifts):.1%}"
        limit = [time_cell(in_limit[name], 4)] if in_limit else []
        yield [name, str(resolved), *quantiles, shift, *limit]


def _cells(quantiles: list[list[float]]) -> Iterator[Cell]:
    for value, below, above in quantiles:
        if not np.isnan(value):
            yield time_cell(value, 4)
        else:
            yield f"> {time_cell(above, 4)}" if np.isnan(below) else f"< {time_cell(below, 4)}"


def _remarks(seen: Columns, count: int) -> Iterator[str]:
    for end, verb in (("t1", "open"), ("t2", "close")):
        if missing := np.isnan(seen[end]).sum():
            yield f"The time grid does not {verb} the window in {missing} of them."
    if "t_opt" not in seen:
        return
    at_ends = {name: int(seen[name].sum()) for name in GRID_ENDS}
    if any(at_ends.values()):
        yield from grid_end_remarks(at_ends, count, "The largest overlap")
        yield "To see those, widen --times."
    if count:
        # As in the table, medians are not interpolated, so the range's ends are stored times.
        ends = (seen[f"t_opt_{side}"] for side in ("low", "high"))
        text = bracket_text(*(float(np.quantile(end, 0.5, method="nearest")) for end in ends))
        yield f"The median t_opt lies in the range {text}."
