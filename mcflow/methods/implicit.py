"""The leading eigenpairs at any N, with their exact law and no matrix. Times are independent
draws."""

from functools import cache

import numpy as np

from mcflow.case import Case, Cost
from mcflow.draws import checksum, generator
from mcflow.methods.ritz import Search, typical_steps
from mcflow.methods.spikes import Terms
from theory import InputError, Model
from theory.definition import Layout
from theory.errors import Floats

MAX_BLOCKS = 8
SHARES_DRAWS = False


def _blocks(case: Case) -> Layout:
    """With equal singular values joined."""
    if case.model.singular:
        raise InputError("the implicit method has no singular observable; use dense or lanczos")
    too_many = InputError(
        f"the implicit method takes up to {MAX_BLOCKS} distinct singular values, the null block "
        "included; for this spectrum use the lanczos method"
    )
    if case.model.spectrum.drawn or (case.n > MAX_BLOCKS and case.model.spectrum.cells()):
        raise too_many  # before the layout, which would be of length N
    layout = case.model.layout(case.n)
    values, block = np.unique(layout.singular_values, return_inverse=True)
    if values.size > MAX_BLOCKS:
        raise too_many
    sizes = np.bincount(block, layout.sizes).astype(np.int64)
    return Layout(values, sizes, np.bincount(block, layout.masses).astype(float), layout.samples)


def memory(case: Case) -> int:
    count, steps = _blocks(case).sizes.size, 1.2 * _steps(case).max()
    side = min(1.3 * (count - 1) * steps, case.n) + 64
    # While the arrays grow, the old ones are there too.
    return int(8 * 1.6 * (count + 1) * side**2 + 8 * (100 + case.keep) * steps)


def _steps(case: Case) -> Floats:
    return typical_steps(case.model.at_size(case.n), case.n, case.keep, case.theta, case.times)


def cost(case: Case) -> Cost:
    count, steps = _blocks(case).sizes.size, _steps(case)
    entries = (count + 1) * np.minimum((count - 1) * steps, case.n) ** 2
    checks = len(case.grid) * case.keep * (3e-4 + 1e-5 * steps)
    draws = 2e-8 * count**2 * (count - 1) * steps
    return Cost(0, float(np.mean(checks + steps * (draws + 1.5e-10 * entries))))


def solve(case: Case, realizations: range, columns: slice, threads: int) -> Floats:
    from mcflow.methods.sampler import Sampler

    blocks, theta, times = _blocks(case), case.theta[:, columns], case.times[columns]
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
            terms = Terms.of(unit, theta[:, j] * length, singular=False)
            search = Search(case.n, terms, results[:, row, :, j])
            Sampler(rng, variances, blocks.sizes, v, f * v / (length or 1)).run(search)
    return results


@cache
def probe() -> str:
    """A checksum of fixed draws, which any change to the sampler or to its generator would move."""
    case = Case({"n": 30, "gamma": 1.0}, Model(), 1, 2, 1, np.array([10.0]), (0.0, 6.0))
    return checksum(solve(case, range(3), slice(None), 1)[0])
