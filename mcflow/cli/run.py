"""The commands that write a store: `run` and `merge`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from mcflow.cli.options import (
    config_option,
    flags,
    json_option,
    model_options,
    store_argument,
)
from mcflow.cli.output import Unfinished, command_line, print_json
from mcflow.execution.resources import RESOURCE_OPTIONS, split_resources
from mcflow.execution.stopping import Stopped
from mcflow.notation import format_bytes, format_seconds
from mcflow.options import parse_options
from mcflow.study.config import with_config
from mcflow.study.table import SAMPLING_OPTIONS, STUDY_OPTIONS
from theory.results.description import store_path
from theory.results.study import as_list


@click.command()
@store_argument
@flags(*SAMPLING_OPTIONS.values())
@model_options
@flags(*RESOURCE_OPTIONS.values())
@config_option
@click.option("--quiet", is_flag=True, help="No progress bar and no hints.")
@click.option("--dry-run", is_flag=True, help="Only print the time, memory and disk it would take.")
@json_option
def run(
    store: Path, config: Path | None, quiet: bool, dry_run: bool, as_json: bool, **given: Any
) -> None:
    """Simulate into the Zarr store STORE. With no options, the paper's experiment.

    The same command again resumes, taking what is left out from the store, and a larger
    --realizations or a longer LIST extends it. A LIST of values sweeps. A GRID is like 1,10,inf or
    lin:0:10:21 or log:0.1:2000:50.
    """
    options = with_config(given, config, RESOURCE_OPTIONS)
    if "max_time" in options:
        # As text it needs a unit, in TOML too: 720 is minutes to SLURM and seconds to Python.
        options["max_time"] = str(options["max_time"])
    options, resources = split_resources(options)
    parse_options(STUDY_OPTIONS, options)  # a typing error should not wait for the imports below

    from mcflow.execution import engine

    if dry_run:
        _print_estimate(engine.dry_run(options, store, resources), as_json)
        return
    resume = f"What was finished is kept. To go on: {command_line('run', store)}"
    try:
        engine.run_to_store(options, store, resources, progress=not quiet)
    except Stopped as stopped:
        raise Unfinished(f"{stopped}. {resume}", stopped.status) from None
    except OSError as error:
        kept = (store / "zarr.json").exists()
        raise Unfinished(f"{error}. {resume}" if kept else str(error), 1) from None
    if not quiet:
        _print_next_steps(store)


@click.command()
@click.argument("out", type=store_path)
@click.argument("parts", type=store_path, nargs=-1, required=True, metavar="PART...")
def merge(out: Path, parts: tuple[Path, ...]) -> None:
    """Join the stores made with --part. OUT becomes what one run would have made."""
    from mcflow.store.merging import merge_stores

    merge_stores(out, parts)
    _print_next_steps(out)


def _print_next_steps(store: Path) -> None:
    from mcflow.store.status import read_status

    status = read_status(store)
    study, cases = status["study"], status["cases"]
    done, wanted = (sum(case[column] for case in cases) for column in ("done", "of"))
    if not status["complete"]:
        click.echo(f"{store} holds {done} of {wanted} realizations. To compute the rest:")
        click.echo(f"  {command_line('run', store)}")
        return
    if short := sum(case.get("target") == "not met" for case in cases):
        click.echo(f"{short} cases did not meet the target error; raise --realizations to go on.")
    if study["part"]:
        click.echo(
            f"{store} holds {done} realizations. Join the parts with: mcflow merge OUT PART..."
        )
        return
    click.echo(f"{store} holds {done} realizations. Next:")
    for verb in ("compare", "plot", "scaling")[: 2 + (len(as_list(study["n"])) > 2)]:
        click.echo(f"  {command_line(verb, store)}")


def _print_estimate(estimate: Any, as_json: bool) -> None:
    if as_json:
        print_json(asdict(estimate))
        return
    click.echo(
        f"to compute  {estimate.realizations} realizations\n"
        f"time        roughly {format_seconds(estimate.seconds)} on {estimate.cores} cores\n"
        f"memory      {format_bytes(estimate.memory_each)} a task, {estimate.workers} at once\n"
        f"disk        {format_bytes(estimate.disk)}"
    )
