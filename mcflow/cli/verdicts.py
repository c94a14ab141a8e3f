"""The opening sentences of `mcflow compare`, which say whether a run agrees with the theory."""

import math
import statistics
from collections.abc import Iterator
from itertools import groupby

from mcflow.reports.cells import time_cell
from mcflow.reports.records import grouped
from mcflow.reports.report import Record
from mcflow.selection import Selection
from theory import InputError, Model
from theory.model import decoupled_directions
from theory.results.study import SWEEPABLE

_MOST_REGIMES, _MOST_STRETCHES = 3, 3


def quantities(row: Record, model: Model) -> dict[str, str]:
    """Maps each quantity that has a verdict in this row to its printed name."""
    words = {
        "top": f"top {model.setup.observed.noun}",
        **model.setup.observed.overlaps,
        "bulk": "bulk",
    }
    words |= {"train_loss": "train loss", "test_loss": "test loss"}
    return {name: text for name, text in words.items() if f"{name}_verdict" in row}


def answer(table: list[Record], selection: Selection) -> Iterator[str]:
    """Yields the verdict on the whole run, what the theory says, and each quantity's verdicts."""
    model = selection.model
    names = quantities(table[0], model)
    if all(math.isnan(row["bulk_distance"]) for row in table):
        del names["bulk"]  # judging it needs all the eigenvalues
    yield _opening(table, model)
    yield from _regimes(table, selection)
    if not model.setup.has_closed_form:
        return
    agreeing = [k for k in names if all(row[f"{k}_verdict"] == "agrees" for row in table)]
    if agreeing:
        yield f"- These agree in every row: {', '.join(names[k] for k in agreeing)}."
    for name in (name for name in names if name not in agreeing):
        yield f"- The {names[name]} {_verdicts(table, name, selection)}"


def _opening(table: list[Record], model: Model) -> str:
    """Returns the verdict on the whole run.

    A row confirms the theory only if its top eigenvalue (or singular value) or an overlap agrees.
    The bulk and the losses do not count, since the teacher hardly affects them.
    """
    count = len(table)
    if differing := sum(row["verdict"] == "differs" for row in table):
        return f"The run differs from the theory in {differing} of {count} rows, marked with !."
    names = [name for name in ("top", *model.setup.observed.overlaps) if name in table[0]]
    confirmed = sum(any(row[f"{name}_verdict"] == "agrees" for name in names) for row in table)
    if confirmed == count:
        return f"The run agrees with the theory: 0 of {count} rows differ."
    if confirmed:
        return f"The theory is confirmed in {confirmed} of {count} rows, and 0 differ."
    noun = model.setup.observed.noun
    return f"Neither the top {noun} nor the overlap is confirmed, and 0 of {count} rows differ."


def _regimes(table: list[Record], selection: Selection) -> Iterator[str]:
    if selection.study.w:
        return
    curves, labels = grouped(table, [*SWEEPABLE, "theta", "direction"]), selection.labels
    for point, _ in curves[:_MOST_REGIMES]:
        a, theta = point.get("direction", 0), point["theta"]
        model = selection.model_at({k: v for k, v in point.items() if k in SWEEPABLE})
        named = {k: v for k, v in point.items() if k in (*selection.study.sweeps, "theta")}
        where = labels.describe(named) + f", direction {a}" * (model.rank > 1)
        subject = "Reference" if model.setup.caveat else "Theory"
        try:
            yield f"{subject} at {where}: {_regime(decoupled_directions(model)[a], theta)}."
        except InputError:  # the theory cannot find the windows, but the verdicts still hold
            return
    if (more := len(curves) - _MOST_REGIMES) > 0:
        yield f"mcflow predict gives the regimes of the other {more}."


def _regime(model: Model, theta: float) -> str:
    if not (windows := model.windows(theta)):
        return "weak, with no outlier at any time"
    spans = " and ".join(f"{time_cell(a, 3)} to {time_cell(b, 3)}" for a, b in windows[:2])
    spans += ", ..." * (len(windows) > 2)
    best = time_cell(float(model.t_opt(theta)), 3)
    when = f"{model.setup.optimizer.before_time}{spans}"
    return f"{model.regime(theta)}, outlier at {when}, best at {best}"


def _verdicts(table: list[Record], name: str, selection: Selection) -> str:
    def kind(row: Record) -> str:
        if (verdict := row[f"{name}_verdict"]) != "inconclusive":
            return verdict
        unjudged = math.isnan(row[f"{name}_tolerance"] + row.get(f"{name}_distance", 0))
        return "is not judged" if unjudged else "is too small to resolve"

    ordered, clauses = sorted(table, key=lambda row: row["time"]), []
    one_curve = len({row["time"] for row in table}) == len(table)
    for verb in ("differs", "agrees", "is too small to resolve", "is not judged"):
        if not (count := sum(kind(row) == verb for row in table)):
            continue
        stretches = [[*own] for key, own in groupby(ordered, kind) if key == verb]
        if count == len(table):
            clauses.append(f"{verb} in all {count} rows" if count > 1 else verb)
        elif one_curve and len(stretches) <= _MOST_STRETCHES:
            clauses.append(f"{verb} at {_times(stretches, selection.model)}")
        else:
            clauses.append(f"{verb} in {count} of {len(table)} rows")
    small = [row for row in table if kind(row) == "is too small to resolve"]
    return ". It ".join(clauses) + "." + (f" {_remedy(small, name)}" if small else "")


def _times(stretches: list[list[Record]], model: Model) -> str:
    ends = ([str(time_cell(own[k]["time"], 3)) for k in (0, -1)] for own in stretches)
    spans = " and ".join(" to ".join(dict.fromkeys(pair)) for pair in ends)
    return model.setup.optimizer.before_time + spans


def _draws_needed(row: Record, name: str) -> float:
    """Returns how many realizations R would cut the tolerance to half the predicted `name`.

    This is the larger of `theory.compare`'s count and an extrapolation of the tolerance as 1/√R.
    """
    value = abs(row.get(f"{name}_expected", 1))
    scaled = (
        row["realizations"] * (2 * row[f"{name}_tolerance"] / value) ** 2 if value else math.inf
    )
    return max(row.get(f"{name}_draws_needed", 0), scaled)


def _remedy(rows: list[Record], name: str) -> str:
    needed = [_draws_needed(row, name) for row in rows]
    if not (finite := [count for count in needed if math.isfinite(count)]):
        return "Resolving it takes a larger n."
    usual = float(f"{statistics.median_high(finite):.2g}")
    share = "it" if len(finite) < 3 else "half of that"
    rest = ", and the rest takes a larger n" * (len(finite) < len(needed))
    if rest:
        share = "some of it"
    return f"About {usual:,.0f} draws would resolve {share}{rest}."
