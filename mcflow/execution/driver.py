"""The one loop that hands out tasks and collects their results, wherever they run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from typing import Self

from mcflow.execution.stopping import StopRequest
from mcflow.execution.tasks import Answer, Backlog, Task, TaskResult

POLL_SECONDS = 0.05

Deliver = Callable[[Task, TaskResult], None]
Submit = Callable[[Task], Future[Answer]]


class Workers(ABC):
    """Threads, processes or a cluster. They start only in `with started()` or `with serving()`."""

    name: str
    window: int  # how many tasks may be queued or running

    @abstractmethod
    def layout(self, backlog: Backlog) -> tuple[int, int]:
        """Returns how many tasks run at once, and on how many threads each."""

    @contextmanager
    def started(self, stop: StopRequest) -> Iterator[Self]:
        """Yields the workers once they are ready, and raises if one cannot serve the run."""
        yield self

    @abstractmethod
    def serving(self, backlog: Backlog) -> AbstractContextManager[Submit]:
        """Returns a context that gives a `submit` function. Leaving it drops unfinished tasks."""

    def tend(self) -> None:  # noqa: B027
        """Raises if the workers cannot go on. The driver calls this several times a second."""


def drive(backlog: Backlog, workers: Workers, deliver: Deliver, stop: StopRequest) -> None:
    """Runs the backlog's tasks, and passes each result to `deliver` in the calling thread."""
    stop.check()
    tasks, running = backlog.tasks(*workers.layout(backlog)), dict[Future[Answer], Task]()
    with workers.serving(backlog) as submit:
        while True:
            room = max(workers.window - len(running), 0)
            running |= {submit(task): task for task in islice(tasks, room)}
            if not running:
                return
            wait(running, POLL_SECONDS, FIRST_COMPLETED)
            failures = []
            for future in [*filter(Future.done, running)]:
                task, answer = running.pop(future), future.exception() or future.result()
                if isinstance(answer, BaseException):
                    failures.append(answer)
                else:
                    backlog.note_pace(task, answer)
                    deliver(task, answer)
            if failures:  # raise only now, so that the finished results were delivered first
                raise failures[0]
            stop.check()
            workers.tend()
