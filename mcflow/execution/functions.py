"""Trying out a user's functions (a learner or measures) before anything is stored.

A store holds no code, so edits to a function are detected from its results. A run recomputes some
stored realizations, which together include every stored time. It also runs a small trial case, or
probe, at each n. A probe gives the length of each function's result, and checksums of that result.
These checksums are called witnesses, and are compared when stores are merged.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from mcflow.execution.driver import Workers, drive
from mcflow.execution.parcel import Sample
from mcflow.execution.stopping import StopRequest
from mcflow.execution.tasks import Backlog, Joiner, Missing, Task, TaskResult
from mcflow.learners.layers import OtherForm
from mcflow.methods import plan_for
from mcflow.study.building import require_enough_values, with_methods
from mcflow.study.measures import require_free_names
from mcflow.study.witnesses import edited_functions, function_variables, same_values, witness
from theory import ConvergenceError, InputError, StoreError
from theory.errors import Floats, MeasureError
from theory.results import old_formats
from theory.results.case import LEARNER, Case, Flags, describe
from theory.results.reader import Reader
from theory.results.study import Study, as_list
from theory.results.tiles import whole
from theory.results.variables import MEASURES, Values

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
    study: Study, reader: Reader | None, threads: Workers, stop: StopRequest, to_be_stored: bool
) -> tuple[Study, Sample]:
    """Returns the study updated with its functions' result lengths and witnesses, and a `Sample`.

    The sample is a small task and its result, which workers in other processes must reproduce. The
    trials always run on the local `threads`. `reader` reads the store, if there is one.
    """

    def compute(case: Case, realization: int) -> Values:
        joiner, found = Joiner(), dict[str, Floats]()

        def note(task: Task, result: TaskResult) -> None:
            if isinstance(outcome := result.outcomes[0], str):
                raise ConvergenceError(outcome)
            found.update(joiner.add(task, 0, outcome) or {})

        rows = np.arange(realization + 1) == realization
        drive(Backlog([Missing(plan_for(case), rows)]), threads, note, stop)
        return found

    if LEARNER in study.functions and (not reader or LEARNER in study.lengths):
        study = _with_layers(study, compute)
    require_enough_values(study)
    vouched = [
        name for name in study.functions if reader and _is_stored(name, reader, study, compute)
    ]
    kept = {
        name: study.witnesses.get(name, {}) if name in vouched else {} for name in study.functions
    }
    found = {name: dict[str, list[str]]() for name in study.functions}
    lengths = {
        name: dict(study.lengths.get(name, {})) for name in study.functions if name != LEARNER
    }
    # End with the smallest n, whose probe becomes the sample.
    for n in sorted(as_list(study.n), reverse=True):
        # A learner passes through every time anyway, so its probe includes every time. Measures
        # are probed at every time only at the smallest n, to save work.
        every_time = LEARNER in study.functions or (to_be_stored and n == min(as_list(study.n)))
        probe, values = _probed(study, n, every_time, compute)
        for name in study.functions:
            found[name] |= _witnesses(study, probe, name, values)
            if name in lengths:
                lengths[name][str(n)] = values[name].shape[3] if values[name].ndim > 3 else 0
    for name, by_size in lengths.items():
        if min(by_size.values()) == 0 < max(by_size.values()):
            raise MeasureError(
                f"the measure {name} returns a number at one n and a vector at another"
            )
    for name in edited_functions(study.updated(witnesses=kept), study.updated(witnesses=found)):
        raise _edited(name, "its witnesses")
    lengths = {
        name: dict(sorted(own.items())) for name, own in {**study.lengths, **lengths}.items()
    }
    witnesses = {name: own | {**kept[name]} for name, own in found.items()}
    sample = Task((plan_for(_only(probe, *study.functions)),), range(1), range(probe.times.size))
    return study.updated(lengths=lengths, witnesses=witnesses), (sample, values)


def _with_layers(study: Study, compute: Compute) -> Study:
    """Returns the study. If the user's learner yields a `Layer`, its shape and fields are added."""
    for shape, case in {case.setup.shape(case.n): case for case in study.cases}.items():
        try:
            compute(
                replace(_only(case, LEARNER), grid=case.grid[:1], times=np.array(case.path[:1])), 0
            )
        except OtherForm as other:
            noted = study.lengths.get(LEARNER, {})
            new = other.form.noted(shape) if other.form else {}
            if not new or any(noted.get(key, value) != value for key, value in new.items()):
                raise
        else:
            if not case.layer:
                return study
            noted, new = study.lengths[LEARNER], case.layer.noted(shape)
        study = study.updated(lengths={**study.lengths, LEARNER: {**noted, **new}})
    require_free_names(study.cases[0].numbers, study.measure)
    if study.target_error and not any(study.cases[0].sides):
        raise InputError("target_error is that of an overlap, but the layer has no teacher")
    return study


