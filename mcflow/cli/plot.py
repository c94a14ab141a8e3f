"""`mcflow plot`."""

from pathlib import Path
from typing import Any

import click

import theory
from mcflow.cli.options import output_option, selection_options, store_argument
from mcflow.cli.output import beside, draw
from mcflow.options import parse_options
from mcflow.selection import select
from mcflow.study.table import STUDY_OPTIONS
from theory import InputError
from theory.results.addresses import Address
from theory.results.case import compact_name

MOST_PICTURES = 24


@click.command()
@store_argument
@output_option
@click.option("--times", metavar="GRID", help="Histograms at the stored times nearest these.")
@click.option("--evolution", is_flag=True, help="Draw the whole spectrum against time instead.")
@selection_options(but="times")
def plot(
    store: Address, output: Path | None, times: str | None, evolution: bool, **given: str | None
) -> None:
    """Draw the results in STORE beside any theory. One picture a case, next to the store."""
    if evolution and times:
        raise InputError("--evolution shows every stored time, so leave --times out")
    shown = parse_options(STUDY_OPTIONS, {"times": times}).get("times")
    if shown and len(shown) > 8:
        raise InputError(f"times has {len(shown)} values, but a picture has room for 8")
    dataset = select(store, given).dataset
    cases = _cases_to_plot(dataset)
    path = output or beside(store, "-evolution" * evolution)
    for case in cases:
        sweeps = {name: value for name, value in case.parameters.items() if name in dataset.dims}
        target = path.with_stem(f"{path.stem}-{compact_name(sweeps)}") if len(cases) > 1 else path
        if evolution:
            draw(target, theory.plots.evolution_figure, case)
        else:
            draw(target, theory.plots.summary_figure, case, shown)


def _cases_to_plot(dataset: Any) -> list[Any]:
    """Returns the cases that `plot` draws. Raises InputError if there are too many."""
    from theory.results.selection import resolved_cases

    cases = resolved_cases(dataset)
    if len(cases) > MOST_PICTURES:
        raise InputError(
            f"{len(cases)} cases have results; pick up to {MOST_PICTURES} with options like --n"
        )
    return cases
