"""The two methods that solve the learner's own matrices, and the road that both take:

draws ─► learner ─► weights ─► solver ─► measures
"""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcflow.batching import BATCH_BYTES, Team, fitting, require_wanted, slices, team_of
from mcflow.draws.inputs import inputs_memory, inputs_seconds
from mcflow.draws.noise_law import rotated_noise_memory, rotated_noise_seconds
from mcflow.draws.realizations import Draws, Source
from mcflow.draws.starts import start_of
from mcflow.kernels.layout import NARROW, WIDE
from mcflow.learners import kind_of
from mcflow.learners.base import GramCost
from mcflow.measures import Batch, measured, measures_of
from mcflow.methods.base import Cost, Method, Piece, typical_steps
from mcflow.solvers.base import (
    KRYLOV_SLOTS,
    NARROW_BAND,
    PROJECTION,
    WIDE_BAND,
    Corner,
    Solver,
    bisects,
    reduced_at_once,
    room_for,
)
from mcflow.solvers.observables import Eigenproblem, eigenproblem_of
from mcflow.weights.base import Weights
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values

_CACHED = 1500  # up to this size, a formed matrix stays in the last cache


class _Cut(NamedTuple):
    """How a case is cut into batches."""

    realizations: int
    times: int
    streamed: bool  # W and Γ are then never held
    retained: int = 0  # the most realizations whose normals are held for a measure, if any are


def _problem(case: Case) -> Eigenproblem:
    return eigenproblem_of(case.setup.observed.two_sided)


def _side(case: Case) -> float:
    """Returns the size of a square matrix with as many entries as the weights."""
    return math.sqrt(case.shape.entries)


def _gram_cost(case: Case) -> GramCost:
    return kind_of(case).gram_cost(case) if _problem(case).squares else GramCost(0, 0, 0)


def _with_vectors(case: Case) -> bool:
    return any(measure.needs_vectors for measure in measures_of(case))


def _normals_bytes(case: Case) -> int:
    return start_of(case).count * case.dtype.itemsize


def _draw_seconds(case: Case) -> float:
    normals = 1e-6 + 2.2e-9 * start_of(case).count
    return normals + inputs_seconds(case) + rotated_noise_seconds(case)


def _runs(corner: Corner, case: Case) -> int:
    """Returns how often the stage with this corner runs at each time."""
    thetas = len(case.grid)
    return corner.runs(case.model.rank, thetas) if kind_of(case).linear_in_theta else thetas


