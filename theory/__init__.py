"""Dyson-equation predictions for early-stopped gradient flow.

The predictions need NumPy and SciPy alone. The analyses of results load xarray on first use, and
`theory.plots` loads Matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from theory.edge_law import EdgeLaw
from theory.errors import ConvergenceError, InputError, StoreError
from theory.model import Model
from theory.phases import best_weight_decay, critical_lambda_minus, phase_diagram, time_diagram
from theory.spectrum import Spectrum

if TYPE_CHECKING:
    from theory.comparison import compare
    from theory.exponents import collapse, scaling
    from theory.passages import trajectories

__all__ = [
    "ConvergenceError",
    "EdgeLaw",
    "InputError",
    "Model",
    "Spectrum",
    "StoreError",
    "best_weight_decay",
    "collapse",
    "compare",
    "critical_lambda_minus",
    "phase_diagram",
    "scaling",
    "time_diagram",
    "trajectories",
]

_ON_FIRST_USE = {
    "compare": "theory.comparison",
    "collapse": "theory.exponents",
    "scaling": "theory.exponents",
    "trajectories": "theory.passages",
}


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(import_module(_ON_FIRST_USE[name]), name)
    raise AttributeError(f"module 'theory' has no attribute {name!r}")
