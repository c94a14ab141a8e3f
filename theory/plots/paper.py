"""The paper's figures, and the settings of the simulations that `mcflow figures` runs for them."""

from collections.abc import Callable, Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from theory.errors import InputError
from theory.model import Model
from theory.phases import critical_lambda_minus, phase_diagram, time_diagram
from theory.plots.captions import captioned, case_text, model_text, theory_text, values_text
from theory.plots.cases import one_case
from theory.plots.diagrams import (
    plot_phase_diagram,
    plot_simulated_phases,
    plot_threshold,
    plot_time_diagram,
)
from theory.plots.simulation import plot_gap, plot_overlap, plot_spectrum, plot_top
from theory.plots.style import STYLE, colour, legend_above, legend_entries
from theory.setup.spectra.constructors import Spectrum

Runs = Mapping[str, xr.Dataset]

TIMES = "log:0.1:10000:31"
_TRANSIENT = 6
_SWEEP = {"lambda_minus": [0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1]}
# Each study's model, and the keyword arguments with which it is simulated.
STUDIES: dict[str, tuple[Model, dict[str, Any]]] = {
    "paper": (Model(), {"theta": [1.5, _TRANSIENT, 9]}),
    "null-modes": (Model(gamma=0.5), {"theta": [8, 16]}),
    "power-law": (Model(Spectrum.power_law(1.5, 0.1)), {"theta": [4, 8]}),
    "phases": (
        Model(),
        {"theta": "lin:0:10:21", "times": "log:1:100:9,inf", "sweep": _SWEEP, "keep": 1},
    ),
}

_COLUMN, _PAGE = 3.4, 7.0  # inches
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_KINDS = ("png", "pdf")
# This mark goes in each figure's metadata. A file that lacks the mark is never overwritten.
_AUTHOR = "mcflow figures"


def _figure(width: float, height: float, caption: str) -> Figure:
    return captioned(Figure(figsize=(width, height), layout="constrained"), caption)


def _caption(results: xr.Dataset) -> str:
    return case_text(one_case(results))


def _handles(*axes: Axes) -> list[Any]:
    return [*legend_entries(*axes).values()]


def _key(shade: str = "black") -> list[Line2D]:
    return [
        Line2D([], [], color=shade, label="theory, $N$ = ∞"),
        Line2D([], [], color=shade, ls="--", lw=0.7, label="theory, this $N$"),
    ]


def _star() -> Line2D:
    return Line2D([], [], color="black", marker="*", ms=6, ls="", label=r"$t_\mathrm{opt}$")


def _legend_of_one_theta(figure: Figure, ax: Axes, *more: Line2D) -> None:
    named = legend_entries(ax)
    bulk, points = named.pop("bulk"), named.popitem()[1]
    points.set_label("mean ± s.e., same draws at all $t$")
    handles = [points, *_key(colour(0)), bulk, *more]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))


def spectra(runs: Runs) -> Figure:
    paper = runs["paper"]
    figure = _figure(_PAGE, 2.2, f"{_caption(paper)}, {values_text({'theta': _TRANSIENT})}")
    for ax, t in zip(figure.subplots(1, 4), (0.1, 10, 100, 1000), strict=True):
        plot_spectrum(paper, t, _TRANSIENT, ax).label_outer()
        ax.tick_params(labelleft=True)
    figure.legend(handles=_handles(figure.axes[1]), loc="outside lower center", ncols=4)
    return figure


def regimes(runs: Runs) -> Figure:
    thetas = STUDIES["paper"][1]["theta"]
    figure = _figure(_PAGE, 4.2, _caption(runs["paper"]))
    panels = figure.subplots(2, len(thetas), sharex=True)
    for (upper, lower), theta in zip(panels.T, thetas, strict=True):
        case = one_case(runs["paper"].sel(theta=theta))
        title = f"{case.limit.regime(theta)}: {values_text({'theta': theta})}"
        plot_top(case, upper).set_title(title)
        plot_gap(case, lower)
    for row in panels:
        limits = np.array([ax.get_ylim() for ax in row])
        for ax in row:
            ax.set_ylim(limits.min(), limits.max())
            ax.label_outer()
    _legend_of_one_theta(figure, upper)
    return figure


def thresholds(_: Runs) -> Figure:
    figure = _figure(_COLUMN, 3, theory_text(Model(), ["lambda_minus"]))
    ax, times = figure.subplots(), np.geomspace(0.05, 3e4, 400)
    for value, dash in zip((0.03, 0.1, 0.3, 0.6, 1), _DASHES, strict=True):
        model, label = Model(Spectrum.two_block(0.5, value)), values_text({"lambda_minus": value})
        plot_threshold(model, times, ax, linestyle=dash, label=label)
    legend_above(ax, 3)
    return figure


