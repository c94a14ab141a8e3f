"""What runs in a local worker's process, and how cases get there.

A worker must give just what a thread of the driver would. Where it cannot, it returns no result,
and the driver computes that task itself.
"""

import io
import logging
import os
import pickle
import queue
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from logging.handlers import QueueHandler
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
import psutil
from numba.core import event

from mcflow import blas
from mcflow.execution.tasks import Task, TaskResult
from theory.results.case import Case

DRIVERS_SIGNALS = signal.SIGINT, signal.SIGTERM
_registering = threading.Lock()


class Order(NamedTuple):
    """A task without its case. Each worker is sent a run's cases once, when it asks for them."""

    run: str
    job_numbers: list[int]
    realizations: range
    times: range
    cases: bytes | None = None


class Answer(NamedTuple):
    result: TaskResult
    echoes: list[Callable[[], None]]  # these print, log and warn in the driver as the task did


class Lacks(Enum):
    CASES = auto()
    KERNEL = auto()


def pickled(cases: Sequence[Case]) -> bytes:
    """Returns the cases, with the user's own modules as they are now, not as on disk."""
    with _registering, ExitStack() as undo:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):
            if name not in registered and _is_users_own(name, module):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(cases)


def _is_users_own(name: str, module: Any) -> bool:
    if type(module) is not ModuleType or module.__name__ != name:
        return False
    file = vars(module).get("__file__") or ""
    known = name.partition(".")[0] in {*sys.stdlib_module_names, "mcflow", "theory"}
    installed = "site-packages" in file or "dist-packages" in file
    return file.endswith(".py") and not known and not installed


def prepare(driver: int) -> None:
    """Readies a new process. `driver` is the id of the process that it must not outlive."""
    threading.Thread(target=_end_with, args=(driver,), daemon=True).start()
    # A terminal or a batch system signals all processes, and the driver then ends its workers.
    for number in DRIVERS_SIGNALS:
        signal.signal(number, lambda *_: None)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, DRIVERS_SIGNALS)
    event.register("numba:compile", _NoCompiling())


def _end_with(driver: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(driver)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(1)


class _NotCached(BaseException):
    """It is no `Exception`, so that a user's function does not catch it."""


class _NoCompiling(event.Listener):
    """Leaves a kernel that is not cached to the driver, which compiles it once for all workers."""

    def on_start(self, started: Any) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith("mcflow."):
            raise _NotCached

    def on_end(self, _: Any) -> None:
        pass


class _Run:
    """The cases of the run that this worker serves."""

    def __init__(self, cases: bytes) -> None:
        self.cases: Sequence[Case] = pickle.loads(cases)
        self._functions = {id(f): f for case in self.cases for f in case.functions.values()}
        self._state()  # pickling an object for the first time leaves a note in its class
        self._first_state = self._state()

    def _state(self) -> bytes:
        return cloudpickle.dumps(self._functions)

    def require_unchanged(self) -> None:
        if self._state() != self._first_state:
            raise RuntimeError("a function changes variables outside itself")


_latest: dict[str, _Run] = {}


def compute(order: Order) -> Answer | Lacks | str:
    """Returns the answer, or what this worker lacks, or in words why it failed."""
    try:
        with _echoed() as echoes:
            if order.run not in _latest:
                _latest.clear()
                if order.cases is None:
                    return Lacks.CASES
                _latest[order.run] = _Run(order.cases)
            run, rows, times = _latest[order.run], order.realizations, order.times
            first, *others = (Task(run.cases[i], 0, i, rows, times, 1) for i in order.job_numbers)
            with blas.one_thread():
                result = replace(first, siblings=tuple(others))()
            run.require_unchanged()
    except _NotCached:
        return Lacks.KERNEL
    except BaseException as error:  # as text, since not every exception can be unpickled
        return str(error) or type(error).__name__
    return Answer(result, echoes)


@contextmanager
def _echoed() -> Iterator[list[Callable[[], None]]]:
    """Yields a list that is filled at the end with what was printed, logged and warned of."""
    echoes: list[Callable[[], None]] = []
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.basicConfig(handlers=[QueueHandler(records)], format="%(message)s", force=True)
    logging.root.setLevel(logging.INFO)
    with (
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        warnings.catch_warnings(record=True, action="default") as warned,
    ):
        yield echoes
    for stream, text in ("stdout", out.getvalue()), ("stderr", err.getvalue()):
        echoes += [partial(_print, stream, text)] if text else []
    echoes += [partial(_log, records.get()) for _ in range(records.qsize())]
    echoes += [partial(_warn, str(w.message), w.category, w.filename, w.lineno) for w in warned]


def _print(stream: str, text: str) -> None:
    print(text, end="", file=getattr(sys, stream))


def _log(record: logging.LogRecord) -> None:
    if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
        logger.handle(record)


def _warn(message: str, category: type[Warning], file: str, line: int) -> None:
    """Warns as the module of that file would, so that filters and "only once" hold for it."""
    spaces = (vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType)
    space = next((s for s in spaces if s.get("__file__") == file), vars(sys.modules["__main__"]))
    registry = space.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category, file, line, space["__name__"], registry)