def _cut(case: Case, most: int, read_once: bool) -> _Cut:
    """Returns the cut into batches of up to `most` matrices, whose draws fit in a batch too."""
    if held := kind_of(case).bytes_each(case):
        most = min(most, fitting(4 * held))  # so that they stay in the cache
    times, squares = min(case.times.size, most), _problem(case).squares
    plain = case.model.law.rotation_invariant and not (case.measures or squares or held)
    # A random teacher comes after the normals, so a batch of several would be drawn twice.
    read_once |= case.times.size * _runs(PROJECTION, case) == 1 and not case.setup.random_teacher
    return _Cut(min(most // times, fitting(8 * start_of(case).count)), times, plain and read_once)


class MatrixMethod(Method):
    @abstractmethod
    def _batching(self, case: Case) -> _Cut: ...

    @abstractmethod
    def _solver(self, case: Case, team: Team) -> Solver: ...

    @abstractmethod
    def _solver_memory(self, case: Case, matrices: int) -> float:
        """Returns the bytes that the solver needs for batches of so many matrices."""

    @abstractmethod
    def _looks_ahead(self, case: Case) -> int:
        """Returns how many times' weights the solver may hold before it gives any result."""

    @abstractmethod
    def _solver_cost(self, case: Case) -> Cost: ...

    def gains_by_sharing(self, case: Case) -> bool:
        """Returns whether the draws are held, and take a third of the time or more."""
        is_costly = _draw_seconds(case) > self.realization_seconds(case) / 3
        return is_costly and not self._batching(case).streamed

    def solve(self, piece: Piece) -> Values:
        return self.solve_together([piece])[0]

    def solve_together(self, pieces: Sequence[Piece]) -> Sequence[Values]:
        order = np.argsort(pieces[0].times)  # as a learner that follows a path needs them
        pieces = [p._replace(times=p.times[order], theta=p.theta[:, order]) for p in pieces]
        first, results = pieces[0], [dict[str, Floats]() for _ in pieces]
        waiting = deque[tuple[int, Batch]]()
        # Only one case's measures are held at a time, so that many cases take no more memory.
        measures = lru_cache(1)(lambda number: measures_of(pieces[number].case))

        def keep(number: int, batch: Batch, solved: bool) -> None:
            due = (each for each in measures(number) if each.needs_spectrum == solved)
            for name, block in measured(due, batch).items():
                if name not in results[number]:
                    shape = len(first.realizations), *first.theta.shape, *block.shape[3:]
                    results[number][name] = np.empty(shape)
                results[number][name][batch.rows, :, order[batch.columns]] = block

        def drawn() -> Iterator[Weights]:
            for number, batch in self._batches(pieces):
                # These are measured before the solver reads ahead and other draws take the room.
                keep(number, batch, solved=False)
                if any(each.needs_spectrum for each in measures(number)):
                    waiting.append((number, batch))
                    yield batch.weights

        with team_of(first.threads) as team:
            for found in self._solver(first.case, team).solve(drawn()):
                number, batch = waiting.popleft()
                keep(number, batch._replace(found=found), solved=True)
        return results

    def _batches(self, pieces: Sequence[Piece]) -> Iterator[tuple[int, Batch]]:
        """Yields the batches, each after the number of its piece."""
        case, realizations = pieces[0].case, pieces[0].realizations
        cut = self._batching(case)
        capacity = min(cut.realizations, len(realizations))
        source = Source(case, capacity, cut.streamed, cut.retained > 0)
        learners = lru_cache(1)(lambda number: kind_of(case)(pieces[number].case, source))
        for rows in slices(len(realizations), cut.realizations):
            draws = Draws(source, realizations[rows])
            for number, piece in enumerate(pieces):
                for columns in slices(piece.times.size, cut.times):
                    require_wanted()
                    times, theta = piece.times[columns], piece.theta[:, columns]
                    weights = (learner := learners(number)).weights(draws, times, theta)
                    yield number, Batch(rows, columns, draws, times, theta, weights, learner)

    def memory(self, case: Case) -> int:
        n, cut = max(case.shape), self._batching(case)
        held = min(cut.realizations, case.realizations)
        matrices = held * cut.times
        normals = 0 if cut.streamed else max(held, cut.retained) * _normals_bytes(case)
        filters = 8 * n * (matrices * (12 + 6 * case.model.rank) + 400)
        own = normals + filters + self._solver_memory(case, matrices) + rotated_noise_memory(case)
        own += inputs_memory(case, held)
        own += kind_of(case).memory(case, 2 * matrices + self._looks_ahead(case))
        return int(own) + sum(measure.memory(matrices) for measure in measures_of(case))

    def cost(self, case: Case) -> Cost:
        measures = measures_of(case)
        each = sum(measure.seconds() for measure in measures)
        draw = _draw_seconds(case) + kind_of(case).seconds(case)
        if not any(measure.needs_spectrum for measure in measures):
            return Cost(draw, each)
        solving = self._solver_cost(case)
        return Cost(draw + solving.draw, each + solving.each_time)


class DenseMethod(MatrixMethod):
    name = "dense"
    default_keep = "all"
    most_kept = math.inf
    matrices_at_once = WIDE

    def reductions(self, case: Case) -> int:
        """Returns how often a matrix is reduced: for each θ, if its spike is wider than a tile."""
        return _runs(WIDE_BAND, case)

    def _batching(self, case: Case) -> _Cut:
        n, sides = min(case.shape), 1 + 3 * _problem(case).squares
        most = reduced_at_once(n, _with_vectors(case)) // self.reductions(case)
        results = 8 * len(case.grid) * (case.keep * (3 + sides * case.model.rank) + 20)
        results = max(results, 64 * (max(case.shape) - n))  # a rectangle's long vectors
        cut = _cut(case, max(min(most, fitting(results)), 1), read_once=False)
        # The other side's vectors take the matrix again, after the solver has read ahead. Only
        # noise that is rotated costs more to draw again than to hold.
        rotated = not case.model.law.rotation_invariant
        if not (rotated and _problem(case).squares and _with_vectors(case)):
            return cut
        waiting = -(-self._looks_ahead(case) // case.times.size) + 2 * cut.realizations
        waiting = min(waiting, case.realizations)
        fits = waiting * _normals_bytes(case) <= 12 * BATCH_BYTES
        return cut._replace(retained=waiting) if fits else cut

    def _solver(self, case: Case, team: Team) -> Solver:
        from mcflow.solvers.dense import Dense

        return Dense(_problem(case), case.keep, _with_vectors(case))

    def _looks_ahead(self, case: Case) -> int:
        most = reduced_at_once(min(case.shape), _with_vectors(case))
        return min(most // self.reductions(case) + 1, case.realizations * case.times.size)

    def _solver_memory(self, case: Case, matrices: int) -> float:
        n, rank, vectors = min(case.shape), case.model.rank, _with_vectors(case)
        matrices, squared = matrices * self.reductions(case), _problem(case).squares
        filling = min(WIDE * matrices, reduced_at_once(n, vectors)) * (matrices <= 8 * WIDE)
        waiting, itemsize = max(filling, matrices), 8 if squared else case.dtype.itemsize
        # Squares take B and its Gram matrix, and LAPACK's SVD of a doubtful one takes more.
        squares = max((_side(case) + 32) ** 2, BATCH_BYTES / 32) * (1 + 9 * squared)
        carried = rank * (1 + 2 * squared)
        bands = (waiting + 64) * (n + 32) * (17 * min(rank, 2) + 2 * (3 + carried))
        reflections = vectors * waiting * (n + 32) ** 2 / 2
        results = waiting * len(case.grid) * (case.keep * (4 + carried * (1 + squared)) + 30)
        own = itemsize * (squares + bands + reflections) + 8 * (results + n * (900 + 60 * carried))
        return own + _gram_cost(case).memory

    def _solver_cost(self, case: Case) -> Cost:
        n, rank, thetas = min(case.shape), case.model.rank, len(case.grid)
        band = (1.4e-9 + 1.55e-11 * n) * n**2
        band += (grams := _gram_cost(case)).each
        both = self.reductions(case) * band + 1.6e-9 * n**2 * _runs(NARROW_BAND, case)
        if bisects(n, case.keep):
            each = 1.3e-8 * (case.keep + 1) * n + 1.7e-10 * n**2
        else:
            each = 3e-8 * n + 8.3e-10 * n**2 * (case.keep > 1)
        precision = 1 if _problem(case).squares else case.dtype.itemsize / 8
        return Cost(
            grams.once, 1.5e-7 * n + precision * both + thetas * each * (0.85 + 0.15 * rank)
        )


class LanczosMethod(MatrixMethod):
    name = "lanczos"

    def threads_share_a_draw(self, case: Case) -> bool:
        return _side(case) > _CACHED and not self._on_grams(case)

    def _finds_vectors(self, case: Case) -> bool:
        """Returns whether runs give vectors, as for several directions and for right overlaps."""
        several = not (PROJECTION.holds(case.model.rank) and kind_of(case).linear_in_theta)
        return _with_vectors(case) or several or _problem(case).squares

    def steps(self, case: Case, by_theory: bool = True) -> Floats:
        """Returns the typical steps of each run, over (run, time)."""
        grids = np.split(case.theta, _runs(PROJECTION, case))
        steps = typical_steps(case.model, case.n, case.keep, grids[0], case.times, by_theory)
        return np.tile(steps, (len(grids), 1))

    def _on_grams(self, case: Case) -> bool:
        """Returns whether singular values come from runs on the smaller Gram matrix, written out.

        It goes by the sizes alone, so that cases which share a task agree.
        """
        if not _gram_cost(case).once:  # one Gram matrix alone costs more than a run
            return False
        with_grams, without = (
            self._cost(case, on, by_theory=False).of(case) for on in (True, False)
        )
        return with_grams < 0.9 * without  # a near tie goes to the way with less memory

    def _is_formed(self, case: Case) -> bool:
        """Returns whether B is written out, and not multiplied from the draws, if runs are on B."""
        side, squares = _side(case), _problem(case).squares
        if side <= _CACHED or kind_of(case).follows_a_path:
            return True
        runs = case.times.size * _runs(PROJECTION, case)
        if side >= 8 / 3 * _CACHED:  # where memory counts too
            return runs <= 6 and not squares
        # A pass over the draws serves eight runs, and costs as much as six formed matrices. It
        # costs more where a triangle is still partly in the cache.
        return runs <= 6 * math.ceil(runs / NARROW) or (not squares and side <= 1.4 * _CACHED)

    def _batching(self, case: Case) -> _Cut:
        with_vectors = self._finds_vectors(case)
        n, large = max(case.shape), _side(case) > _CACHED
        each = 8 * (30 * n + len(case.grid) * case.keep * (4 + case.shape.rows * with_vectors))
        least = NARROW if _problem(case).squares and large else 3
        most = max(fitting(each), least if with_vectors else KRYLOV_SLOTS)
        # Three triangles are as large as W and Γ, so only so many are filled from the stream.
        cut = _cut(case, most, read_once=large and case.times.size * _runs(PROJECTION, case) <= 3)
        return cut._replace(realizations=1) if large else cut

    def _solver(self, case: Case, team: Team) -> Solver:
        from mcflow.solvers.krylov import Krylov

        formed = (on_grams := self._on_grams(case)) or self._is_formed(case)
        return Krylov(
            _problem(case), case.keep, _with_vectors(case), formed, team, on_grams=on_grams
        )

    def _looks_ahead(self, case: Case) -> int:
        return 0

    def _solver_memory(self, case: Case, matrices: int) -> float:
        keep, squared, on_grams = case.keep, _problem(case).squares, self._on_grams(case)
        n, by_columns = min(case.shape) if on_grams else case.shape.rows, squared and not on_grams
        room, longer = room_for(n, keep), max(case.shape)
        slots, itemsize = min(matrices * _runs(PROJECTION, case), KRYLOV_SLOTS), case.dtype.itemsize
        if on_grams or self._is_formed(case):
            formed = (n + 32) * (case.n + 4 if by_columns else n / 2)
            slots = min(slots, max(fitting(16 * formed), 1 if by_columns else 3))
            own = slots * itemsize * (formed + n * (room + 30))
            own += max(24 * case.shape.entries, BATCH_BYTES) * squared  # for B, written out again
            own += _gram_cost(case).memory * on_grams
        else:
            own = itemsize * (n * slots * room + longer * 40 * KRYLOV_SLOTS)
        with_vectors = self._finds_vectors(case)
        each = len(case.grid) * keep * 8 * (6 + 2 * with_vectors * (n + room))
        if squared:  # for a second solve without squares
            both = sum(case.shape)
            own += itemsize * both * NARROW * (2.4 * room_for(both, keep) + 4 * keep)
        return own + max(matrices, slots) * each + 8 * slots * (20 + keep) * room

    def _solver_cost(self, case: Case) -> Cost:
        return self._cost(case, self._on_grams(case), by_theory=True)

    def _cost(self, case: Case, on_grams: bool, by_theory: bool) -> Cost:
        n, width = (min(case.shape),) * 2 if on_grams else case.shape
        keep, steps, runs = case.keep, self.steps(case, by_theory), _runs(PROJECTION, case)
        if _problem(case).squares:  # the factors are fitted to the times of the dense method
            hopeful = keep == 1 and (case.n <= 1000 or not by_theory)  # of an outlier
            steps = steps * (0.8 if hopeful else 1.1) * (1.3 if n > width else 1)
        size = n * width * case.dtype.itemsize / 8
        thetas, cleaned = len(case.grid) / runs, min(0.17 * keep**0.45, 1)
        checks = 1.6e-7 * (2.5 + keep * thetas) + 2.5e-9 * steps * thetas * (thetas > 1 < keep)
        each = 5e-6 + 7e-8 * n + steps * (2e-7 + 1.3e-9 * n + 4e-11 * cleaned * n * steps + checks)
        reading = size * self._seconds_an_entry(case, on_grams, size)
        if on_grams or self._is_formed(case):
            once, forming, _ = _gram_cost(case) if on_grams else (0, 6e-10 * size, 0)
            each += forming + reading * steps * (0.7 if thetas > 1 else 1)
            return Cost(once, runs * float(each.mean()))
        return Cost(2 * reading * steps.max(), runs * float(np.mean(each + reading / 3 * steps)))

    def _seconds_an_entry(self, case: Case, on_grams: bool, size: float) -> float:
        """Returns what a step spends on an entry. That is more once the matrix leaves the cache."""
        if not _problem(case).squares:
            return 1.3e-10 if size > 3e6 else 4e-11
        if on_grams:
            return 7e-11 if size > 3e6 else 4e-11
        if self._is_formed(case):
            return 1.6e-10 if size > 1.5e6 else 8e-11
        return 2.9e-10
