"""What the implicit method can do, and what it costs. Its times are independent draws."""

from functools import cache

import numpy as np

from mcflow.methods.base import Cost, Method
from mcflow.methods.implicit.blocks import distinct_blocks
from mcflow.methods.ritz import typical_steps
from mcflow.sources.stream import checksum
from theory import InputError, Model
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import EIGENVALUES, Values


class Implicit(Method):
    name = "implicit"
    has_matrices = False
    observables = ("symmetric",)
    precisions = ("double",)

    def require_supported(self, case: Case) -> None:
        super().require_supported(case)
        distinct_blocks(case)

    def require_room_for_theta(self, name: str, stored: int) -> None:
        if stored == 1:
            raise InputError(
                f"the store has one {name}, and the implicit method drew its noise only where that "
                f"one needed it, so no other {name} can share those draws; name a new store"
            )

    def probes(self) -> dict[str, str]:
        return {"implicit": _probe()}

    def memory(self, case: Case) -> int:
        count, steps = distinct_blocks(case).sizes.size, 1.2 * _steps(case).max()
        side = min(1.3 * (count - 1) * steps, case.n) + 64
        # While the arrays grow, the old ones are there too.
        return int(8 * 1.6 * (count + 1) * side**2 + 8 * (100 + case.keep) * steps)

    def cost(self, case: Case) -> Cost:
        count, steps = distinct_blocks(case).sizes.size, _steps(case)
        entries = (count + 1) * np.minimum((count - 1) * steps, case.n) ** 2
        checks = case.keep * (9 + len(case.grid)) * 1e-7 * steps
        draws = 5e-9 * count**2 * (count - 1) * steps
        return Cost(0, float(np.mean(checks + steps * (draws + 4e-11 * entries))))

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        from mcflow.methods.implicit.solver import solve

        return solve(case, realizations, columns)


def _steps(case: Case) -> Floats:
    return typical_steps(case.model.at_size(case.n), case.n, case.keep, case.theta, case.times)


@cache
def _probe() -> str:
    """A checksum of fixed draws, which any change to the sampler or to its generator would move."""
    case = Case({"n": 30, "gamma": 1.0}, Model(), 1, 2, 1, np.array([10.0]), (0.0, 6.0))
    return checksum(Implicit().solve(case, range(3), slice(None), 1)[EIGENVALUES.name])
