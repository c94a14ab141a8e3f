"""What to type next, and what to bear in mind."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from mcflow.cli.output import show
from mcflow.cli.plot import cases_to_plot
from mcflow.reports import Report
from mcflow.reports.shell import pasteable
from theory import InputError, Model
from theory.results.variables import MEASURES


def command_line(verb: str, store: Path, *options: str) -> str:
    """Returns a command that can be pasted, also where mcflow's environment is not activated."""
    program = ["mcflow"] if shutil.which("mcflow") else [sys.executable, "-m", "mcflow"]
    name = store.as_posix()
    return pasteable([*program, verb, f"./{name}" if name.startswith("-") else name, *options])


def run_line(store: Path, measures: Sequence[str], added: Sequence[str] = ()) -> str:
    """Returns what resumes a store that has these `measures`, and gives it the `added` ones."""
    # A store holds no code, so only Python can give it its functions again.
    if functions := [name for name in measures if name not in MEASURES]:
        listed = ", ".join([*map(repr, added), *functions])
        return f"mcflow.simulate(store={str(store)!r}, measure=[{listed}])"
    return command_line("run", store, *(["--measure", ",".join(added)] if added else []))


def show_theory(report: Report, form: str, model: Model, remarks: Sequence[str] = ()) -> None:
    """Prints the report, the `remarks` and the caveat of the noise's law.

    Beside data for programs, the last two go to standard error.
    """
    notes = [note for note in (*remarks, model.law.caveat) if note]
    if form in ("csv", "json"):
        for note in notes:
            click.echo(note, err=True)
    else:
        report = replace(report, parts=[*report.parts, *notes])
    show(report, form)


def print_next_steps(store: Path) -> None:
    from mcflow.store.status import read_status

    status = read_status(store)
    study, cases = status["study"], status["cases"]
    done, wanted = (sum(case[column] for case in cases) for column in ("done", "of"))
    if not status["complete"]:
        click.echo(f"{store} holds {done} of {wanted} realizations. To compute the rest:")
        click.echo(f"  {run_line(store, study.get('measure') or ())}")
        return
    if short := sum(case.get("target") == "not met" for case in cases):
        click.echo(f"{short} cases did not meet the target error; raise --realizations to go on.")
    if study["part"]:
        click.echo(
            f"{store} holds {done} realizations. Join the parts with: mcflow merge OUT PART..."
        )
        return
    lines = [f"  {command_line(verb, store)}" for verb in _next_verbs(store)]
    click.echo("\n".join([f"{store} holds {done} realizations.{' Next:' * bool(lines)}", *lines]))


def _next_verbs(store: Path) -> Iterator[str]:
    """Yields the verbs that take this store as it is. Each is asked by its own check."""
    from theory.analysis.comparison import cases_with_theory
    from theory.analysis.scaling import sweeps_over_n
    from theory.analysis.stopping import cases_to_stop
    from theory.results.dataset import load

    dataset = load(store)
    checks = {"compare": cases_with_theory, "plot": cases_to_plot, "scaling": sweeps_over_n}
    # Without a measure, `stopping` has few rules to compare.
    if any(variable.name in dataset for variables in MEASURES.values() for variable in variables):
        checks["stopping"] = cases_to_stop
    for verb, check in checks.items():
        with suppress(InputError):
            check(dataset)
            yield verb