def require_same_learner(study: Study, case: Case) -> None:
    """Raises InputError if the user's learner does not reproduce the witnesses at the case's n."""
    require_functions(study.updated(measure=()))
    # A dataset joined from several runs has witnesses only for the sizes of the first run.
    if case.n not in as_list(study.n):
        return
    probe = _only(next(_probes(with_methods(study), case.n, every_time=True)), LEARNER)
    found = _witnesses(study, probe, LEARNER, plan_for(probe).solve(range(1)))
    if edited_functions(study, study.updated(witnesses={LEARNER: found})):
        raise InputError("this learner does not give the values that are stored")


def _only(case: Case, *names: str) -> Case:
    """Returns the case with only the variables that the named functions produce."""
    measures = tuple(name for name in names if name != LEARNER)
    return replace(case, measures=measures, with_spectrum=LEARNER in names)


def _probed(study: Study, n: int, every_time: bool, compute: Compute) -> tuple[Case, Values]:
    """Returns the first trial case of size n that does not diverge, and its values."""
    for case in _probes(study, n, every_time):
        try:
            return case, compute(_only(case, *study.functions), 0)
        except ConvergenceError as error:
            failure = error
    raise failure


def _probes(study: Study, n: int, every_time: bool) -> Iterator[Case]:
    """Yields probes of size n at the largest θ, sorted so that the user's order has no effect."""
    cases = [case for case in study.cases if case.n == n]
    cases.sort(key=lambda case: list(case.parameters.values()), reverse=True)
    path = np.sort(study.times)
    for times, case in product((path if every_time else path[-1:], path[:1]), cases):
        yield replace(case, grid=(max(study.grid),), times=times)


def _witnesses(study: Study, probe: Case, name: str, values: Values) -> dict[str, list[str]]:
    """Returns a witness for each time of the probe, keyed by the swept parameters, θ and time."""
    varied = [name for name, swept in study.sweeps.items() if len(swept) > 1]
    point = {name: probe.parameters[name] for name in ("n", *varied)}
    point[study.grid_name] = probe.grid[0]
    arrays = [values[variable.name] for variable in function_variables(name, probe)]
    return {
        describe(point | {"time": t}): [text for own in arrays for text in witness(own[:, :, j])]
        for j, t in enumerate(probe.times)
    }


def _is_stored(name: str, reader: Reader, study: Study, compute: Compute) -> bool:
    """Returns whether the store has any values of the function `name`.

    Some stored values are recomputed, and InputError is raised if they differ. Unreadable values
    count as stored, and the caller then relies on the witnesses.
    """
    if name not in (*reader.study.measure, LEARNER):
        return False
    if old_formats.is_outdated(reader.description):
        return True
    unchecked, cases = set(reader.study.times), {case.name: case for case in study.cases}
    is_damaged = False
    for n in sorted(reader.cubes):
        try:
            for old, realization, values, done in _samples(name, reader, n, unchecked):
                probe = replace(_only(cases[old.name], name), grid=old.grid, times=old.times)
                new = compute(probe, realization)
                pairs = ((own[done], new[key][0][done]) for key, own in values.items())
                if not all(same_values(*pair, study.precision) for pair in pairs):
                    raise _edited(name, f"realization {realization} of {describe(old.parameters)}")
                unchecked -= set(old.times.tolist())
        except StoreError:  # the resume will repair the damage
            is_damaged = True
    return is_damaged or len(unchecked) < len(reader.study.times)


def _samples(
    name: str, reader: Reader, n: int, unchecked: set[float]
) -> Iterator[tuple[Case, int, Values, Flags]]:
    """Yields stored realizations of size n that include a time in `unchecked`, until none is left.

    Each item is (case, realization number, values, mask of the finished θ and times). The case has
    only the θ and times that are stored.
    """
    study, stored = reader.study, reader.stored(n)
    variables = function_variables(name, stored.cube.cases[0])
    variable = variables[0]
    while unchecked:
        is_useful = [
            variable.name in box.variables
            and not unchecked.isdisjoint(study.stored_times[box.times])
            for box in study.boxes
        ]
        counts = stored.done[:, :, is_useful].sum(axis=2)
        if not counts.any():
            return
        slot, row = map(int, np.unravel_index(counts.argmax(), counts.shape))
        case, rows = stored.cube.cases[slot], slice(row, row + 1)
        done = stored.done_at(variable, stored.index([case], rows, case.grid, case.times))[0, 0]
        grid, times = np.array(case.grid)[done.any(axis=1)], case.times[done.any(axis=0)]
        values = {}
        for each in variables:
            padded = reader.read(each, [case], rows, grid, times)[0, 0]
            values[each.name] = padded[:, :, *whole(case.shape_of(each)[3:])]
        own = replace(case, grid=(*grid.tolist(),), times=times)
        yield own, row, values, done[np.ix_(done.any(axis=1), done.any(axis=0))]


def _edited(name: str, where: str) -> InputError:
    subject = name if name == LEARNER else f"the measure {name}"
    advice = _FOR_A_LEARNER if name == LEARNER else _FOR_A_MEASURE
    return InputError(f"{subject} does not give the values that are stored for {where}. {advice}")
