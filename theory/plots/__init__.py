"""Plots. Each `plot_*` function takes Matplotlib axes, or makes some, and returns them.

They follow Matplotlib's colour cycle, and take its keywords for a line.
"""

from theory.plots.detection import detection_figure, plot_detection
from theory.plots.diagrams import (
    plot_phase_diagram,
    plot_simulated_phases,
    plot_threshold,
    plot_time_diagram,
)
from theory.plots.evolution import evolution_figure, plot_evolution
from theory.plots.finite_size import collapse_figure, passages_figure, plot_collapse, plot_passages
from theory.plots.fits import fits_figure
from theory.plots.measures import plot_measure
from theory.plots.simulation import plot_gap, plot_overlap, plot_spectrum, plot_top, summary_figure
from theory.plots.stops import stopping_figure
from theory.plots.style import COLOURS, STYLE
from theory.plots.teacher import plot_teacher

__all__ = [
    "COLOURS",
    "STYLE",
    "collapse_figure",
    "detection_figure",
    "evolution_figure",
    "fits_figure",
    "passages_figure",
    "plot_collapse",
    "plot_detection",
    "plot_evolution",
    "plot_gap",
    "plot_measure",
    "plot_overlap",
    "plot_passages",
    "plot_phase_diagram",
    "plot_simulated_phases",
    "plot_spectrum",
    "plot_teacher",
    "plot_threshold",
    "plot_time_diagram",
    "plot_top",
    "stopping_figure",
    "summary_figure",
]
