"""What is stored of a batch of weights, a file each.

A measure only reads the weights and what the solver found, so it changes no other number.
"""

from collections.abc import Iterable

from mcflow.measures.base import Batch as Batch
from mcflow.measures.base import Eigenpairs, Losses, Measure
from mcflow.measures.blind import Blind
from mcflow.measures.users_function import UsersFunction
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values

_BUILT_IN: dict[str, type[Measure]] = {"losses": Losses, "blind": Blind}


def measures_of(case: Case) -> list[Measure]:
    """Returns what fills the case's variables. Raises InputError for one that cannot work."""
    spectrum: list[Measure] = [Eigenpairs("", case)] if case.with_spectrum else []
    return spectrum + [_BUILT_IN.get(name, UsersFunction)(name, case) for name in case.measures]


def measured(measures: Iterable[Measure], batch: Batch) -> Values:
    """Returns those of the measures' results that their case stores."""
    found: dict[str, Floats] = {}
    for measure in measures:
        own = measure.of(batch)
        found |= {v.name: own[v.name] for v in measure.case.variables if v.name in own}
    return found
