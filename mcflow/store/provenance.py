"""What a result says about itself."""

import platform
import secrets
from functools import cache
from importlib.metadata import version
from typing import Any

from mcflow.draws import stream
from mcflow.kernels.jit import target_cpu
from mcflow.methods import declarations
from theory import InputError
from theory.results.description import FORMAT_VERSION, Description
from theory.results.study import Study

_LIBRARIES = ("mcflow", "numpy", "scipy", "numba", "llvmlite", "zarr", "dask")


@cache
def environment() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES} | {
        "python": platform.python_version(),
        "cpu": f"{platform.machine()} {target_cpu()}",
    }


def _stream_signature(study: Study) -> dict[str, Any]:
    return (
        {"version": stream.VERSION}
        | stream.probes()
        | declarations(study.method).probes(study.cases)
    )


def require_same_stream(description: Description, store: str) -> None:
    """Older formats have fewer probes."""
    own, stored = _stream_signature(Study.from_json(description["study"])), description["stream"]
    if differing := [name for name, value in stored.items() if own.get(name) != value]:
        raise InputError(
            f"{store} has another random stream than this installation ({', '.join(differing)}); "
            "use the releases of mcflow, NumPy and Numba that made it"
        )


def new_description(study: Study) -> Description:
    return {
        "format": "mcflow",
        "format_version": FORMAT_VERSION,
        "study": study.to_json(),
        "history": study.history.to_json(),
        "methods": dict(study.methods),
        "stream": _stream_signature(study),
        "independent_times": declarations(study.method).independent_times,
        "enough": {},
        "environments": [],
        "notices": [],
        "id": secrets.token_hex(8),  # tells this store from one that later takes its place
        "witnesses": dict(study.witnesses),
        "undo": [],
    }
