"""Each of several directions in its own colour, followed where the outliers cross."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from theory.analysis.directions import follow
from theory.errors import Floats
from theory.model import Model
from theory.plots.captions import SYMBOLS
from theory.plots.cases import time_axis
from theory.plots.style import COLOURS, MARKERS
from theory.results.selection import CaseResults

KEY = (
    "Points: simulation ± standard error, filled where eigenvectors mix and overlaps are summed. "
    "Curves: theory at $N$ = ∞"
)


def direction_colour(a: int, rank: int) -> Any:
    return COLOURS[a] if rank <= len(COLOURS) else colormaps["tab20"](2 * a % 20 + a // 10)


def draw_directions(
    case: CaseResults,
    name: str,
    predict: Callable[[Model, float, Floats], Floats],
    ax: Axes,
    zero: Callable[[Floats], Floats] = np.zeros_like,
) -> None:
    """Theory and simulation at the largest θ, less the function `zero` of time."""
    row, axis, times = int(case.grid.to_numpy().argmax()), time_axis(case), case.times
    case = replace(case, data=case.data.isel(theta=[row]))
    theta, followed = float(case.grid[0]), follow(case)
    curve, ends, under = axis.curve(), np.isin(times, axis.ends()), zero(times)
    means = followed.statistics[name][:, 0] - under
    errors = np.nan_to_num(followed.statistics[f"{name}_error"][:, 0])
    places, under_curve = followed.place[:, 0], zero(curve)

    def points(k: int, shown: Any, colour: Any, marker: str, face: Any, label: str = "") -> None:
        ax.errorbar(
            axis.place(times), np.where(shown, means[k], np.nan), errors[k], fmt=marker,
            color=colour, markerfacecolor=face, markeredgewidth=0.7, elinewidth=0.7, label=label,
        )  # fmt: skip

    # The first value under the outliers is no one direction's.
    shared = (places == "edge") & (name == "top")
    for k, a in enumerate(case.directions):
        model, colour = case.limit.direction(a), direction_colour(a, case.model.rank)
        ax.plot(curve, predict(model, theta, curve) - under_curve, color=colour)
        at_ends = predict(model, theta, times[ends]) - under[ends]
        ax.plot(axis.place(times[ends]), at_ends, "_", color=colour, ms=10)
        marker, mixed = MARKERS[a % len(MARKERS)], places[k] == "mixed"
        label = f"direction {a}, $s$ = {case.model.strengths[a]:.3g}"
        label += " (not all kept)" if (places[k] == "not kept").any() else ""
        points(k, ~mixed & ~shared[k], colour, marker, "white", label)
        points(k, mixed, colour, marker, colour)
    for k in np.flatnonzero(shared.any(axis=1)).tolist():
        label = "" if shared[:k].any() else "first under the outliers"
        points(k, shared[k], "dimgrey", "x", "dimgrey", label)
    ax.set_title(f"{SYMBOLS['theta']} = {theta:g}", loc="left")
    axis.label(ax)
