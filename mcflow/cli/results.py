"""The commands that read a store: `status`, `compare` and `plot`."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

import theory
from mcflow.cli.options import flags, json_option, output_option, reworded, store_argument
from mcflow.cli.output import (
    beside,
    command_line,
    figure,
    grouped,
    print_json,
    print_table,
    save_figure,
    time_text,
    with_error,
)
from mcflow.options import brief, parse_options
from mcflow.study.table import STUDY_OPTIONS
from theory import InputError
from theory.model import NO_EDGE
from theory.results.case import compact_name, describe
from theory.results.study import SWEEPABLE, as_list

_MOST_PICTURES = 24
_MARKS = {"agrees": "", "differs": "! ", "inconclusive": "? "}

selection_options = flags(
    *(reworded(name, f"Only these stored values of {name}.") for name in (*SWEEPABLE, "theta", "w"))
)


@click.command()
@store_argument
@json_option
def status(store: Path, as_json: bool) -> None:
    """Show the study in STORE and how much of it is done."""
    from mcflow.store.status import read_status

    found = read_status(store)
    study, cases, complete = found["study"], found["cases"], found["complete"]
    if as_json:
        print_json(found)
        return
    for name, value in study.items():
        if value is not None:
            pairs = [":".join(map(brief, pair)) for pair in value] if name == "blocks" else None
            click.echo(f"{name:14}{brief(pairs or value)}")
    click.echo()
    print_table(list(cases[0]), [[brief(value) for value in case.values()] for case in cases])
    verb, word = ("compare", "Complete. Next") if complete else ("run", "Not complete. To resume")
    click.echo(f"\n{word}: {command_line(verb, store)}")


def selected(store: Path, selection: Mapping[str, str | None]) -> Any:
    from theory.results.dataset import load

    dataset, wanted = load(store), parse_options(STUDY_OPTIONS, selection)
    for name in wanted:
        values = as_list(wanted[name])
        selectable = name in dataset.coords and dataset[name].ndim < 2
        stored = as_list(dataset[name].to_numpy().tolist()) if selectable else []
        if not set(values) <= set(stored):
            raise InputError(f"{name} is {brief(values)}, but the store has {brief(stored)}")
        if name in dataset.dims:
            dataset = dataset.sel({name: values})
    return dataset


@click.command()
@store_argument
@selection_options
@json_option
def compare(store: Path, as_json: bool, **selection: str | None) -> None:
    """Print the simulation in STORE beside the theory.

    "this N" is the finite-N theory ± its own uncertainty, and the tolerance adds sampling error to
    that. A ! marks what differs by more, and a ? what is inconclusive: its tolerance is over half
    the value, or unknown. "bulk" is the distance of all eigenvalues from the Dyson law.
    """
    dataset = selected(store, selection)
    table = theory.compare(dataset).to_dataframe().reset_index()
    table = table[table["realizations"] > 0]
    if as_json:
        print_json(table.to_dict("records"))
        return
    singular = json.loads(dataset.attrs["study"])["observable"] == "singular"
    top = "top singular value" if singular else "top eigenvalue"
    theories = ("this N", "N = inf", "tolerance")
    for point, rows in grouped(table, [*SWEEPABLE, "w" if "w" in table else "theta"]):
        heading = f"{describe(point)}; {rows['realizations'].iloc[0]} realizations"
        if rows["bulk_distance"].notna().any():
            heading += f"; the bulk's tolerance is {figure(rows['bulk_tolerance'].iloc[0], 2)}"
        click.echo(heading)
        print_table(
            ("time", top, *theories, "overlap", *theories, "bulk", "top is", "verdict"),
            [_compared_row(row) for row in rows.to_dict("records")],
        )
        click.echo()
    if np.isinf(table["edge"]).any():
        click.echo(f"{NO_EDGE}.")
    if unjudged := int(table["top_tolerance"].isna().sum()):
        click.echo(
            f"In {unjudged} rows the top is not judged: it hangs on a few randomly drawn modes."
        )
    counts = Counter(table["verdict"])
    click.echo(
        f"{counts['differs']} of {len(table)} rows differ from the theory"
        f"{' (!)' * bool(counts['differs'])}. Agreeing: {counts['agrees']}. "
        f"Inconclusive{' (?)' * bool(counts['inconclusive'])}: {counts['inconclusive']}."
    )


def _compared_row(row: Mapping[str, Any]) -> list[str]:
    cells = [time_text(row["time"])]
    for name, digits in (("top", 5), ("overlap", 4)):
        cells += [
            _MARKS[row[f"{name}_verdict"]] + with_error(row[name], row[f"{name}_error"]),
            with_error(row[f"{name}_expected"], row[f"{name}_uncertainty"]),
            figure(row[f"{name}_limit"], digits),
            figure(row[f"{name}_tolerance"], 2),
        ]
    bulk = figure(row["bulk_distance"], 2)
    mark = "" if np.isnan(row["bulk_distance"]) else _MARKS[row["bulk_verdict"]]
    return [*cells, mark + bulk, "outlier" if row["detached"] else "edge", row["verdict"]]


@click.command()
@store_argument
@output_option
@click.option("--times", metavar="GRID", help="Histograms at the stored times nearest these.")
@selection_options
def plot(store: Path, output: Path | None, times: str | None, **selection: str | None) -> None:
    """Draw the simulation in STORE beside the theory. One picture a case, next to the store."""
    import matplotlib

    from theory.plots import STYLE, summary_figure
    from theory.results.selection import some_cases

    shown = parse_options(STUDY_OPTIONS, {"times": times}).get("times")
    if shown and len(shown) > 8:
        raise InputError(f"times has {len(shown)} values, but a picture has room for 8")
    dataset = selected(store, selection)
    cases = some_cases(dataset)
    if len(cases) > _MOST_PICTURES:
        raise InputError(
            f"{len(cases)} cases have results; pick up to {_MOST_PICTURES} with options like --n"
        )
    path = output or beside(store)
    for case in cases:
        sweeps = {name: value for name, value in case.parameters.items() if name in dataset.dims}
        target = path.with_stem(f"{path.stem}-{compact_name(sweeps)}") if len(cases) > 1 else path
        with matplotlib.rc_context(STYLE):
            save_figure(summary_figure(case, shown), target)
