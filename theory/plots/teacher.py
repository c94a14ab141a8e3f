"""Plots the teacher's overlaps with all eigenvectors, and their density in theory."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from theory.errors import Floats, InputError, checked_number
from theory.model import Model
from theory.plots.cases import MOST_BLOCKS, MOST_VALUES, nearest, one_case
from theory.plots.style import Look, axes_or_new, time_label
from theory.results.dataset import ResultsOrStore
from theory.results.selection import CaseResults, no_overlaps
from theory.results.shelf import computed
from theory.results.variables import EIGENVALUES, OVERLAPS

_TALL = 3  # a bar is cut off if it is more than this many times as high as the bulk's bars
_HEADROOM = 1.3


def plot_teacher(
    results: ResultsOrStore | CaseResults,
    t: float,
    theta: float | None = None,
    ax: Axes | None = None,
    side: str | None = None,
    **line: Any,
) -> Axes:
    """Draws the overlaps of all eigenvectors along the spectrum, and returns the axes.

    A bar's area is the sum of the overlaps in its bin, averaged over realizations. The curve is
    `Model.teacher_density`. Bars that would dwarf the bulk are cut off, and a note gives their
    area. Each teacher direction has its own colour.

    A triangle marks each predicted outlier and gives its overlap. If the input spectrum has over 16
    blocks, only the top outlier is marked. If no theory predicts the outliers, only bars are drawn.

    Args:
        results: The results at one point of a sweep, with all eigenpairs kept.
        t: The time to show. The nearest stored time is used.
        theta: The θ to show. The nearest stored θ is used. The default is the largest.
        ax: The axes to draw on.
        side: "left" or "right", for singular values. By default both are shown.
        **line: `color` applies to everything, `label` to the bars, and the rest to the curves.
    """
    case = one_case(results)
    sides = _sides(case, side)
    if (kept := case.indices.size) < case.spectrum_size:
        raise InputError(
            f"the teacher's density needs all {case.spectrum_size:,} eigenpairs, but these results "
            f"hold {kept:,}; leave out keep, and the method lanczos or implicit"
        )
    column = nearest(case.times, checked_number("t", t, 0, np.inf))
    thetas = case.theta[:, column]
    row = int(thetas.argmax())
    if theta is not None:
        row = nearest(thetas, checked_number("theta", theta, 0, np.inf))
    theta, t = float(thetas[row]), float(case.times[column])
    chosen = slice(max(MOST_VALUES // case.spectrum_size, 1)), row, column
    values = computed(case.data[EIGENVALUES.name][chosen])
    bins = _bins(values, case.rank)

    ax = axes_or_new(ax)
    look = Look(ax, len(sides) * len(case.directions), line)
    tops, bars = [ax.get_ylim()[1] / _HEADROOM * ax.has_data()], []
    for i, own in enumerate(sides):
        stored = computed(own.data[OVERLAPS.name][chosen])
        for j, a in enumerate(case.directions):
            k, overlaps = i * len(case.directions) + j, stored[..., j]
            name = own.observed.overlap_noun + f", direction {a}" * (case.rank > 1)
            heights = _heights(values, overlaps, bins)
            label = look.line(k, name)["label"]
            ax.stairs(heights, bins, fill=True, color=look.colours[k], alpha=0.45, label=label)
            bars.append(heights)
            tops.append(_highest_in_bulk(values, overlaps, bins))
            if _is_predicted(case, t):
                model = own.realized.direction(a)
                tops.append(_draw_theory(model, theta, t, ax, look, k))
    top = _HEADROOM * max(tops) or 1.0
    areas = [np.diff(bins) @ (heights * (heights > top)) for heights in bars]
    if any(areas):
        note = "cut bars hold " + ", ".join(f"{area:.2f}" for area in areas)
        ax.set_title(note, fontsize="small", loc="right")
    noun = case.observed.noun
    ax.set(xlabel=noun, ylabel=f"overlap per unit of {noun}", ylim=(0, top))
    ax.set_title(
        ("step " if case.optimizer.time_noun == "step" else "$t$ = ") + time_label(t), loc="left"
    )
    return ax


def _sides(case: CaseResults, side: str | None) -> list[CaseResults]:
    """Returns the results for the left or right vectors, or for both if `side` is None.

    Raises InputError if they have no overlaps.
    """
    known = ("left", "right") if case.observed.right_name else ("left",)
    if side not in (None, *known):
        raise InputError(f"side is {side!r}, but these results have only {' and '.join(known)}")
    sides = [own for own in case.sides if side in (None, "left" if own is case else "right")]
    if not sides:
        raise no_overlaps(side if side and len(known) > 1 else "")
    return sides


def _is_predicted(case: CaseResults, t: float) -> bool:
    if not (case.has_exact_theory and case.has_prediction):
        return False
    return case.model.directions_decouple and not case.setup.edgeless(t)


def _bins(values: Floats, rank: int) -> Floats:
    """Returns bin edges, evenly spaced to resolve the bulk. Each wide gap becomes a single bin."""
    outliers = min(rank, values.shape[1] // 4)
    span = float(np.median(values[:, outliers] - values[:, -1 - outliers]))
    largest = float(np.abs(values).max())
    if span <= 1e-9 * largest:  # there is no bulk
        span = largest or 1.0
    width = span / int(np.clip(np.sqrt(values.size) / 3, 8, 60))
    starts = np.unique(np.floor(values / width))
    # The neighbouring bins catch any value that rounding puts across a bin's edge.
    ends = np.unique(starts[:, None] + np.arange(-1, 3)) * width
    return ends[ends >= 0] if values.min() >= 0 else ends


def _heights(values: Floats, overlaps: Floats, bins: Floats) -> Floats:
    return np.histogram(values, bins, weights=overlaps)[0] / (len(values) * np.diff(bins))


def _highest_in_bulk(values: Floats, overlaps: Floats, bins: Floats) -> float:
    """Returns the height of the highest bar, ignoring very tall bars and their neighbours.

    A bar is very tall if it exceeds `_TALL` times the peak of a histogram of the bulk alone. That
    histogram omits zero eigenvalues. It also omits each realization's two largest overlaps, since a
    teacher direction adds a term of rank two, which can make two outliers.
    """
    second = np.sort(overlaps)[:, -2:][:, :1]
    bulk = (overlaps < second) & (np.abs(values) > 1e-9 * np.abs(values).max())
    heights = _heights(values, overlaps, bins)
    tall = heights > _TALL * _heights(values, overlaps * bulk, bins).max()
    rest = heights[np.convolve(tall, np.ones(3))[1:-1] == 0]
    return float(rest.max(initial=0) or heights.max())


def _draw_theory(model: Model, theta: float, t: float, ax: Axes, look: Look, k: int) -> float:
    """Draws the density and the outliers of one direction, and returns the density's height."""
    only = " (only a reference)" * bool(model.setup.caveat)
    x = np.linspace(-1.02 if model.setup.observed.is_signed else 0, 1.02, 600) * model.edge(t)
    density = model.teacher_density(theta, x, t)
    style = look.line(k, "", linewidth=0.9)
    style["label"] = _once(ax, "teacher's density" + only)
    ax.plot(x, density, **style)

    if model.setup.modes.fractions.size <= MOST_BLOCKS:
        outliers = model.outliers(theta, t)
    elif overlap := float(model.overlap(theta, t)):
        outliers = [(float(model.outlier(theta, t)), overlap)]
    else:
        outliers = []
    # Put each series' marks at its own height, since left and right vectors share their outliers.
    along, height = ax.get_xaxis_transform(), 0.95 - 0.07 * (k % 8)
    if outliers:
        positions = [position for position, _ in outliers]
        style = {"color": look.colours[k], "markeredgecolor": "black", "markersize": 4}
        label = _once(ax, "predicted outlier" + only)
        ax.plot(positions, [height] * len(outliers), "v", transform=along, label=label, **style)
    for position, overlap in outliers:
        inwards = -1 if position > x.mean() else 1
        ax.annotate(
            f"{overlap:.2g}", (position, height), (6 * inwards, 0), along, "offset points",
            ha="right" if inwards < 0 else "left", va="center", size="small",
        )  # fmt: skip
    # Skip the five highest points, so that a narrow peak at an edge or at 0 cannot set the y range.
    return float(np.sort(density)[-6])


def _once(ax: Axes, label: str) -> str:
    """Returns the label, or "" if the axes' legend has it already."""
    return "" if label in ax.get_legend_handles_labels()[1] else label
