"""What a result says about itself."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from mcflow.draws import stream_signature
from mcflow.study import Study

_LIBRARIES = ("mcflow", "numpy", "scipy", "numba", "llvmlite", "zarr", "dask")


@cache
def environment() -> dict[str, str]:
    from llvmlite.binding import get_host_cpu_name

    return {name: version(name) for name in _LIBRARIES} | {
        "python": platform.python_version(),
        "cpu": f"{platform.machine()} {get_host_cpu_name()}",
    }


def new_header(study: Study) -> dict[str, Any]:
    return {"study": study.to_json(), "stream": stream_signature(), "environments": [environment()]}
