"""Where each rule stops, on the overlap, its blind estimate and the losses."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from theory.analysis.stopping import RULES, cases_to_stop, summary
from theory.errors import Floats
from theory.plots.captions import captioned, case_text, mark_reference, overlap_label, values_text
from theory.plots.cases import spaced, time_axis
from theory.plots.measures import draw_measure, scale_for_losses
from theory.plots.style import Look, colour, legend_entries
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import CaseResults

_MOST_ROWS = 6
# A number is a place in the colour cycle. The oracle's line is wide, so that it shows behind a rule
# that agrees with it.
_STOPS = {
    "oracle": ("#CCCCCC", "-", 4),
    "blind": (1, "--", 1),
    "gap": ("black", ":", 1),
    "test_loss": (2, "-.", 1),
}
_OVERLAPS = {"overlaps": (0, "o", "overlap"), "estimated_overlap": (1, "x", "its blind estimate")}
_LOSSES = {"train_loss": (3, "s", "training loss"), "test_loss": (2, "^", "test loss")}


def stopping_figure(results: ResultsOrStore) -> Figure:
    """Returns a figure of the means against time, with each rule's median stop.

    It has a row for each case and θ, up to six.
    """
    cases = cases_to_stop(as_dataset(results))
    points = [(case, row) for case in cases for row in range(case.grid.size)]
    shown = [points[k] for k in spaced(np.arange(len(points)), _MOST_ROWS)]
    medians = {case: summary(case).time for case in dict(shown)}
    figure = Figure(figsize=(7, 0.8 + 2.2 * len(shown)), layout="constrained")
    legend: dict[str, Artist] = {}
    parts = figure.subfigures(len(shown), 1, squeeze=False).flat
    for part, (case, row) in zip(parts, shown, strict=True):
        theta = float(case.grid[row])
        panels = part.subplots(1, 1 + any(name in case.data for name in _LOSSES), squeeze=False)[0]
        for ax, draw in zip(panels, (_draw_overlaps, _draw_losses), strict=False):
            draw(case, row, ax)
            _mark_stops(case, medians[case][:, row], ax)
            legend |= legend_entries(ax)
        part.suptitle(
            f"{values_text({'theta': theta})}, {case_text(case)}", fontsize="medium", wrap=True
        )
    labels = sorted(legend, key=lambda label: label.startswith("stop"))
    figure.legend([legend[label] for label in labels], labels, loc="outside lower center", ncols=4)
    key = "Points: simulation ± standard error. Curves: theory. Upright lines: median stops."
    if len(shown) < len(points):
        key += f" {len(shown)} of {len(points)} cases and θ are shown."
    return captioned(figure, key)


def _draw(
    case: CaseResults, name: str, row: int, ax: Axes, k: int, marker: str, label: str
) -> None:
    draw_measure(case, name, row, ax, Look(ax, 1, {"color": colour(k), "marker": marker}), 0, label)


def _draw_overlaps(case: CaseResults, row: int, ax: Axes) -> None:
    curve = time_axis(case).curve()
    mark_reference(case.model, ax)
    ax.plot(curve, case.limit.overlap(case.theta[row, 0], curve), color=colour(0), linewidth=0.7)
    for name, (k, marker, label) in _OVERLAPS.items():
        if name in case.data:
            _draw(case, name, row, ax, k, marker, case.setup.observed.reworded(label))
    for right in case.sides[1:]:
        ax.plot(curve, right.limit.overlap(case.theta[row, 0], curve), color=colour(4), lw=0.7)
        _draw(right, "overlaps", row, ax, 4, "D", right.setup.observed.overlap_noun)
    ax.set(
        ylabel=" and ".join(overlap_label(side.model) for side in case.sides), ylim=(-0.02, 1.02)
    )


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
