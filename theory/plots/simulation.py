"""Plots simulated spectra, top eigenvalues and overlaps, together with the theory's curves."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from theory.errors import Floats, InputError
from theory.model import Model
from theory.plots.captions import (
    captioned,
    case_text,
    overlap_label,
    reference_text,
    strongest_text,
)
from theory.plots.cases import MOST_VALUES, nearest, one_case, spaced, time_axis
from theory.plots.curves import curves_of
from theory.plots.measures import loss_label, plot_measure, stored_measures
from theory.plots.style import BULK_COLOUR, Look, TimeAxis, axes_or_new, legend_entries, time_label
from theory.results.dataset import ResultsOrStore
from theory.results.selection import CaseResults, no_overlaps
from theory.results.shelf import computed
from theory.results.variables import LOSSES

_MOST_BINS = 400


def plot_spectrum(
    results: ResultsOrStore | CaseResults,
    t: float,
    theta: float | None = None,
    ax: Axes | None = None,
    **line: Any,
) -> Axes:
    """Draws the spectrum at the stored time nearest `t`, and returns the axes.

    `theta` defaults to the largest stored θ. For a teacher of rank r, ticks mark the top r
    eigenvalues of up to 200 realizations. `color` sets the histogram's colour. Other keywords style
    the predicted density, which is drawn if the model has a theory.
    """
    case, ax = one_case(results), axes_or_new(ax)
    column = nearest(case.times, t)
    thetas = case.theta[:, column]
    row = int(thetas.argmax()) if theta is None else nearest(thetas, theta)
    theta, t, stored = thetas[row], case.times[column], case.data["eigenvalues"][:, row, column]
    values = computed(stored[: max(MOST_VALUES // stored.shape[1], 1)])
    curves, look = curves_of(case), Look(ax, 1, line)
    only = " (only a reference)" * bool(case.has_theory and reference_text(case.model))
    if values.shape[1] == case.spectrum_size and (bins := _bins(case, values, t)).size:
        heights = np.histogram(values, bins)[0] / (values.size * (bins[1] - bins[0]))
        label = line.get("label", "simulation" if case.has_theory else "spectrum")
        ax.stairs(heights, bins, fill=True, color=look.colours[0], alpha=0.45, label=label)
    if case.has_theory and (edge := float(case.realized.edge(t))) > 0:
        x = np.linspace(-1.02 * case.observed.is_signed, 1.02, 600) * edge
        style: dict[str, Any] = look.line(0, "", linewidth=0.9) | {
            "color": "black",
            "label": "Dyson density" + only * bool(case.setup.caveat),
        }
        ax.plot(x, case.realized.density(x, t), **style)
    tops = values[:200, : case.rank].ravel()
    along = ax.get_xaxis_transform()
    ax.plot(
        tops, np.full(tops.size, 0.04), "|", color=curves.tick_colour(),
        markersize=6, markeredgewidth=0.6, transform=along,
        label=f"top {case.observed.noun}{curves.plural}",
    )  # fmt: skip
    for outliers, colour in curves.predicted_outliers(theta, t):
        if np.isfinite(outliers).any():
            ax.plot(
                outliers, [0.15] * len(outliers), "v", markersize=4, transform=along,
                color=colour, label="predicted outlier" + only,
            )  # fmt: skip
    ax.set(
        xlabel=case.observed.noun,
        ylabel="density",
        ylim=(0, None),
        title=("step " if case.optimizer.time_noun == "step" else "$t$ = ") + time_label(t),
    )
    return ax


def _bins(case: CaseResults, values: Floats, t: float) -> Floats:
    """Returns a histogram's bin edges, or an empty array if the bulk has no width."""
    count = int(np.clip(np.sqrt(values.size) / 1.5, 10, 90))
    if case.has_exact_theory:
        edge = float(case.realized.edge(t))
        return np.linspace(-1.1 * case.observed.is_signed, 1.1, count * (edge > 0)) * edge
    # The bins span all values, but the bulk sets their width, however far out an outlier is.
    low, start, end, high = np.nanquantile(values, [0, 0.05, 0.95, 1])
    if low == high:
        return np.empty(0)
    width = max((end - start) / count, (high - low) / _MOST_BINS)
    return np.linspace(low, high, int((high - low) / width) + 2)


