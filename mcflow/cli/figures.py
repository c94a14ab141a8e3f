"""The command that draws the paper's figures."""

from pathlib import Path
from typing import Any

import click

from mcflow import notation
from mcflow.cli.options import flags
from mcflow.options import Option, parse_options, table, within
from mcflow.study.table import MAX_N, STUDY_OPTIONS
from theory.results.addresses import store_path

_OPTIONS = table(
    Option("n", within(notation.whole, 4, MAX_N), "INTEGER", "Matrix size N.", 500),
    Option("realizations", within(notation.whole, 1, MAX_N), "COUNT", "For each model.", 20),
    Option("seed", STUDY_OPTIONS["seed"].parse, "INTEGER", "Of the simulations.", 1),
)


@click.command()
@click.argument("folder", type=store_path, default="figures")
@flags(*_OPTIONS.values())
@click.option("--workers", metavar="COUNT", help="Local threads.  [default: all cores]")
def figures(folder: Path, workers: Any, **given: str | None) -> None:
    """Draw the paper's figures as PNG and PDF, in FOLDER (default: figures).

    The simulations stay in FOLDER/stores, so a second run is quick. It replaces the figures.
    """
    from mcflow.api import simulate
    from theory.plots import paper
    from theory.results.case import compact_name

    options = {name: row.default for name, row in _OPTIONS.items()} | parse_options(_OPTIONS, given)
    paper.require_room(folder)
    runs = {}
    for name, (model, own) in paper.STUDIES.items():
        store = folder / "stores" / f"{name},{compact_name(options)}.zarr"
        job: dict[str, Any] = {"times": paper.TIMES} | own | options
        runs[name] = simulate(model, store=store, workers=workers, **job)
    for paths in paper.save_figures(runs, folder):
        click.echo(f"Wrote {' and '.join(map(str, paths))}", err=True)
