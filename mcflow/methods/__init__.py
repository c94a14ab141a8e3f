"""The methods, and the plan that each makes for a case.

base          what a method and a plan declare
matrices      the dense and the Lanczos method, which choose a learner and a solver
matrix_plan   their plan: its batches, its memory and its time
matrix_loop   the loop that carries such a plan out
implicit      the implicit method, which draws no matrix, and its two plans
few_blocks    the sampler of one of those, and
any_spectrum  that of the other
steps         how many steps a Lanczos run takes
"""

from dataclasses import replace

from mcflow.methods.base import Method, Plan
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


def plan_for(case: Case) -> Plan:
    """Returns the plan of the case's method. Raises InputError if the method cannot take it."""
    return METHODS[case.method].plan(case)


def faster_method(case: Case) -> str:
    """Returns the faster of the two methods that solve the same matrices."""
    size, unmeasured = min(case.shape), replace(case, measures=())
    if size <= _SMALL or case.keep > min(_LANCZOS.most_kept, size // 4):
        return _DENSE.name
    if size >= _LARGE:
        return _LANCZOS.name
    return min(_DENSE, _LANCZOS, key=lambda method: method.plan(unmeasured).seconds).name
