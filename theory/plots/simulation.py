"""Simulated results under the theory's curves."""

from collections.abc import Callable, Iterator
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
    SYMBOLS,
    captioned,
    case_text,
    mark_reference,
    overlap_label,
    reference_text,
)
from theory.plots.cases import nearest, one_case, spaced, time_axis
from theory.plots.directions import KEY, direction_colour, draw_directions
from theory.plots.measures import plot_measure, stored_measures
from theory.plots.style import BULK_COLOUR, COLOURS, MARKERS, TimeAxis, axes_or_new, time_label
from theory.results.dataset import ResultsOrStore
from theory.results.selection import CaseResults
from theory.results.tally import top_statistics
from theory.results.variables import LOSSES

_MOST_BLOCKS = 16
_HISTOGRAM_VALUES = 2_000_000  # more would not change the picture


def plot_spectrum(
    results: ResultsOrStore | CaseResults,
    t: float,
    theta: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The eigenvalues at the stored time nearest `t`, under the Dyson density.

    `theta` is the largest stored one by default. Ticks mark each realization's top eigenvalue,
    or one for each direction.
    """
    case, ax = one_case(results), axes_or_new(ax)
    column = nearest(case.times, t)
    thetas = case.theta[:, column]
    row = int(thetas.argmax()) if theta is None else nearest(thetas, theta)
    theta, t, stored = thetas[row], case.times[column], case.data["eigenvalues"][:, row, column]
    values = stored[: max(_HISTOGRAM_VALUES // stored.shape[1], 1)].to_numpy()
    model = case.realized
    edge, low = float(model.edge(t)), -1 if model.observed.two_sided else 0
    if edge > 0:
        if values.shape[1] == case.n:
            bins = (
                np.linspace(1.1 * low, 1.1, int(np.clip(np.sqrt(values.size) / 1.5, 10, 90))) * edge
            )
            heights = np.histogram(values, bins)[0] / (values.size * (bins[1] - bins[0]))
            ax.stairs(heights, bins, fill=True, color=COLOURS[5], alpha=0.7, label="simulation")
        x = np.linspace(1.02 * low, 1.02, 600) * edge
        ax.plot(x, model.density(x, t), color="black", linewidth=0.9, label="Dyson density")
    tops = values[:200, : model.rank].ravel()
    along = ax.get_xaxis_transform()
    ax.plot(
        tops, np.full(tops.size, 0.04), "|", color=COLOURS[1] if model.rank == 1 else "dimgrey",
        markersize=6, markeredgewidth=0.6, transform=along,
        label=f"top {model.observed.noun}{'s' * (model.rank > 1)}",
    )  # fmt: skip
    for a in case.directions:
        if np.isfinite(outliers := _outliers(case, a, theta, t)).any():
            ax.plot(
                outliers, [0.15] * len(outliers), "v", markersize=4, transform=along,
                color="black" if model.rank == 1 else direction_colour(a, model.rank),
                label="predicted outlier" + " (only a reference)" * bool(reference_text(model)),
            )  # fmt: skip
    ax.set(
        xlabel=model.observed.noun, ylabel="density", ylim=(0, None), title=f"$t$ = {time_label(t)}"
    )
    return ax


def _outliers(case: CaseResults, a: int, theta: float, t: float) -> list[float]:
    # With a block for each mode, every lone mode's band would be searched, and tell nothing.
    if case.realized.modes.fractions.size > _MOST_BLOCKS:
        return [float(case.limit.direction(a).outlier(theta, t))]
    return [x for x, _ in case.realized.direction(a).outliers(theta, t)]


def plot_top(results: ResultsOrStore | CaseResults, ax: Axes | None = None) -> Axes:
    """The mean top eigenvalue against time, with the predicted outlier over the bulk.

    With several directions, this, `plot_gap` and `plot_overlap` follow each at the largest θ.
    """
    case, ax = one_case(results), axes_or_new(ax)
    model, axis = case.limit, time_axis(case)
    edge = model.edge(axis.curve())
    ax.fill_between(axis.curve(), edge, color=BULK_COLOUR, linewidth=0, label="bulk")
    ends = axis.ends()[~model.edgeless(axis.ends())]
    ax.vlines(axis.place(ends), 0, model.edge(ends), BULK_COLOUR, linewidth=8)
    _against_time(case, "top", Model.outlier, ax)
    ax.set(ylabel=f"top {model.observed.noun}{'s' * (model.rank > 1)}", ylim=(0, None))
    if model.edgeless(case.times).any():  # where the top has no mean, and would dwarf the rest
        tops = [model.direction(a).outlier(case.theta.max(), axis.curve()) for a in case.directions]
        ax.set_ylim(0, 1.1 * np.nanmax([edge, *tops]))
    return ax


def plot_gap(results: ResultsOrStore | CaseResults, ax: Axes | None = None) -> Axes:
    """λ_top − L against time: the outlier leaves the bulk at t₁, and falls back in at t₂.

    L is the bulk's edge at N = ∞, so the mean top eigenvalue of a bulk lies a little below 0.
    """
    case, ax = one_case(results), axes_or_new(ax)
    model, axis = case.limit, time_axis(case)

    def edge(t: Floats) -> Floats:
        return np.where(model.edgeless(t), np.nan, model.edge(t))

    _against_time(case, "top", lambda own, *at: np.fmax(own.outlier(*at), edge(at[1])), ax, edge)
    with _where_resolved("$t_1$ and $t_2$", ax):
        for own, theta, colour in _curves_by_theta(case):
            _mark_windows(own.windows(theta), axis, colour, ax)
    low, high = ax.get_ylim()
    low = min(low, -0.1 * (high - low))
    floor = low - np.nanmax(edge(axis.curve()))  # out of sight, also if the caller widens the axis
    ax.axhspan(floor, 0, color=BULK_COLOUR, linewidth=0, zorder=0, label="bulk")
    ax.set(ylabel=r"$\lambda_\mathrm{top} - L$", ylim=(low, max(high, -0.1 * low)))
    return ax


@contextmanager
def _where_resolved(marks: str, ax: Axes) -> Iterator[None]:
    """Where the theory cannot find the windows, a note replaces the marks, and the plot stands."""
    try:
        yield
    except InputError:
        ax.set_title(f"{marks} not resolved", fontsize="small", loc="right")


def _curves_by_theta(case: CaseResults) -> list[tuple[Model, float, Any]]:
    """The model, θ and colour of each curve that `_against_time` draws at a constant θ."""
    model = case.limit
    if model.rank > 1:
        theta = float(case.grid.max())
        return [
            (model.direction(a), theta, direction_colour(a, model.rank)) for a in case.directions
        ]
    thetas = spaced(case.grid, len(COLOURS)) if case.grid.name == "theta" else np.empty(0)
    return [(model, theta, colour) for theta, colour in zip(thetas, COLOURS, strict=False)]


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


def plot_overlap(results: ResultsOrStore | CaseResults, ax: Axes | None = None) -> Axes:
    """Draws the mean overlap of the top eigenvector against time. Stars mark t_opt.

    For the singular observable it is the left overlap.
    """
    case, ax = one_case(results), axes_or_new(ax)
    _against_time(case, "overlap", Model.overlap, ax)
    if curves := _curves_by_theta(case):
        with _where_resolved(r"$t_\mathrm{opt}$", ax):
            times, overlaps = np.transpose([own.best_stop(theta) for own, theta, _ in curves])
            shown = time_axis(case).place(times) == times
            ax.plot(times[shown], overlaps[shown], "*", color="black", markersize=6, zorder=3)
    ax.set(ylabel=overlap_label(case.model), ylim=(-0.02, 1.02))
    return ax


def _against_time(
    case: CaseResults,
    name: str,
    predict: Callable[[Model, Any, Floats], Floats],
    ax: Axes,
    zero: Callable[[Floats], Floats] = np.zeros_like,
) -> None:
    """Theory and simulation for a few θ, less the function `zero` of time."""
    mark_reference(case.model, ax)
    if case.model.rank > 1:
        draw_directions(case, name, predict, ax, zero)
        return
    grid, times = case.grid.to_numpy(), case.times
    axis, table, model = time_axis(case), top_statistics(case), case.realized
    curve = axis.curve()
    under_curve, under_points = zero(curve), zero(times)
    for value, colour, marker in zip(spaced(grid, len(COLOURS)), COLOURS, MARKERS, strict=False):
        row, theta = grid.tolist().index(value), value
        if case.grid.name == "w":
            theta = np.nan_to_num(model.theta_at_w(value, curve, case.n))
        ax.plot(curve, predict(case.limit, theta, curve) - under_curve, color=colour)
        if model.observed.follows_edge_law:
            found = case.model.realized_prediction(theta, curve, case.n)
            expected, margin = getattr(found, name), getattr(found, f"{name}_uncertainty")
            expected = np.where(np.isnan(margin), np.nan, expected - under_curve)
            ax.plot(curve, expected, "--", color=colour, linewidth=0.7)
            ax.fill_between(
                curve, expected - margin, expected + margin, color=colour, alpha=0.25, linewidth=0
            )
        ends = np.isin(times, axis.ends())
        at_ends = predict(case.limit, case.theta[row, ends], times[ends]) - under_points[ends]
        ax.plot(axis.place(times[ends]), at_ends, "_", color=colour, ms=10)
        ax.errorbar(
            axis.place(times), table[name][row] - under_points,
            np.nan_to_num(table[f"{name}_error"][row]),
            fmt=marker, color=colour, markerfacecolor="white", markeredgewidth=0.7, elinewidth=0.7,
            label=f"{SYMBOLS[str(case.grid.name)]} = {value:g}",
        )  # fmt: skip
    axis.label(ax)


def summary_figure(results: ResultsOrStore | CaseResults, times: ArrayLike | None = None) -> Figure:
    """Spectra at a few times, above the top eigenvalue, overlap and measures against time."""
    case = one_case(results)
    shown = spaced(case.data["time"], 5) if times is None else np.atleast_1d(times)
    measures = stored_measures(case)
    rows = (len(measures) + 1) // 2
    heights = (2, 3, 2 * rows) if rows else (2, 3)
    figure = Figure(figsize=(8, sum(heights)), layout="constrained")
    upper, lower, *rest = figure.subfigures(len(heights), squeeze=False, height_ratios=heights).flat
    for place, name in enumerate(measures, 1):
        plot_measure(case, name, rest[0].add_subplot(rows, 2, place))
    if any(name in LOSSES for name in measures):
        rest[0].suptitle("Curves: the exact mean losses at this $N$.", fontsize="medium")
    legend: dict[str, Artist] = {}
    for t, ax in zip(shown, upper.subplots(1, shown.size, squeeze=False)[0], strict=True):
        plot_spectrum(case, float(t), ax=ax).label_outer()
        ax.tick_params(labelleft=True)
        handles, labels = ax.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    upper.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4)
    left, right = lower.subplots(1, 2)
    plot_top(case, left)
    plot_overlap(case, right)
    columns = 7 if case.model.rank == 1 else 5
    lower.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=columns)
    key = r"Points: simulation ± standard error. Theory: solid at $N$ = ∞"
    if case.model.rank > 1:
        key = case.model.observed.reworded(KEY)
    elif case.model.observed.follows_edge_law and case.model.law.has_fourth_moment:
        key += ", dashed at this $N$, in a band of its uncertainty"
    lower.suptitle(key + r". Star: $t_\mathrm{opt}$.", fontsize="medium")
    strongest = f"{SYMBOLS[str(case.grid.name)]} = {float(case.grid.max()):g}"
    return captioned(figure, f"{case_text(case)}; spectra at {strongest}")
