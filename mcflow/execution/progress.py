"""The progress bar, weighted by cost so that the time left is right across a sweep."""

import sys
import time
from typing import Self

from tqdm import tqdm

from mcflow.execution.tasks import Backlog, Task


class Progress:
    """A progress bar. If `show` is None, only terminals and notebooks (after 1 s) display it."""

    def __init__(self, backlog: Backlog, finished: int, show: bool | None) -> None:
        self._finished, self._total = finished, finished + backlog.count
        self._done, self._since = 0.0, time.monotonic()
        self._longest = max(each.plan.seconds for each in backlog.missing)
        notebook = type(sys.stderr).__module__.startswith("ipykernel")
        terminal = sys.stderr.isatty() or notebook
        self._bar = tqdm(
            total=backlog.seconds * (1 + 1e-9),
            desc=self._count(),
            bar_format="{desc} |{bar}| {elapsed} so far, {remaining} left",
            mininterval=0.2 if terminal else 30,
            miniters=0,
            delay=1 if notebook and show is None else 0,
            smoothing=0.05,
            disable=not (terminal if show is None else show),
        )

    def _count(self) -> str:
        return f"{self._finished}/{self._total} realizations"

    def advance(self, task: Task, finished: int) -> None:
        """Moves the bar on by one task, which completed `finished` realizations."""
        self._finished += finished
        self._bar.set_description_str(self._count(), refresh=False)
        self._done, self._since = self._done + task.estimated_seconds, time.monotonic()
        self._bar.update(max(self._done - self._bar.n, 0))

    def tick(self) -> None:
        """Moves the bar on by the time waited, so that it does not stall in a long realization."""
        if (waited := time.monotonic() - self._since) > 1:
            within = min(waited, 0.95 * self._longest, 0.95 * (self._bar.total - self._done))
            self._bar.update(max(self._done + within - self._bar.n, 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._finished == self._total:
            self._bar.n = self._bar.total
        self._bar.close()
