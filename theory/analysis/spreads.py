"""The spread of t₁, t_opt and t₂ over realizations, beside their values at N = ∞."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from theory.errors import Floats
from theory.model import Model

_LEVELS = [0.1, 0.5, 0.9]


class Spread(NamedTuple):
    resolved: int  # the realizations in which the time grid shows it
    low: float  # the quantile at 10%
    median: float
    high: float  # at 90%
    limit: float


def spreads(passages: Mapping[str, Floats], model: Model, theta: float) -> dict[str, Spread]:
    """Returns the spreads in `passages`, the columns of `trajectories` for one case and θ."""
    best = float(model.t_opt(theta))
    t1, t2 = next((w for w in model.windows(theta) if w[0] <= best <= w[1]), (np.nan, np.nan))
    found = {}
    limits = {"t1": t1, "t_opt": best}
    if "right_t_opt" in passages:
        limits["right_t_opt"] = float(model.right.t_opt(theta))
    for name, limit in (limits | {"t2": t2}).items():
        times = passages[name][~np.isnan(passages[name])]
        quantiles = np.quantile(times if times.size else np.nan, _LEVELS, method="nearest")
        low, median, high = quantiles.tolist()
        found[name] = Spread(len(times), low, median, high, limit)
    return found
