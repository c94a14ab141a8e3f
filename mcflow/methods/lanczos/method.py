"""What the Lanczos method can do, and what it costs."""

import numpy as np

from mcflow.methods.base import Cost, Method
from mcflow.methods.lanczos.eigenvectors import eigenvectors_memory, eigenvectors_seconds
from mcflow.methods.lanczos.observables import ROUTES
from mcflow.methods.lanczos.sizes import MOST_KEPT, TIMES_AT_ONCE, room_for
from mcflow.methods.ritz import typical_steps
from theory.results.case import Case
from theory.results.variables import Values


class Lanczos(Method):
    name = "lanczos"
    most_kept = MOST_KEPT

    def threads_share_a_draw(self, case: Case) -> bool:
        return True

    def memory(self, case: Case) -> int:
        n, route, room = case.n, ROUTES[case.model.observable], room_for(case)
        if case.model.rank > 1:
            return int(1.5 * case.dtype.itemsize * n**2) + eigenvectors_memory(case, case.keep)
        if route.packs(case):
            entries = n * (case.times.size * (n + 32) / 2 + room + 100)
        else:
            runs = min(case.times.size, TIMES_AT_ONCE)
            entries = 1.5 * n**2 + n * (runs * room + 40 * TIMES_AT_ONCE)
        return int(case.dtype.itemsize * entries + 8 * n * room * route.more_bases(case, room))

    def cost(self, case: Case) -> Cost:
        n, route = case.n, ROUTES[case.model.observable]
        if case.model.rank > 1:
            return Cost(3.5e-9 * n**2, eigenvectors_seconds(case, case.keep) / case.times.size)
        steps = typical_steps(case.model, n, case.keep, case.theta, case.times)
        size, passes = n**2 * case.dtype.itemsize / 8, len(route.forms)
        each = steps * (1.5e-10 * n * steps + 1.2e-7 * case.keep * (8 + len(case.grid)))
        # A number takes longer to read once the matrix has left the cache.
        reading = size * (1.5e-10 if size > 4e6 else 5e-11)
        if route.packs(case):
            return Cost(6e-5 + 3.5e-9 * n**2, float(np.mean(each + reading * steps)))
        each += 4e-11 * passes * size * steps
        return Cost(3.5e-9 * n**2 + 2 * reading * passes * steps.max(), float(each.mean()))

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        from mcflow.methods.lanczos.solver import solve

        return solve(case, realizations, columns, threads)
