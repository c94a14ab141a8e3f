"""Talking to Dask. Any peer may freeze, so all is asked in the background and the driver polls."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Client

from mcflow.execution.stopping import StopRequest
from mcflow.execution.threads import POLL_SECONDS
from theory import InputError

_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 0.5
LOST = "the scheduler was lost or restarted"


class ClusterError(OSError):
    """The cluster cannot go on. What was finished is kept."""


@contextmanager
def client_for(scheduler: Any) -> Iterator[Future[Any]]:
    connecting: Future[Any] = Future()
    if isinstance(scheduler, Client):
        connecting.set_result(scheduler)
        yield connecting
        return
    where = str(scheduler)
    kind = "address" if ":" in where and not Path(where).is_file() else "scheduler_file"
    if kind == "scheduler_file" and not Path(where).is_file():
        raise InputError(f"scheduler is {where}, which is neither a file nor a host:port address")
    finished = threading.Event()

    def hold() -> None:
        try:
            client = Client(**{kind: where}, timeout=_CONNECT_SECONDS, set_as_default=False)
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
        yield connecting
    finally:
        finished.set()
        holder.join(_CLOSE_SECONDS)


@contextmanager
def _no_client_log() -> Iterator[None]:
    """A client that is closed while it seeks a lost scheduler logs that with tracebacks."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    log = logging.getLogger("distributed.client")
    log.addFilter(drop)
    try:
        yield
    finally:
        log.removeFilter(drop)


def ask(client: Any, question: Callable[[], Awaitable[Any]]) -> Future[Any]:
    """On the client's event loop, where its methods do not block."""

    async def answer() -> Any:
        return await question()

    if client.status != "running":
        raise ClusterError(LOST)
    return asyncio.run_coroutine_threadsafe(answer(), client.loop.asyncio_loop)


def wait_for(
    answers: Collection[Future[Any]], stop: StopRequest, seconds: float = float("inf")
) -> None:
    deadline = time.monotonic() + seconds
    while wait(answers, POLL_SECONDS).not_done and time.monotonic() < deadline:
        stop.check()
