"""Redraw the paper's study, simulation beside theory: python scripts/paper_figures.py [FOLDER]

Seven figures go to FOLDER (out/figures) as PNG and PDF. The stores stay there, so a second run is
quick. --n and --realizations change the size of the simulations.
"""

import argparse
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import mcflow
import theory
from theory import Model, Spectrum, plots

COLUMN, PAGE = 3.4, 7.0
TIMES = "log:0.1:10000:21"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
KEY = [
    Line2D([], [], color="black", label="$N$ = ∞"),
    Line2D([], [], color="black", ls="--", lw=0.7, label="finite $N$"),
]


def with_key(ax, *more, **placement):
    ax.legend(handles=[*ax.get_legend_handles_labels()[0], *KEY, *more], **placement)


def spectra(runs):
    figure = Figure(figsize=(PAGE, 2))
    for ax, t in zip(figure.subplots(1, 4), (0.1, 10, 100, 1000), strict=True):
        plots.plot_spectrum(runs["paper"], t, theta=6, ax=ax).label_outer()
        ax.tick_params(labelleft=True)
    figure.legend(*figure.axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def regimes(runs):
    figure = Figure(figsize=(PAGE, 2.3))
    for ax, theta in zip(figure.subplots(1, 3, sharey=True), runs["paper"].theta, strict=True):
        plots.plot_top(runs["paper"].sel(theta=theta), ax).label_outer()
        ax.set(title=f"{Model().regime(float(theta))}", ylim=(0, 30))
        with_key(ax, loc="upper left")
    return figure


def thresholds(_):
    figure = Figure(figsize=(COLUMN, 2.6))
    ax = figure.subplots()
    for value, colour, dash in zip((0.03, 0.1, 0.3, 0.6, 1), plots.COLOURS, DASHES, strict=False):
        model, label = Model(Spectrum.two_block(0.5, value)), rf"$\lambda_-$ = {value:g}"
        plots.plot_threshold(
            model, np.geomspace(0.05, 3e4, 400), ax, c=colour, ls=dash, label=label
        )
    ax.set_ylim(0.5, 60)
    ax.legend(loc="upper center", ncols=2)
    return figure


def phases(_):
    figure = Figure(figsize=(COLUMN, 2.6))
    diagram = theory.phase_diagram(Model(), [0, 10], lambda_minus=np.linspace(0.01, 1, 300))
    ax = plots.plot_phase_diagram(diagram, figure.subplots())
    critical = theory.critical_lambda_minus(Model(), width=0.05)
    where = critical, np.interp(critical, diagram.values, diagram.final)
    arrow = {"arrowstyle": "-", "linewidth": 0.6}
    ax.annotate("wedge 5% wide", where, (critical, 2.6), ha="center", arrowprops=arrow)
    return figure


def overlaps(runs):
    figure = Figure(figsize=(COLUMN, 3))
    ax = plots.plot_overlap(runs["paper"], figure.subplots())
    star = Line2D([], [], color="black", marker="*", ms=6, ls="", label=r"$t_\mathrm{opt}$")
    with_key(ax, star, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure


def other_model(results, theta, t):
    figure = Figure(figsize=(PAGE, 2.3))
    left, middle, right = figure.subplots(1, 3)
    plots.plot_spectrum(results, t, theta, left).set_title(rf"$\theta$ = {theta}, $t$ = {t}")
    plots.plot_top(results, middle).legend(loc="upper left")
    plots.plot_overlap(results, right)
    handles = [*left.get_legend_handles_labels()[0], *KEY]
    figure.legend(handles=handles, loc="outside lower center", ncols=6)
    return figure


FIGURES = {
    "1-spectra": spectra,
    "2-regimes": regimes,
    "3-thresholds": thresholds,
    "4-phases": phases,
    "5-overlap": overlaps,
    "6-null-modes": lambda runs: other_model(runs["null-modes"], 8, 10),
    "7-power-law": lambda runs: other_model(runs["power-law"], 8, 10),
}
STUDIES = {
    "paper": (Model(), [1.5, 6, 9]),
    "null-modes": (Model(gamma=0.5), [8, 16]),
    "power-law": (Model(Spectrum.power_law(1.5, 0.1)), [4, 8]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/figures"))
    parser.add_argument("--n", type=int, default=500)
    parser.add_argument("--realizations", type=int, default=20)
    options = vars(parser.parse_args())
    folder = options.pop("folder")
    runs = {
        name: mcflow.simulate(
            model, theta=theta, times=TIMES, seed=1, store=folder / f"{name}.zarr", **options
        )
        for name, (model, theta) in STUDIES.items()
    }
    with matplotlib.rc_context(plots.STYLE):
        for name, draw in FIGURES.items():
            figure = draw(runs)
            for kind in ("png", "pdf"):
                figure.savefig(folder / f"{name}.{kind}")
            print(f"Wrote {folder / name}.png and .pdf")
