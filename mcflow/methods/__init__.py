"""Ways to get from realizations to eigenpairs, behind one interface."""

from typing import Protocol

from mcflow.case import Case, Cost
from mcflow.methods import dense, implicit, lanczos
from theory.errors import Floats


class Method(Protocol):
    # True where threads work together on one realization, and False where they split its times.
    SHARES_DRAWS: bool

    def memory(self, case: Case) -> int:
        """The bytes that one task needs beside its results. Refuses a case that it cannot solve."""

    def cost(self, case: Case) -> Cost: ...

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Floats:
        """Eigenvalues and overlaps over (realization, theta, time, index), at `columns` of
        times."""


METHODS: dict[str, Method] = {"dense": dense, "lanczos": lanczos, "implicit": implicit}
