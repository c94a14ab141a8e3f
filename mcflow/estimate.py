"""What a study takes, found before anything is written, and the refusal of what cannot fit."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mcflow.case import Case
from mcflow.methods import METHODS
from mcflow.notation import format_bytes
from mcflow.resources import require_memory
from mcflow.rounds import FIRST_TEST
from mcflow.study import MAX_LEADING, Study
from mcflow.tasks import TASK_BYTES
from theory import InputError


@dataclass(frozen=True)
class Estimate:
    """For what is not done yet. With a target error, it is the most that the run can take."""

    realizations: int
    seconds: float
    cores: int
    memory_each: int
    workers: int
    disk: int


def task_bytes(method: str, case: Case) -> int:
    """A task's arrays, with its results while they wait, are joined and are stored."""
    return METHODS[method].memory(case) + 4 * max(case.realization_bytes, TASK_BYTES)


def checked_task_bytes(study: Study, budget: int) -> int:
    """The most that a task of `study` takes."""
    largest = 0
    for case in sorted(study.cases, key=lambda case: -case.n):
        largest = max(largest, need := task_bytes(study.method, case))
        if need > budget:
            job = f"n = {case.n} with the {study.method} method"
            require_memory(need, budget, job, _other_method(study.method, case, budget))
        # After the memory check, since these can take O(n). They refuse what has no meaning.
        case.model.layout(case.n)
        case.model.optimizer.checked_times(case.times)
        _ = case.theta
    return largest


def _other_method(method: str, case: Case, budget: int) -> str:
    keep = case.keep if case.keep <= MAX_LEADING else 1
    for other in ("lanczos", "implicit"):
        with suppress(InputError):
            if other != method and (need := task_bytes(other, replace(case, keep=keep))) <= budget:
                return f"; the {other} method with keep {keep} would fit in {format_bytes(need)}"
    return "; no other method would fit"


def require_disk(study: Study, stored: Study | None, path: Path) -> None:
    def size(study: Study) -> int:
        limit = FIRST_TEST if study.target_error else float("inf")
        total = sum(min(case.realizations, limit) * case.realization_bytes for case in study.cases)
        return int(total / (study.part[1] if study.part else 1))

    need, path = size(study) - (size(stored) if stored else 0), path.resolve()
    free = shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
    if need > free:
        raise InputError(
            f"the results need {format_bytes(need)} of disk, but {format_bytes(free)} is free; "
            "lower keep or realizations"
        )
