"""What the dense method can do, and what it costs."""

import math

from mcflow.methods.base import Cost, Method
from mcflow.methods.dense.observables import ROUTES
from mcflow.methods.dense.sizes import BATCH_BYTES
from mcflow.sources.batches import normal_count
from theory.results.case import Case
from theory.results.variables import Values


class Dense(Method):
    name = "dense"
    default_keep = "all"
    most_kept = math.inf

    def memory(self, case: Case) -> int:
        n, route = case.n, ROUTES[case.model.observable]
        draws = case.dtype.itemsize * normal_count(n)
        held = route.precision(case).itemsize * (route.squares * n**2 + 700 * n)
        return int(draws + held) + 8 * 900 * n + 8 * BATCH_BYTES

    def cost(self, case: Case) -> Cost:
        n = case.n
        reduction = 2e-5 + 7e-9 * n**2 + ROUTES[case.model.observable].seconds_per_cube * n**3
        each_theta = 5e-8 * n if case.keep == 1 else 1e-7 * n + 2.5e-9 * n**2
        return Cost(3e-5 + 1e-8 * n**2, reduction + len(case.grid) * each_theta)

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        from mcflow.methods.dense.solver import solve

        return solve(case, realizations, columns)
