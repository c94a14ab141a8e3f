"""What to type next, and what to bear in mind."""

import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import click

from mcflow.cli.output import show
from mcflow.reports import Report
from theory import Model
from theory.results.study import as_list
from theory.results.variables import MEASURES


def command_line(verb: str, store: Path) -> str:
    """A command that can be pasted, also where mcflow's environment is not activated."""
    program = ["mcflow"] if shutil.which("mcflow") else [sys.executable, "-m", "mcflow"]
    name = f"./{store}" if str(store).startswith("-") else str(store)
    return shlex.join([*program, verb, name])


def show_theory(report: Report, form: str, model: Model) -> None:
    """With the caveat of the noise's law. Beside data for programs, it goes to standard error."""
    if (caveat := model.law.caveat) and form in ("csv", "json"):
        click.echo(caveat, err=True)
    elif caveat:
        report = replace(report, parts=[*report.parts, caveat])
    show(report, form)


def print_next_steps(store: Path) -> None:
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
    verbs = ["compare", "plot"]
    one_direction = len(study.get("strengths", [1])) == 1
    if one_direction and len(as_list(study["n"])) > 2:
        verbs.append("scaling")
    measured = MEASURES.keys() & set(study.get("measure") or ())
    if one_direction and measured and not study.get("w") and len(as_list(study["times"])) > 1:
        verbs.append("stopping")
    for verb in verbs:
        click.echo(f"  {command_line(verb, store)}")
