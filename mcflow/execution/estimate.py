"""Estimates what a study needs, and refuses one that cannot fit, before anything is written."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mcflow.execution.resources import require_memory
from mcflow.execution.tasks import TASK_BYTES
from mcflow.methods import METHODS, plan_for
from mcflow.methods.base import Plan
from mcflow.notation import format_bytes
from mcflow.options import brief
from theory import InputError
from theory.results.case import Case
from theory.results.study import Study


@dataclass(frozen=True)
class Estimate:
    """The cost of the work that is left. It is an upper bound if the study has a `target_error`."""

    realizations: int
    seconds: float
    cores: int
    memory_each: int
    workers: int
    disk: int
    scheduler: str
    plans: list[str]


def described(plans: Sequence[Plan]) -> list[str]:
    """Returns lines that say how the cases are computed. Each line lists the n it applies to."""
    sizes = defaultdict[str, set[int]](set)
    for plan in plans:
        sizes[f"{plan.case.method}: {plan.words}"].add(plan.case.n)
    return [f"n = {brief(sorted(own))} by {words}" for words, own in sizes.items()]


def task_bytes(case: Case) -> int:
    """Returns the bytes that a task needs for working arrays and for results not yet stored."""
    return plan_for(case).memory + 4 * max(case.realization_bytes, TASK_BYTES)


def checked_task_bytes(study: Study, budget: int) -> int:
    """Returns the bytes of the study's largest task. Raises InputError if over `budget`."""
    largest = 0
    for case in sorted(study.cases, key=lambda case: -case.n):
        largest = max(largest, need := task_bytes(case))
        if need > budget:
            subject = f"n = {case.n} with the {case.method} method"
            require_memory(need, budget, subject, _other_method(case, budget))
        # These lines raise for an invalid case. They follow the memory check, as they can be O(n).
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
