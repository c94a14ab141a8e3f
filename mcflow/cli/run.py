"""`mcflow run`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from mcflow.cli.hints import command_line, print_next_steps
from mcflow.cli.options import config_option, flags, format_options, model_options
from mcflow.cli.output import Unfinished, show
from mcflow.execution.resources import RESOURCE_OPTIONS, split_resources
from mcflow.execution.stopping import Stopped
from mcflow.notation import format_bytes, format_seconds
from mcflow.options import parse_options
from mcflow.reports import Report, Table
from mcflow.study.config import with_config
from mcflow.study.table import SAMPLING_OPTIONS, STUDY_OPTIONS
from theory.results.addresses import store_path


@click.command()
@click.argument("store", type=store_path)
@flags(*SAMPLING_OPTIONS.values())
@model_options
@flags(*RESOURCE_OPTIONS.values())
@config_option
@click.option("--quiet", is_flag=True, help="No progress bar and no hints.")
@click.option(
    "--dry-run", is_flag=True, help="Only print its plan, where it would run, and its costs."
)
@click.option(
    "--withdraw", is_flag=True, help="Take back an unfinished growth, and delete its results."
)
@format_options
def run(
    store: Path,
    config: Path | None,
    quiet: bool,
    dry_run: bool,
    withdraw: bool,
    form: str,
    **given: Any,
) -> None:
    """Simulate into the Zarr store STORE. With no options, the paper's experiment.

    The same command again resumes, taking what is left out from the store, and a larger
    --realizations or a longer LIST extends it. A LIST of values sweeps. A GRID is like 1,10,inf or
    lin:0:10:21 or log:0.1:2000:50.
    """
    options = with_config(given, config, RESOURCE_OPTIONS)
    if "max_time" in options:
        # Convert a TOML number to text, so that it is refused for lacking a unit. A bare 720
        # would be ambiguous, since SLURM reads it as minutes.
        options["max_time"] = str(options["max_time"])
    options, resources = split_resources(options)
    parse_options(STUDY_OPTIONS, options)  # report a bad option before the slow imports below

    from mcflow.execution import engine
    from mcflow.store import withdrawing

    if withdraw:
        click.echo(withdrawing.withdraw(store, options, dry_run))
        return
    if dry_run:
        show(_report(engine.dry_run(options, store, resources)), form)
        return
    resume = f"What was finished is kept. To go on: {command_line('run', store)}"
    try:
        failed = engine.run_to_store(options, store, resources, progress=not quiet)
    except Stopped as stopped:
        raise Unfinished(f"{stopped}. {resume}", stopped.status) from None
    except OSError as error:
        kept = (store / "zarr.json").exists()
        raise Unfinished(f"{error}. {resume}" if kept else str(error), 1) from None
    if not quiet:
        print_next_steps(store)
    if failed:
        listing = command_line("status", store)
        raise Unfinished(f"the other cases are finished, but {failed} failed; see {listing}", 1)


def _report(estimate: Any) -> Report:
    rows = [
        ("to compute", f"{estimate.realizations} realizations"),
        *(("plan", words) for words in estimate.plans),
        ("runs on", estimate.scheduler),
        ("time", f"roughly {format_seconds(estimate.seconds)} on {estimate.cores} cores"),
        ("memory", f"{format_bytes(estimate.memory_each)} a task, {estimate.workers} at once"),
        ("disk", format_bytes(estimate.disk)),
    ]
    record = asdict(estimate) | {"plans": ". ".join(estimate.plans)}
    return Report([record], [Table((), rows)], document=asdict(estimate))
