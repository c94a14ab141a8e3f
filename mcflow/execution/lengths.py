"""What a user's function returns is found by one call at each size, before anything is stored."""

from dataclasses import replace

import numpy as np

from mcflow.execution.stopping import StopRequest
from mcflow.execution.tasks import Job, Task, TaskResult, Work
from mcflow.execution.threads import Scheduler
from theory import InputError
from theory.errors import MeasureError
from theory.results.study import Study
from theory.results.variables import MEASURES


def require_functions(study: Study) -> None:
    if missing := [name for name in study.measure if name not in {**MEASURES, **study.functions}]:
        names = ", ".join(missing)
        raise InputError(
            f"the study measures {names}, and a store holds no code; resume it from Python, with "
            f"mcflow.simulate(store=..., measure=[{names}])"
        )


def with_lengths(study: Study, scheduler: Scheduler, stop: StopRequest) -> Study:
    lengths = {name: dict(study.lengths.get(name, {})) for name in study.functions}
    jobs = []
    for n, case in {case.n: case for case in study.cases}.items():
        if unknown := tuple(name for name in lengths if str(n) not in lengths[name]):
            first = replace(case, grid=case.grid[-1:], times=case.times[-1:], measures=unknown)
            jobs.append(Job(replace(first, with_spectrum=False), 0, np.ones(1, bool)))
    if not jobs:
        return study

    def note(task: Task, result: TaskResult) -> None:
        for name, values in result.values.items():
            lengths[name][str(task.case.n)] = values.shape[3] if values.ndim > 3 else 0

    with stop.deadline_lifted():  # there would be no results to return
        scheduler.run(Work(jobs), note, stop)
    for name, own in lengths.items():
        if min(own.values()) == 0 < max(own.values()):
            raise MeasureError(
                f"the measure {name} returns a number at one n and a vector at another"
            )
    return replace(
        study, lengths={name: dict(sorted(own.items())) for name, own in lengths.items()}
    )
