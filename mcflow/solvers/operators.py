"""The forms in which Lanczos holds a symmetric matrix S, and multiplies by it.

S is B + Bᵀ, B Bᵀ or Bᵀ B, where B is the noise in the weights (see `eigenproblems`).
The border is the vectors that a solver needs beside S, such as those of the spike.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from mcflow.batching import Team, column_parts, fitting, require_wanted, slices
from mcflow.costs import CACHE_BYTES, Cost, reading
from mcflow.kernels.layout import NARROW, aligned, narrow_lanes, padded, triangle_size
from mcflow.kernels.vectors import triangles
from mcflow.kernels.vectors.packs import REGISTER_BITS
from mcflow.kernels.vectors.rounding import round_columns
from mcflow.solvers.base import Load
from mcflow.solvers.eigenproblems import Border, Eigenproblem, Multipliable
from mcflow.solvers.runs import MOST_SLOTS, Runs
from mcflow.weights.base import Indices, Multiplier, Reals, Weights

_PART_COLUMNS = 2000  # a product is split among threads in parts of about this many columns of S
# Only matrices with at least this many rows are rounded to integers (see `_Stored`). In double
# precision, rounding moves an eigenvalue by about 4e-10/√rows times the norm. At 480 rows the shift
# is a fifth of the allowed error, which is 1e-10 times the norm.
LEAST_ROUNDED_ROWS = 480
# Only matrices above this many bytes are rounded, since rounding helps only if memory bandwidth
# limits the products. With 512-bit registers, smaller matrices already reach that limit.
LEAST_ROUNDED_BYTES = 1.5 * 2**20 if REGISTER_BITS == 512 else CACHE_BYTES


class Operator(ABC):
    """Holds a few matrices of a batch, one in each of its `slots`, and multiplies by them."""

    words: ClassVar[str]
    slots: int

    def __init__(self, eigenproblem: Eigenproblem, weights: Weights, keep: int, team: Team) -> None:
        self._eigenproblem, self._keep, self._team = eigenproblem, keep, team
        self._n = eigenproblem.size(weights.shape)
        self.slots = min(self.most_slots(self._n, weights.shape, weights.dtype), weights.count)

    @staticmethod
    @abstractmethod
    def most_slots(n: int, shape: tuple[int, int], dtype: np.dtype[Any]) -> int:
        """Returns the most matrices S of size n to hold at once, for weights of this shape."""

    @staticmethod
    @abstractmethod
    def memory(eigenproblem: Eigenproblem, load: Load, slots: int) -> float:
        """Returns the bytes that the operator needs with this number of slots."""

    @staticmethod
    @abstractmethod
    def cost(eigenproblem: Eigenproblem, load: Load) -> Cost:
        """Returns the cost of preparing the load's matrices, and of all products with them."""

    @staticmethod
    def uses_threads(n: int) -> bool:
        """Returns whether several threads can share a product with a matrix of size n."""
        return False

    @staticmethod
    def multiplier(weights: Weights, which: Indices, team: Team) -> Multiplier:
        """Returns a `Multiplier` for these matrices, which `second_solve` uses."""
        return Multiplier(weights, which)

    @staticmethod
    def multiplier_bytes(load: Load) -> float:
        """Returns the bytes that `multiplier` needs for each matrix."""
        return 8 * math.prod(load.shape)

    @abstractmethod
    def take(self, weights: Weights, which: Indices) -> Border:
        """Puts these matrices into the first slots, and returns their border."""

    @abstractmethod
    def advance(self, runs: Runs, slots: Indices) -> None:
        """Advances the runs in these slots, at least until one ends or fills its arrays."""

    def final_border(self, border: Border) -> Border:
        """Returns the vectors to project the eigenvectors on, given the border from `take`.

        It is called after the runs have ended. By default the border is returned unchanged.
        """
        return border

    def _advance_by(
        self, multiply: Callable[[Reals, Reals], None], runs: Runs, slots: Indices
    ) -> None:
        """Steps the runs together until one ends or fills its arrays.

        Each step calls `multiply(vectors, out)` once, to multiply every run's latest vector by its
        S. The rest of the step is divided among the team's threads.
        """
        vectors, images = runs.latest(slots)
        shares = [*slices(slots.size, -(-slots.size // self._team.size))]
        arguments = [[each[share] for share in shares] for each in (slots, vectors, images)]
        may_go_on = True
        while may_go_on:
            require_wanted()
            multiply(vectors, images)
            may_go_on = all([*self._team.map(runs.step, *arguments)])


class _Stored(Operator):
    """Holds each matrix in a row of `_matrices`.

    Memory bandwidth limits products with a large matrix. So its entries are rounded to integers of
    half as many bits, if the results stay accurate. The products are then up to twice as fast.
    `kernels/vectors/rounding` describes the format.
    """

    def _allocate(self, lengths: Indices, dtype: np.dtype[Any]) -> None:
        """Allocates the matrices. `lengths` has each column's length, padded to the SIMD width."""
        self._firsts = np.append(0, lengths.cumsum()) // narrow_lanes(dtype)
        self._matrices = aligned(self.slots, lengths.sum(), precision=dtype)
        self._scales = aligned(self.slots, 2, lengths.size, precision=dtype)

    @abstractmethod
    def _fill(self, weights: Weights, which: Indices) -> Border:
        """Writes these matrices into the first slots, and returns their border."""

    def take(self, weights: Weights, which: Indices) -> Border:
        # A slot that held a rounded matrix has integers in its padding, and `_fill` needs zeros.
        for slot in np.flatnonzero(self._scales[:, 0, 0]):
            self._matrices[slot, : self._matrices.shape[1] // 2] = self._scales[slot] = 0
        border = self._fill(weights, which)
        if self._n >= LEAST_ROUNDED_ROWS and self._matrices[0].nbytes > LEAST_ROUNDED_BYTES:
            for slot in np.flatnonzero(weights.tolerates_rounding(which, self._keep)):
                self._round(self._matrices[slot], self._scales[slot])
        return border

    def _round(self, matrix: Reals, scales: Reals) -> None:
        round_columns(matrix, self._firsts, scales[0])


class Triangles(_Stored):
    """Holds each S in memory, as a packed triangle."""

    words = "written out as a triangle"

    def __init__(self, eigenproblem: Eigenproblem, weights: Weights, keep: int, team: Team) -> None:
        super().__init__(eigenproblem, weights, keep, team)
        dtype, size = weights.dtype, padded(self._n, weights.dtype)
        lanes, columns = narrow_lanes(dtype), np.arange(size)
        self._allocate(size - columns // lanes * lanes, dtype)
        self._diagonal = lanes * self._firsts[:-1] + columns % lanes
        self._parts = column_parts(size, _PART_COLUMNS)
        self._sums = aligned(len(self._parts[0]), size, precision=dtype)

    @staticmethod
    def most_slots(n: int, shape: tuple[int, int], dtype: np.dtype[Any]) -> int:
        return min(fitting(16 * triangle_size(n, dtype)), MOST_SLOTS)

    @staticmethod
    def memory(eigenproblem: Eigenproblem, load: Load, slots: int) -> float:
        n = eigenproblem.size(load.shape)
        triangle = load.dtype.itemsize * triangle_size(n, load.dtype)
        return slots * (triangle + eigenproblem.filling_bytes(load.shape) * load.is_written_out)

    @staticmethod
    def cost(eigenproblem: Eigenproblem, load: Load) -> Cost:
        size = load.dtype.itemsize * eigenproblem.size(load.shape) ** 2 / 2
        step = Cost(vector_flops=size / 2) + reading(size)
        return load.matrices * (load.fill + load.steps * step)

    @staticmethod
    def uses_threads(n: int) -> bool:
        return n >= 2 * _PART_COLUMNS

    def _fill(self, weights: Weights, which: Indices) -> Border:
        return self._eigenproblem.fill(weights, which, self._matrices)

    def _round(self, matrix: Reals, scales: Reals) -> None:
        # A Gram matrix's diagonal is far larger than its other entries, so it is kept unrounded in
        # scales[1]. It is doubled, since the packed triangle stores each diagonal entry halved.
        scales[1], matrix[self._diagonal] = 2 * matrix[self._diagonal], 0
        super()._round(matrix, scales)

    def advance(self, runs: Runs, slots: Indices) -> None:
        if len(self._sums) == 1:
            runs.run_alone(slots, self._matrices, self._scales, by_columns=False)
        else:
            self._advance_by(partial(self._multiply_in_parts, slots), runs, slots)

    def _multiply_in_parts(self, slots: Indices, vectors: Reals, images: Reals) -> None:
        for slot, vector, image in zip(slots, vectors, images, strict=True):
            part = partial(triangles.multiply, self._matrices[slot], self._scales[slot], vector)
            list(self._team.map(part, self._sums, *self._parts))
            self._sums.sum(axis=0, out=image)


class StreamedTriangles(Triangles):
    """Triangles that are filled while the random initial weights and noise are being drawn.

    One realization's draws give up to three matrices S, for example at different training times.
    The draws are not kept, so all of these matrices need a slot at once.
    """

    @staticmethod
    def most_slots(n: int, shape: tuple[int, int], dtype: np.dtype[Any]) -> int:
        return max(Triangles.most_slots(n, shape, dtype), 3)


class Columns(_Stored):
    """Holds each B in memory, and multiplies by S = B Bᵀ without forming S.

    For a short run, forming S would cost more than it saves.
    """

    words = "from the columns of A, written out"

    def __init__(self, eigenproblem: Eigenproblem, weights: Weights, keep: int, team: Team) -> None:
        super().__init__(eigenproblem, weights, keep, team)
        (rows, columns), dtype = weights.shape, weights.dtype
        whole_fours = -(-columns // 4) * 4  # round up, as the kernel reads four columns at a time
        self._allocate(np.full(whole_fours, padded(rows, dtype)), dtype)
        self._columns = self._matrices.reshape(self.slots, whole_fours, -1)

    @staticmethod
    def most_slots(n: int, shape: tuple[int, int], dtype: np.dtype[Any]) -> int:
        return min(fitting(16 * math.prod(shape)), MOST_SLOTS)

    @staticmethod
    def memory(eigenproblem: Eigenproblem, load: Load, slots: int) -> float:
        each = 8 if load.dtype == float else 12  # bytes per entry; float32 needs a float64 copy too
        return slots * each * (load.shape[0] + 16) * (load.shape[1] + 4)

    @staticmethod
    def cost(eigenproblem: Eigenproblem, load: Load) -> Cost:
        size = load.dtype.itemsize * math.prod(load.shape)
        step = Cost(vector_flops=size / 2) + reading(size)
        return load.matrices * (Cost(bytes=5 * size) + load.steps * step)

    def _fill(self, weights: Weights, which: Indices) -> Border:
        b = weights.fill_columns(which, self._columns)
        return self._eigenproblem.border(weights, which, weights.images(which, b))

    def advance(self, runs: Runs, slots: Indices) -> None:
        runs.run_alone(slots, self._matrices, self._scales, by_columns=True)


class Products(Operator):
    """Holds neither S nor B. The `Weights` object computes each product with B on demand.

    If the weights come from the closed-form solution of the training, one pass over the random
    draws gives the products at several training times, one in each SIMD lane.
    """

    words = "straight from the draws"
    _eigenproblem: Multipliable

    @staticmethod
    def most_slots(n: int, shape: tuple[int, int], dtype: np.dtype[Any]) -> int:
        return MOST_SLOTS

    @staticmethod
    def memory(eigenproblem: Eigenproblem, load: Load, slots: int) -> float:
        return 24 * load.dtype.itemsize * max(load.shape) * max(slots, NARROW)

    @staticmethod
    def cost(eigenproblem: Eigenproblem, load: Load) -> Cost:
        assert isinstance(eigenproblem, Multipliable)
        entries, packs = math.prod(load.shape), -(-load.matrices // narrow_lanes(load.dtype))
        # Each entry of B takes about five operations in each of eight SIMD lanes.
        one_pass = Cost(vector_flops=40 * entries * packs, calls=20)
        one_pass += -(-load.matrices // MOST_SLOTS) * reading(2 * load.dtype.itemsize * entries)
        return eigenproblem.passes * load.steps * one_pass

    @staticmethod
    def uses_threads(n: int) -> bool:
        return True

    @staticmethod
    def multiplier(weights: Weights, which: Indices, team: Team) -> Multiplier:
        return weights.multiplier(which, team)

    @staticmethod
    def multiplier_bytes(load: Load) -> float:
        return 24 * load.dtype.itemsize * max(load.shape) * NARROW

    def take(self, weights: Weights, which: Indices) -> Border:
        self._weights, self._which = weights, which
        return self._eigenproblem.border_by(weights, which, weights.multiplier(which, self._team))

    def advance(self, runs: Runs, slots: Indices) -> None:
        multiplier = self._weights.multiplier(self._which[slots], self._team)
        self._advance_by(partial(self._eigenproblem.multiply, multiplier), runs, slots)
