"""What is stored of a batch of weights, a file each.

A measure only reads the weights and what the solver found, so it changes no other number.
"""

from mcflow.measures.base import Eigenpairs, Losses, Measure
from mcflow.measures.blind import Blind
from mcflow.measures.users_function import UsersFunction
from theory.results.case import Case

_BUILT_IN: dict[str, type[Measure]] = {"losses": Losses, "blind": Blind}


def measures_of(case: Case) -> list[Measure]:
    """Returns what fills the case's variables. Raises InputError for one that cannot work."""
    spectrum: list[Measure] = [Eigenpairs("", case)] if case.with_spectrum else []
    return spectrum + [_BUILT_IN.get(name, UsersFunction)(name, case) for name in case.measures]
