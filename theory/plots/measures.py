"""Plots measures against time. A measure is an extra stored quantity, such as a loss.

A study may vary w in place of θ. w is θ's scaled distance above the threshold (`Model.w`).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from theory.errors import Floats, InputError
from theory.finite.losses import loss
from theory.model import Model
from theory.plots.captions import grid_label, mark_reference
from theory.plots.cases import one_case, shown_rows, time_axis
from theory.plots.style import MARKERS, Look, axes_or_new
from theory.results.dataset import ResultsOrStore
from theory.results.selection import CaseResults
from theory.results.tally import statistics
from theory.results.variables import (
    ESTIMATED_OVERLAP,
    ESTIMATED_RIGHT,
    ESTIMATED_THETA,
    LOSSES,
    SPECTRUM,
    TEST_LOSS,
)

_LABELS = {
    "train_loss": "training loss",
    "test_loss": "test loss",
    ESTIMATED_OVERLAP.name: "estimated overlap",
    ESTIMATED_THETA.name: "estimated θ",
    ESTIMATED_RIGHT.name: "estimated right overlap",
}
_LOWEST_LOSS = 1e-2  # the y axis goes no lower than about this share of the test loss at t = 0


def stored_measures(case: CaseResults) -> list[str]:
    names = [name for name in case.data if name not in [each.name for each in SPECTRUM]]
    return sorted(names, key=lambda name: [*_LABELS, name].index(name))


def plot_measure(
    results: ResultsOrStore | CaseResults, name: str, ax: Axes | None = None, **line: Any
) -> Axes:
    """Draws the mean of a stored variable like "test_loss" against time, and returns the axes.

    A scalar variable is drawn at a few θ, and a loss is drawn with its predicted mean. A vector
    variable is drawn at the largest θ, as one series per entry or, if it is long, as a heat map.
    Means are over the finite values. Matplotlib's line keywords apply.
    """
    case = one_case(results)
    if name not in (names := stored_measures(case)):
        raise InputError(f"{name} is not stored; the measures are: {', '.join(names) or 'none'}")
    ax, axis, grid = axes_or_new(ax), time_axis(case), case.grid.to_numpy()
    if case.data[name].ndim == 3:
        look = Look(ax, len(rows := shown_rows(case)), line)
        for k, (row, value) in enumerate(rows):
            draw_measure(case, name, row, ax, look, k, grid_label(case, value))
        ax.set_ylabel(_LABELS.get(name, name), parse_math=False)
        if not np.isfinite(ax.dataLim.y1):
            ax.text(0.5, 0.5, "unknown at every time", ha="center", transform=ax.transAxes)
        if name in LOSSES:
            scale_for_losses(case, ax)
    else:
        _draw_vector(case, name, int(grid.argmax()), ax, line)
        ax.set_title(grid_label(case, grid.max()), loc="left")
    axis.label(ax)
    return ax


def draw_measure(
    case: CaseResults, name: str, row: int, ax: Axes, look: Look, k: int, label: str
) -> None:
    """Draws a variable's mean against time, at the θ or w with index `row`.

    If the variable holds eigenvalues or overlaps, only the top eigenpair is drawn.
    """
    mean, error = (part[0, :, 0] for part in statistics(case.data[name][:, row : row + 1], 1))
    _draw_points(case, mean, error, ax, look.points(k, label))
    if name not in LOSSES or not case.has_prediction:
        return
    axis = time_axis(case)
    if not (case.setup.has_closed_form or ax.texts):
        mark_reference(case.model, ax)
    # In a study by w, θ is known only at the stored times, so the theory gets marks, not a curve.
    by_theta, ends = case.grid.name == "theta", np.isin(case.times, axis.ends())
    marked = ends | (not by_theta)
    if by_theta:
        ax.plot(
            axis.curve(),
            _mean_loss(case, name, case.theta[row, 0], axis.curve()),
            **look.curve(k, label, loss_label(case.model)),
        )
    values = _mean_loss(case, name, case.theta[row], case.times)[marked]
    ax.plot(axis.place(case.times[marked]), values, "_", color=look.colours[k], ms=10)


def _mean_loss(case: CaseResults, name: str, theta: Floats, times: Floats) -> Floats:
    theta, times = np.broadcast_arrays(theta, times)
    return loss(case.setup, theta, times, case.n, tested=name == TEST_LOSS.name).mean


def loss_label(model: Model) -> str:
    if not model.setup.has_closed_form:
        return "reference"
    return "large-$N$ mean" if model.setup.population else "exact mean"


def scale_for_losses(case: CaseResults, ax: Axes) -> None:
    """Makes the y axis logarithmic if a loss exceeds 10 times the initial test loss."""
    if not case.has_prediction:
        return
    start, high = float(case.model.test_loss(case.theta.min(), 0, case.n)), ax.dataLim.y1
    if 0 < 10 * start < high:
        ax.set(ylim=(max(ax.dataLim.y0, _LOWEST_LOSS * start) / 1.5, high * 1.5), yscale="log")


def _draw_points(
    case: CaseResults, mean: Floats, error: Floats, ax: Axes, style: dict[str, Any]
) -> None:
    ax.errorbar(time_axis(case).place(case.times), mean, np.nan_to_num(error), **style)


def _draw_vector(case: CaseResults, name: str, row: int, ax: Axes, line: dict[str, Any]) -> None:
    stored = case.data[name][:, row : row + 1]
    mean, error = (part[0].T for part in statistics(stored, stored.shape[3]))
    # Drop the trailing NaN, with which a sweep over n pads its shorter vectors.
    length = int(np.flatnonzero(np.isfinite(mean).any(axis=1)).max(initial=0)) + 1
    entries = case.entries[name][:length]
    if length <= len(MARKERS):
        look = Look(ax, length, line)
        for k, entry in enumerate(entries):
            _draw_points(case, mean[k], error[k], ax, look.points(k, f"entry {entry}"))
        ax.set_ylabel(name, parse_math=False)
        ax.legend()
        return
    order, ends = np.argsort(case.times), time_axis(case).cells()
    rows = np.append(entries, entries[-1] + 1) - 0.5
    mesh = ax.pcolormesh(ends, rows, mean[:length, order], rasterized=True)
    ax.figure.colorbar(mesh, ax=ax).set_label(name, parse_math=False)
    ax.set_ylabel("entry")
