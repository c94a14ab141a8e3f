"""The `mcflow` command: parse, call, print."""

import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import NoReturn

import click

from mcflow.cli import (
    compare,
    detect,
    export,
    figures,
    merge,
    phase,
    plot,
    predict,
    run,
    scaling,
    status,
    stopping,
    trajectories,
)
from mcflow.cli.output import Unfinished
from theory import ConvergenceError, InputError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="mcflow")
def mcflow() -> None:
    """Simulate the spectrum of early-stopped gradient flow, and compare it with the theory.

    Start with: mcflow run paper.zarr
    """


for command in (
    run.run,
    merge.merge,
    status.status,
    compare.compare,
    plot.plot,
    scaling.scaling,
    trajectories.trajectories,
    stopping.stopping,
    detect.detect,
    export.export,
    predict.predict,
    phase.phase,
    figures.figures,
):
    mcflow.add_command(command)


def main(arguments: Sequence[str] | None = None) -> None:
    _write_utf8()
    _log_to_stderr()
    try:
        mcflow.main(arguments, prog_name="mcflow", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except Unfinished as error:
        # Exit without waiting for running tasks, since a batch system will soon kill the job.
        message, status = error.args
        _fail(message, status, os._exit if arguments is None else sys.exit)
    except InputError as error:
        _fail(str(error), 2)
    except (OSError, ConvergenceError) as error:
        _fail(str(error), 1)
    except MemoryError as error:
        _fail(str(error) or "out of memory", 1)
    except click.Abort:
        _fail("interrupted", 130)


def _write_utf8() -> None:
    """Switches the output to UTF-8, since a pipe's encoding on Windows has no Greek letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


class _Echo(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"mcflow: {record.getMessage()}", err=True)


@cache
def _log_to_stderr() -> None:
    for package in ("mcflow", "theory"):
        logging.getLogger(package).addHandler(_Echo())
        logging.getLogger(package).setLevel(logging.INFO)
    # Mute the traceback that asyncio logs when it garbage-collects a failed Dask request. We
    # report a lost scheduler with a message of our own.
    logging.getLogger("asyncio").addFilter(lambda log: "Client._gather" not in log.getMessage())


def _fail(message: str, status: int, leave: Callable[[int], NoReturn] = sys.exit) -> NoReturn:
    click.echo(f"mcflow: {' '.join(message.splitlines())}", err=True)
    leave(status)
