"""What the dense method can do, and what it costs."""

import math

from mcflow.methods.base import Cost, Method
from mcflow.methods.dense.observables import ROUTES
from theory.results.case import Case
from theory.results.variables import Values


class Dense(Method):
    name = "dense"
    default_keep = "all"
    most_kept = math.inf

    def memory(self, case: Case) -> int:
        return 8 * (ROUTES[case.model.observable].squares * case.n**2 + 2500 * case.n)

    def cost(self, case: Case) -> Cost:
        n = case.n
        reduction = 2e-5 + 7e-9 * n**2 + ROUTES[case.model.observable].seconds_per_cube * n**3
        each_theta = 5e-8 * n if case.keep == 1 else 1e-7 * n + 2.5e-9 * n**2
        return Cost(3e-5 + 1e-8 * n**2, reduction + len(case.grid) * each_theta)

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        from mcflow.methods.dense.solver import solve

        return solve(case, realizations, columns)