def plot_top(results: ResultsOrStore | CaseResults, ax: Axes | None = None, **line: Any) -> Axes:
    """Draws the mean top eigenvalue and any predicted outlier against time, and returns the axes.

    If the teacher has several directions, this plot, `plot_gap` and `plot_overlap` show only the
    largest θ. All three take Matplotlib's line keywords, such as `color`, `marker` and `label`.
    """
    case, ax = one_case(results), axes_or_new(ax)
    curves = curves_of(case)
    if case.has_theory:
        _draw_bulk(case, ax)
    curves.draw("top", Model.outlier, ax, line)
    ax.set(ylabel=f"top {case.observed.noun}{curves.plural}")
    ax.set_ylim(min(ax.dataLim.y0 * 1.05, 0), None)
    # If the bulk is unbounded at t = ∞, the top value there has no mean and would dwarf the rest.
    # So take the y range from the theory's curves.
    if case.has_prediction and case.setup.edgeless(case.times).any():
        model, curve = case.limit, time_axis(case).curve()
        tops = [model.direction(a).outlier(case.theta.max(), curve) for a in case.directions]
        ax.set_ylim(0, 1.1 * np.nanmax([model.edge(curve), *tops]))
    return ax


def _draw_bulk(case: CaseResults, ax: Axes) -> None:
    model, axis = case.limit, time_axis(case)
    edge = model.edge(axis.curve())
    ax.fill_between(axis.curve(), edge, color=BULK_COLOUR, linewidth=0, label="bulk")
    ends = axis.ends()[~model.setup.edgeless(axis.ends())]
    ax.vlines(axis.place(ends), 0, model.edge(ends), BULK_COLOUR, linewidth=8)


def plot_gap(results: ResultsOrStore | CaseResults, ax: Axes | None = None, **line: Any) -> Axes:
    """Draws the top eigenvalue minus the bulk's edge L against time, and returns the axes.

    Lines mark t₁, when the outlier leaves the bulk, and t₂, when it falls back in. L is the edge
    at N = ∞, so with no outlier the points lie a little below 0.
    """
    (case := one_case(results)).require_theory()
    ax, model, axis, curves = axes_or_new(ax), case.limit, time_axis(case), curves_of(case)

    def edge(t: Floats) -> Floats:
        return np.where(model.setup.edgeless(t), np.nan, model.edge(t))

    colours = curves.draw(
        "top", lambda own, *at: np.fmax(own.outlier(*at), edge(at[1])), ax, line, edge
    )
    with _where_resolved("$t_1$ and $t_2$", ax):
        for (own, theta), colour in zip(curves.at_constant_theta(), colours, strict=False):
            _mark_windows(own.windows(theta), axis, colour, ax)
    low, high = ax.get_ylim()
    low = min(low, -0.1 * (high - low))
    # Shade the bulk far below the visible range, in case the caller widens the axis.
    floor = low - np.nanmax(edge(axis.curve()))
    ax.axhspan(floor, 0, color=BULK_COLOUR, linewidth=0, zorder=0, label="bulk")
    ax.set(ylabel=r"$\lambda_\mathrm{top} - L$", ylim=(low, max(high, -0.1 * low)))
    return ax


@contextmanager
def _where_resolved(marks: str, ax: Axes) -> Iterator[None]:
    """Catches an InputError from the theory, and notes on `ax` that `marks` are not resolved."""
    try:
        yield
    except InputError:
        ax.set_title(f"{marks} not resolved", fontsize="small", loc="right")


