"""The top eigenpair of A + Aᵀ at every time and shift, by Lanczos runs that share their products.

The runs are grouped by the sizes alone, so that no bit depends on the workers.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from scipy.linalg import eigh

from mcflow import blas
from mcflow.detection.flow import Flow, Rearrangement
from mcflow.methods.lanczos.sizes import room_for
from mcflow.methods.ritz import most_steps
from mcflow.methods.spikes import SumTerms
from theory import ConvergenceError, Model
from theory.errors import Floats
from theory.results.case import Case

_TIMES_AT_ONCE = 64


def _shifts_at_once(n: int) -> int:
    """Small matrices go together, or Python's share of a step would be most of it."""
    return int(np.clip(50_000 // n**2, 1, 25))


def worker_memory(n: int, times: int) -> int:
    """In bytes, should a basis grow as far as it may."""
    runs = min(times, _TIMES_AT_ONCE) * (shifts := _shifts_at_once(n))
    return 8 * n * (runs * (2 * most_steps(n, 1) + 40) + (2 * shifts + 3) * n)


def top_eigenpairs(
    flow: Flow, times: Floats, shifts: Sequence[Rearrangement], start: Floats, workers: int
) -> tuple[Floats, Floats]:
    """Returns the values over (shift, time), and the first shift's vectors over (time, mode).

    Here a shift is any rearrangement of the targets, so it may be a flip of their signs.
    """
    filters, together = flow.filters(times), _shifts_at_once(flow.n)
    tops, vectors = np.empty((len(shifts), times.size)), np.empty((times.size, flow.n))
    own = threading.local()

    def prepare() -> None:
        blas.one_thread()
        own.solver = None

    def solve(corner: tuple[int, int]) -> None:
        rows = slice(corner[0], corner[0] + together)
        columns = slice(corner[1], corner[1] + _TIMES_AT_ONCE)
        own.solver = own.solver or _Solver(start, together * min(times.size, _TIMES_AT_ONCE))
        couplings = np.array([flow.coupling(shift) for shift in shifts[rows]])
        wanted = vectors[columns] if corner[0] == 0 else vectors[:0]
        try:
            tops[rows, columns] = own.solver.tops(couplings, filters[columns], wanted)
        except ConvergenceError:  # a crowded top beside far larger negative eigenvalues
            tops[rows, columns] = _by_lapack(couplings, filters[columns], wanted)

    corners = product(range(0, len(shifts), together), range(0, times.size, _TIMES_AT_ONCE))
    with ThreadPoolExecutor(workers, "mcflow", prepare) as pool:
        list(pool.map(solve, corners))
    return tops, vectors


class _Solver:
    def __init__(self, start: Floats, count: int) -> None:
        from mcflow.methods.lanczos.runs import Runs

        sizes = Case({"n": start.size}, Model(), 0, 1, 1, np.zeros(1), (0.0,))  # one pair, one θ
        self._runs, self._start = Runs(sizes, SumTerms, count, room_for(sizes)), start

    def tops(self, couplings: Floats, filters: Floats, vectors: Floats) -> Floats:
        """Over (shift, time). `vectors` gets those of the first shift, if it has rows."""
        from mcflow.kernels.krylov import IMAGE, VECTOR

        runs, (count, n, rank) = self._runs, couplings.shape
        # The kernels take a top eigenvalue below 0 for unconverged. So they get 1 + S/bound.
        largest = np.maximum(filters.max(axis=1), np.finfo(float).tiny)
        filters = filters / largest[:, None]
        bounds = 2 * np.sqrt((couplings**2).sum(axis=1) @ (filters**2).T)
        filters = filters / np.where(bounds > 0, bounds, 1)[..., None]
        active = np.arange(bounds.size)
        work = runs.work[: bounds.size].reshape(*bounds.shape, 4, -1)
        runs.start(active, np.array([1.0, 0, 0]), self._start, np.zeros(n))
        while active.size:
            times, more = np.unique(active % len(largest)), True
            c = filters[:, times]
            while more:
                x = work[:, times, VECTOR, :n]
                image = (c * x[..., :rank]) @ couplings.mT
                image[..., :rank] += c * (x @ couplings)
                work[:, times, IMAGE, :n] = image + x
                more = runs.advance(active)
            going = runs.settle(active)
            for slot in active[~going & (active < len(vectors))]:
                if (found := runs.vectors(slot)) is None:
                    raise ConvergenceError("the top eigenvector is outside the Krylov space")
                vectors[slot] = found[:, 0]
            active = active[going]
        values = runs.searches.found[: bounds.size, 0, 0, 0].reshape(count, -1)
        return (values - 1) * bounds * largest


def _by_lapack(couplings: Floats, filters: Floats, vectors: Floats) -> Floats:
    count, n, rank = couplings.shape
    tops, weights = np.empty((count, len(filters))), np.zeros((n, n))
    for shift, time in np.ndindex(tops.shape):
        weights[:, :rank] = couplings[shift] * filters[time]
        value, vector = eigh(weights + weights.T, subset_by_index=(n - 1, n - 1))
        tops[shift, time] = value[0]
        if shift == 0 and vectors.size:
            vectors[time] = vector[:, 0]
    return tops
