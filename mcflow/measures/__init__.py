"""The measures, which compute the stored variables from a batch of weight matrices.

A measure only reads the weights and the solver's results, so adding one changes no other result.
"""

from mcflow.measures.base import Eigenpairs, Losses, Measure
from mcflow.measures.blind import Blind
from mcflow.measures.users_function import UsersFunction
from theory.results.case import Case

_BUILT_IN: dict[str, type[Measure]] = {"losses": Losses, "blind": Blind}


def measures_of(case: Case) -> list[Measure]:
    """Returns the case's measures. Raises InputError if one of them does not support the case."""
    spectrum: list[Measure] = [Eigenpairs("", case)] if case.with_spectrum else []
    return spectrum + [_BUILT_IN.get(name, UsersFunction)(name, case) for name in case.measures]
