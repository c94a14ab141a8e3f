"""A disk cache of compiled kernels. It never loads stale or damaged code, and needs no lock.

Numba's own cache has no lock or checksum, and misses changes to a callee in another file. So here
each combination of source, versions and CPU has its own folder. A kernel and its checksum are saved
in a temporary folder, which is then renamed into place. If nothing can be saved, kernels still run.
"""

import errno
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
from typing import Any

import llvmlite.binding
import numba
from numba.core.caching import NullCache, UserProvidedCacheLocator


def load_or_compile(dispatcher: Any, signature: tuple[Any, ...], name: str) -> None:
    """Compiles `dispatcher` for `signature`, or loads that code from the cache entry `name`."""
    try:
        with _entry(name) as folder:
            _cache_in(folder, dispatcher)
            dispatcher.compile(signature)
    except OSError as error:  # a full quota, or a home folder that is read-only or missing
        _say_once(
            f"compiled kernels cannot be saved ({error.strerror}), so each run compiles them; "
            "set NUMBA_CACHE_DIR to a folder with room."
        )
        dispatcher._cache = NullCache()
        dispatcher.compile(signature)  # this does nothing if only the saving failed


class GivenFolder(UserProvidedCacheLocator):
    """Makes Numba use the given folder even if it is read-only.

    Numba would otherwise fall back to a folder of its own, which has no checksums.
    """

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "GivenFolder":
        return cls(py_func, py_file)


def _cache_in(folder: Path, dispatcher: Any) -> None:
    """Makes `dispatcher` cache its code in `folder`, and then restores Numba's global settings."""
    config: Any = numba.config
    before = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), f"{__name__}.GivenFolder"
    try:
        dispatcher.enable_caching()
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before


@contextmanager
def _entry(name: str) -> Iterator[Path]:
    """Yields the folder that Numba is to load this kernel from, or to save it in."""
    folder = build_folder() / name
    if _is_intact(folder):
        yield folder
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, suffix=".partial") as aside:
        _say_once("compiling kernels for this machine; later runs skip this.")
        fresh = Path(aside, name)
        yield fresh
        (fresh / "checksum").write_bytes(_checksum(fresh))
        with suppress(OSError):  # another job has already saved this kernel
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
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


@cache
def build_folder() -> Path:
    build = hashlib.sha256()
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        build.update(source.read_bytes())
    settings = [getattr(numba.config, name) for name in ("CPU_NAME", "CPU_FEATURES", "BOUNDSCHECK")]
    host = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    build.update(repr((__file__, sys.version, numba.__version__, settings, host)).encode())
    return _root() / "mcflow" / build.hexdigest()[:20]


def _root() -> Path:
    if chosen := os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen)
    try:
        return Path.home() / ".cache"
    except RuntimeError:
        raise OSError(errno.ENOENT, "there is no home folder") from None
