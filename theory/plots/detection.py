"""Plots the result of `mcflow.detect`, which tests data for a teacher, against training time."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from theory.plots.style import BULK_COLOUR, Look, TimeAxis, axes_or_new, colour, legend_above
from theory.setup.observable import Observable, observable_named
from theory.setup.optimizer import optimizer_of


def plot_detection(found: xr.Dataset, ax: Axes | None = None, **line: Any) -> Axes:
    """Draws the top eigenvalue or singular value against time, and returns the axes.

    A band shows its 5% to 95% range under the null hypothesis: shifted or sign-flipped targets.
    """
    ax, found = axes_or_new(ax), found.isel(time=found.time.values > 0)
    times = _with_time_axis(ax, found)
    label = f"{_rivals(found)}, 5% to 95%"
    ax.fill_between(times, found.null_low, found.null_high, color=BULK_COLOUR, label=label)
    ax.plot(times, found.top, **Look(ax, 1, line).line(0, "data", marker="."))
    positive = min(found.top.min(), found.null_low.min()) > 0
    scaled = "" if _observed(found).is_signed else "\nfor standardized targets"
    ax.set(ylabel=f"top {_observed(found).noun}{scaled}", yscale="log" if positive else "linear")
    legend_above(ax, 3)
    return ax


def detection_figure(found: xr.Dataset) -> Figure:
    """Returns a figure of `plot_detection`, the z-score, and the overlap if it was estimated.

    The z-score compares the data's top value with the top values under the null hypothesis.
    """
    panels = 2 if found.attrs["withheld"] else 3
    figure = Figure(figsize=(3.2 * panels, 2.7), layout="constrained")
    top, score, *rest = figure.subplots(1, panels)
    plot_detection(found, top)
    found = found.isel(time=found.time.values > 0)
    score.plot(_with_time_axis(score, found), found.score, ".-", color=colour(0))
    label = f"level {found.attrs['level']:g}, over all times"
    score.axhline(found.critical_score.item(), color="0.4", linestyle="--", label=label)
    score.set(ylabel=f"score against the {_rivals(found)}")
    legend_above(score, 2)
    for ax in rest:
        ax.plot(_with_time_axis(ax, found), found.overlap_curve, ".-", color=colour(2))
        ax.set(
            ylabel=_observed(found).reworded("estimated overlap"),
            ylim=(0, 1.02),
            xlim=score.get_xlim(),
        )
    figure.suptitle(_verdict(found), size="medium")
    if caveat := found.attrs.get("caveat"):
        figure.supxlabel(textwrap.fill(caveat, 110), size="small")
    return figure


def _verdict(found: xr.Dataset) -> str:
    if np.isnan(p := found.p_value.item()):
        return "No answer: neighbouring rows are too alike"
    return f"{'Significant' if found.significant else 'Not significant'}: $p$ = {p:.3g}"


def _observed(found: xr.Dataset) -> Observable:
    return observable_named(found.attrs.get("observable", "symmetric"))


def _rivals(found: xr.Dataset) -> str:
    return found.attrs.get("null", "shifts")  # a saved result may lack this attribute


def _with_time_axis(ax: Axes, found: xr.Dataset) -> np.ndarray:
    """Labels the time axis, marks the stopping time, and returns the times' x positions."""
    axis = TimeAxis(found.time, optimizer_of(None, 0))
    ax.axvline(float(axis.place(found.t_stop.item())), color=colour(1), ls=":", label="stop")
    ax.update_datalim([(t, 1) for t in axis.place(found.time.values)], updatey=False)
    ax.autoscale(axis="x")
    axis.label(ax)
    return axis.place(found.time.values)
