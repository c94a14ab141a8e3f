"""`mcflow run`."""

from pathlib import Path
from typing import Any

import click

from mcflow.cli.options import config_option, model_options, store_argument, text_options
from mcflow.cli.output import command_line
from mcflow.config import with_config
from mcflow.resources import Resources
from mcflow.study import Study


@click.command()
@store_argument
@text_options(
    ("--n", "LIST", "Matrix size N.  [default: 500]"),
    ("--theta", "GRID", "Teacher strengths, which share each realization's noise.  [default: 6]"),
    ("--times", "GRID", "Times; 0 and inf are valid.  [default: 50 that span the spectrum]"),
    ("--realizations", "COUNT", "For each case.  [default: 20]"),
    ("--seed", "INTEGER", "Always stored.  [default: fresh entropy]"),
    ("--method", "NAME", "dense.  [default: dense]"),
    ("--keep", "COUNT", "How many leading eigenpairs to store, or all.  [default: all]"),
)
@model_options
@text_options(
    ("--workers", "COUNT", "Local threads.  [default: the cores this process may use]"),
    ("--memory", "SIZE", "Budget, like 8GB.  [default: what this process may use]"),
    ("--scheduler", "ADDRESS", "Run on an existing Dask cluster."),
)
@config_option
@click.option("--quiet", is_flag=True, help="No progress bar and no hints.")
def run(store: Path, config: Path | None, quiet: bool, **flags: Any) -> None:
    """Simulate into the Zarr store STORE. With no options, the paper's experiment.

    The same command again resumes, taking what is left out from the store, and a larger
    --realizations extends it. A LIST of values sweeps. A GRID is like 1,10,inf or lin:0:10:21 or
    log:0.1:2000:50.
    """
    options = with_config(flags, config)
    resources = Resources.parse({name: options.pop(name, None) for name in Resources.model_fields})
    Study.parse(options)  # a typing error should not wait for the imports below

    from mcflow.engine import run_to_store

    study = run_to_store(options, store, resources, progress=not quiet)
    if not quiet:
        click.echo(f"{store} holds {len(study.cases) * study.realizations} realizations. Next:")
        for verb in ("compare", "plot"):
            click.echo(f"  {command_line(verb, store)}")
