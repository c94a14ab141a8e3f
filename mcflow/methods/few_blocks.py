"""The implicit sampler for few blocks: a batch of draws in one call of its kernel."""

import numpy as np

from mcflow.batching import slices
from mcflow.draws.stream import Streams
from mcflow.kernels.krylov import projection
from mcflow.kernels.krylov.few_blocks import VECTORS, Samples, Space, sample
from mcflow.kernels.krylov.ritz import FAILED, NEXT_CHECK, STATE
from mcflow.kernels.layout import aligned
from mcflow.methods.base import Piece
from mcflow.solvers.krylov import limits_for, unconverged, widened
from mcflow.solvers.observables import Eigenvalues
from theory.errors import Floats
from theory.results.case import Case
from theory.setup.definition import Layout

_DRAWS_AT_ONCE = 2**12  # changes no result


def solve(piece: Piece, blocks: Layout) -> Floats:
    """Returns what `Sampler.solve` does."""
    pairs = np.empty((len(piece.realizations), *piece.theta.T.shape, piece.case.keep, 2))
    workspace = _Workspace(piece.case, blocks)
    for rows in slices(len(pairs), max(_DRAWS_AT_ONCE // piece.theta.size, 1)):
        samples, sizes = _prepare(piece, blocks, piece.realizations[rows], pairs[rows])
        workspace.run(samples)
        pairs[rows, ..., 0] = Eigenvalues().values(pairs[rows, ..., 0], *sizes)
    return pairs


def _prepare(
    piece: Piece, blocks: Layout, rows: range, out: Floats
) -> tuple[Samples, tuple[Floats, Floats]]:
    """Returns what the kernel takes, and the sizes of the noise and of the spikes."""
    case, times = piece.case, piece.times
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
    sizes, count = (units, piece.theta.T * lengths), len(streams.states)
    samples = Samples(
        states=streams.states,
        spreads=np.sqrt(np.stack([variances, 2 * variances], axis=1)),
        unseen=blocks.sizes.astype(float) - 1,
        starts=np.stack([v, f * v / np.where(lengths > 0, lengths, 1)], 2).reshape(count, 2, -1),
        terms=np.ascontiguousarray(Eigenvalues().terms(*sizes).reshape(count, -1, 3)),
        found=out.reshape(count, *out.shape[2:]),
    )
    return samples, sizes


class _Workspace:
    """The kernel's workspace, which grows with the steps that draws take."""

    def __init__(self, case: Case, blocks: Layout) -> None:
        self._case, groups = case, blocks.sizes.size + 1
        self._limits = limits_for(case.n, case.keep, case.dtype, Eigenvalues.residual_cap)
        self._space = Space(
            known=np.zeros((groups, 0, 0)),
            vectors=np.zeros((groups, VECTORS, 0)),
            sizes=np.zeros(groups, np.intp),
            unseen=np.zeros(groups - 1),
            asked=np.zeros(groups - 1, np.intp),
            bands=np.zeros((3, 0)),
            counters=np.array([-1, 0, 0, 0, 0]),
            scratch=np.zeros((0, 0)),
        )
        self._make_room(32)

    def run(self, samples: Samples) -> None:
        reached, counters, count = 0, self._space.counters, len(samples.states)
        while (reached := sample(samples, reached, self._space, self._limits)) < count:
            if counters[STATE] == FAILED:
                raise unconverged(self._case.n)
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
            scratch=np.zeros((projection.VECTORS + self._case.keep, steps + 4)),
        )
