"""What a result says about itself."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from mcflow import draws
from mcflow.methods import implicit
from mcflow.study import Study
from theory import InputError

_LIBRARIES = ("mcflow", "numpy", "scipy", "numba", "llvmlite", "zarr", "dask")


@cache
def environment() -> dict[str, str]:
    from mcflow.kernels.jit import target_cpu

    return {name: version(name) for name in _LIBRARIES} | {
        "python": platform.python_version(),
        "cpu": f"{platform.machine()} {target_cpu()}",
    }


def stream_signature(method: str) -> dict[str, Any]:
    signature = {"version": draws.STREAM_VERSION} | draws.probes()
    return signature | {"implicit": implicit.probe()} if method == "implicit" else signature


def require_same_stream(header: Mapping[str, Any], store: str) -> None:
    """Older formats have fewer probes."""
    own = stream_signature(header["study"]["method"])
    if differing := [name for name, value in header["stream"].items() if own.get(name) != value]:
        raise InputError(
            f"{store} has another random stream than this installation ({', '.join(differing)}); "
            "use the releases of mcflow, NumPy and Numba that made it"
        )


def new_header(study: Study) -> dict[str, Any]:
    return {
        "study": study.to_json(),
        "stream": stream_signature(study.method),
        "independent_times": study.method == "implicit",
        "enough": {},
        "environments": [],
    }
