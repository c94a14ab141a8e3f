"""Witnesses: checksums of the results of a user's function, which show whether it was edited."""

from collections.abc import Iterable

import numpy as np

from theory.errors import Floats
from theory.results.case import LEARNER, Case
from theory.results.study import Study
from theory.results.variables import EIGENVALUES, Variable

_MOST_ENTRIES = 16
# Relative tolerances. Another CPU or method moves a nondegenerate eigenvector by less than this.
_TOLERANCES = {"double": 1e-5, "single": 1e-2}


def function_variables(name: str, case: Case) -> list[Variable]:
    """Returns the stored variables that the user's function `name` produces.

    A learner produces the eigenvalues and any scalars that it reports. Any other function produces
    one variable, which has the function's name.
    """
    wanted = (EIGENVALUES.name, *case.numbers) if name == LEARNER else (name,)
    return [variable for variable in case.variables if variable.name in wanted]


def witness(values: Floats) -> list[str]:
    """Returns the sums of a few slices of `values`. They are strings, since JSON has no NaN."""
    pieces = np.array_split(values.ravel(), min(values.size, _MOST_ENTRIES))
    with np.errstate(invalid="ignore", over="ignore"):
        return [repr(float(piece.sum())) for piece in pieces]


def same_values(stored: Floats, found: Floats, precision: str) -> bool:
    """Returns whether two results of a function agree within the solvers' accuracy."""
    scale = np.abs(stored[np.isfinite(stored)]).max(initial=0)
    tolerance = _TOLERANCES[precision]
    return stored.shape == found.shape and np.allclose(
        found, stored, rtol=tolerance, atol=1e-3 * tolerance * scale, equal_nan=True
    )


def edited_functions(there: Study, here: Study) -> list[str]:
    """Returns the names of the functions whose witnesses differ between the two studies."""
    return [
        name
        for name in there.witnesses.keys() & here.witnesses.keys()
        for point in there.witnesses[name].keys() & here.witnesses[name].keys()
        if not same_values(
            np.array(there.witnesses[name][point], float),
            np.array(here.witnesses[name][point], float),
            there.precision,
        )
    ]


def joined_witnesses(studies: Iterable[Study]) -> dict[str, dict[str, list[str]]]:
    joined: dict[str, dict[str, list[str]]] = {}
    for study in studies:
        for name, own in study.witnesses.items():
            joined[name] = joined.get(name, {}) | dict(own)
    return joined
