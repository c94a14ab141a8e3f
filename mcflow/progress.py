"""The progress bar, weighted by cost so that the time left is right across a sweep."""

import sys
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mcflow.study import Study
from mcflow.tasks import Task, seconds_per_time


class Progress:
    """`show` None means on a terminal only."""

    def __init__(self, study: Study, done: Sequence[NDArray[np.bool_]], show: bool | None) -> None:
        self._costs = [seconds_per_time(study, case) for case in study.cases]
        to_do = np.array([np.count_nonzero(~flags) for flags in done])
        self._total = len(done) * study.realizations
        self._finished = self._total - int(to_do.sum())
        terminal = sys.stderr.isatty()
        self._bar = tqdm(
            total=float(to_do @ self._costs) * len(study.times) * (1 + 1e-9),
            desc=self._count(),
            bar_format="{desc} |{bar}| {elapsed} so far, {remaining} left",
            mininterval=0.2 if terminal else 30,
            miniters=0,
            smoothing=0.05,
            disable=not to_do.any() or not (terminal if show is None else show),
        )

    def _count(self) -> str:
        return f"{self._finished}/{self._total} realizations"

    def advance(self, task: Task, whole: bool) -> None:
        self._finished += len(task.realizations) * whole
        self._bar.set_description_str(self._count(), refresh=False)
        self._bar.update(self._costs[task.case_number] * len(task.realizations) * task.times.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._finished == self._total:
            self._bar.n = self._bar.total
        self._bar.close()
