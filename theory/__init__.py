"""Dyson-equation predictions for early-stopped gradient flow.

The predictions need NumPy and SciPy alone. The analyses of results load xarray on first use, and
`theory.plots` loads Matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from theory.errors import ConvergenceError, InputError, MeasureError, StoreError
from theory.finite.edge_law import EdgeLaw
from theory.model import Model
from theory.model.own_weights import blind_estimate
from theory.phases import best_weight_decay, critical_lambda_minus, phase_diagram, time_diagram
from theory.setup.spectra.constructors import Spectrum

if TYPE_CHECKING:
    from theory.analysis.comparison import compare
    from theory.analysis.counts import count_outliers
    from theory.analysis.edge_collapse import collapse
    from theory.analysis.scaling import scaling, scaling_with_fits
    from theory.analysis.simulated_phases import simulated_phases
    from theory.analysis.spreads import window_quantiles
    from theory.analysis.stopping import stopping
    from theory.analysis.trajectories import trajectories

__all__ = [
    "ConvergenceError",
    "EdgeLaw",
    "InputError",
    "MeasureError",
    "Model",
    "Spectrum",
    "StoreError",
    "best_weight_decay",
    "blind_estimate",
    "collapse",
    "compare",
    "count_outliers",
    "critical_lambda_minus",
    "phase_diagram",
    "scaling",
    "scaling_with_fits",
    "simulated_phases",
    "stopping",
    "time_diagram",
    "trajectories",
    "window_quantiles",
]

_ON_FIRST_USE = {
    "compare": "theory.analysis.comparison",
    "collapse": "theory.analysis.edge_collapse",
    "count_outliers": "theory.analysis.counts",
    "scaling": "theory.analysis.scaling",
    "scaling_with_fits": "theory.analysis.scaling",
    "simulated_phases": "theory.analysis.simulated_phases",
    "stopping": "theory.analysis.stopping",
    "trajectories": "theory.analysis.trajectories",
    "window_quantiles": "theory.analysis.spreads",
}


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(import_module(_ON_FIRST_USE[name]), name)
    if name == "plots":
        return import_module("theory.plots")
    raise AttributeError(f"module 'theory' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "plots"]