def phases(_: Runs) -> Figure:
    figure = _figure(_COLUMN, 3, theory_text(Model(), ["lambda_minus"]))
    diagram = phase_diagram(Model(), [0, 10], lambda_minus=np.linspace(0.01, 1, 199))
    ax = plot_phase_diagram(diagram, figure.subplots())
    critical = critical_lambda_minus(Model(), width=0.05)
    where = critical, float(np.interp(critical, diagram.values, diagram.final))
    arrow = {"arrowstyle": "-", "linewidth": 0.6}
    ax.annotate("wedge 5% wide", where, (critical, 2.6), ha="center", arrowprops=arrow)
    return figure


def simulated(runs: Runs) -> Figure:
    case = one_case(runs["phases"].isel(lambda_minus=0))
    figure = _figure(
        4.5, 4, f"{case.count:,} realizations; {model_text(case.model, varied=_SWEEP)}"
    )
    plot_simulated_phases(runs["phases"], figure.subplots())
    return figure


def overlaps(runs: Runs) -> Figure:
    figure = _figure(_COLUMN, 3.2, _caption(runs["paper"]).replace("; ", "\n"))
    ax = plot_overlap(runs["paper"], figure.subplots())
    legend_above(ax, 2, handles=[*_handles(ax), *_key(), _star()])
    return figure


def other_model(results: xr.Dataset, theta: float = 8, t: float = 10) -> Figure:
    figure = _figure(_PAGE, 2.7, _caption(results))
    left, middle, right = figure.subplots(1, 3)
    plot_spectrum(results, t, theta, left)
    left.set_title(f"{values_text({'theta': theta})}, {left.get_title()}")
    plot_top(results, middle)
    plot_overlap(results, right)
    handles = [*_handles(left, middle), *_key(), _star()]
    figure.legend(handles=handles, loc="outside lower center", ncols=5)
    return figure


def time_plane(_: Runs) -> Figure:
    figure = _figure(_COLUMN, 3, theory_text(Model()))
    diagram = time_diagram(Model(), np.linspace(0, 10, 201), np.geomspace(0.1, 1e4, 251))
    plot_time_diagram(diagram, figure.subplots())
    return figure


def reentry(runs: Runs) -> Figure:
    case = one_case(runs["paper"].sel(theta=_TRANSIENT))
    figure = _figure(_PAGE, 2.8, f"{case_text(case)}, {values_text({'theta': _TRANSIENT})}")
    left, right = figure.subplots(1, 2)
    plot_gap(case, left)
    plot_overlap(case, right)
    (window,) = case.limit.windows(_TRANSIENT)
    for mark, t, event in zip(left.texts, window, ("leaves", "falls back"), strict=True):
        mark.set_text(f"{event} at {mark.get_text()} = {t:.3g}")
        right.axvline(t, color=colour(0), linestyle=":", linewidth=0.8, zorder=1)
    _legend_of_one_theta(figure, left, _star())
    return figure


FIGURES: dict[str, Callable[[Runs], Figure]] = {
    "1-spectra": spectra,
    "2-regimes": regimes,
    "3-thresholds": thresholds,
    "4-phases": phases,
    "4-phases-simulated": simulated,
    "5-overlap": overlaps,
    "6-null-modes": lambda runs: other_model(runs["null-modes"]),
    "7-power-law": lambda runs: other_model(runs["power-law"]),
    "8-time-diagram": time_plane,
    "9-reentry": reentry,
}


def require_room(folder: Path) -> None:
    """Raises InputError if saving the figures in `folder` would fail, or replace other files."""
    if (nearest := next(p for p in (folder, *folder.parents) if p.exists())).is_file():
        raise InputError(f"{nearest} is a file, but the figures need a folder")
    for path in (folder / f"{name}.{kind}" for name in FIGURES for kind in _KINDS):
        if path.exists() and not (path.is_file() and _AUTHOR.encode() in path.read_bytes()):
            raise InputError(f"{path} is not a figure of mcflow's; move it, or name another folder")


def save_figures(runs: Runs, folder: Path) -> Iterator[list[Path]]:
    """Yields each figure's files once they are written. `runs` holds results of `STUDIES`."""
    require_room(folder)
    for name, draw in FIGURES.items():
        paths = [folder / f"{name}.{kind}" for kind in _KINDS]
        with matplotlib.rc_context(STYLE):
            figure = draw(runs)
            for kind, path in zip(_KINDS, paths, strict=True):
                # Drawing in memory first means that an interruption leaves no partial file.
                figure.savefig(content := BytesIO(), format=kind, metadata={"Creator": _AUTHOR})
                path.write_bytes(content.getvalue())
        yield paths
