"""What the theory says of a case before any simulation, as plain records."""

from dataclasses import replace
from typing import Any

import numpy as np

from theory.errors import Floats
from theory.model import Model, decoupled_directions, realized_prediction
from theory.phases import best_weight_decay
from theory.results.case import Case


def forecast(case: Case, timed: bool, sized: bool) -> list[dict[str, Any]]:
    """Returns the regime, the windows and the best stop, in an entry for each θ and direction.

    If `timed` is true, each entry also has `times`, with a dict of predictions for each time. If
    `sized` is true as well, each dict also has the losses at the case's size n and, for a teacher
    with one direction, the mean top eigenvalue and overlap at that size.
    """
    model, times = case.model, case.times
    alone = model.rank == 1
    each = [_of_one(own, case, timed, sized and alone) for own in decoupled_directions(model)]
    entries = []
    for theta, of_theta in zip(case.grid, zip(*each, strict=True), strict=True):
        common = {} if alone else {"common_windows": model.common_windows(theta)}
        losses = records(_losses(case, theta)) if timed and sized else [{}] * times.size
        for a, entry in enumerate(of_theta):
            if timed:
                entry["times"] = [x | y for x, y in zip(entry["times"], losses, strict=True)]
            name = {} if alone else {"direction": a, "strength": model.strengths[a]}
            entries.append({"theta": theta} | name | entry | common)
    return entries


def _losses(case: Case, theta: float) -> dict[str, Floats]:
    point = theta, case.times, case.n
    return {"train_loss": case.model.train_loss(*point), "test_loss": case.model.test_loss(*point)}


def _of_one(model: Model, case: Case, timed: bool, sized: bool) -> list[dict[str, Any]]:
    times, entries = case.times, []
    if timed:
        bulk = {"time": times, "edge": model.edge(times), "theta_c": model.theta_c(times)}
    stops = [(side.setup.observed.prefix, *side.best_stop(case.grid)) for side in model.sides]
    for i, theta in enumerate(case.grid):
        entry = {"theta": theta, "regime": model.regime(theta), "windows": model.windows(theta)}
        for prefix, t_opt, best in stops:
            entry |= {
                f"{prefix}t_opt": float(t_opt[i]),
                f"{prefix}overlap_at_t_opt": float(best[i]),
            }
        if timed:
            table = bulk | {"outlier": model.outlier(theta, times)}
            table |= {
                f"{s.setup.observed.prefix}overlap": s.overlap(theta, times) for s in model.sides
            }
            entry["times"] = records(table | (_at_size(model, theta, case) if sized else {}))
        entries.append(entry)
    return entries


def _at_size(model: Model, theta: float, case: Case) -> dict[str, Floats]:
    found = [realized_prediction(side, theta, case.times, case.n) for side in model.sides]
    means = {"top": (found[0].top, found[0].top_uncertainty)}
    for side, own in zip(model.sides, found, strict=True):
        means[f"{side.setup.observed.prefix}overlap"] = own.overlap, own.overlap_uncertainty
    parts = enumerate(("expected", "uncertainty"))
    return {f"{name}_{part}": pair[k] for k, part in parts for name, pair in means.items()}


def records(columns: dict[str, Floats]) -> list[dict[str, float]]:
    rows = np.transpose(list(columns.values())).tolist()
    return [dict(zip(columns, row, strict=True)) for row in rows]


def decay_against_stopping(model: Model, thetas: Floats) -> list[dict[str, float]]:
    """Returns a row for each θ that compares the best weight decay with the best early stop.

    Training with decay runs to t = ∞, and early stopping uses no decay. Decay erases the initial
    weights, so the fair comparison is early stopping from zero weights (`*_from_zero`). `t_opt` is
    the best stop from the model's initial weights.
    """
    model = replace(model, weight_decay=0)
    decay, overlap = np.transpose([best_weight_decay(model, theta) for theta in thetas])
    t_opt, best = model.best_stop(thetas)
    columns = {"theta": thetas, "weight_decay": decay, "overlap": overlap}
    fair = replace(model, init_scale=0).best_stop(thetas)
    columns |= {"t_opt_from_zero": fair.time, "overlap_from_zero": fair.overlap}
    return records(columns | {"t_opt": t_opt, "overlap_at_t_opt": best})
