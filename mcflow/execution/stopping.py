"""Ending a run early. A signal only sets a flag, so that no write is cut short."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

OUT_OF_TIME = 3
_REASONS = {
    OUT_OF_TIME: "max_time was reached",
    128 + signal.SIGINT: "interrupted",
    128 + signal.SIGTERM: "terminated",
}


class Stopped(Exception):
    """The run was stopped by a signal or by its time limit. `status` is the exit status."""

    def __init__(self, status: int) -> None:
        super().__init__(_REASONS[status])
        self.status = status


class StopRequest:
    def __init__(self, seconds: float | None = None) -> None:
        self._deadline = time.monotonic() + (seconds or float("inf"))
        self._signal: int | None = None
        self._chores: list[Callable[[], None]] = []

    def check(self) -> None:
        for chore in self._chores:
            chore()
        if self._signal:
            raise Stopped(128 + self._signal)
        if time.monotonic() > self._deadline:
            raise Stopped(OUT_OF_TIME)

    def at_each_check(self, chore: Callable[[], None]) -> None:
        """Makes every `check` call `chore`. The driver checks several times a second."""
        self._chores.append(chore)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Turns SIGINT and SIGTERM into stop requests, unless the program has its own handlers."""
        usual: dict[int, Any] = {
            signal.SIGINT: signal.default_int_handler,
            signal.SIGTERM: signal.SIG_DFL,
        }
        main = threading.current_thread() is threading.main_thread()
        taken = [number for number in usual if main and signal.getsignal(number) == usual[number]]

        def handle(number: int, _: Any) -> None:
            self._signal = number
            signal.signal(number, usual[number])  # a second signal acts at once

        for number in taken:
            signal.signal(number, handle)
        try:
            yield
        finally:
            for number in taken:
                signal.signal(number, usual[number])
        if self._signal:  # a signal arrived after the last check
            raise Stopped(128 + self._signal)


@contextmanager
def out_of_time_is_no_error() -> Iterator[None]:
    """Suppresses `Stopped` at the time limit. After a signal, raises Python's usual exception.

    That is KeyboardInterrupt for SIGINT, and SystemExit for SIGTERM.
    """
    try:
        yield
    except Stopped as stopped:
        if stopped.status != OUT_OF_TIME:
            raise (
                KeyboardInterrupt if stopped.status == 130 else SystemExit(stopped.status)
            ) from None
