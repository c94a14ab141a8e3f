"""Connecting to a Dask scheduler, on a background thread in case the scheduler hangs."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Client

from mcflow.execution.driver import POLL_SECONDS
from mcflow.execution.stopping import Stopped, StopRequest
from theory import InputError

CONNECT_SECONDS = 10
_CLOSE_SECONDS = 0.5
LOST = "the scheduler was lost or restarted"


class ClusterError(OSError):
    """The cluster cannot go on. What was finished is kept."""


@contextmanager
def client_for(scheduler: Any, stop: StopRequest) -> Iterator[Any]:
    """Yields a client, or None if the run is stopped before the scheduler answers."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    where = str(scheduler)
    kind = "address" if ":" in where and not Path(where).is_file() else "scheduler_file"
    if kind == "scheduler_file" and not Path(where).is_file():
        raise InputError(
            f"scheduler is {where}, but must be threads, processes, a file or a host:port address"
        )
    connecting, finished = Future[Any](), threading.Event()

    def hold() -> None:
        try:
            client = Client(**{kind: where}, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            connecting.set_exception(InputError(f"scheduler {where} cannot be reached: {error}"))
            return
        connecting.set_result(client)
        finished.wait()
        with _no_client_log(), suppress(OSError, CancelledError):
            client.close()

    holder = threading.Thread(target=hold, daemon=True)
    holder.start()
    try:
        with suppress(Stopped):
            while not wait([connecting], POLL_SECONDS).done:
                stop.check()
        yield connecting.result() if connecting.done() else None
    finally:
        finished.set()
        holder.join(_CLOSE_SECONDS)


@contextmanager
def _no_client_log() -> Iterator[None]:
    """Mutes the tracebacks that a client logs if it is closed while it is trying to reconnect."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    log = logging.getLogger("distributed.client")
    log.addFilter(drop)
    try:
        yield
    finally:
        log.removeFilter(drop)
