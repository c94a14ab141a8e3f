"""Monte Carlo for the random matrix theory of early-stopped gradient flow."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcflow.api import Layer, Problem, Snapshot, merge, replay, simulate
    from mcflow.detection.api import detect
    from mcflow.given.api import spectra
    from theory.results.dataset import load

__all__ = [
    "Layer",
    "Problem",
    "Snapshot",
    "detect",
    "load",
    "merge",
    "replay",
    "simulate",
    "spectra",
]
_HOMES = {"detect": "mcflow.detection.api", "spectra": "mcflow.given.api"}


def _require_our_theory() -> None:
    """Raises ImportError if a user's module named `theory` shadows our package of that name."""
    found = find_spec("theory")  # finds the module without importing it
    if found is None or found.origin is None:
        return
    file = Path(found.origin)
    is_package = found.submodule_search_locations is not None
    if not is_package or not all(file.with_name(n).exists() for n in ("errors.py", "phases.py")):
        raise ImportError(
            f"{file.parent if is_package else file} hides the package `theory`, which is part of "
            "mcflow; rename it"
        )


_require_our_theory()


def __getattr__(name: str) -> Any:
    # Imports on first use, so that `mcflow --help` and workers do not wait for xarray and Zarr.
    if name in __all__:
        return getattr(import_module(_HOMES.get(name, "mcflow.api")), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("mcflow")
    raise AttributeError(f"module 'mcflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
