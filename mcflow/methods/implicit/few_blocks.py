"""The sampler for few blocks: a batch of draws in one call of the kernel."""

import numpy as np

from mcflow.kernels.implicit import VECTORS, Draws, Space, sample
from mcflow.kernels.layout import aligned
from mcflow.kernels.ritz import FAILED, NEXT_CHECK, STATE, STEPS
from mcflow.methods.ritz import limits_for, scratch_rows, unconverged, widened
from mcflow.methods.spikes import SumTerms
from mcflow.sources.stream import Streams
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values, spectrum_values
from theory.setup.definition import Layout

_DRAWS_AT_ONCE = 2**12  # changes no result


def solve(case: Case, blocks: Layout, realizations: range, columns: slice) -> Values:
    theta, times = case.theta[:, columns], case.times[columns]
    results = np.empty((2, len(realizations), *theta.shape, case.keep))
    sampler, step = _Sampler(case, blocks), max(_DRAWS_AT_ONCE // theta.size, 1)
    for first in range(0, len(realizations), step):
        rows = realizations[first : first + step]
        draws, terms = _prepare(case, blocks, rows, theta, times)
        sampler.run(draws)
        found = draws.found.reshape(len(rows), times.size, 2, len(theta), case.keep)
        found[:, :, 0] = terms.observed(found[:, :, 0])
        results[:, first : first + step] = found.transpose(2, 0, 3, 1, 4)
    return spectrum_values(results)


def _prepare(
    case: Case, blocks: Layout, rows: range, theta: Floats, times: Floats
) -> tuple[Draws, SumTerms]:
    """The terms are over (realization, time, theta)."""
    d, f, c = case.model.filters(blocks.singular_values, times)
    f, c = f * case.model.strengths[0], c * np.sqrt(case.n / blocks.samples)
    units = np.hypot(d, c).max(axis=1, keepdims=True)
    d, c = ((part / np.where(units > 0, units, 1))[:, None] for part in (d, c))
    variances = ((d + d.mT) ** 2 + (c**2 + c.mT**2)) / case.n
    streams, shape = Streams(case, rows, times.tolist()), (len(rows), *f.shape)
    masses = np.broadcast_to(blocks.masses, shape)
    if case.model.random_teacher:
        masses = streams.dirichlet(blocks.sizes / 2).reshape(shape)
    v = np.sqrt(masses)
    lengths = np.hypot.reduce(f * v, axis=2, initial=0, keepdims=True)
    terms, count = SumTerms.of(units, theta.T * lengths), len(streams.states)
    draws = Draws(
        states=streams.states,
        spreads=np.sqrt(np.stack([variances, 2 * variances], axis=1)),
        unseen=blocks.sizes.astype(float) - 1,
        starts=np.stack([v, f * v / np.where(lengths > 0, lengths, 1)], 2).reshape(count, 2, -1),
        terms=np.ascontiguousarray(terms.weights.reshape(count, -1, 3)),
        found=np.empty((count, 2, len(theta), case.keep)),
    )
    return draws, terms


class _Sampler:
    """The kernel's workspace, which grows with the steps that draws take."""

    def __init__(self, case: Case, blocks: Layout) -> None:
        self._case, groups = case, blocks.sizes.size + 1
        self._limits = limits_for(case, SumTerms, may_fold=not case.among_other_theta)
        self._space = Space(
            known=np.zeros((groups, 0, 0)),
            vectors=np.zeros((groups, VECTORS, 0)),
            sizes=np.zeros(groups, np.intp),
            unseen=np.zeros(groups - 1),
            asked=np.zeros(groups - 1, np.intp),
            bands=np.zeros((3, 0)),
            counters=np.array([-1, 0, 0, 0]),
            scratch=np.zeros((0, 0)),
        )
        self._make_room(32)

    def run(self, draws: Draws) -> None:
        reached, counters = 0, self._space.counters
        while (reached := sample(draws, reached, self._space, self._limits)) < len(draws.states):
            if counters[STATE] == FAILED:
                raise unconverged(counters[STEPS], self._case.n)
            self._make_room(int(1.25 * counters[NEXT_CHECK]))

    def _make_room(self, steps: int) -> None:
        old = self._space
        groups, before = old.known.shape[:2]
        need = min((groups - 2) * steps, self._case.n) + groups + 24
        # An odd number of cache lines, so that the rows of a pass do not share cache sets.
        side = 16 * (need // 16) + 24
        known, vectors = aligned(groups, side, side), aligned(groups, VECTORS, side)
        known[:, :before, :before], vectors[..., :before] = old.known, old.vectors
        self._space = old._replace(
            known=known,
            vectors=vectors,
            bands=widened(old.bands, steps + 4),
            scratch=np.zeros((scratch_rows(self._case.keep), steps + 4)),
        )
