"""The theory alone: the threshold and the phase diagrams."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from theory.errors import Floats, InputError
from theory.model import Model
from theory.phases import PhaseDiagram, TimeDiagram
from theory.plots.captions import SYMBOLS
from theory.plots.style import BULK_COLOUR, COLOURS, axes_or_new, legend_above

# They differ in lightness too, so that they survive printing in grey.
_REGIME_COLOURS = {"weak": "#F0F0F0", "transient": "#F3C566", "strong": COLOURS[5]}


def plot_threshold(model: Model, times: ArrayLike, ax: Axes | None = None, **line: Any) -> Axes:
    """Draws θ_c against time, and returns the axes. Other keywords go to `Axes.plot`."""
    ax = axes_or_new(ax)
    ax.plot(times, model.theta_c(times), **line)
    ax.set(xlabel=f"{model.optimizer.time_noun} $t$", ylabel=r"threshold $\theta_c$")
    ax.set(xscale="log", yscale="log")
    return ax


def plot_phase_diagram(diagram: PhaseDiagram, ax: Axes | None = None) -> Axes:
    """Draws the regimes over θ and a scalar, and returns the axes. A log grid gets a log axis."""
    ax, order = axes_or_new(ax), np.argsort(diagram.values)
    x, (low, high) = diagram.values[order], _extent("theta", diagram.theta)
    # A threshold may be infinite, which Matplotlib would leave unfilled.
    onset, final = (np.minimum(curve[order], 10 * high) for curve in (diagram.onset, diagram.final))
    bounds = (np.zeros_like(x), onset, final, np.full_like(x, 10 * high))
    for (name, colour), lower, upper in zip(
        _REGIME_COLOURS.items(), bounds, bounds[1:], strict=False
    ):
        ax.fill_between(x, lower, upper, color=colour, linewidth=0, label=name)
    for band in range(max(map(len, diagram.reentrant))):
        spans = [[*diagram.reentrant[i][band : band + 1], (np.nan, np.nan)][0] for i in order]
        label = None if band else "reentrant"
        ax.fill_between(x, *np.minimum(spans, 10 * high).T, color="#8E3B6C", lw=0, label=label)
    if (final <= high).any():
        ax.plot(x, final, "--", color="black", linewidth=0.9, label=r"$\theta_c(\infty)$")
    ax.plot(x, onset, color="black", linewidth=0.9, label=r"$\mathrm{min}_t\,\theta_c$")
    ax.set(xlim=_extent(diagram.parameter, x), ylim=(low, high))
    ax.set(xscale=_scale(x), yscale=_scale(diagram.theta))
    ax.set(xlabel=SYMBOLS[diagram.parameter], ylabel=r"teacher strength $\theta$")
    legend_above(ax, 3)
    return ax


def plot_time_diagram(diagram: TimeDiagram, ax: Axes | None = None) -> Axes:
    """Draws the overlap over θ and t, with θ_c and t_opt, and returns the axes.

    Grey stands for no outlier.
    """
    ax, rows = axes_or_new(ax), np.argsort(diagram.theta)
    columns = [i for i in np.argsort(diagram.times) if 0 < diagram.times[i] < np.inf]
    times, theta = diagram.times[columns], diagram.theta[rows]
    limits = {"xlim": _extent("times", times), "ylim": _extent("theta", theta)}
    overlap = np.ma.masked_equal(diagram.overlap[np.ix_(rows, columns)], 0)
    mesh = ax.pcolormesh(times, theta, overlap, cmap="viridis", vmin=0, vmax=1, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=diagram.observed.overlap_noun)
    ax.plot(times, diagram.theta_c[columns], color="black", label=r"$\theta_c(t)$")
    ax.plot(diagram.t_opt[rows], theta, "--", color=COLOURS[1], label=r"$t_\mathrm{opt}$")
    if (right := diagram.right_t_opt) is not None:
        ax.plot(right[rows], theta, ":", color=COLOURS[1], label=r"right $t_\mathrm{opt}$")
    ax.set(xscale="log", xlabel="time $t$", ylabel=r"teacher strength $\theta$", **limits)
    ax.set(yscale=_scale(theta), facecolor=BULK_COLOUR)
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
