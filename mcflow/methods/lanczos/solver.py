"""Lanczos runs for many times, which advance together through one pass over the draws."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from mcflow import blas
from mcflow.methods.lanczos.krylov import Krylov
from mcflow.methods.lanczos.observables import ROUTES
from mcflow.methods.lanczos.products import Products
from mcflow.methods.ritz import Search
from mcflow.sources.matrices import Matrices
from mcflow.sources.modes import Modes
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values, spectrum_values


def solve(case: Case, realizations: range, columns: slice, threads: int, at_once: int) -> Values:
    theta, times, matrices = case.theta[:, columns], case.times[columns], Matrices(case)
    results = np.empty((2, len(realizations), *theta.shape, case.keep))
    sizes, route = np.empty((2, times.size)), ROUTES[case.model.observable]

    def runs(modes: Modes, out: Floats) -> Iterator[Krylov]:
        for j, moment in enumerate(map(modes.at, times)):
            sizes[:, j] = moment.noise, moment.spike
            terms = route.terms.of(moment.noise, theta[:, j] * moment.learned * moment.length)
            search, second = (
                Search(case.n, terms, out[:, :, j]),
                route.second_start(products, moment),
            )
            yield Krylov(search, moment.d, moment.c, modes.teacher, second)

    with ThreadPoolExecutor(threads, initializer=blas.one_thread) as team:
        each: Callable[..., Iterator[object]] = team.map if threads > 1 else map
        products = Products(matrices, each)
        for row, realization in enumerate(realizations):
            modes = matrices.draw(realization)
            waiting = runs(modes, results[:, row])
            active: list[Krylov] = []
            while active := active + list(islice(waiting, at_once - len(active))):
                d, c = (
                    products.packed([r.d for r in active]),
                    products.packed([r.c for r in active]),
                )
                while not any(run.search.finished for run in active):
                    images = products.in_turn(route.forms, d, c, [run.vector for run in active])
                    list(each(Krylov.advance, active, images))
                active = [run for run in active if not run.search.finished]
            route.mend(products, modes, columns, sizes, results[:, row])
    return spectrum_values(results)
