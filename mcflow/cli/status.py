"""`mcflow status`."""

from collections.abc import Iterator
from typing import Any

import click

from mcflow.cli.hints import command_line, run_line
from mcflow.cli.options import format_options, store_argument
from mcflow.cli.output import show
from mcflow.options import brief
from mcflow.reports import Report, Table
from mcflow.selection import Labels
from theory.results.addresses import Address
from theory.results.study import Study


@click.command()
@store_argument
@format_options
def status(store: Address, form: str) -> None:
    """Show the study in STORE and how much of it is done."""
    from mcflow.store.status import status_of
    from theory.results.location import locate
    from theory.results.reader import Reader

    (reader := Reader(locate(store))).check()
    found = status_of(reader)
    show(Report(found["cases"], _parts(found, store), document=found), form)


def _parts(found: dict[str, Any], store: Address) -> Iterator[Table | str]:
    study, cases = found["study"], found["cases"]
    if study.get("blocks"):
        study = study | {"blocks": [":".join(map(brief, pair)) for pair in study["blocks"]]}
    if isinstance(teacher := study.get("teacher"), list) and isinstance(teacher[0], list):
        study = study | {"teacher": "/".join(map(brief, teacher))}
    given = {name: value for name, value in study.items() if value not in (None, {})}
    yield Table((), [(name, brief(value)) for name, value in given.items()])
    labels = Labels(Study.from_json(found["study"]))
    rows = [
        [labels.of(name, v) if name in labels.stored else str(v) for name, v in case.items()]
        for case in cases
    ]
    yield Table(list(cases[0]), rows)
    if found["complete"]:
        yield f"Complete. Next: {command_line('compare', store)}"
    elif found["resumable"]:
        yield f"Not complete. To resume: {run_line(store, study)}"
    else:
        yield f"Complete but for the failed cases. Next: {command_line('compare', store)}"
    for name, failure in found["failed"].items():
        yield f"{name} has failed: {failure['reason']}."
    if found["growing"]:
        yield f"To take back its latest growth: {command_line('run', store, '--withdraw')}"
