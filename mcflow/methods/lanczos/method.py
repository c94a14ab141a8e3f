"""What the Lanczos method can do, and what it costs."""

from mcflow.methods.base import Cost, Method
from mcflow.methods.lanczos.observables import ROUTES
from mcflow.methods.ritz import typical_steps
from theory.results.case import Case
from theory.results.variables import Values

TIMES_AT_ONCE = 32


class Lanczos(Method):
    name = "lanczos"
    threads_share_a_draw = True

    def memory(self, case: Case) -> int:
        n = case.n
        steps = min(n, (40 + 13 * n ** (1 / 3)) * (0.7 + 0.3 * case.keep**0.67) + 2 * case.keep)
        bases = min(case.times.size, TIMES_AT_ONCE) + 1
        bases += ROUTES[case.model.observable].more_bases(case, steps)
        return int(8 * (1.5 * n**2 + n * (bases * 1.3 * steps + 25 * TIMES_AT_ONCE)))

    def cost(self, case: Case) -> Cost:
        n, passes = case.n, len(ROUTES[case.model.observable].forms)
        steps = typical_steps(case.model, n, case.keep, case.theta, case.times)
        each = steps * (5e-5 + 1e-10 * n**2 + 5e-10 * n * steps) + 3e-4 * len(case.grid) * case.keep
        return Cost(n**2 * (1e-8 + 6e-10 * passes * steps.max()), passes * float(each.mean()))

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        from mcflow.methods.lanczos.solver import solve

        return solve(case, realizations, columns, threads, TIMES_AT_ONCE)
