"""Cutting work into batches, and sharing it among threads. Neither changes any result."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mcflow import blas

# The memory for one batch. A kernel call should last tens of milliseconds, because the Python code
# after each call runs slowly on cold CPU caches.
BATCH_BYTES = 16 * 2**20

Value = TypeVar("Value")


def fitting(bytes_each: float) -> int:
    """Returns how many items of this size fit in a batch, but at least one."""
    return max(int(BATCH_BYTES // max(bytes_each, 1)), 1)


def slices(count: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def column_parts(n: int, each_about: int) -> tuple[tuple[int, ...], ...]:
    """Returns (starts, stops) of column ranges that cut an n × n triangle into equal areas.

    There is one range for every `each_about` columns, but at most 16.
    """
    shares = np.linspace(1, 0, min(max(n // each_about, 1), 16) + 1)[:-1]
    return tuple(zip(*pairwise([*(4 * int(n * (1 - s**0.5) / 4) for s in shares), n]), strict=True))


class Team(NamedTuple):
    """The threads that work on one matrix together."""

    size: int = 1
    map: Callable[..., Iterator[Any]] = map


@contextmanager
def team_of(threads: int) -> Iterator[Team]:
    with ThreadPoolExecutor(threads, initializer=blas.one_thread) as pool:
        yield Team(threads, pool.map) if threads > 1 else Team()


_this_thread = threading.local()


def watch(is_abandoned: Callable[[], bool]) -> None:
    """Makes `require_wanted` raise in this thread once `is_abandoned()` is True."""
    _this_thread.is_abandoned = is_abandoned


def require_wanted() -> None:
    """Raises CancelledError if the run has stopped. Threads cannot be killed, so they call this."""
    if getattr(_this_thread, "is_abandoned", bool)():
        raise CancelledError


class _Lazy:
    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, _: Any = None) -> Any:
        if owner is None:
            return self
        return vars(owner).setdefault(self._compute.__name__, self._compute(owner))


def lazy(compute: Callable[[Any], Value]) -> Value:
    """A `cached_property` without the lock that all threads share in Python 3.11."""
    return _Lazy(compute)  # type: ignore[return-value]
