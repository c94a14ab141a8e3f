"""What the theory says of a case before any simulation, as plain records."""

from dataclasses import replace
from typing import Any

import numpy as np

from theory.errors import Floats
from theory.model import Model
from theory.phases import best_weight_decay
from theory.results.case import Case


def forecast(case: Case, timed: bool, sized: bool) -> list[dict[str, Any]]:
    """For each θ: the regime, the windows and the best stop.

    If `timed`, `times` has a record for each time, which if `sized` has the means at the case's n.
    """
    model, times, entries = case.model, case.times, []
    if timed:
        bulk = {"time": times, "edge": model.edge(times), "theta_c": model.theta_c(times)}
    for theta, t_opt, best in zip(case.grid, *model.best_stop(case.grid), strict=True):
        entry = {"theta": theta, "regime": model.regime(theta), "windows": model.windows(theta)}
        entry |= {"t_opt": float(t_opt), "overlap_at_t_opt": float(best)}
        if timed:
            table = bulk | {"outlier": model.outlier(theta, times)}
            table |= {"overlap": model.overlap(theta, times)}
            if sized and model.observed.follows_edge_law:
                found = model.realized_prediction(theta, times, case.n)
                table |= {"top_expected": found.top, "overlap_expected": found.overlap}
                table["top_uncertainty"] = found.top_uncertainty
                table["overlap_uncertainty"] = found.overlap_uncertainty
            if sized:
                table["train_loss"] = model.train_loss(theta, times, case.n)
                table["test_loss"] = model.test_loss(theta, times, case.n)
            entry["times"] = records(table)
        entries.append(entry)
    return entries


def records(columns: dict[str, Floats]) -> list[dict[str, float]]:
    rows = np.transpose(list(columns.values())).tolist()
    return [dict(zip(columns, row, strict=True)) for row in rows]


def decay_against_stopping(model: Model, thetas: Floats) -> list[dict[str, float]]:
    """The best weight decay at t = ∞, beside the best stop with no decay."""
    model = replace(model, weight_decay=0)
    decay, overlap = np.transpose([best_weight_decay(model, theta) for theta in thetas])
    t_opt, best = model.best_stop(thetas)
    columns = {"theta": thetas, "weight_decay": decay, "overlap": overlap}
    return records(columns | {"t_opt": t_opt, "overlap_at_t_opt": best})
