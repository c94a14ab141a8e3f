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
    from llvmlite.binding import get_host_cpu_name

    return {name: version(name) for name in _LIBRARIES} | {
        "python": platform.python_version(),
        "cpu": f"{platform.machine()} {get_host_cpu_name()}",
    }


def stream_signature(method: str) -> dict[str, Any]:
    signature = {"version": draws.STREAM_VERSION, "probe": draws.probe()}
    return signature | {"implicit": implicit.probe()} if method == "implicit" else signature


def require_same_stream(header: Mapping[str, Any], store: str) -> None:
    if header["stream"] != (own := stream_signature(header["study"]["method"])):
        raise InputError(
            f"{store} has the random stream {header['stream']}, but this installation has {own}; "
            "use the releases of mcflow, NumPy and Numba that made it"
        )


def new_header(study: Study) -> dict[str, Any]:
    return {
        "study": study.to_json(),
        "stream": stream_signature(study.method),
        "independent_times": study.method == "implicit",
        "environments": [],
    }
