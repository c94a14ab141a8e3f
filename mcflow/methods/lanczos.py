"""The leading eigenpairs of the matrices that the dense method sees, with no S_t ever formed."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from math import ceil

import numpy as np

from mcflow.case import Case, Cost
from mcflow.draws import Ensemble
from mcflow.methods.ritz import Search, typical_steps
from mcflow.methods.small_values import LANES, mend_lanczos
from mcflow.methods.spikes import Terms, direction
from theory.errors import Floats

SHARES_DRAWS = True
_TIMES = 32  # that advance together


def memory(case: Case) -> int:
    n, lanes = case.n, min(case.times.size, _TIMES)
    steps = min(n, (40 + 13 * n ** (1 / 3)) * (0.7 + 0.3 * case.keep**0.67) + 2 * case.keep)
    if case.model.singular:  # two bases for each slower run, and its checks
        lanes += 2 * min(len(case.grid) * case.times.size, LANES) + ceil(10 * steps / n)
    return int(8 * (1.5 * n**2 + n * ((lanes + 1) * 1.3 * steps + 25 * _TIMES)))


def cost(case: Case) -> Cost:
    n = case.n
    steps = typical_steps(case.model, n, case.keep, case.theta, case.times)
    each = steps * (5e-5 + 1e-10 * n**2 + 5e-10 * n * steps) + 3e-4 * len(case.grid) * case.keep
    passes = 2 if case.model.singular else 1
    return Cost(n**2 * (1e-8 + 6e-10 * passes * steps.max()), passes * float(each.mean()))


def solve(case: Case, realizations: range, columns: slice, threads: int) -> Floats:
    from mcflow.methods.krylov import Krylov, Noise

    ensemble, theta, times = Ensemble.of(case), case.theta[:, columns], case.times[columns]
    results = np.empty((2, len(realizations), *theta.shape, case.keep))
    sizes, singular = np.empty((2, times.size)), case.model.singular

    def runs(drawn: Ensemble, out: Floats) -> Iterator[Krylov]:
        for j in range(times.size):
            d, f, c, unit, learned = (part[0] for part in drawn.scaled_filters(times[j : j + 1]))
            w, length = direction(f * drawn.teacher)
            sizes[:, j] = unit, learned * length
            terms = Terms.of(unit, theta[:, j] * learned * length, singular)
            second = noise.weights_times(d, c, w) if singular else w
            yield Krylov(Search(case.n, terms, out[:, :, j]), d, c, drawn.teacher, second)

    with ThreadPoolExecutor(threads) as team:
        each: Callable[..., Iterator[object]] = team.map if threads > 1 else map
        noise = Noise(np.empty(ensemble.normal_count), case.n, singular, each)
        for row, realization in enumerate(realizations):
            drawn = ensemble.draw(realization, noise.normals)
            waiting = runs(drawn, results[:, row])
            active: list[Krylov] = []
            while active := active + list(islice(waiting, _TIMES - len(active))):
                list(each(Krylov.advance, active, noise.images(active)))
                active = [run for run in active if not run.search.finished]
            if singular:
                mend_lanczos(drawn, noise, columns, sizes, results[:, row])
    return results
