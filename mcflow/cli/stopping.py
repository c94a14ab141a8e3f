"""`mcflow stopping`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

import theory
from mcflow.cli.hints import run_line, show_theory
from mcflow.cli.options import format_options, output_option, selection_options, store_argument
from mcflow.cli.output import beside, draw, wants_picture
from mcflow.cli.time_grid import bracket_text, grid_end_remarks
from mcflow.reports import Report, Table
from mcflow.reports.cells import Cell, Number, with_error
from mcflow.reports.records import records_of
from mcflow.reports.report import Record
from mcflow.selection import Labels, Selection, select
from theory.results.addresses import Address
from theory.results.variables import MEASURES

if TYPE_CHECKING:
    from theory.analysis.stopping import Summary
    from theory.results.selection import CaseResults

_HEADER = ("rule", "median time", "grid allows", "overlap", "loss against the oracle")
_ALLOWS = (
    "grid allows: the stored times on either side. A finer grid can move the stop between them."
)


@click.command()
@store_argument
@selection_options()
@output_option
@format_options
def stopping(store: Address, output: Path | None, form: str, **given: str | None) -> None:
    """Show when each rule stops, and the overlap that it loses.

    oracle stops at the largest overlap, which takes the teacher. blind stops at the largest
    estimated overlap, gap at the largest ratio of the top eigenvalue to the bulk's edge, spacing at
    the largest ratio of the top gap to the next spacings, test_loss at the least test loss, and end
    at the last time. Run with --measure losses,blind and a --keep of 8 or more for all six.
    For singular values, a second table has the right overlap and its own oracle.
    """
    from theory.analysis.stopping import cases_to_stop

    selection = select(store, given)
    cases = cases_to_stop(selection.dataset)
    if wants_picture(output, form):
        draw(output or beside(store, "-stopping"), theory.plots.stopping_figure, selection.dataset)
    report = Report(_records(cases, selection), _parts(cases, selection))
    show_theory(report, form, cases[0].model if cases[0].has_theory else None)
    _say_what_is_missing(store, selection, cases[0])


def _records(cases: list["CaseResults"], selection: Selection) -> Iterator[Record]:
    """Yields the rows of `theory.stopping`, without ever holding them all."""
    from theory.analysis.stopping import RULES, stops, summary
    from theory.results.selection import prefixed

    numbers = selection.dataset["realization"].to_numpy()[:, None]
    for case in cases:
        swept = {k: v for k, v in case.parameters.items() if k in selection.origin.sweeps}
        sides = case.followed
        means = [prefixed(prefix, summary(side).means) for prefix, side in sides.items()]
        thetas = case.grid.to_numpy()
        for k, rule in enumerate(RULES):
            rest = case.parameters | {name: v[k] for own in means for name, v in own.items()}
            for found in zip(*(stops(side, [rule]) for side in sides.values()), strict=True):
                point = {"rule": rule, "realization": numbers[found[0][0]], "theta": thetas}
                for prefix, (_, columns) in zip(sides, found, strict=True):
                    point |= prefixed(prefix, columns)
                yield from records_of(swept | point | rest)


def _parts(cases: list["CaseResults"], selection: Selection) -> Iterator[Table | str]:
    from theory.analysis.stopping import RULES, summary

    labels = selection.labels
    for case in (side for own in cases for side in own.followed.values()):
        found, words = summary(case), case.observed.reworded
        names = _HEADER if case.sides else _HEADER[:3]
        header = [words(name).replace("time", labels.time_noun) for name in names]
        for j, theta in enumerate(case.grid.to_numpy().tolist()):
            cells = [
                [rule, *_cells(found, (k, j), labels)][: len(header)]
                for k, rule in enumerate(RULES)
            ]
            title = (
                f"{labels.describe(case.parameters | {'theta': theta})}; {case.count} "
                f"realization{'s' * (case.count != 1)}"
            )
            counts = records_of({name: own[:, j] for name, own in found.counts.items()})
            remarks = _remarks(dict(zip(RULES, counts, strict=True)), case.count)
            yield Table(header, cells, title, ["\n".join(remarks)])
    yield _ALLOWS


def _cells(found: "Summary", at: tuple[int, int], labels: Labels) -> Iterator[Cell]:
    time = float(found.time[at])
    yield Number(time) if math.isnan(time) else labels.of("time", time)
    yield bracket_text(float(found.around.low[at]), float(found.around.high[at]))
    for name in ("mean_overlap", "loss"):
        yield with_error(found.means[name][at], found.means[f"{name}_error"][at])


def _remarks(counts: dict[str, Record], total: int) -> Iterator[str]:
    for rule, own in counts.items():
        if own["unseen"]:
            yield f"{rule} sees nothing in {own['unseen']} of {total}, which count as overlap 0."
    for rule, own in counts.items():
        yield from grid_end_remarks(own, total, f"The stop of {rule}")


def _say_what_is_missing(store: Address, selection: Selection, case: "CaseResults") -> None:
    """If a stopping rule needs a measure that is not stored, prints the command that adds it."""
    from theory.analysis.stopping import RULES
    from theory.results.dataset import GIVEN

    if GIVEN in selection.everything.attrs or not case.has_theory:
        return
    measures = {variable.name: name for name, own in MEASURES.items() for variable in own}
    missing = {
        name: measures[rule.reads]
        for name, rule in RULES.items()
        if rule.reads in measures.keys() - selection.everything.keys()
        and (case.has_exact_theory or not rule.needs_theory)
    }
    if missing:
        wanted = [name for name in MEASURES if name in missing.values()]
        click.echo(f"No measure is stored for {' and '.join(missing)}. To add it:", err=True)
        click.echo(f"  {run_line(store, selection.study.options, wanted)}", err=True)
