"""Building a new study from a user's options: filling in defaults and checking its size."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mcflow.methods import AUTOMATIC, declarations, faster_method
from mcflow.options import brief, parse_options
from mcflow.study.measures import learner_in, names_and_functions
from mcflow.study.table import STUDY_OPTIONS
from theory import InputError, Spectrum
from theory.results.study import Study, as_list
from theory.setup.observable import observable_named
from theory.setup.shape import shape_defaults
from theory.setup.spectra.constructors import SHAPES

MAX_CASES = 10_000
MAX_POINTS = 10**7  # pairs of θ and time
MAX_REALIZATIONS = 10**8  # the total over all cases
_LAST_DEFAULT_STEP = 10**5  # caps the default times for SGD, which cannot skip steps


def new_study(given: Mapping[str, Any]) -> Study:
    asked = parse_options(STUDY_OPTIONS, given)
    options = _defaults(asked) | asked
    if options["basis"] == "features" and not options["learner"]:
        raise InputError("basis is that of a learner's problem, so it needs a learner")
    if "measured" in asked:
        options["gamma"] = _gamma_of_input(options, "gamma" in asked)
    options["right_overlaps"] = bool(observable_named(options["observable"]).right_name)
    options["measure"], functions = names_and_functions(options["measure"], options["lengths"])
    study = replace(Study.from_options(options), functions=functions | learner_in(given))
    require_within_limits(study)
    return with_methods(study if study.times else study.updated(times=_default_times(study)))


def with_methods(study: Study) -> Study:
    """Returns the study with the faster method chosen for each case that has none yet."""
    open_cases = (case for case in study.cases if case.method == AUTOMATIC)
    chosen = {case.name: faster_method(case) for case in open_cases}
    return study.updated(methods={**study.methods, **chosen}) if chosen else study


def _defaults(asked: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: option.default for name, option in STUDY_OPTIONS.items()}
    for chosen in asked:
        for name in STUDY_OPTIONS[chosen].excludes:
            if name in asked:
                raise InputError(f"{name} and {chosen} cannot both be given")
            defaults[name] = None
    if asked.get("gaussian") and not asked.keys() & {*SHAPES, "blocks", "measured"}:
        defaults |= dict.fromkeys(SHAPES)  # with no spectrum given, the inputs are isotropic
    defaults |= shape_defaults(asked)
    if "part" in asked and "seed" not in asked:
        raise InputError("part needs an explicit seed, the same for every part")
    if "measured" in asked:
        defaults["n"] = len(asked["measured"])
    if "target_error" in asked:
        defaults["realizations"] = 2**14
    keep = declarations(asked.get("method", AUTOMATIC)).default_keep
    return defaults | {
        "times": (),
        "seed": secrets.randbits(128),
        "keep": keep,
        "measure": (),
        "lengths": {},
        "basis": "features" if "learner" in asked else "modes",
    }


def _gamma_of_input(options: Mapping[str, Any], given: bool) -> Any:
    spectrum = Spectrum.from_options(options)
    for n in as_list(options["n"]):
        spectrum.rank_at(n, 1)
    gammas = [spectrum.checked_gamma(g if given else None) for g in as_list(options["gamma"])]
    if options["samples"] and len(gammas) > 1:
        raise InputError("the data's samples fix gamma, so it cannot be swept")
    return gammas[0] if options["samples"] else options["gamma"]


def _default_times(study: Study) -> tuple[float, ...]:
    spans = []
    for case in study.cases:
        spectrum, optimizer = case.model.spectrum, case.setup.optimizer
        smallest, largest = spectrum.extremes()
        smallest = max(smallest, 0.01 * largest * spectrum.drawn)
        spans.append(optimizer.span(0.1 / largest**2, 20 / smallest**2))
    first, last = min(span[0] for span in spans), max(span[1] for span in spans)
    if study.cases[0].setup.is_sgd:
        last = min(last, _LAST_DEFAULT_STEP)
    return tuple(optimizer.log_times(first, max(last, first), 50).tolist())


def require_within_limits(study: Study) -> None:
    sizes, counts = as_list(study.n), as_list(study.realizations)
    cases = math.prod(map(len, study.sweeps.values()))
    if len(counts) not in (1, len(sizes)):
        raise InputError(f"realizations has {len(counts)} counts, but n has {len(sizes)} values")
    for amount, what, limit in (
        (cases, "cases", MAX_CASES),
        (len(study.grid) * len(study.times), "pairs of theta and time", MAX_POINTS),
        (cases * max(counts), "realizations over all its cases", MAX_REALIZATIONS),
    ):
        if amount > limit:
            raise InputError(f"the study has {amount} {what}, but at most {limit} are allowed")
    # With a user's learner, the shape of the weights is known only after a trial call.
    if not study.model["learner"]:
        require_enough_values(study)


def require_enough_values(study: Study) -> None:
    """Raises InputError if `keep` asks for more eigenpairs than exist, or than the method finds."""
    kept, sizes = max(case.keep for case in study.cases), as_list(study.n)
    if isinstance(study.keep, int) and study.keep > kept:
        cause = f"n is only {brief(study.n)}" if kept == max(sizes) else f"there are {kept} outputs"
        raise InputError(f"keep is {study.keep}, but {cause}")
    if kept > (most := declarations(study.method).most_kept):
        raise InputError(
            f"keep is {study.keep}, but the {study.method} method finds at most {most}"
        )
