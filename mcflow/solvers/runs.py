"""The state of Lanczos runs that advance together, with one slot of the arrays for each run.

Each run multiplies by its own symmetric matrix S, of size n.
"""

from typing import Any

import numpy as np

from mcflow.kernels.krylov import ritz, steps
from mcflow.kernels.krylov.projection import VECTORS
from mcflow.kernels.layout import aligned, padded
from mcflow.solvers.eigenproblems import Eigenproblem
from mcflow.weights.base import Indices, Reals
from theory.errors import ConvergenceError, Floats

MOST_SLOTS = 32
# A run stops once each estimated relative residual is below this limit, which the estimates reach
# even in single precision. With a looser limit, a run could miss the largest eigenvalue if the
# starting vector is nearly orthogonal to its eigenvector.
TOLERANCE = 1e-8
_ZEROS = {"float64": 1e-14, "float32": 1e-6}  # values below this fraction of the norm count as 0
# The most that a new Lanczos vector may overlap the earlier ones before it is reorthogonalized.
# These limits are cautious, since any overlap below √(machine epsilon) keeps the results accurate.
_DRIFTS = {"float64": 1e-10, "float32": 1e-5}


def most_steps(n: int, keep: int) -> int:
    """Returns the most steps that a run may take: several times the usual need, but at most n."""
    return min(n, int(200 + 60 * n ** (1 / 3) * keep**0.67) + 8 * keep)


def limits_for(eigenproblem: Eigenproblem, n: int, keep: int, dtype: np.dtype[Any]) -> ritz.Limits:
    return ritz.Limits(
        n=n,
        most_steps=most_steps(n, keep),
        tolerance=TOLERANCE,
        cap=eigenproblem.residual_cap,
        zero=_ZEROS[dtype.name],
        spent=eigenproblem.shortest_vector,
        drift=_DRIFTS[dtype.name],
    )


def unconverged(n: int) -> ConvergenceError:
    return ConvergenceError(f"Lanczos did not converge at n = {n}")


