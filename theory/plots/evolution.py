"""The whole spectrum against time, in one picture."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from theory.errors import Floats
from theory.plots.captions import captioned, case_text, reference_text, strongest_text
from theory.plots.cases import MOST_VALUES, nearest, one_case, time_axis
from theory.plots.style import Look, axes_or_new, colour, legend_above
from theory.results.dataset import ResultsOrStore
from theory.results.selection import CaseResults
from theory.results.shelf import computed
from theory.results.tally import statistics
from theory.results.variables import EIGENVALUES


def plot_evolution(
    results: ResultsOrStore | CaseResults,
    ax: Axes | None = None,
    theta: float | None = None,
    **line: Any,
) -> Axes:
    """Draws a heat map of the eigenvalue density against time, and returns the axes.

    Lines show the mean top eigenvalue and, if there is a theory, the bulk's edge. The density
    counts only the eigenvalues that were stored. `theta` defaults to the largest stored θ. Other
    keywords style the top eigenvalue's line.
    """
    case, ax = one_case(results), axes_or_new(ax)
    grid, order, axis = case.grid.to_numpy(), np.argsort(case.times), time_axis(case)
    row = int(grid.argmax()) if theta is None else nearest(case.theta[:, 0], theta)
    stored, noun = case.data[EIGENVALUES.name][:, row : row + 1], case.observed.noun
    values = computed(stored[: max(MOST_VALUES // (case.times.size * case.indices.size), 1), 0])
    bins, density = _densities(values[:, order], case.spectrum_size)
    # The scale starts below the faintest cell, so that a lone outlier does not fade into the page.
    norm = LogNorm(np.nanmin(density) / 4, np.nanmax(density))
    mesh = ax.pcolormesh(axis.cells(), bins, density.T, norm=norm, cmap="Blues", rasterized=True)
    is_whole = case.indices.size == case.spectrum_size
    label = "density" if is_whole else f"density of {case.indices.size} kept values"
    ax.figure.colorbar(mesh, ax=ax, label=label)
    tops = statistics(stored, 1)[0][0, order, 0]
    look = Look(ax, 1, line if {"color", "c"} & line.keys() else {"color": colour(1), **line})
    ax.plot(axis.place(case.times[order]), tops, **look.line(0, f"top {noun}", marker="."))
    if case.has_theory:
        _draw_edge(case, ax)
    margin = 0.03 * np.ptp(bins)
    ax.set(ylabel=noun, ylim=(bins[0] - margin, max(bins[-1], tops.max()) + margin))
    axis.label(ax)
    return ax


def _densities(values: Floats, size: int) -> tuple[Floats, Floats]:
    """Returns the bin edges, and the density over (time, bin), which is NaN in empty bins.

    `values` is over (realization, time, index). `size` is the length of a whole spectrum.
    """
    count = int(np.clip(np.sqrt(values[:, 0].size) * 4, 30, 200))
    bins = np.histogram_bin_edges(values[np.isfinite(values)], count)
    counts = np.array([np.histogram(own, bins)[0] for own in values.swapaxes(0, 1)])
    return bins, np.where(counts > 0, counts / (len(values) * size * np.diff(bins)), np.nan)


def _draw_edge(case: CaseResults, ax: Axes) -> None:
    curve = time_axis(case).curve()
    label = "the bulk's edge" + " (only a reference)" * bool(reference_text(case.model))
    edge, style = case.limit.edge(curve), {"color": "black", "linewidth": 0.8}
    ax.plot(curve, edge, label=label, **style)  # type: ignore[arg-type]
    if case.observed.is_signed:
        ax.plot(curve, -edge, **style)  # type: ignore[arg-type]


def evolution_figure(results: ResultsOrStore | CaseResults) -> Figure:
    """Returns a figure of `plot_evolution`, with a legend and a caption."""
    case, figure = one_case(results), Figure(figsize=(5.5, 3.6), layout="constrained")
    legend_above(plot_evolution(case, figure.subplots()), 2)
    return captioned(figure, case_text(case) + strongest_text(case))
