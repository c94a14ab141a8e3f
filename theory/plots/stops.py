"""Plots the overlap, losses and eigenvalue spacing ratio against time, with the stopping times.

`theory.stopping` defines the ratio, and the stopping rules that pick those times.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from theory.analysis.stopping import RULES, cases_to_stop, summary
from theory.errors import Floats
from theory.finite.spacing import ratio_quantile
from theory.plots.captions import captioned, case_text, mark_reference, overlap_label, values_text
from theory.plots.cases import spaced, time_axis
from theory.plots.measures import draw_measure, scale_for_losses
from theory.plots.style import BULK_COLOUR, Look, colour, legend_entries
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import CaseResults
from theory.results.tally import TOP_RATIO, Pool, whole_runs

_MOST_ROWS, _LEVEL = 6, 0.99
# Each rule's colour (or index in the colour cycle), dashes and width. The rule "oracle" stops at
# the largest true overlap. Its line is wide, to stay visible if another rule stops at that time.
_STOPS: dict[str, tuple[int | str, Any, float]] = {
    "oracle": ("#CCCCCC", "-", 4),
    "blind": (1, "--", 1),
    "gap": ("black", ":", 1),
    "spacing": (5, (0, (6, 2)), 1),
    "test_loss": (2, "-.", 1),
}
_LOSSES = {"train_loss": (3, "s", "training loss"), "test_loss": (2, "^", "test loss")}


def stopping_figure(results: ResultsOrStore) -> Figure:
    """Returns a figure of the means against time, with each rule's median stopping time marked.

    It has a row for each case and θ, up to six.
    """
    cases = cases_to_stop(as_dataset(results))
    points = [(case, row) for case in cases for row in range(case.grid.size)]
    shown = [points[k] for k in spaced(np.arange(len(points)), _MOST_ROWS)]
    medians = {case: summary(case.followed[""]).time for case in dict(shown)}
    figure = Figure(figsize=(7, 0.8 + 2.2 * len(shown)), layout="constrained")
    legend: dict[str, Artist] = {}
    parts = figure.subfigures(len(shown), 1, squeeze=False).flat
    for part, (case, row) in zip(parts, shown, strict=True):
        theta = float(case.grid[row])
        panels = _panels(case)
        for ax, draw in zip(part.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            draw(case, row, ax)
            _mark_stops(case, medians[case][:, row], ax)
            legend |= legend_entries(ax)
        words = filter(None, (values_text({"theta": theta}), case_text(case)))
        part.suptitle(", ".join(words), fontsize="medium", wrap=True)
    labels = sorted(legend, key=lambda label: label.startswith("stop"))
    figure.legend([legend[label] for label in labels], labels, loc="outside lower center", ncols=4)
    curves = " Curves: theory." * cases[0].has_prediction
    key = f"Points: mean ± standard error.{curves} Upright lines: median stops."
    if len(shown) < len(points):
        key += f" {len(shown)} of {len(points)} cases and θ are shown."
    return captioned(figure, key)


def _panels(case: CaseResults) -> list[Callable[[CaseResults, int, Axes], None]]:
    """Returns the functions that draw the panels the case has data for (`_draw_top` if none)."""
    allowed = {
        _draw_overlaps: case.sides or "estimated_overlap" in case.data,
        _draw_ratios: RULES["spacing"].serves(case),
        _draw_losses: any(name in case.data for name in _LOSSES),
    }
    return [draw for draw, is_allowed in allowed.items() if is_allowed] or [_draw_top]


def _draw(
    case: CaseResults, name: str, row: int, ax: Axes, k: int, marker: str, label: str
) -> None:
    draw_measure(case, name, row, ax, Look(ax, 1, {"color": colour(k), "marker": marker}), 0, label)


def _draw_overlaps(case: CaseResults, row: int, ax: Axes) -> None:
    if case.has_prediction:
        mark_reference(case.model, ax)
    for side in case.sides:
        k, marker = (0, "o") if side is case else (4, "D")
        if case.has_prediction:
            curve = time_axis(case).curve()
            ax.plot(curve, side.limit.overlap(case.theta[row, 0], curve), color=colour(k), lw=0.7)
        _draw(side, "overlaps", row, ax, k, marker, side.observed.overlap_noun)
    if "estimated_overlap" in case.data:
        _draw(case, "estimated_overlap", row, ax, 1, "x", "blind estimate")
    labels = (overlap_label(side.observed) for side in case.followed.values())
    ax.set(ylabel=" and ".join(labels), ylim=(-0.02, 1.02))


def _draw_ratios(case: CaseResults, row: int, ax: Axes) -> None:
    pool = Pool(case.times.shape)
    for _, stored in whole_runs(case.at_row(row), [TOP_RATIO]):
        pool.add(stored[TOP_RATIO][:, 0])
    mean, error = pool.mean_and_error()
    style = Look(ax, 1, {"color": colour(5), "marker": "v"}).points(0, "spacing ratio")
    ax.errorbar(time_axis(case).place(case.times), mean, np.nan_to_num(error), **style)
    label = f"{_LEVEL:.0%} of bulks"
    ax.axhspan(0, ratio_quantile(_LEVEL), color=BULK_COLOUR, alpha=0.5, lw=0, zorder=0, label=label)
    ax.set(ylabel=r"$(\lambda_1 - \lambda_2)/(\lambda_2 - \lambda_8)$", ylim=(0, None))


def _draw_top(case: CaseResults, row: int, ax: Axes) -> None:
    _draw(case, "eigenvalues", row, ax, 0, "o", label := f"top {case.observed.noun}")
    ax.set_ylabel(label)


def _draw_losses(case: CaseResults, row: int, ax: Axes) -> None:
    for name, look in _LOSSES.items():
        if name in case.data:
            _draw(case, name, row, ax, *look)
    ax.set_ylabel("loss")
    scale_for_losses(case, ax)


def _mark_stops(case: CaseResults, medians: Floats, ax: Axes) -> None:
    axis = time_axis(case)
    for rule, (k, style, width) in _STOPS.items():
        if not np.isnan(t := medians[list(RULES).index(rule)]):
            place, label = float(axis.place(t)), f"stop: {rule}"
            own = colour(k) if isinstance(k, int) else k
            ax.axvline(place, color=own, linestyle=style, linewidth=width, zorder=0, label=label)
    axis.label(ax)
