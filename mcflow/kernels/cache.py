"""A cache of compiled kernels that can hold neither old nor damaged code, and needs no lock.

Numba saves without a lock, checks nothing that it loads, and misses changes to a callee in another
file. So each build has a folder of its own, and a kernel is compiled aside and then renamed into it
with its checksum.
"""

import hashlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import llvmlite.binding
import numba

_temporary: list[tempfile.TemporaryDirectory[str]] = []


@contextmanager
def entry(name: str) -> Iterator[Path]:
    """The folder that Numba is to load this kernel from, or to save it in."""
    folder = _build_folder() / name
    if _is_intact(folder):
        yield folder
        return
    shutil.rmtree(folder, ignore_errors=True)
    _announce()
    with tempfile.TemporaryDirectory(dir=folder.parent, suffix=".partial") as aside:
        fresh = Path(aside, name)
        yield fresh
        (fresh / "checksum").write_bytes(_checksum(fresh))
        with suppress(OSError):  # another job was first
            fresh.rename(folder)


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / "checksum").read_bytes() == _checksum(folder)
    except OSError:
        return False


def _checksum(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("*.nb[ic]")):
        digest.update(file.read_bytes())
    return digest.hexdigest().encode()


@cache
def _announce() -> None:
    log = logging.getLogger(__name__)
    log.warning("compiling kernels for this machine; later runs skip this.")


@cache
def _build_folder() -> Path:
    build = hashlib.sha256()
    for source in sorted(Path(__file__).parent.rglob("*.py")):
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
