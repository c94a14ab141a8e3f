"""Hints for the user: which commands to run next, and caveats about the theory."""

import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcflow.cli.output import show
from mcflow.cli.plot import MOST_PICTURES
from mcflow.reports import Report
from mcflow.reports.shell import pasteable
from theory import InputError, Model
from theory.analysis.extrapolation import FEWEST_SIZES
from theory.results.addresses import Address
from theory.results.case import Case
from theory.results.study import Study
from theory.results.variables import MEASURES


def command_line(verb: str, store: Address, *options: str) -> str:
    """Returns a shell command to paste. It works even if `mcflow` is not on the PATH."""
    program = ["mcflow"] if shutil.which("mcflow") else [sys.executable, "-m", "mcflow"]
    name = store if isinstance(store, str) else store.as_posix()
    return pasteable([*program, verb, f"./{name}" if name.startswith("-") else name, *options])


def run_line(store: Address, study: Mapping[str, Any], added: Sequence[str] = ()) -> str:
    """Returns the command that resumes the store's study and adds the measures in `added`."""
    # A store holds no code, so a study with a user's functions must be resumed by a Python call.
    functions = [name for name in study.get("measure") or () if name not in MEASURES]
    if functions or study.get("learner"):
        listed = ", ".join([*map(repr, added), *functions])
        given = [f"store={str(store)!r}", *[f"measure=[{listed}]"] * bool(listed)]
        given += [f"learner={study.get('learner')}"] * bool(study.get("learner"))
        return f"mcflow.simulate({', '.join(given)})"
    return command_line("run", store, *(["--measure", ",".join(added)] if added else []))


def show_theory(
    report: Report, form: str, model: Model | None, remarks: Sequence[str] = ()
) -> None:
    """Prints the report, the `remarks`, and a warning if the theory does not apply to `model`.

    With CSV or JSON, the remarks and the warning go to standard error.
    """
    notes = [note for note in (*remarks, model and model.setup.caveat) if note]
    if form in ("csv", "json"):
        for note in notes:
            click.echo(note, err=True)
    else:
        report = replace(report, parts=[*report.parts, *notes])
    show(report, form)


def print_next_steps(store: Path) -> None:
    """Prints what a store that was just written holds, and the commands that can follow."""
    from mcflow.store.status import status_of
    from theory.results.location import folder_at
    from theory.results.reader import Reader

    status = status_of(reader := Reader(folder_at(store)))
    study, cases = status["study"], status["cases"]
    done, wanted = (sum(case[column] for case in cases) for column in ("done", "of"))
    if status["resumable"]:
        click.echo(f"{store} holds {done} of {wanted} realizations. To compute the rest:")
        click.echo(f"  {run_line(store, study)}")
        return
    if short := sum(case.get("target") == "not met" for case in cases):
        click.echo(f"{short} cases did not meet the target error; raise --realizations to go on.")
    if study["part"]:
        click.echo(
            f"{store} holds {done} realizations. Join the parts with: mcflow merge OUT PART..."
        )
        return
    verbs = _next_verbs(reader.study, [row["done"] for row in cases], status["independent_times"])
    lines = [f"  {command_line(verb, store)}" for verb in verbs]
    click.echo("\n".join([f"{store} holds {done} realizations.{' Next:' * bool(lines)}", *lines]))


def _next_verbs(study: Study, counts: Sequence[int], independent_times: bool) -> list[str]:
    """Returns the subcommands to suggest for a finished study, with `counts` realizations per case.

    The subcommands' own checks need xarray, which takes longer to import than a small study takes
    to run. So the checks are copied here, and `test_hints.py` tests that the copies match.
    """
    if not all(map(_has_theory, study.cases)):
        return []
    directions, is_layer = max(study.cases[0].sides), bool(study.cases[0].layer)
    sizes = Counter(
        tuple(value for name, value in case.parameters.items() if name != "n")
        for case, count in zip(study.cases, counts, strict=True)
        if count > 1
    )
    has_sizes = max(sizes.values(), default=0) >= FEWEST_SIZES
    has_runs = len(study.times) > 1 and not (study.w or independent_times)
    takes = {
        "compare": not is_layer,
        "plot": len(study.cases) <= MOST_PICTURES,
        "scaling": directions == 1 and has_sizes,
        # Without a measure, `stopping` has few rules to compare.
        "stopping": directions == 1 and has_runs and bool(MEASURES.keys() & study.measure),
    }
    return [verb for verb, does in takes.items() if does]


def _has_theory(case: Case) -> bool:
    """Returns whether the theory covers the case's times. With sampled inputs, it may not."""
    try:
        if (model := case.model).spectrum.drawn:
            model.setup.limit_at(case.n).checked_times(case.times)
    except InputError:
        return False
    return True
