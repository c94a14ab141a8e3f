"""What is stored of a realization beside its spectrum, a file each.

A measure draws the realization's matrices again and only reads the spectrum, so asking for one
changes no other number.
"""

from collections.abc import Iterator

import numpy as np

from mcflow.measures.base import Measure, Realization
from mcflow.measures.blind import Blind
from mcflow.measures.losses import Losses
from mcflow.measures.users_function import UsersFunction
from mcflow.methods import METHODS
from mcflow.sources.matrices import Matrices
from theory import InputError
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import EIGENVALUES, Values

_BUILT_IN: dict[str, type[Measure]] = {"losses": Losses, "blind": Blind}


def measures_of(case: Case) -> Iterator[Measure]:
    return (_BUILT_IN.get(name, UsersFunction)(name, case) for name in case.measures)


def measures_memory(case: Case) -> int:
    """Refuses a measure that cannot work."""
    if not case.measures:
        return 0
    if not METHODS[case.method].has_matrices:
        raise InputError(
            f"the measure {case.measures[0]} needs the weights, but the {case.method} method draws "
            "no matrix; use dense or lanczos"
        )
    matrices = int(1.5 * case.dtype.itemsize * case.n * (case.n + 1))
    return matrices + sum(measure.memory() for measure in measures_of(case))


def measures_seconds(case: Case) -> float:
    """For a realization, roughly."""
    return sum(4e-9 * case.n**2 + measure.seconds() for measure in measures_of(case))


def solve_and_measure(case: Case, realizations: range, columns: slice, threads: int) -> Values:
    """All of the case's variables."""
    measures, spectrum = list(measures_of(case)), dict[str, Floats]()
    if case.with_spectrum or any(measure.needs_spectrum for measure in measures):
        spectrum |= METHODS[case.method].solve(case, realizations, columns, threads)
    if not measures:
        return spectrum
    matrices, rows = Matrices(case), []
    for row, number in enumerate(realizations):
        eigenvalues = spectrum[EIGENVALUES.name][row] if spectrum else None
        drawn = Realization(number, matrices, matrices.draw(number), columns, eigenvalues)
        rows.append({name: v for measure in measures for name, v in measure.of(drawn).items()})
    measured = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    return (spectrum if case.with_spectrum else {}) | measured