class Runs:
    """The arrays of several Lanczos runs.

    `shape` is (slots, values of θ, eigenpairs). `room` is how many steps to allocate at first.
    """

    def __init__(
        self, limits: ritz.Limits, shape: tuple[int, int, int], dtype: np.dtype[Any], room: int
    ) -> None:
        (slots, thetas, keep), size = shape, padded(limits.n, dtype)
        self._limits, self._dtype, self._count = limits, dtype, 0
        self._vectors, self._images = aligned(2, slots, size, precision=dtype)
        self._residuals = aligned(slots, steps.RESIDUALS, size, precision=dtype)
        self._bases = aligned(slots, room, size, precision=dtype)
        self._searches = steps.Searches(
            bands=np.zeros((slots, 3, room + 4)),
            terms=np.zeros((slots, thetas, 3)),
            found=np.zeros((slots, thetas, keep, room + 2)),
            counters=np.zeros((slots, ritz.STATE + 1), np.intp),
            scratch=np.zeros((slots, VECTORS + keep, room + 4)),
        )

    def start(self, first: Floats, second: Floats, terms: Floats) -> None:
        """Starts runs in the first slots, from the starting vectors `first` and `second`.

        `terms` holds the three factors from `Eigenproblem.terms`, for each run and θ.
        """
        self._count = count = len(terms)
        residuals, n = self._residuals[:count], self._limits.n
        residuals[:, 0, :n], residuals[:, 1, :n], residuals[:, 2:] = first, second, 0
        self._searches.terms[:count], self._searches.counters[:count, ritz.STEPS] = terms, -1
        self.step(np.arange(count), self._vectors, self._images)

    @property
    def steps(self) -> Indices:
        """How many steps each run has taken."""
        return self._searches.counters[: self._count, ritz.STEPS]

    def _in_state(self, state: int) -> Indices:
        return np.flatnonzero(self._searches.counters[: self._count, ritz.STATE] == state)

    def going(self) -> Indices:
        """Returns the slots of the unfinished runs, after enlarging the arrays if they are full."""
        slots, (count, room, size) = self._in_state(ritz.GOING), self._bases.shape
        if (self.steps[slots] + 2 >= room).any():
            old, searches, room = self._bases, self._searches, int(1.4 * room) + 1
            self._bases = aligned(count, room, size, precision=self._dtype)
            for slot, taken in enumerate(self.steps):
                self._bases[slot, : taken + 1] = old[slot, : taken + 1]
            self._searches = searches._replace(
                bands=widened(searches.bands, room + 4),
                found=widened(searches.found, room + 2),
                scratch=widened(searches.scratch, room + 4),
            )
        return slots

    def latest(self, slots: Indices) -> tuple[Reals, Reals]:
        """Returns these runs' latest Lanczos vectors, and an array for their products with S."""
        self._vectors[: slots.size] = self._bases[slots, self.steps[slots]]
        return self._vectors[: slots.size], self._images[: slots.size]

    def step(self, slots: Indices, vectors: Reals, images: Reals) -> bool:
        """Advances each run one step, given `images` = S · `vectors`. Updates `vectors` in place.

        Returns False if any run has ended or has filled its arrays.
        """
        state = self._bases, self._residuals, self._searches, self._limits
        return bool(steps.advance(*state, slots, vectors, images))

    def run_alone(self, slots: Indices, matrices: Reals, scales: Reals, by_columns: bool) -> None:
        """Advances each run until it ends or fills its arrays.

        The runs go one at a time, so that a run's matrix stays in the CPU cache. Each row of
        `matrices` holds one S as a packed triangle or, with `by_columns`, the columns of a matrix B
        such that S = B Bᵀ. If matrix i was rounded to integers, scales[i, 0] holds its columns'
        scale factors. For a triangle, scales[i, 1] then holds the exact diagonal of S.
        """
        state = self._bases, self._residuals, self._searches, self._limits
        steps.advance_alone(*state, slots, matrices, scales, by_columns, self._images[0])

    def eigenvalues(self) -> Floats:
        """Returns the eigenvalues, indexed by (run, θ, eigenpair), with NaN for a failed run."""
        found = self._searches.found
        found[self._in_state(ritz.FAILED)] = np.nan
        return found[: self._count, ..., 0]

    def are_inside(self) -> Any:
        """Returns whether each eigenvector lies in the span of its run's Lanczos vectors.

        An eigenvector outside that span has the eigenvalue 0.
        """
        coordinates = self._searches.found[: self._count, ..., 2 : 2 + self.steps.max()]
        return np.vecdot(coordinates, coordinates) > 0.5

    def projections(self, vectors: Floats, start: int) -> Floats:
        """Returns the eigenvectors' dot products with `vectors`, by (run, θ, eigenpair, vector).

        `start` is the index in `vectors` of the runs' first starting vector, or −1 if it is absent.
        """
        rows = aligned(*vectors.shape[:2], self._bases.shape[2], precision=self._dtype)
        rows[..., : self._limits.n] = vectors
        out = np.empty((self._count, *self._searches.found.shape[1:3], vectors.shape[1]))
        steps.project(self._bases, self._searches, rows, start, out)
        return out

    def fill_eigenvectors(self, out: Floats) -> None:
        """Writes the eigenvectors into `out`, which is indexed by (run, θ, eigenpair, entry)."""
        for slot, taken in enumerate(self.steps):
            coordinates = self._searches.found[slot, ..., 2 : 2 + taken].astype(self._dtype)
            out[slot] = coordinates @ self._bases[slot, :taken, : self._limits.n]


def widened(array: Any, length: int) -> Any:
    """Returns a copy whose last axis is padded with zeros to this length."""
    wider = np.zeros((*array.shape[:-1], length), array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider
