"""The Krylov solver: the leading eigenpairs from products alone, by band Lanczos.

A spike of rank one spans the two starts, so one run on the noise serves every θ. Any other matrix
has a run for each θ, and goes to LAPACK where such a run cannot be trusted.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mcflow.batching import Team, column_parts, fitting, require_wanted, slices
from mcflow.kernels.krylov import ritz, steps
from mcflow.kernels.krylov.projection import VECTORS
from mcflow.kernels.layout import NARROW, aligned, padded, triangle_size
from mcflow.kernels.vectors import triangles
from mcflow.kernels.vectors.packs import REGISTER_BITS
from mcflow.solvers import base
from mcflow.solvers.base import KRYLOV_SLOTS, PROJECTION, Found, Solver, room_for
from mcflow.solvers.observables import ACCURACY, Border, Eigenvalues, SquareError
from mcflow.weights.base import Indices, Reals, Weights
from mcflow.weights.forms import Doubled
from theory.errors import ConvergenceError, Floats

# The limit on a run's own estimate of a residual, which falls this far in either precision. A run
# that stops sooner can miss the top, if its start is nearly orthogonal to that vector.
TOLERANCE = 1e-8
_ZEROS = {"float64": 1e-14, "float32": 1e-6}  # as `Limits` has them
# In double precision it is twice those. In single precision the promise is a share of the norm,
# which squares keep down to a fifth of it.
ERRORS = {"float64": SquareError(2e-8, 2e-14), "float32": SquareError(0, 8e-8)}
# Values and overlaps keep their accuracy up to the root of the rounding, which is far above these.
_DRIFTS = {"float64": 1e-10, "float32": 1e-5}
# Two values that are closer than this share of the largest may be copies of one.
_REPEATED = {"float64": 1e-6, "float32": 4e-4}


def limits_for(n: int, keep: int, dtype: np.dtype[Any], cap: float) -> ritz.Limits:
    zero, drift = _ZEROS[dtype.name], _DRIFTS[dtype.name]
    return ritz.Limits(n, base.most_steps(n, keep), TOLERANCE, cap, zero, 1e-12, drift)


def unconverged(n: int) -> ConvergenceError:
    return ConvergenceError(f"Lanczos did not converge at n = {n}")


@dataclass
class Krylov(Solver):
    formed: bool = False  # whether each matrix is written out once, or multiplied as it is held
    team: Team = field(default_factory=Team)
    room: int = 0  # for so many steps at first, in place of `room_for`
    one_pass: bool = False  # the weights can be multiplied in only one run, as the dice can
    on_grams: bool = False  # whether what is `formed` for singular values is a Gram matrix

    def solve(self, batches: Iterable[Weights]) -> Iterator[Found]:
        runs, cap = None, (Eigenvalues() if self.one_pass else self.observable).residual_cap
        for weights in map(PROJECTION.fitted, batches):
            if runs is None:
                own = self.observable.as_triangle(weights) if self.on_grams else self.observable
                limits = limits_for(weights.shape[own.transposed], self.keep, weights.dtype, cap)
                kind = FromTheSpike if weights.rank else FromAnywhere
                runs = kind(replace(self, observable=own), weights, limits)
            yield runs.solve(weights)


class Runs(ABC):
    """The one Krylov driver: slots for runs that advance together, on batches like `weights`."""

    _needs_vectors: bool  # even if the solver is not asked for them

    def __init__(self, solver: Krylov, weights: Weights, limits: ritz.Limits) -> None:
        self._solver, self._dtype, observable = solver, weights.dtype, solver.observable
        # So many of a border's vectors are projected on after the run.
        self._probed = weights.right_directions(np.arange(1)).shape[1] * observable.squares
        if observable.transposed:
            self._probed += weights.rank + weights.directions(np.arange(1)).shape[1]
        by_columns = observable.by_columns
        self._with_vectors = solver.with_vectors or self._needs_vectors or self._probed > 0
        n, size, count = limits.n, padded(limits.n, weights.dtype), min(weights.count, KRYLOV_SLOTS)
        if solver.formed:  # a few triangles may come from one pass over a stream
            columns = -(-weights.shape[1] // 4) * 4
            entries = columns * size if by_columns else triangle_size(n, weights.dtype)
            count = count if count <= 3 and not by_columns else min(count, fitting(16 * entries))
            self._formed = self._zeros(count, entries)
            self._parts = column_parts(size * (not by_columns), 2000)
            self._sums = self._zeros(len(self._parts[0]), 1, size)
        # Two starts find a repeated value, and a pass over a triangle can serve both.
        pays = weights.thetas > 1 or (solver.keep >= 8 and n >= 700)
        paired = pays and solver.formed and not by_columns and size < 4000 and REGISTER_BITS == 512
        paired |= solver.keep > 1 and self._may_repeat(weights)
        self._limits, self._work = limits._replace(paired=paired), self._zeros(4, size)
        self._vectors, self._images = self._zeros(2, count, size)
        self._residuals = self._zeros(count, steps.RESIDUALS, size)
        self._bases = self._zeros(count, 0, size)
        self._searches = steps.Searches(
            bands=np.zeros((count, 3, 0)),
            terms=np.zeros((count, weights.thetas, 3)),
            found=np.zeros((count, weights.thetas, solver.keep, 2)),
            counters=np.zeros((count, ritz.STATE + 1), np.intp),
            scratch=np.zeros((count, VECTORS + solver.keep, 0)),
        )
        self._make_room(solver.room or room_for(n, solver.keep), np.arange(0))

    @abstractmethod
    def _starts(
        self, weights: Weights, which: Indices, border: Border | None
    ) -> tuple[Floats, Floats]:
        """Returns each run's two starts. There is a `border` if the matrices were formed."""

    @abstractmethod
    def _may_repeat(self, weights: Weights) -> bool:
        """Returns whether a value may be repeated, so that one start would miss its copy."""

    @abstractmethod
    def _settle(self, found: Found, vectors: Floats, doubtful: Any) -> None:
        """Mends the `doubtful` problems and those whose runs failed, or raises."""

    def solve(self, weights: Weights) -> Found:
        observable, sizes = self._solver.observable, weights.sizes()
        pairs, vectors = self.search(weights)
        values = observable.values(pairs[..., 0], *sizes)
        error = SquareError(0, 2e-14) if self._solver.one_pass else ERRORS[weights.dtype.name]
        doubtful = (observable.errors(weights, values, error) > ACCURACY).any(axis=1)
        along = [] if observable.transposed else [self._on_directions(weights, pairs, vectors)]
        if self._probed:
            probes = np.repeat(self._probes_after(weights), weights.thetas, axis=0)
            along.insert(0, np.vecdot(vectors[:, :, None], probes[:, None]))
        sides = observable.sides(weights, values, np.dstack(along))
        found = Found(weights, observable, values, sides, partial(_pick, vectors))
        self._settle(found, vectors, doubtful)
        return found

    @abstractmethod
    def _on_directions(self, weights: Weights, pairs: Floats, vectors: Floats) -> Floats:
        """Returns the projections over (problem, index, direction), from what `search` gave."""

    def _probes_after(self, weights: Weights) -> Floats:
        """Returns the vectors to project on. Matrices that were formed have left them here."""
        for part in slices(0 if self._solver.formed else weights.count, KRYLOV_SLOTS):
            which = np.arange(part.start, part.stop)
            multiplier = weights.multiplier(which, self._solver.team)
            self._probes[part] = multiplier.later_images(weights.right_directions(which))
        return self._probes

    def _zeros(self, *shape: int) -> Reals:
        return aligned(*shape, precision=self._dtype)

    def _make_room(self, room: int, active: Indices) -> None:
        old, searches = self._bases, self._searches
        self._bases = self._zeros(len(old), room, old.shape[2])
        for slot in active:
            self._bases[slot, : old.shape[1]] = old[slot]
        self._searches = searches._replace(
            bands=widened(searches.bands, room + 4),
            found=widened(searches.found, 2 + room * self._with_vectors),
            scratch=widened(searches.scratch, room + 4),
        )

    def search(self, weights: Weights) -> tuple[Floats, Floats]:
        """Returns each problem's values with their projections on the first start, and its vectors.

        All are NaN where a run failed, and so is a vector that lies outside its run's space.
        """
        shape, n = (weights.count, weights.thetas, self._solver.keep), self._limits.n
        pairs, vectors = np.empty((*shape, 2)), np.empty((*shape, n * self._with_vectors))
        self._probes = np.empty((weights.count, self._probed, n))
        matrix_of, started = np.empty(len(self._bases), np.intp), 0
        active, free = np.arange(0), np.arange(matrix_of.size)
        while active.size or started < weights.count:
            require_wanted()
            if self._solver.formed:  # triangles are filled together, once all slots are free
                free = np.arange(0 if active.size else matrix_of.size)
            if (new := free[: weights.count - started]).size:
                matrix_of[new] = np.arange(started, started := started + new.size)
                self._start(weights, matrix_of[new], new)
                active = np.append(active, new)
            self._advance(weights, matrix_of[active], active)
            taken, state = self._searches.counters[active][:, [ritz.STEPS, ritz.STATE]].T
            going, found = state == ritz.GOING, self._searches.found
            found[active[state == ritz.FAILED]] = np.nan
            active, free = active[going], active[~going]
            pairs[matrix_of[free]] = found[free, ..., :2]
            for slot, count in zip(free, taken[~going], strict=True) if self._with_vectors else ():
                coordinates = found[slot, ..., 2 : 2 + count].astype(self._dtype)
                vectors[matrix_of[slot]] = coordinates @ self._bases[slot, :count, :n]
            if (taken[going] + 2 >= self._bases.shape[1]).any():
                self._make_room(int(1.4 * self._bases.shape[1]) + 1, active)
        vectors[~(np.vecdot(vectors, vectors) > 0.5)] = np.nan
        problems = weights.count * weights.thetas, self._solver.keep
        return pairs.reshape(*problems, 2), vectors.reshape(*problems, vectors.shape[-1])

    def _start(self, weights: Weights, which: Indices, slots: Indices) -> None:
        solver, n = self._solver, self._limits.n
        border = None
        if solver.formed:
            border = solver.observable.fill(weights, which, self._formed)
            self._probes[which] = np.hstack(border[:3])[:, : self._probed]
        first, second = self._starts(weights, which, border)
        self._residuals[slots, 2:] = 0
        self._residuals[slots, 0, :n], self._residuals[slots, 1, :n] = first, second
        terms = solver.observable.terms(weights.noise[which, None], weights.strengths[which])
        self._searches.terms[slots], self._searches.counters[slots, ritz.STEPS] = terms, -1
        self._step(slots, self._vectors, self._images)

    def _step(self, slots: Indices, vectors: Reals, images: Reals) -> bool:
        state = self._bases, self._residuals, self._searches, self._limits
        return bool(steps.advance(*state, slots, vectors, images))

    def _advance(self, weights: Weights, which: Indices, slots: Indices) -> None:
        """Takes steps until some run has ended or needs more room."""
        solver, counters = self._solver, self._searches.counters[slots]
        if solver.formed and len(self._sums) == 1:
            state = self._bases, self._residuals, self._searches, self._limits
            steps.advance_alone(
                *state, slots, self._formed, solver.observable.by_columns, self._work
            )
            return
        if solver.formed:
            multiply = partial(self._multiply_triangles, slots)
        else:
            multiply = partial(solver.observable.multiply, weights.multiplier(which, solver.team))
        vectors, images = self._vectors[: slots.size], self._images[: slots.size]
        vectors[:] = self._bases[slots, counters[:, ritz.STEPS]]
        shares = [*slices(slots.size, -(-slots.size // solver.team.size))]
        pieces = [[each[share] for share in shares] for each in (slots, vectors, images)]
        going = (counters[:, ritz.STATE] == ritz.GOING).all()
        while going:
            require_wanted()
            multiply(vectors, images)
            going = all([*solver.team.map(self._step, *pieces)])

    def _multiply_triangles(self, slots: Indices, vectors: Reals, images: Reals) -> None:
        for slot, vector, image in zip(slots, vectors, images, strict=True):
            part = partial(triangles.multiply, self._formed[slot], vector[None])
            list(self._solver.team.map(part, self._sums, *self._parts))
            self._sums[:, 0].sum(axis=0, out=image)


class FromTheSpike(Runs):
    """Runs on the noise alone, whose two starts span a spike of rank one."""

    _needs_vectors = False

    def _may_repeat(self, weights: Weights) -> bool:
        return False

    def _starts(
        self, weights: Weights, which: Indices, border: Border | None
    ) -> tuple[Floats, Floats]:
        if border is None:
            multiplier = weights.multiplier(which, self._solver.team)
            y = self._solver.observable.second_starts(weights, which, multiplier)
            return weights.directions(which)[:, 0], y
        first = border.v[:, 0].copy()
        first[~first.any(axis=1), 0] = 1  # nothing is learned yet, so any start will do
        return first, border.y[:, 0]

    def _on_directions(self, weights: Weights, pairs: Floats, vectors: Floats) -> Floats:
        return pairs[..., 1:]

    def _settle(self, found: Found, vectors: Floats, doubtful: Any) -> None:
        if np.isnan(found.values).any():
            raise unconverged(self._limits.n)
        for side in found.sides:  # a null vector may lie outside its run's space
            side[np.isnan(side) & (found.values == 0)[..., None]] = 0
        held = 16 * math.prod(found.weights.shape) * self._solver.formed
        for part in slices(int(doubtful.sum()), min(fitting(held), NARROW)):
            self._without_squares(found, vectors, np.flatnonzero(doubtful)[part])

    def _without_squares(self, found: Found, vectors: Floats, problems: Indices) -> None:
        """Finds singular values that squaring has left in doubt again, as eigenvalues ±σ."""
        own = self._solver
        if own.one_pass:
            raise ConvergenceError(
                "a singular value is below 1e-4 of the largest, which the implicit method cannot "
                "resolve; lower keep, or use lanczos"
            )
        doubled, sums = Doubled(found.weights, problems, own.formed), Eigenvalues()
        solver = Krylov(sums, own.keep, True, team=own.team)
        limits = limits_for(doubled.shape[0], own.keep, doubled.dtype, sums.residual_cap)
        pairs, both = FromTheSpike(solver, doubled, limits._replace(spent=1e-15)).search(doubled)
        if np.isnan(pairs).any():
            raise unconverged(found.weights.shape[0])
        found.values[problems] = sums.values(pairs[..., 0], *doubled.sizes()).clip(0)
        # Near zero the left and the right vectors mix, so each side is made orthonormal.
        halves = np.split(np.nan_to_num(both), [found.weights.shape[0]], axis=2)
        lefts, rights = (np.linalg.qr(half.mT).Q.mT for half in halves)
        found.project(problems, lefts, rights)
        if own.with_vectors:
            vectors[problems] = rights if own.observable.transposed else lefts


class FromAnywhere(Runs):
    """Runs on matrices with no spike apart, which are projected on their directions afterwards."""

    _needs_vectors = True

    def _may_repeat(self, weights: Weights) -> bool:
        return not weights.is_gaussian

    def _starts(
        self, weights: Weights, which: Indices, border: Border | None
    ) -> tuple[Floats, Floats]:
        """Returns starts that are orthogonal to no eigenvector, and near any hidden spike."""
        first, second = np.random.default_rng(0).standard_normal((2, self._limits.n))
        if weights.is_gaussian:
            sides = weights.directions, weights.right_directions
            directions = sides[self._solver.observable.transposed](which)
            first = first + 2 * first.size**0.5 * directions.sum(axis=1)
        first /= np.linalg.norm(first, axis=-1, keepdims=True)
        return first, second / np.linalg.norm(second) * self._limits.paired

    def _on_directions(self, weights: Weights, pairs: Floats, vectors: Floats) -> Floats:
        directions = weights.directions(np.arange(weights.count))
        return np.vecdot(vectors[:, :, None], directions[:, None])

    def _settle(self, found: Found, vectors: Floats, doubtful: Any) -> None:
        weights, values = found.weights, found.values
        unsure = doubtful | np.isnan(np.dstack(found.sides)).any(axis=(1, 2)) | weights.faint
        if self._may_repeat(weights):  # two starts find two copies of a value, but no third
            close = _REPEATED[weights.dtype.name] * np.abs(values).max(axis=1)
            unsure |= (values[:, :-1] - values[:, 1:] <= close[:, None]).any(axis=1)
        for problem in np.flatnonzero(unsure).tolist():
            found.solve_again(problem)


def _pick(vectors: Floats, problems: Indices, count: int) -> Floats:
    return vectors[problems, :count]


def widened(array: Any, length: int) -> Any:
    """Returns a copy whose last axis has this length, with zeros in what is new."""
    wider = np.zeros((*array.shape[:-1], length), array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider
