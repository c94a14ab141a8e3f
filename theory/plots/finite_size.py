"""Plots the scaling collapse of a sweep over N, and how event times vary between realizations."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from numpy.typing import NDArray

from theory.analysis.edge_collapse import ENTRY, REENTRY
from theory.analysis.spreads import Times, window_times
from theory.errors import Floats, InputError, checked_count
from theory.finite import edge_law
from theory.plots.captions import values_text
from theory.plots.style import MARKERS, Look, axes_or_new, colour, tidy_ticks

Collapsed = xr.Dataset | Mapping[str, xr.Dataset]

_WINDOW = (-6, 5)
# This formula has no spaces, so that a wrapped title cannot break inside it.
_OUTSIDE = f"outside ${_WINDOW[0]}\\leq{{w}}\\leq{_WINDOW[1]}$"
_LABELS = {"x": r"$x = s^2\,(\lambda_\mathrm{top} - L)$", "q": "scaled overlap $Q$"}
_BRANCHES = {ENTRY: "entry, before the best time", REENTRY: "re-entry, after the best time"}

_PASSAGES = {
    "t1": "$t_1$",
    "t_opt": r"$t_\mathrm{opt}$",
    "t2": "$t_2$",
    "right_t_opt": r"right $t_\mathrm{opt}$",
}
MOST_STEPS = 4000  # a cumulative distribution is drawn with at most this many steps


def plot_collapse(
    collapsed: Collapsed, name: str = "x", ax: Axes | None = None, **line: Any
) -> Axes:
    """Draws a result of `theory.collapse` beside the universal edge law, and returns the axes.

    `name` picks the mean scaled top eigenvalue ("x") or overlap ("q"). Each N gets a colour. If
    `collapsed` is a dict of labelled results, each result gets a colour, which darkens with N.
    Points before the best stopping time are open, and later ones are filled. The title counts the
    points that are not shown. Matplotlib's line keywords style the points.
    """
    if name not in _LABELS:
        raise InputError(f"name is {name!r}, but must be x or q")
    ax, seen, total = axes_or_new(ax), [-2.0, 2.0], 0
    hidden: Counter[str] = Counter()
    branches: set[str] = set()
    for own, style in _series(collapsed):
        w, mean, error = (
            own[k].values.ravel() for k in ("scaling_variable", name, f"{name}_error")
        )
        lawless = np.isfinite(mean) & np.isnan(own[f"{name}_theory"].values.ravel())
        hidden["where A is nearly symmetric"] += lawless.sum()
        known, inside = np.isfinite(mean) & ~lawless, (w >= _WINDOW[0]) & (w <= _WINDOW[1])
        shown, total = known & inside, total + w.size
        limitless = own["no_limit"].values.ravel() != ""
        hidden["with no limit in $N$"] += limitless.sum()
        missing = np.isnan(mean) & ~limitless
        hidden += Counter({_OUTSIDE: (known & ~inside).sum(), "with no value": missing.sum()})
        seen += w[shown].tolist()
        branch = own["branch"].values.ravel()[shown]
        branches.update(branch)
        style = Look(ax, 2, line).points(0, **style, markersize=3.5, markerfacecolor=None)
        _draw_points(ax, w[shown], mean[shown], error[shown], branch == REENTRY, style)
    w = np.linspace(min(seen) - 0.2, max(seen) + 0.2, 200)
    law = edge_law.moments(w)
    curve = law.mean if name == "x" else law.mean_overlap
    ax.plot(w, curve, color="black", linewidth=0.9, label="edge law, no fit", zorder=1)
    for branch, label in _BRANCHES.items():
        if branch in branches:
            face = "black" if branch == REENTRY else "none"
            ax.plot([], [], "o", color="black", mfc=face, mew=0.7, markersize=3.5, label=label)
    ax.set(xlabel="scaling variable $w$", ylabel=_LABELS[name])
    if hidden:
        counts = ", ".join(f"{count} {reason}" for reason, count in hidden.items())
        ax.set_title(f"Not shown, of {total} points: {counts}", fontsize="small", wrap=True)
    return ax


def _draw_points(
    ax: Axes,
    w: Floats,
    mean: Floats,
    error: Floats,
    filled: NDArray[np.bool_],
    style: dict[str, Any],
) -> None:
    hollow: dict[str, Any] = style | {"markerfacecolor": "none"}
    ax.errorbar(w, mean, np.nan_to_num(error), **hollow)
    own = {name: value for name, value in style.items() if name not in ("label", "elinewidth")}
    ax.plot(w[filled], mean[filled], **own)


def _series(collapsed: Collapsed) -> Iterator[tuple[xr.Dataset, dict[str, Any]]]:
    """Yields the data and the plot style for each N of each result in `collapsed`."""
    models = {"": collapsed} if isinstance(collapsed, xr.Dataset) else collapsed
    for k, (label, model) in enumerate(models.items()):
        sizes = np.sort(np.atleast_1d(model["n"]))
        prefix = str(label).replace("$", r"\$") + ", " if label else ""
        for i, n in enumerate(sizes):
            pale = (sizes.size - 1 - i) / max(sizes.size - 1, 1)
            shade, marker = colormaps["viridis"](0.85 * pale), MARKERS[i % len(MARKERS)]
            if len(models) > 1:
                shade = to_rgba(colour(k), 1 - 0.7 * pale)
            # Put a space before a leading underscore, or Matplotlib's legend omits the label.
            text = re.sub("^_", " _", f"{prefix}$N$ = {n:,}")
            own = model.sel(n=n) if "n" in model.dims else model
            yield own, {"marker": marker, "color": shade, "label": text}


def collapse_figure(collapsed: Collapsed) -> Figure:
    """Returns a figure with `plot_collapse` of the scaled top eigenvalue and the scaled overlap."""
    figure = Figure(figsize=(7, 2.7), layout="constrained")
    left, right = figure.subplots(1, 2)
    plot_collapse(collapsed, "x", left).legend(loc="upper left")
    plot_collapse(collapsed, "q", right)
    return figure


def plot_passages(passages: xr.Dataset, ax: Axes | None = None, **line: Any) -> Axes:
    """Draws the cumulative distributions of t₁, t_opt and t₂, and returns the axes.

    The outlier leaves the bulk at t₁, has its best overlap at t_opt, and falls back at t₂.
    `passages` is a result of `theory.trajectories`, selected at one θ and one value of each swept
    parameter. Matplotlib's line keywords apply.

    A curve starts above 0 if some realizations have the event before the first stored time. It
    stays below 1 if some have the event after the last stored time, or have no outlier.
    """
    if passages["done"].size != passages.sizes["realization"]:
        raise InputError("a plot shows one case and θ; pick one like passages.sel(theta=6)")
    ax, count = axes_or_new(ax), int(passages["done"].sum())
    columns = dict(window_times(passages))
    look, dashes = Look(ax, len(columns), line), ("-", "--", "-.", ":")
    for k, name in enumerate(name for name in _PASSAGES if name in columns):
        times, early = np.sort(columns[name].value, axis=None), columns[name].below
        times = times[np.isfinite(times)]
        ranks = np.linspace(1, times.size, min(times.size, MOST_STEPS)).round().astype(int)
        x = np.append(times[:1], times[ranks - 1])
        heights = (np.append(0 * ranks[:1], ranks) + np.sum(~np.isnan(early))) / max(count, 1)
        label = _PASSAGES[name]
        ax.step(x, heights, where="post", **look.line(k, label, linestyle=dashes[k]))
    if beyond := _beyond_the_grid(columns):
        ax.annotate(beyond, (0.5, 0), xycoords=ax.xaxis.label, ha="center", va="top", size="small")
    if not passages["detected"].any():
        ax.text(0.5, 0.5, "no outlier", ha="center", transform=ax.transAxes)
    if not any(np.size(each.get_xdata()) for each in ax.lines):
        ax.set_xlim(0.1, 10)
    noun = passages.attrs.get("time_noun", "time")
    ax.set(xscale="log", xlabel=f"{noun} $t$", ylabel="share of realizations", ylim=(0, 1.02))
    tidy_ticks(ax.xaxis)
    return ax


def _beyond_the_grid(columns: Mapping[str, Times]) -> str:
    """Returns a note that counts the realizations whose t₁, t_opt or t₂ is off the time grid."""
    counts = []
    for name, times in columns.items():
        for sign, bounds, weakest in (("<", times.below, np.nanmax), (">", times.above, np.nanmin)):
            if count := np.sum(~np.isnan(bounds)):
                counts.append(f"{_PASSAGES[name]} {sign} {weakest(bounds):.4g} in {count:,}")
    return "; ".join(counts)


def passages_figure(passages: xr.Dataset, most: int = 12) -> Figure:
    """Returns a figure with a `plot_passages` panel per case and θ with results, up to `most`."""
    names = [str(name) for name in passages["done"].dims if name != "realization"]
    grid = product(*(passages[name].to_numpy().tolist() for name in names))
    points = [dict(zip(names, values, strict=True)) for values in grid]
    points = [point for point in points if passages["done"].sel(point).any()]
    if not (shown := points[: checked_count("most", most)]):
        raise InputError("no realization is finished yet")
    figure = Figure(figsize=(4.5, 1.9 * len(shown) + 0.3), layout="constrained")
    for point, (ax,) in zip(shown, figure.subplots(len(shown), squeeze=False), strict=True):
        own = passages.sel(point)
        values = {name: own[name].item() for name in ("n", *names, "theta")}
        count = int(own["done"].sum())
        title = f"{values_text(values)}; {count:,} realization{'s' * (count != 1)}"
        plot_passages(own, ax).set_title(title, wrap=True)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    if len(shown) < len(points):
        figure.suptitle(f"The first {len(shown)} of {len(points)} panels", fontsize="medium")
    return figure
