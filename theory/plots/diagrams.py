"""Plots phase diagrams, and the threshold θ_c above which the teacher makes an outlier."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from theory.analysis.simulated_phases import simulated_phases, swept_scalar
from theory.errors import Floats, InputError
from theory.model import Model
from theory.phases import PhaseDiagram, TimeDiagram, phase_diagram
from theory.plots.captions import SYMBOLS
from theory.plots.style import (
    BULK_COLOUR,
    COLOURS,
    Look,
    axes_or_new,
    colour,
    legend_above,
    tidy_ticks,
)
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import some_cases

# The colours differ in lightness too, so that they survive printing in grey.
_REGIME_COLOURS = {"weak": "#F0F0F0", "transient": "#F3C566", "strong": COLOURS[5]}
_REENTRANT = "#8E3B6C"


def plot_threshold(model: Model, times: ArrayLike, ax: Axes | None = None, **line: Any) -> Axes:
    """Draws θ_c against time, and returns the axes. Other keywords go to `Axes.plot`."""
    ax = axes_or_new(ax)
    ax.plot(times, model.theta_c(times), **Look(ax, 1, line).line(0, r"$\theta_c(t)$"))
    ax.set(xlabel=f"{model.setup.optimizer.time_noun} $t$", ylabel=r"threshold $\theta_c$")
    ax.set(xscale="log", yscale="log")
    tidy_ticks(ax.xaxis, ax.yaxis)
    return ax


def plot_phase_diagram(diagram: PhaseDiagram, ax: Axes | None = None, **line: Any) -> Axes:
    """Draws the regimes in the plane of θ and one model parameter, and returns the axes.

    A log-spaced grid gets a log axis. Matplotlib's line keywords style the regimes' boundaries.
    """
    ax, order = axes_or_new(ax), np.argsort(diagram.values)
    x, (low, high) = diagram.values[order], _extent("theta", diagram.theta)
    # Cap the thresholds, since Matplotlib does not fill a region up to an infinite one.
    onset, final = (np.minimum(curve[order], 10 * high) for curve in (diagram.onset, diagram.final))
    bounds = (np.zeros_like(x), onset, final, np.full_like(x, 10 * high))
    for (name, shade), lower, upper in zip(
        _REGIME_COLOURS.items(), bounds, bounds[1:], strict=False
    ):
        ax.fill_between(x, lower, upper, color=shade, linewidth=0, label=name)
    for band in range(max(map(len, diagram.reentrant))):
        spans = [[*diagram.reentrant[i][band : band + 1], (np.nan, np.nan)][0] for i in order]
        label = None if band else "reentrant"
        ax.fill_between(x, *np.minimum(spans, 10 * high).T, color=_REENTRANT, lw=0, label=label)
    look = Look(ax, 2, line)
    thin: dict[str, Any] = {"color": "black", "linewidth": 0.9}
    if (final <= high).any():
        ax.plot(x, final, **look.line(0, r"$\theta_c(\infty)$", linestyle="--", **thin))
    ax.plot(x, onset, **look.line(1, r"$\mathrm{min}_t\,\theta_c$", **thin))
    ax.set(xlim=_extent(diagram.parameter, x), ylim=(low, high))
    ax.set(xscale=_scale(x), yscale=_scale(diagram.theta))
    ax.set(xlabel=SYMBOLS[diagram.parameter], ylabel=r"teacher strength $\theta$")
    tidy_ticks(ax.xaxis, ax.yaxis)
    legend_above(ax, 3)
    return ax


def plot_simulated_phases(
    results: ResultsOrStore, ax: Axes | None = None, level: float = 0.99, **line: Any
) -> Axes:
    """Draws `theory.simulated_phases` on top of the N = ∞ phase diagram, and returns the axes.

    Each dot has the colour of its simulated regime. The boundaries are drawn as simulated, with
    error bars, and as predicted at this N. Matplotlib's line keywords style both kinds.
    """
    dataset = as_dataset(results)
    found, model = simulated_phases(dataset, level), some_cases(dataset)[0].model
    return draw_simulated_phases(found, model, ax, **line)


def draw_simulated_phases(
    found: xr.Dataset, model: Model, ax: Axes | None = None, **line: Any
) -> Axes:
    """Like `plot_simulated_phases`, but takes the result of `simulated_phases`."""
    if not (name := swept_scalar(found)):
        raise InputError("a picture takes one n, and several values of one other scalar")
    found = found.squeeze().sortby(name)
    x, theta = found[name].to_numpy(), found["theta"].to_numpy()
    fine = (np.geomspace if _scale(x) == "log" else np.linspace)(x[0], x[-1], 100)
    ax = plot_phase_diagram(phase_diagram(model, theta, **{name: fine}), ax, color="0.4")
    shades = _REGIME_COLOURS | {"weak": "white", "reentrant": _REENTRANT}
    dots = [shades.get(regime, "none") for regime in found["regime"].to_numpy().flat]
    ax.scatter(
        x.repeat(theta.size),
        np.tile(theta, x.size),
        7,
        dots,
        edgecolors="0.3",
        lw=0.3,
        clip_on=False,
    )
    look = Look(ax, 1, {"color": "black", "markersize": 4} | line)
    size = f"$N$ = {int(found['n']):,}"
    for boundary, named in ("onset", True), ("final", False):
        expected, doubt = found[f"{boundary}_expected"], found[f"{boundary}_uncertainty"]
        ax.fill_between(
            x, expected - doubt, expected + doubt, color=look.colours[0], alpha=0.15, lw=0
        )
        ax.plot(x, expected, **look.curve(0, "", "", label=f"theory, {size}" * named))
        error = found[f"{boundary}_error"].clip(max=np.ptp(theta)).fillna(0)
        points = look.points(0, f"simulated, {size}" * named)
        ax.errorbar(x, found[boundary], error, **points).lines[0].set_clip_on(False)
    legend_above(ax, 3)
    return ax


def plot_time_diagram(diagram: TimeDiagram, ax: Axes | None = None, **line: Any) -> Axes:
    """Draws the overlap as a heat map over θ and t, and returns the axes.

    Curves show θ_c and the best stopping time. Grey means no outlier. Other keywords style θ_c.
    """
    ax, rows = axes_or_new(ax), np.argsort(diagram.theta)
    columns = [i for i in np.argsort(diagram.times) if 0 < diagram.times[i] < np.inf]
    times, theta = diagram.times[columns], diagram.theta[rows]
    limits = {"xlim": _extent("times", times), "ylim": _extent("theta", theta)}
    overlap = np.ma.masked_equal(diagram.overlap[np.ix_(rows, columns)], 0)
    mesh = ax.pcolormesh(times, theta, overlap, cmap="viridis", vmin=0, vmax=1, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=diagram.observed.overlap_noun)
    ax.plot(
        times,
        diagram.theta_c[columns],
        **Look(ax, 1, line).line(0, r"$\theta_c(t)$", color="black"),
    )
    ax.plot(diagram.t_opt[rows], theta, "--", color=colour(1), label=r"$t_\mathrm{opt}$")
    if (right := diagram.right_t_opt) is not None:
        ax.plot(right[rows], theta, ":", color=colour(1), label=r"right $t_\mathrm{opt}$")
    ax.set(
        xscale="log",
        xlabel=f"{diagram.time_noun} $t$",
        ylabel=r"teacher strength $\theta$",
        **limits,
    )
    ax.set(yscale=_scale(theta), facecolor=BULK_COLOUR)
    tidy_ticks(ax.xaxis, ax.yaxis)
    bulk = Patch(color=BULK_COLOUR, linewidth=0, label="no outlier")
    legend_above(ax, 3, handles=[*ax.lines, bulk])
    return ax


def _extent(name: str, values: Floats) -> tuple[float, float]:
    if np.unique(values).size < 2:
        raise InputError(f"a diagram needs two values of {name} at least")
    return float(values.min()), float(values.max())


def _scale(values: Floats) -> str:
    steps = np.diff(np.unique(values))
    return "log" if values.min() > 0 and steps[-1] > 5 * steps[0] else "linear"
