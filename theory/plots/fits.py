"""Plots the finite-size scaling fits of a sweep over N, with their residuals underneath."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure, SubFigure

from theory.analysis.scaling import ESTIMATES, Fit
from theory.errors import InputError, checked_count
from theory.plots.captions import SYMBOLS
from theory.plots.style import MARKERS, colour, tidy_ticks

# Each panel's title, its y label, and whether the extrapolated value is subtracted.
_PANELS = {
    "shift_exponent": ("shift", r"$\ln|\langle\lambda_\mathrm{top}\rangle -$ its limit$|$", False),
    "fluctuation_exponent": ("fluctuation", r"$\ln$ std $\lambda_\mathrm{top}$", False),
    "overlap_exponent": ("overlap", r"$\ln\langle q\rangle$", False),
    "right_overlap_exponent": ("right overlap", r"$\ln\langle q\rangle$", False),
    "limit": ("limit", r"$\langle\lambda_\mathrm{top}\rangle -$ fitted limit", True),
    "theta_c": (r"$\theta_c$", r"$1/\theta - 1/\theta_c$ at the crossing", True),
    "t_c": ("ends of windows", r"$\ln(t/t_c)$ at the crossing", True),
}
_SYMBOLS = SYMBOLS | {"time": "$t$", "t1": "$t_1$", "t2": "$t_2$"}


def fits_figure(fits: Sequence[Fit], most: int = 12) -> Figure:
    """Returns a figure with a panel for each fitted quantity.

    `fits` comes from `scaling_with_fits`. Each panel shows only the first `most` fits.
    """
    most = checked_count("most", most)
    groups = [own for name in ESTIMATES if (own := [fit for fit in fits if fit.name == name])]
    if not groups:
        raise InputError("there is no fit to draw; the table's left_out and no_limit may say why")
    columns = min(len(groups), 2)
    rows = -(-len(groups) // columns)
    figure = Figure(figsize=(4.6 * columns, 3 * rows), layout="constrained")
    panels = figure.subfigures(rows, columns, squeeze=False).flat
    for panel, group in zip(panels, groups, strict=False):
        _draw(panel, group[:most], len(group))
    return figure


def _draw(panel: SubFigure, fits: Sequence[Fit], total: int) -> None:
    upper, lower = panel.subplots(2, sharex=True, height_ratios=(5, 2))
    title, label, relative = _PANELS[fits[0].name]
    many = colormaps["viridis"](np.linspace(0, 0.9, len(fits)))
    for i, fit in enumerate(fits):
        line, shade = fit.line, colour(i) if len(fits) <= len(MARKERS) else many[i]
        origin = line.estimate if relative else 0
        style = {"color": shade, "marker": MARKERS[i % len(MARKERS)], "mfc": "none", "ms": 3.5}
        upper.errorbar(
            line.sizes, line.values - origin, line.errors, ls="", label=_label(fit), **style
        )
        upper.plot(line.sizes, line.fitted - origin, color=shade, linewidth=0.8)
        lower.plot(line.sizes, line.residuals, linewidth=0.4, **style)
    lower.axhspan(-1, 1, color="0.92", linewidth=0, zorder=0)
    if total > len(fits):
        title += f": the first {len(fits)} of {total} fits"
    upper.set(xscale="log", ylabel=label, title=title)
    lower.set(xlabel="$N$", ylabel="residual / error")
    tidy_ticks(lower.xaxis)
    upper.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="x-small", handletextpad=0.2)


def _label(fit: Fit) -> str:
    point = fit.point | ({f"t{fit.end}": fit.columns()["t_c"]} if fit.end else {})
    return ", ".join(f"{_SYMBOLS[name]} = {value:.5g}" for name, value in point.items())
