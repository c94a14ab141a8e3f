"""The method of a case whose study names none: the faster of the two that see the same matrices.

The costs are constants fitted once, so the choice is the same on every machine.
"""

from mcflow.methods import METHODS
from mcflow.methods.base import Method
from theory.results.case import Case

AUTOMATIC = "auto"
_DENSE, _LANCZOS = METHODS["dense"], METHODS["lanczos"]
# Outside these sizes the answer is plain, and finding the costs would take longer than it is worth.
_SMALL, _LARGE = 64, 20_000


def declarations(name: str) -> Method:
    """What a study with this method can do. The choice can do as much as dense."""
    return _DENSE if name == AUTOMATIC else METHODS[name]


def faster_method(case: Case) -> str:
    if case.n <= _SMALL or case.keep > min(_LANCZOS.most_kept, case.n // 4):
        return _DENSE.name
    if case.n >= _LARGE:
        return _LANCZOS.name
    return min(_DENSE, _LANCZOS, key=lambda method: method.realization_seconds(case)).name
