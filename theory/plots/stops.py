"""Where each rule stops, on the overlap, its blind estimate and the losses."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from theory.analysis.stopping import RULES, cases_to_stop, summary
from theory.errors import Floats
from theory.plots.captions import captioned, case_text, mark_reference, overlap_label, values_text
from theory.plots.cases import spaced, time_axis
from theory.plots.measures import draw_measure, scale_for_losses
from theory.plots.style import COLOURS
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import CaseResults

_MOST_ROWS = 6
# The oracle's line is wide, so that it shows behind a rule that agrees with it.
_STOPS = {
    "oracle": ("#CCCCCC", "-", 4),
    "blind": (COLOURS[1], "--", 1),
    "gap": ("black", ":", 1),
    "test_loss": (COLOURS[2], "-.", 1),
}
_OVERLAPS = {
    "overlaps": (COLOURS[0], "o", "overlap"),
    "estimated_overlap": (COLOURS[1], "x", "its blind estimate"),
}
_LOSSES = {
    "train_loss": (COLOURS[3], "s", "training loss"),
    "test_loss": (COLOURS[2], "^", "test loss"),
}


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
            handles, labels = ax.get_legend_handles_labels()
            legend.update(zip(labels, handles, strict=True))
        part.suptitle(
            f"{values_text({'theta': theta})}, {case_text(case)}", fontsize="medium", wrap=True
        )
    labels = sorted(legend, key=lambda label: label.startswith("stop"))
    figure.legend([legend[label] for label in labels], labels, loc="outside lower center", ncols=4)
    key = "Points: simulation ± standard error. Curves: theory. Upright lines: median stops."
    if len(shown) < len(points):
        key += f" {len(shown)} of {len(points)} cases and θ are shown."
    return captioned(figure, key)


def _draw_overlaps(case: CaseResults, row: int, ax: Axes) -> None:
    curve = time_axis(case).curve()
    mark_reference(case.model, ax)
    ax.plot(curve, case.limit.overlap(case.theta[row, 0], curve), color=COLOURS[0], linewidth=0.7)
    for name, (colour, marker, label) in _OVERLAPS.items():
        if name in case.data:
            draw_measure(case, name, row, ax, colour, marker, case.model.observed.reworded(label))
    for right in case.sides[1:]:
        ax.plot(curve, right.limit.overlap(case.theta[row, 0], curve), color=COLOURS[4], lw=0.7)
        draw_measure(right, "overlaps", row, ax, COLOURS[4], "D", "right overlap")
    ax.set(ylabel="overlap" if case.sides[1:] else overlap_label(case.model), ylim=(-0.02, 1.02))


def _draw_losses(case: CaseResults, row: int, ax: Axes) -> None:
    for name, look in _LOSSES.items():
        if name in case.data:
            draw_measure(case, name, row, ax, *look)
    ax.set_ylabel("loss")
    scale_for_losses(case, ax)


def _mark_stops(case: CaseResults, medians: Floats, ax: Axes) -> None:
    axis = time_axis(case)
    for rule, (colour, style, width) in _STOPS.items():
        if not np.isnan(t := medians[list(RULES).index(rule)]):
            place, label = float(axis.place(t)), f"stop: {rule}"
            ax.axvline(place, color=colour, linestyle=style, linewidth=width, zorder=0, label=label)
    axis.label(ax)
