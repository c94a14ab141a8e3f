"""The methods: which solver takes a case's weights, and at what cost. This loads no kernel."""

from mcflow.methods.base import Method
from mcflow.methods.implicit import Implicit
from mcflow.methods.matrices import DenseMethod, LanczosMethod
from theory.results.case import Case

AUTOMATIC = "auto"
_DENSE, _LANCZOS = DenseMethod(), LanczosMethod()
METHODS: dict[str, Method] = {method.name: method for method in (_DENSE, _LANCZOS, Implicit())}
# Outside these sizes the choice is plain, and finding the costs would take longer than it is worth.
_SMALL, _LARGE = 64, 20_000


def declarations(name: str) -> Method:
    """Returns the method that says what a study can do. The automatic choice is like dense."""
    return _DENSE if name == AUTOMATIC else METHODS[name]


def faster_method(case: Case) -> str:
    """Returns the faster of the two methods that see the same matrices.

    The costs are constants that were fitted once, so the choice is the same on every machine.
    """
    size = min(case.shape)
    if size <= _SMALL or case.keep > min(_LANCZOS.most_kept, size // 4):
        return _DENSE.name
    if size >= _LARGE:
        return _LANCZOS.name
    return min(_DENSE, _LANCZOS, key=lambda method: method.realization_seconds(case)).name
