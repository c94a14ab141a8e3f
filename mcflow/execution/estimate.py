"""What a study takes, found before anything is written, and the refusal of what cannot fit."""

from contextlib import suppress
from dataclasses import dataclass, replace

from mcflow.execution.resources import require_memory
from mcflow.execution.tasks import TASK_BYTES
from mcflow.methods import METHODS
from mcflow.notation import format_bytes
from theory import InputError
from theory.results.case import Case
from theory.results.study import Study


@dataclass(frozen=True)
class Estimate:
    """For what is not done yet. With a target error, it is the most that the run can take."""

    realizations: int
    seconds: float
    cores: int
    memory_each: int
    workers: int
    disk: int
    scheduler: str


def task_bytes(case: Case) -> int:
    """Returns the bytes of a task's arrays, and of its results until they are stored."""
    method = METHODS[case.method]
    method.require_supported(case)
    return method.memory(case) + 4 * max(case.realization_bytes, TASK_BYTES)


def checked_task_bytes(study: Study, budget: int) -> int:
    """Returns the most bytes that a task of `study` takes, if that is within the budget."""
    largest = 0
    for case in sorted(study.cases, key=lambda case: -case.n):
        largest = max(largest, need := task_bytes(case))
        if need > budget:
            job = f"n = {case.n} with the {case.method} method"
            require_memory(need, budget, job, _other_method(case, budget))
        # After the memory check, since these can take O(n). They refuse what has no meaning.
        case.setup.layout(case.n)
        case.setup.require_directions_fit(case.n)
        case.setup.simulated_times(case.times, case.n)
        _ = case.theta
    return largest


def _other_method(case: Case, budget: int) -> str:
    for name, method in METHODS.items():
        keep = case.keep if case.keep <= method.most_kept else 1
        with suppress(InputError):
            if (need := task_bytes(replace(case, method=name, keep=keep))) <= budget:
                return f"; the {name} method with keep {keep} would fit in {format_bytes(need)}"
    return "; no other method would fit"
