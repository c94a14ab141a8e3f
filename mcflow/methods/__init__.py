"""The methods of computing spectra, and the plan that each makes for a case.

base          the base classes of methods and plans
matrices      the dense and the Lanczos method, which choose a learner and a solver
matrix_plan   the plan of those two methods: its batches, its memory and its time
matrix_loop   the loop that carries such a plan out
implicit      the implicit method, which never draws a whole matrix, and its two plans
few_blocks    the implicit sampler for an input spectrum with a few distinct values
any_spectrum  the implicit sampler for every other input spectrum
steps         estimates how many steps a Lanczos run takes
"""

from dataclasses import replace

from mcflow.methods.base import Method, Plan
from mcflow.methods.implicit import Implicit
from mcflow.methods.matrices import DenseMethod, LanczosMethod
from theory.results.case import Case

AUTOMATIC = "auto"
_DENSE, _LANCZOS = DenseMethod(), LanczosMethod()
METHODS: dict[str, Method] = {method.name: method for method in (_DENSE, _LANCZOS, Implicit())}
# The costs of the methods are compared only if the matrix's shorter side lies between these sizes.
_SMALL, _LARGE = 64, 20_000


def declarations(name: str) -> Method:
    """Returns the method with this name, so that a study can check its limits and defaults.

    For "auto" it returns the dense method.
    """
    return _DENSE if name == AUTOMATIC else METHODS[name]


def plan_for(case: Case) -> Plan:
    """Returns the plan of the case's method. Raises InputError if the case is unsupported."""
    return METHODS[case.method].plan(case)


def faster_method(case: Case) -> str:
    """Returns "dense" or "lanczos", whichever should be faster. Both solve the same matrices."""
    size, unmeasured = min(case.shape), replace(case, measures=())
    if size <= _SMALL or case.keep > min(_LANCZOS.most_kept, size // 4):
        return _DENSE.name
    if size >= _LARGE:
        return _LANCZOS.name
    return min(_DENSE, _LANCZOS, key=lambda method: method.plan(unmeasured).seconds).name
