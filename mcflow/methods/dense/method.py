"""What the dense method can do, and what it costs."""

import math

from mcflow.kernels.layout import WIDE
from mcflow.methods.base import Cost, Method
from mcflow.methods.dense.observables import ROUTES
from mcflow.methods.dense.sizes import BATCH_BYTES, bisects, draws_at_once, matrices_at_once
from mcflow.sources.batches import normal_count
from theory.results.case import Case
from theory.results.variables import Values


class Dense(Method):
    name = "dense"
    default_keep = "all"
    most_kept = math.inf
    matrices_at_once = WIDE

    def memory(self, case: Case) -> int:
        n, route = case.n, ROUTES[case.model.observable]
        itemsize = route.precision(case).itemsize
        draws = min(draws_at_once(n), case.realizations) * normal_count(n) * case.dtype.itemsize
        workspace = itemsize * (route.squares * n**2 + 700 * n) + 2**16 + 1100 * n
        matrices = min(matrices_at_once(n), case.realizations * case.times.size)
        bands_and_filters = matrices * (n + 2) * (17 * itemsize + 150)
        temporaries = min(matrices * len(case.grid) * (24 * n**2 + 200), 2 * BATCH_BYTES)
        if case.model.rank > 1:
            workspace += 56 * n**2 + WIDE * case.model.rank * 200 * n
        return int(draws + workspace + bands_and_filters + temporaries)

    def cost(self, case: Case) -> Cost:
        n, route = case.n, ROUTES[case.model.observable]
        draw = 1e-6 + 3.3e-9 * n**2
        reduction = route.seconds_per_square * n**2 + route.seconds_per_cube * n**3
        reduction = 1e-7 * n + reduction * route.precision(case).itemsize / 8
        if case.model.spectrum.drawn:
            draw, reduction = draw + 7e-8 * n**2, reduction + 3e-8 * n
        if (rank := case.model.rank) > 1:
            each = (
                1e-4 + reduction + 1e-8 * n**2 + rank * (3e-9 * n**2 + _spike_seconds(n, case.keep))
            )
            return Cost(draw, len(case.grid) * each)
        return Cost(draw, reduction + len(case.grid) * _spike_seconds(n, case.keep))

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        from mcflow.methods.dense import several, solver

        return (solver if case.model.rank == 1 else several).solve(case, realizations, columns)


def _spike_seconds(n: int, keep: int) -> float:
    if bisects(n, keep):
        return 1.3e-8 * (keep + 1) * n + 1.7e-10 * n**2
    return 3e-8 * n + (8.3e-10 * n**2 if keep > 1 else 0)
