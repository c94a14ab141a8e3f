"""Trying out a user's functions before anything is stored.

A store holds no code. So each run calls every function at one point of each size, to find what it
returns, and computes a stored realization again, to see that the function was not edited.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from mcflow.execution.stopping import StopRequest
from mcflow.execution.tasks import Job, Joiner, Task, TaskResult, Work
from mcflow.execution.threads import Scheduler
from mcflow.study.witnesses import same_values, witness
from theory import InputError, StoreError
from theory.errors import Floats, MeasureError
from theory.results.case import Case, describe
from theory.results.stored_case import StoredCase, groups_of
from theory.results.study import Study
from theory.results.variables import MEASURES, Values

_CHECK_SECONDS = 2.0  # beyond this, only some of a realization's times are computed again

# Returns the values of one realization of a case.
Compute = Callable[[Case, int], Values]


def require_functions(study: Study) -> None:
    if missing := [name for name in study.measure if name not in {**MEASURES, **study.functions}]:
        names = ", ".join(missing)
        raise InputError(
            f"the study measures {names}, and a store holds no code; resume it from Python, with "
            f"mcflow.simulate(store=..., measure=[{names}])"
        )


def with_functions_tried(
    study: Study, path: Path | None, scheduler: Scheduler, stop: StopRequest
) -> Study:
    """Returns the study with its functions' lengths and witnesses. `path` is its store, if any."""

    def compute(case: Case, realization: int) -> Values:
        joiner, found = Joiner(), dict[str, Floats]()

        def note(task: Task, result: TaskResult) -> None:
            found.update(joiner.add(task, result.values) or {})

        job = Job(replace(case, with_spectrum=False), 0, np.arange(realization + 1) == realization)
        with stop.deadline_lifted():  # there would be no results to return
            scheduler.run(Work([job]), note, stop)
        return found

    if not study.functions:
        return study
    checked = [
        name for name in study.functions if path and _check_stored(name, study, path, compute)
    ]
    lengths = {name: dict(study.lengths.get(name, {})) for name in study.functions}
    witnesses = {
        name: dict(study.witnesses.get(name, {})) if name in checked else {} for name in lengths
    }
    for point, case in _probes(study):
        for name, values in compute(case, 0).items():
            lengths[name][str(case.n)] = values.shape[3] if values.ndim > 3 else 0
            witnesses[name].setdefault(point, witness(values))
    for name, own in lengths.items():
        if min(own.values()) == 0 < max(own.values()):
            raise MeasureError(
                f"the measure {name} returns a number at one n and a vector at another"
            )
    lengths = {name: dict(sorted(own.items())) for name, own in lengths.items()}
    return study.updated(lengths=lengths, witnesses=witnesses)


def _probes(study: Study) -> Iterator[tuple[str, Case]]:
    """Yields one named point of each size, which does not depend on the order of any list."""
    cases = sorted(study.cases, key=lambda case: list(case.parameters.values()))
    grid, time = max(study.grid), max(study.times)
    varied = [name for name, values in study.sweeps.items() if len(values) > 1]
    for n, case in {case.n: case for case in cases}.items():
        point = {"n": n} | {name: case.parameters[name] for name in varied}
        name = describe(point | {study.grid_name: grid, "time": time})
        yield (
            name,
            replace(case, grid=(grid,), times=np.array([time]), measures=(*study.functions,)),
        )


def _check_stored(name: str, study: Study, path: Path, compute: Compute) -> bool:
    """Raises InputError if the function now gives other values. Returns whether any are stored."""
    for stored, realization in _stored_rows(name, study, path):
        patch = replace(stored.case, measures=(name,))
        step = math.ceil(Job(patch, 0, np.ones(1, bool)).realization_seconds / _CHECK_SECONDS)
        patch = replace(patch, times=patch.times[::-step][::-1], with_spectrum=False)
        rest = (slice(0, size) for size in patch.shape(patch.variables[0])[1:])
        with suppress(StoreError):  # the resume repairs that chunk, and another row will do
            old = replace(stored, case=patch).read(
                name, (slice(realization, realization + 1), *rest)
            )
            if not same_values(old, compute(patch, realization)[name], study.precision):
                raise InputError(
                    f"the measure {name} does not give the values that are stored for realization "
                    f"{realization} of {describe(patch.parameters)}. If it was edited, store it "
                    "under another name or in a new store. If it draws random numbers, take them "
                    "from snapshot.rng"
                )
            return True
    return False


def _stored_rows(name: str, study: Study, path: Path) -> Iterator[tuple[StoredCase, int]]:
    """Yields each group that holds the measure, smallest n first, with a realization in it."""
    for case in sorted(study.cases, key=lambda case: case.n):
        if name not in case.lengths:
            continue
        for group in (group for group in groups_of(path, study, case) if name in group.variables):
            with suppress(StoreError):
                if (done := group.read_done()).any():
                    yield StoredCase(group.case, [group], [done]), int(done.argmax())
