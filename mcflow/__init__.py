"""Monte Carlo for the random matrix theory of early-stopped gradient flow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcflow.api import load, merge, replay, simulate

__all__ = ["load", "merge", "replay", "simulate"]


def __getattr__(name: str) -> Any:
    # On first use, so that `mcflow --help` and workers do not wait for xarray and Zarr.
    if name in __all__:
        return getattr(import_module("mcflow.api"), name)
    raise AttributeError(f"module 'mcflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
