"""Trying out a user's functions before anything is stored.

A store holds no code. So each run calls every function at one point of each size, to find what it
returns, and computes a stored realization again, to see that the function was not edited.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from mcflow.execution.stopping import StopRequest
from mcflow.execution.tasks import Job, Joiner, Task, TaskResult, Work
from mcflow.execution.threads import Scheduler
from mcflow.methods import METHODS
from mcflow.methods.base import Piece
from mcflow.study.building import with_methods
from mcflow.study.witnesses import edited_functions, same_values, witness
from theory import ConvergenceError, InputError, StoreError
from theory.errors import Floats, MeasureError
from theory.results.case import LEARNER, Case, describe
from theory.results.stored_case import StoredCase, groups_of
from theory.results.study import Study, as_list
from theory.results.variables import EIGENVALUES, MEASURES, Values

_CHECK_SECONDS = 2.0  # beyond this, only some of a realization's times are computed again
_FOR_A_MEASURE = (
    "If it was edited, store it under another name or in a new store. If it draws random numbers, "
    "take them from snapshot.rng"
)
_FOR_A_LEARNER = (
    "If it was edited, or if new times change its path, name a new store. If it draws random "
    "numbers, take them from problem.rng"
)

# Returns the values of one realization of a case.
Compute = Callable[[Case, int], Values]


def require_functions(study: Study) -> None:
    if (name := study.model["learner"]) and LEARNER not in study.functions:
        raise InputError(
            f"the study's learner is {name}, and a store holds no code; give it from Python, "
            f"with learner={name}"
        )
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
            if isinstance(outcome := result.outcomes[0], str):
                raise ConvergenceError(outcome)
            found.update(joiner.add(task, outcome) or {})

        job = Job(case, 0, np.arange(realization + 1) == realization)
        with stop.deadline_lifted():  # there would be no results to return
            scheduler.run(Work([job]), note, stop)
        return found

    if not study.functions:
        return study
    checked = [
        name
        for name in study.functions
        if path and not study.outdated and _check_stored(name, study, path, compute)
    ]
    measures = [name for name in study.functions if name != LEARNER]
    lengths = {name: dict(study.lengths.get(name, {})) for name in measures}
    witnesses = {
        name: dict(study.witnesses.get(name, {})) if name in checked else {}
        for name in study.functions
    }
    for n in as_list(study.n):
        point, found = _probed(study, n, compute)
        for name in study.functions:
            witnesses[name].setdefault(point, witness(values := found[_variable(name)]))
            if name in measures:
                lengths[name][str(n)] = values.shape[3] if values.ndim > 3 else 0
    for name, own in lengths.items():
        if min(own.values()) == 0 < max(own.values()):
            raise MeasureError(
                f"the measure {name} returns a number at one n and a vector at another"
            )
    lengths = {name: dict(sorted(own.items())) for name, own in lengths.items()}
    tried = study.updated(lengths=lengths, witnesses=witnesses)
    for name in edited_functions(study, tried) if study.outdated else ():
        raise InputError(f"{name} does not give the values that are stored, so it was edited")
    return tried


def require_same_learner(study: Study, case: Case) -> None:
    """Raises InputError if the learner gives other values than its witness at the case's size."""
    require_functions(study.updated(measure=()))
    if case.n not in as_list(study.n):  # as in a join, which keeps only the first run's witnesses
        return
    point, probe = next(_probes(with_methods(study), case.n))
    if stored := study.witnesses.get(LEARNER, {}).get(point):
        piece = Piece.of(_only(probe, LEARNER), range(1))
        found = witness(METHODS[probe.method].solve(piece)[EIGENVALUES.name])
        if not same_values(np.array(stored, float), np.array(found, float), study.precision):
            raise InputError("this learner does not give the values that are stored")


def _only(case: Case, *names: str) -> Case:
    """Returns the case with only the variables that show these functions' work."""
    measures = tuple(name for name in names if name != LEARNER)
    return replace(case, measures=measures, with_spectrum=LEARNER in names)


def _variable(name: str) -> str:
    return EIGENVALUES.name if name == LEARNER else name


def _probed(study: Study, n: int, compute: Compute) -> tuple[str, Values]:
    """Returns the first of a size's `_probes` that does not diverge, and the functions' values."""
    for point, case in _probes(study, n):
        try:
            return point, compute(_only(case, *study.functions), 0)
        except ConvergenceError as error:
            failure = error
    raise failure


def _probes(study: Study, n: int) -> Iterator[tuple[str, Case]]:
    """Yields named points of one size, in an order that does not depend on that of any list."""
    cases = [case for case in study.cases if case.n == n]
    cases.sort(key=lambda case: list(case.parameters.values()), reverse=True)
    varied = [name for name, values in study.sweeps.items() if len(values) > 1]
    grid = max(study.grid)
    for time, case in product((max(study.times), min(study.times)), cases):
        point = {"n": n} | {name: case.parameters[name] for name in varied}
        name = describe(point | {study.grid_name: grid, "time": time})
        yield name, replace(case, grid=(grid,), times=np.array([time]))


def _check_stored(name: str, study: Study, path: Path, compute: Compute) -> bool:
    """Raises InputError if the function now gives other values. Returns whether any are stored."""
    for stored, realization in _stored_rows(name, study, path):
        patch = _only(stored.case, name)
        step = math.ceil(Job(patch, 0, np.ones(1, bool)).realization_seconds / _CHECK_SECONDS)
        patch = replace(patch, times=patch.times[::-step][::-1])
        rest = (slice(0, size) for size in patch.shape_of(patch.variables[0])[1:])
        with suppress(StoreError):  # the resume repairs that chunk, and another row will do
            rows = slice(realization, realization + 1)
            old = replace(stored, case=patch).read(variable := _variable(name), (rows, *rest))
            if not same_values(old, compute(patch, realization)[variable], study.precision):
                subject, advice = f"the measure {name}", _FOR_A_MEASURE
                if name == LEARNER:
                    subject, advice = name, _FOR_A_LEARNER
                raise InputError(
                    f"{subject} does not give the values that are stored for realization "
                    f"{realization} of {describe(patch.parameters)}. {advice}"
                )
            return True
    return False


def _stored_rows(name: str, study: Study, path: Path) -> Iterator[tuple[StoredCase, int]]:
    """Yields each group that holds the measure, smallest n first, with a realization in it."""
    for case in sorted(study.cases, key=lambda case: case.n):
        if name not in (*case.lengths, LEARNER):
            continue
        groups = groups_of(path, study, case)
        for group in (group for group in groups if _variable(name) in group.variables):
            with suppress(StoreError):
                if (done := group.read_done()).any():
                    yield StoredCase(group.case, [group], [done]), int(done.argmax())
