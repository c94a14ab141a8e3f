"""Ways to get from realizations to eigenpairs, behind one interface."""

from typing import Protocol

from mcflow.methods import dense
from mcflow.study import Case
from theory.errors import Floats


class Method(Protocol):
    def workspace_bytes(self, case: Case) -> int:
        """What one worker needs, beside its results."""

    def seconds(self, case: Case, thetas: int) -> float:
        """A rough cost of one time of one realization. It sizes tasks and changes no result."""

    def solve(
        self, case: Case, realizations: range, theta: Floats, times: Floats
    ) -> tuple[Floats, Floats]:
        """Eigenvalues and overlaps over (realization, theta, time, index)."""


METHODS: dict[str, Method] = {"dense": dense}