def _mark_windows(
    windows: list[tuple[float, float]], axis: TimeAxis, colour: str, ax: Axes
) -> None:
    first, last = axis.curve()[[0, -1]]
    for window in windows:
        for t, name in zip(window, ("$t_1$", "$t_2$"), strict=True):
            if first <= t <= last:
                ax.axvline(t, color=colour, linestyle=":", linewidth=0.8, zorder=1)
                along = ax.get_xaxis_transform()
                ax.text(t, 1.01, name, color=colour, ha="center", va="bottom", transform=along)


def plot_overlap(
    results: ResultsOrStore | CaseResults,
    ax: Axes | None = None,
    side: str | None = None,
    **line: Any,
) -> Axes:
    """Draws the top eigenvector's mean overlap against time, and returns the axes.

    Stars mark the predicted best stopping time. For singular vectors, `side` is "left" or "right".
    The default is "left", unless only the right vectors have overlaps.
    """
    case, ax = _side_of(one_case(results), side), axes_or_new(ax)
    curves = curves_of(case)
    curves.draw("overlap", Model.overlap, ax, line)
    if drawn := curves.at_constant_theta():
        with _where_resolved(r"$t_\mathrm{opt}$", ax):
            times, overlaps = np.transpose([own.best_stop(theta) for own, theta in drawn])
            shown = time_axis(case).place(times) == times
            ax.plot(times[shown], overlaps[shown], "*", color="black", markersize=6, zorder=3)
    ax.set(ylabel=overlap_label(case.observed), ylim=(-0.02, 1.02))
    return ax


def _side_of(case: CaseResults, side: str | None) -> CaseResults:
    known = ("left", "right") if case.observed.right_name else ("left",)
    if side not in (None, *known):
        raise InputError(f"side is {side!r}, but these results have only {' and '.join(known)}")
    for own in case.sides:
        if side is None or side == ("left" if own is case else "right"):
            return own
    raise no_overlaps(side if side and len(known) > 1 else "")


def summary_figure(results: ResultsOrStore | CaseResults, times: ArrayLike | None = None) -> Figure:
    """Returns a figure of the spectrum at a few times, above plots against time.

    These plots show the top eigenvalue, its overlap, and any other stored variables such as losses.
    """
    case = one_case(results)
    shown = spaced(case.times, 5) if times is None else np.atleast_1d(times)
    measures = stored_measures(case)
    rows = (len(measures) + 1) // 2
    heights = (2, 3, 2 * rows) if rows else (2, 3)
    figure = Figure(figsize=(8, sum(heights)), layout="constrained")
    upper, lower, *rest = figure.subfigures(len(heights), squeeze=False, height_ratios=heights).flat
    for place, name in enumerate(measures, 1):
        plot_measure(case, name, rest[0].add_subplot(rows, 2, place))
    if any(name in LOSSES for name in measures) and case.has_exact_theory:
        rest[0].suptitle(f"Curves: the {loss_label(case.model)} losses.", fontsize="medium")
    legend: dict[str, Artist] = {}
    for t, ax in zip(shown, upper.subplots(1, shown.size, squeeze=False)[0], strict=True):
        plot_spectrum(case, float(t), ax=ax).label_outer()
        ax.tick_params(labelleft=True)
        handles, labels = ax.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    upper.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4)
    left, *others = lower.subplots(1, 1 + len(case.sides), squeeze=False)[0]
    plot_top(case, left)
    for side, ax in zip(case.sides, others, strict=True):
        plot_overlap(side, ax)
        if case.rank > 1 and not case.has_prediction:  # `plot_top`'s legend does not apply here
            ax.legend()
    curves = curves_of(case)
    entries = legend_entries(left)
    lower.legend(
        entries.values(), entries.keys(), loc="outside lower center", ncols=curves.legend_columns
    )
    star = r" Star: $t_\mathrm{opt}$." * bool(case.has_prediction and case.sides)
    lower.suptitle(f"{curves.key()}.{star}", fontsize="medium", wrap=True)
    return captioned(figure, case_text(case) + strongest_text(case))
