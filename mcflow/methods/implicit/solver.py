"""Each time of each realization, as a draw of its own."""

import numpy as np

from mcflow.kernels import generator
from mcflow.methods.implicit.blocks import distinct_blocks
from mcflow.methods.implicit.sampler import Sampler
from mcflow.methods.ritz import Search
from mcflow.methods.spikes import SumTerms
from theory.results.case import Case
from theory.results.variables import Values, spectrum_values


def solve(case: Case, realizations: range, columns: slice) -> Values:
    blocks, theta, times = distinct_blocks(case), case.theta[:, columns], case.times[columns]
    results = np.empty((2, len(realizations), *theta.shape, case.keep))
    for j, time in enumerate(times):
        d, f, c = case.model.filters(blocks.singular_values, time)
        c = c * np.sqrt(case.n / blocks.samples)
        unit = float(np.hypot(d, c).max())
        d, c = d / (unit or 1), c / (unit or 1)
        variances = (np.add.outer(d, d) ** 2 + np.add.outer(c**2, c**2)) / case.n
        for row, realization in enumerate(realizations):
            rng = generator(case, realization, time)
            masses = blocks.masses
            if case.model.teacher == "random":
                masses = rng.dirichlet(blocks.sizes / 2)
            v = np.sqrt(masses)
            length = float(np.hypot.reduce(f * v, initial=0))
            terms = SumTerms.of(unit, theta[:, j] * length)
            search = Search(case.n, terms, results[:, row, :, j], not case.among_other_theta)
            Sampler(rng, variances, blocks.sizes, v, f * v / (length or 1)).run(search)
    return spectrum_values(results)
