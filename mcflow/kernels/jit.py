"""The JIT options, and a cache that cannot hold old code."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba


@cache
def cache_folder() -> Path:
    """Numba misses changes to a callee in another file, so each build gets a folder of its own."""
    build = hashlib.sha256()
    for source in sorted(Path(__file__).parent.glob("*.py")):
        build.update(source.read_bytes())
    settings = [getattr(numba.config, name) for name in ("CPU_NAME", "CPU_FEATURES", "BOUNDSCHECK")]
    host = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    build.update(repr((__file__, sys.version, numba.__version__, settings, host)).encode())
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache, "mcflow", build.hexdigest()[:20])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # compute nodes often have a read-only home
        _temporary.append(tempfile.TemporaryDirectory(prefix="mcflow-"))
        return Path(_temporary[0].name)
    return folder


_temporary: list[tempfile.TemporaryDirectory[str]] = []


def kernel(function: Callable[..., Any]) -> Any:
    # The setting is read at decoration, and is put back for the user's own Numba code.
    config: Any = numba.config
    before, config.CACHE_DIR = config.CACHE_DIR, str(cache_folder())
    try:
        return numba.njit(function, nogil=True, cache=True, error_model="numpy")
    finally:
        config.CACHE_DIR = before
