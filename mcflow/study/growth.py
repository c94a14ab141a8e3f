"""How a stored study may change: by more realizations, swept values, θ, times or measures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mcflow.methods import AUTOMATIC, declarations
from mcflow.options import brief, parse_options
from mcflow.study.building import require_within_limits, with_methods
from mcflow.study.identity import AXES, Options, differing, is_longer, same_inputs
from mcflow.study.measures import learner_in, names_and_functions
from mcflow.study.table import STUDY_OPTIONS
from theory import InputError
from theory.results.study import Addition, History, Study, as_list
from theory.setup.parameters import OWN_SCALARS
from theory.setup.spectra.constructors import SHAPES

_TAKEN_AS_GIVEN = ("measure", "lengths", "method", "realizations", "target_error")
# For these options, None means "the model has no such feature". For others it means "not given".
ABSENT_IF_NONE = (
    *(name for name, row in OWN_SCALARS.items() if row.default is None),
    *("gaussian", *SHAPES, "blocks", "measured"),
)


def resumed(stored: Study, given: Mapping[str, Any]) -> Study:
    """Returns `stored` updated by the `given` options.

    Raises InputError if the options change the study in any way other than growing it.
    """
    asked = parse_options(STUDY_OPTIONS, given)
    if stored.model["samples"] and isinstance(asked.get("gamma"), float):
        asked["gamma"] = stored.cases[0].model.spectrum.checked_gamma(asked["gamma"])
    asked = dict.fromkeys(given.keys() & ABSENT_IF_NONE) | asked
    method = asked.pop("method", AUTOMATIC)
    measures = (*stored.measure, *asked.pop("measure", ()))
    asked["measure"], functions = names_and_functions(measures, stored.lengths)
    options = stored.options | asked
    if method != AUTOMATIC and any(case.method != method for case in stored.cases):
        options["method"] = method
    if stored.model["rotation"] and "rotation" in asked and same_inputs(stored.options, options):
        options["rotation"] = stored.model["rotation"]
    if stored.part and "target_error" in asked:
        raise InputError("the store is a part, so it cannot have a target_error")
    if differences := describe_differences(stored.options, options, may_grow=True):
        raise InputError(
            f"the store holds another study: {differences}. Leave those options out to resume, or "
            "name a new store. A list grows if its stored values are listed too"
        )
    if method != AUTOMATIC and any(is_longer(n, stored.options[n], options[n]) for n in AXES):
        options["method"] = method  # the newly added cases must use this method too
    options["realizations"] = _counts(stored, asked, as_list(options["n"]))
    return with_methods(replace(grown(stored, options), functions=functions | learner_in(given)))


def grown(stored: Study, options: Mapping[str, Any]) -> Study:
    """Returns `stored` grown to the lists and counts in `options`, with its history updated."""
    longer = {
        name: options[name] for name in AXES if is_longer(name, stored.options[name], options[name])
    }
    own = stored.options | longer | {name: options[name] for name in _TAKEN_AS_GIVEN}
    if longer:
        own |= {name: tuple(sorted(own[name])) for name in AXES if isinstance(own[name], tuple)}
    if isinstance(counts := options["realizations"], tuple):
        by_size = dict(zip(as_list(options["n"]), counts, strict=True))
        own["realizations"] = tuple(by_size[n] for n in as_list(own["n"]))
    study = Study.from_options(own, stored.history)
    noted = ("methods", "witnesses", "failed")
    study = replace(study, **{name: getattr(stored, name) for name in noted})
    require_within_limits(study)
    return _with_history(stored, study) if longer or study.measure != stored.measure else study


def _with_history(stored: Study, study: Study) -> Study:
    if len(study.grid) > len(stored.grid):
        declarations(study.method).require_room_for_theta(stored.grid_name, len(stored.grid))
    more_grid = tuple(sorted(set(study.grid) - set(stored.grid)))
    more_times = tuple(sorted(set(study.times) - set(stored.times)))
    last = max(stored.times)
    heated = any(case.model.temperature for case in stored.cases)
    between = [t for t in more_times if 0 < t < last]
    if between and heated and not declarations(study.method).independent_times:
        raise InputError(
            f"the heat was drawn from each stored time to the next, so adding {between[0]:g} would "
            f"change the stored path; add only times after {last:g}, or name a new store"
        )
    more_measures = tuple(name for name in study.measure if name not in stored.measure)
    new = Addition(measures=more_measures), Addition(grid=more_grid), Addition(times=more_times)
    cases = stored.history.cases or tuple(case.name for case in stored.cases)
    cases = tuple(dict.fromkeys([*cases, *(case.name for case in study.cases)]))
    additions = (*stored.additions, *filter(any, new))
    return study.updated(history=History(additions, cases, stored.history.turns))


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


def describe_differences(there: Options, here: Options, may_grow: bool = False) -> str:
    """Returns in words how two studies differ, or "" if they are the same."""
    names = differing(there, here, may_grow)
    return "; ".join(_difference(name, there.get(name), here.get(name)) for name in names)


def _difference(name: str, stored: Any, asked: Any) -> str:
    if name == "rotation":
        return "the data's eigenvectors differ, as they do when its columns are in another order"
    if name == "lengths":
        return f"a function returns other lengths, {dict(stored)} there and {dict(asked)} here"
    if stored is None or asked is None:
        there, here = ("not set" if value is None else brief(value) for value in (stored, asked))
        return f"{name} is {there} there and {here} here"
    if brief(stored) != brief(asked):
        return f"{name} is {brief(stored)} there and {brief(asked)} here"
    there, here = next(p for p in zip(as_list(stored), as_list(asked), strict=True) if p[0] != p[1])
    return f"{name} has {there} there and {here} here"
