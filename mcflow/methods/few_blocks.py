"""Samples spectra without drawing whole matrices, when the modes form a few blocks.

A mode is an eigenvector of the inputs' covariance, and a block is a group of modes with the same
eigenvalue. The singular values of the weights A are found as eigenvalues of [[0, A], [Aᵀ, 0]]. In
that matrix the rows of A count as one more block.
"""

from typing import Any

import numpy as np

from mcflow.batching import require_wanted, slices
from mcflow.draws.stream import Seed, Streams
from mcflow.kernels.krylov import projection
from mcflow.kernels.krylov.few_blocks import VECTORS, Samples, Space, sample
from mcflow.kernels.krylov.ritz import FAILED, NEXT_CHECK, STATE
from mcflow.kernels.layout import aligned
from mcflow.solvers.eigenproblems import Eigenvalues
from mcflow.solvers.runs import limits_for, unconverged, widened
from theory.errors import Floats
from theory.results.case import Case
from theory.setup.definition import Layout

_DRAWS_AT_ONCE = 2**12  # the most (realization, time, θ) points per kernel call, to limit memory


def solve(case: Case, blocks: Layout, realizations: range, times: Floats, theta: Floats) -> Floats:
    """Returns the leading eigenvalues or singular values, and their vectors' projections.

    The axes are (realization, time, θ, index, field). Field 0 is the value. The other fields
    project the eigenvector, or the left and right singular vectors, on the teacher.
    `theta` is indexed by (θ, time).
    """
    sides = case.setup.observed.embedding.copies
    pairs = np.empty((len(realizations), *theta.T.shape, case.keep, 1 + sides))
    workspace = _Workspace(case, blocks.sizes.size + sides - 1, sides)
    for rows in slices(len(pairs), max(_DRAWS_AT_ONCE // theta.size, 1)):
        samples, sizes = _prepare(case, blocks, realizations[rows], times, theta, pairs[rows])
        workspace.run(samples)
        pairs[rows, ..., 0] = Eigenvalues().values(pairs[rows, ..., 0], *sizes)
    if sides == 2:  # an eigenvector is a left and a right singular vector, each divided by √2
        pairs = np.abs(pairs)
        pairs[..., 1:] = np.minimum(np.sqrt(2) * pairs[..., 1:], 1)
        _place_null_vectors(pairs, case.shape)
    return pairs


def _place_null_vectors(pairs: Floats, shape: tuple[int, int]) -> None:
    """Sets the teacher projections of the singular vectors whose singular value is 0, in place.

    Such vectors are arbitrary, so they are chosen orthogonal to the teacher. But if all left (or
    all right) vectors are kept, the last projection is set so that the squares sum to 1.
    """
    null = pairs[..., 0] <= 1e-13 * pairs[..., :1, 0]
    for side, size in zip((pairs[..., 1], pairs[..., 2]), shape, strict=True):
        side[null] = 0
        if side.shape[-1] == size:
            rest = np.sqrt(np.maximum(1 - np.vecdot(side, side), 0))
            side[..., -1] += rest * null[..., -1]


def _prepare(
    case: Case, blocks: Layout, rows: range, times: Floats, theta: Floats, out: Floats
) -> tuple[Samples, tuple[Floats, Floats]]:
    """Returns the kernel's input for the realizations `rows`, and a pair of scale factors.

    The kernel will write its results into `out`. The factors convert those results back to the
    units of A. They are the magnitudes of the noise and of the teacher's term in A.
    """
    d, f, c, h = case.setup.filters(blocks.singular_values, times)
    f, c = f * case.model.strengths[0], np.hypot(c * np.sqrt(case.n / blocks.samples), h)
    units = np.hypot(d, c).max(axis=1, keepdims=True)
    d, c = ((part / np.where(units > 0, units, 1))[:, None] for part in (d, c))
    streams, shape = Streams(Seed.of(case), rows, times.tolist()), (len(rows), *f.shape)
    masses = np.broadcast_to(blocks.masses, shape)
    if case.setup.random_teacher:
        masses = streams.dirichlet(blocks.sizes / 2).reshape(shape)
    v = np.sqrt(masses)
    lengths = np.hypot.reduce(f * v, axis=2, initial=0, keepdims=True)
    sizes, count = (units, theta.T * lengths), len(streams.states)
    w = f * v / np.where(lengths > 0, lengths, 1)
    arranged = _of_sum if case.setup.observed.is_signed else _bipartite
    spreads, modes, starts = arranged(case, d, c, blocks.sizes, v, w)
    samples = Samples(
        states=streams.states,
        spreads=spreads,
        unseen=modes.astype(float) - 1,
        starts=starts.reshape(count, 3, -1),
        terms=np.ascontiguousarray(Eigenvalues().terms(*sizes).reshape(count, -1, 3)),
        found=out.reshape(count, *out.shape[2:]),
    )
    return samples, sizes


def _of_sum(
    case: Case, d: Floats, c: Floats, sizes: Any, v: Floats, w: Floats
) -> tuple[Floats, Any, Floats]:
    """Returns the entries' standard deviations, the block sizes and starting vectors for A + Aᵀ.

    In each block, `d` scales the initial weights and `c` scales the noise. `v` is the teacher's
    direction, and `w` is the direction that the student has learned.
    """
    start = (d + d.mT) ** 2 if case.setup.start_symmetry else d**2 + d.mT**2
    variances = (start + (c**2 + c.mT**2)) / case.n
    return np.sqrt(np.stack([variances, 2 * variances], axis=1)), sizes, np.stack([v, w, 0 * v], 2)


def _bipartite(
    case: Case, d: Floats, c: Floats, sizes: Any, v: Floats, w: Floats
) -> tuple[Floats, Any, Floats]:
    """Returns the standard deviations, block sizes and starting vectors for [[0, A], [Aᵀ, 0]].

    The arguments are as in `_of_sum`, and the initial weights must be iid. The third starting
    vector is `v`, which is used only for the overlaps of the right singular vectors.
    """
    spreads = np.full((len(d), 2, sizes.size + 1, sizes.size + 1), -1.0)
    spreads[:, 0, -1, :-1] = spreads[:, 0, :-1, -1] = np.hypot(d, c)[:, 0] / np.sqrt(case.n)
    starts = np.pad(np.stack([0 * v, w, v], 2), [(0, 0)] * 3 + [(0, 1)])
    starts[:, :, 0, -1] = 1
    return spreads, np.append(sizes, case.shape.rows), starts


class _Workspace:
    """The kernel's workspace, which is enlarged whenever a run needs more steps."""

    def __init__(self, case: Case, blocks: int, sides: int) -> None:
        self._case, groups, size = case, blocks + 1, case.n + case.shape.rows * (sides - 1)
        self._limits = limits_for(Eigenvalues(), size, case.keep, case.dtype)
        # A bound on the average number of basis vectors that a block gains per Lanczos step. For
        # singular values, only every second step adds vectors.
        self._growth = (blocks - sides) / sides
        self._space = Space(
            known=np.zeros((groups, 0, 0)),
            vectors=np.zeros((groups, VECTORS, 0)),
            sizes=np.zeros(groups, np.intp),
            unseen=np.zeros(groups - 1),
            asked=np.zeros(groups - 1, np.intp),
            bands=np.zeros((2 + sides, 0)),
            counters=np.array([-1, 0, 0, 0, 0]),
            scratch=np.zeros((0, 0)),
        )
        self._make_room(32)

    def run(self, samples: Samples) -> None:
        reached, counters, count = 0, self._space.counters, len(samples.states)
        while (reached := sample(samples, reached, self._space, self._limits)) < count:
            require_wanted()
            if counters[STATE] == FAILED:
                raise unconverged(self._case.n)
            self._make_room(int(1.25 * counters[NEXT_CHECK]))

    def _make_room(self, steps: int) -> None:
        old = self._space
        groups, before = old.known.shape[:2]
        need = min(int(self._growth * steps), self._limits.n) + 3 * groups + 24
        # A row takes an odd number of cache lines, so that nearby rows use different cache sets.
        side = 16 * (need // 16) + 24
        known, vectors = aligned(groups, side, side), aligned(groups, VECTORS, side)
        known[:, :before, :before], vectors[..., :before] = old.known, old.vectors
        self._space = old._replace(
            known=known,
            vectors=vectors,
            bands=widened(old.bands, steps + 4),
            scratch=np.zeros((projection.VECTORS + self._case.keep, steps + 4)),
        )
