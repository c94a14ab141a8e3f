"""How a stored study may change: by more realizations, swept values, θ, times or measures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcflow.methods.choice import AUTOMATIC, declarations
from mcflow.options import brief, parse_options
from mcflow.study.building import require_within_limits, with_methods
from mcflow.study.measures import names_and_functions
from mcflow.study.table import STUDY_OPTIONS
from theory import InputError
from theory.results.study import KEYED, SWEEPABLE, History, Patch, Study, as_list

AXES = (*SWEEPABLE, "theta", "w", "times")


def resumed(stored: Study, given: Mapping[str, Any]) -> Study:
    """What is not `given` comes from `stored`. Anything but growth is refused by name."""
    asked = parse_options(STUDY_OPTIONS, given)
    if stored.model["samples"] and isinstance(asked.get("gamma"), float):
        asked["gamma"] = stored.cases[0].model.spectrum.checked_gamma(asked["gamma"])
    # A model says that it is the flow by a step size of None, which elsewhere means left out.
    if "step_size" in given:
        asked.setdefault("step_size", None)
    method = asked.get("method", AUTOMATIC)
    if method == AUTOMATIC or all(case.method == method for case in stored.cases):
        asked.pop("method", None)
    lengths = {**stored.lengths, **asked.pop("lengths", {})}
    measure, functions = names_and_functions((*stored.measure, *asked.pop("measure", ())), lengths)
    longer, differences = {}, []
    for name, new in asked.items():
        old = stored.options[name]
        if name in ("realizations", "target_error") or same(name, old, new):
            continue
        if name in AXES and old is not None and set(as_list(old)) < set(as_list(new)):
            longer[name] = new
        else:
            differences.append(difference(name, old, new))
    if stored.part and "target_error" in asked:
        differences.append(difference("target_error", None, asked["target_error"]))
    if differences:
        raise InputError(
            f"the store holds another study: {'; '.join(differences)}. Leave those options out to "
            "resume, or name a new store. A list grows if its stored values are listed too"
        )
    options = stored.options | longer | {"measure": measure, "lengths": lengths}
    if longer:
        lists = (name for name in AXES if isinstance(options[name], tuple))
        options |= {name: tuple(sorted(options[name])) for name in lists}
    options["realizations"] = _counts(stored, asked, as_list(options["n"]))
    options["target_error"] = asked.get("target_error", stored.target_error)
    if longer and method != AUTOMATIC:  # the new cases are to have it too
        options["method"] = method
    study = replace(
        Study.from_options(options, stored.history), methods=stored.methods, functions=functions
    )
    require_within_limits(study)
    grown = longer or measure != stored.measure
    return with_methods(_with_history(stored, study)) if grown else study


def _with_history(stored: Study, study: Study) -> Study:
    if len(study.grid) > len(stored.grid):
        declarations(study.method).require_room_for_theta(stored.grid_name, len(stored.grid))
    more_grid = tuple(sorted(set(study.grid) - set(stored.grid)))
    more_times = tuple(sorted(set(study.times) - set(stored.times)))
    patches = stored.patches
    if more_measures := tuple(name for name in study.measure if name not in stored.measure):
        patches += (Patch(stored.grid, stored.times, more_measures, with_spectrum=False),)
    if more_grid:
        patches += (Patch(more_grid, tuple(sorted(stored.times)), study.measure),)
    if more_times:
        patches += (Patch(study.grid, more_times, study.measure),)
    newly_swept = study.sweeps.keys() - stored.sweeps.keys() - set(KEYED)
    unnamed = {**stored.history.unnamed, **{name: stored.model[name] for name in newly_swept}}
    study = replace(study, history=History(patches, unnamed))
    if not study.part:
        return study
    turns = stored.history.turns or tuple(map(stored.name_of, stored.cases))
    turns = tuple(dict.fromkeys([*turns, *map(study.name_of, study.cases)]))
    return replace(study, history=History(patches, unnamed, turns))


def _counts(stored: Study, asked: Mapping[str, Any], sizes: list[int]) -> int | tuple[int, ...]:
    before = {n: stored.realizations_at(n) for n in as_list(stored.n)}
    counts = asked.get("realizations", stored.realizations)
    if isinstance(counts, int):
        wanted = dict.fromkeys(sizes, counts)
    elif "realizations" not in asked:
        if len(sizes) > len(before):
            raise InputError(
                "the store has one count of realizations per n; give them for the new n"
            )
        wanted = before
    elif len(counts) == len(order := as_list(asked.get("n", stored.n))):
        wanted = dict(zip(order, counts, strict=True))
    else:
        raise InputError(f"realizations is {brief(counts)}, but n is {brief(order)}")
    if any(wanted[n] < count for n, count in before.items()):
        raise InputError(
            f"the store holds another study: realizations is {brief(stored.realizations)} there "
            "and can only grow"
        )
    return counts if isinstance(counts, int) else tuple(wanted[n] for n in sizes)


def same(name: str, stored: Any, asked: Any) -> bool:
    old, new = as_list(stored), as_list(asked)
    if name == "rotation":  # signs and null vectors are arbitrary, and the stored ones stay
        return bool(stored) == bool(asked)
    if name in AXES:
        return set(old) == set(new)
    # What an eigendecomposition gave can differ by rounding from one machine to the next.
    computed = (
        name in ("measured", "teacher") and isinstance(stored, tuple) and isinstance(asked, tuple)
    )
    if computed and np.shape(old) == np.shape(new):
        return np.allclose(old, new, rtol=1e-9, atol=1e-12 * np.max(old))
    return old == new


def difference(name: str, stored: Any, asked: Any) -> str:
    if stored is None or asked is None:
        there, here = ("not set" if value is None else brief(value) for value in (stored, asked))
        return f"{name} is {there} there and {here} here"
    if brief(stored) != brief(asked):
        return f"{name} is {brief(stored)} there and {brief(asked)} here"
    there, here = next(p for p in zip(as_list(stored), as_list(asked), strict=True) if p[0] != p[1])
    return f"{name} has {there} there and {here} here"
