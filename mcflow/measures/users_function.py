"""The measure that calls a user's function on a `Snapshot` of each realization, θ and time."""

from typing import Any

import numpy as np

from mcflow.batching import BATCH_BYTES, fitting, lazy, require_wanted, slices
from mcflow.costs import Cost
from mcflow.draws.stream import USERS, Seed, users_generator
from mcflow.measures.base import Batch, Measure, Spectra, Vectors
from mcflow.weights.base import as_columns
from theory.errors import Floats, MeasureError
from theory.results.case import Case, describe
from theory.results.variables import Values


class _Block:
    """Consecutive points of a batch, where a point is one matrix at one θ.

    The eigenvectors of all these points are computed together, when the first one is read.
    """

    def __init__(self, case: Case, batch: Batch, spectra: Spectra, points: slice) -> None:
        self.case, self.batch, self.spectra, self.first = case, batch, spectra, points.start
        self._stop, self.is_open = points.stop, True

    def require_open(self) -> None:
        """Raises MeasureError once the block is done, since the solver then reuses its arrays."""
        if not self.is_open:
            raise MeasureError("a snapshot can be read only while its function runs")

    @lazy
    def vectors(self) -> Vectors:
        return self.spectra.vectors(np.arange(self.first, self._stop), self.case.keep)


class Snapshot:
    """One realization at one θ and time, in the eigenbasis of XXᵀ, where X is the inputs.

    `eigenvectors`, `right_vectors` and `weights` are computed when first read. That must happen
    while the function that received the snapshot is running.

    Attributes:
        theta: The teacher's strength.
        time: The time.
        teacher: The teacher's direction v, (N,). Several directions are given as columns.
        output_teacher: The teacher's left direction, (K,). For square weights it is v.
        singular_values: The singular values of X, one for each basis vector, (N,).
        eigenvalues: The kept eigenvalues or singular values, largest first, (keep,).
        eigenvectors: The matching eigenvectors or left singular vectors, as columns, (K, keep).
            Each has a nonnegative dot product with the teacher's first direction.
        right_vectors: The matching right singular vectors, as columns, (N, keep).
        weights: The weight matrix A, (K, N).
        rng: A `numpy.random.Generator` that depends only on the seed, the case, the realization,
            θ and the time, so that a random measure can be repeated.
    """

    def __init__(self, block: _Block, point: int) -> None:
        batch, self._block, self._point = block.batch, block, point
        moment, self._column = divmod(point, len(batch.theta))
        row, time = divmod(moment, batch.times.size)
        self._matrix = point // batch.weights.thetas
        self._inputs, self._weights, self._row = batch.inputs, batch.weights, row
        self.theta, self.time = batch.theta.item(self._column, time), batch.times.item(time)
        self.eigenvalues = block.spectra.values[point].copy()

    @lazy
    def teacher(self) -> Floats:
        right = self._weights.right_directions(np.array([self._matrix]))[0]
        return as_columns(right) if right.size else self.output_teacher

    @lazy
    def output_teacher(self) -> Floats:
        return as_columns(self._weights.directions(np.array([self._matrix]))[0])

    @lazy
    def singular_values(self) -> Floats:
        return self._inputs.singular_values[self._row % len(self._inputs.singular_values)].copy()

    @lazy
    def eigenvectors(self) -> Floats:
        self._block.require_open()
        return self._block.vectors.left[self._point - self._block.first].copy().T

    @lazy
    def right_vectors(self) -> Floats:
        self._block.require_open()
        return self._block.vectors.right[self._point - self._block.first].copy().T

    @lazy
    def weights(self) -> Floats:
        self._block.require_open()
        return self._weights.matrix(self._point)

    @lazy
    def rng(self) -> np.random.Generator:
        case, number = self._block.case, self._inputs.realizations[self._row]
        return users_generator(Seed.of(case), number, USERS, case.grid[self._column], self.time)

    def _describe(self) -> str:
        point = self._block.case.parameters | {"theta": self.theta, "time": self.time}
        return f"realization {self._inputs.realizations[self._row]} of {describe(point)}"


class UsersFunction(Measure):
    needs_vectors = True

    def memory(self, matrices: int) -> int:
        block = matrices * len(self.case.grid) * self._bytes_each(self.case.shape)
        return 32 * self.case.shape.entries + min(block, BATCH_BYTES)

    def _bytes_each(self, shape: tuple[int, int]) -> int:
        """Returns the bytes needed to find the eigenvectors of one matrix at one θ.

        The vectors are counted at eight times their size. That keeps a `_Block` small enough for
        its vectors and their products to fit in the CPU's cache.
        """
        return 8 * max(shape) * (8 * self.case.keep + 40)

    def cost(self) -> Cost:
        """Returns the cost of finding the eigenvectors, 16 at a time, and calling the function."""
        n, packs = self.case.n, -(-self.case.keep // 16)
        each = Cost(matrix_flops=32 * n**2 * packs, vector_flops=6000 * n * packs, calls=10)
        return len(self.case.grid) * each

    def of_spectra(self, batch: Batch, spectra: Spectra) -> Values:
        results, length = [], self.case.lengths.get(self.name)
        for part in slices(len(spectra.values), fitting(self._bytes_each(batch.weights.shape))):
            block = _Block(self.case, batch, spectra, part)
            for point in range(part.start, part.stop):
                require_wanted()
                results.append(self._call(Snapshot(block, point), length))
                length = len(results[-1]) if np.ndim(results[-1]) else 0
            block.is_open = False
        return {self.name: batch.laid_out(np.array(results, float))}

    def _call(self, snapshot: Snapshot, length: int | None) -> Any:
        """Calls the user's function on `snapshot`, and returns its number or vector after checks.

        `length` is the vector's required length, or 0 to require a number, or None to allow any.
        """
        try:
            result = self.case.functions[self.name](snapshot)
            if isinstance(result, float) and not length:
                return result
            result = np.array(result) if type(result) is np.ndarray else np.ma.array(result)
        except Exception as error:
            raise self._failure(snapshot, f"raised {type(error).__name__}: {error}") from error
        if result.dtype.kind not in "biuf" or result.ndim > 1 or not result.size:
            raise self._failure(snapshot, "must return a real number or a vector of them")
        if length is not None and result.shape != ((length,) if length else ()):
            stored = f"vectors of {length}" if length else "single numbers"
            raise self._failure(
                snapshot, f"returned the shape {result.shape}, but {stored} are stored"
            )
        return np.ma.filled(result.astype(float), np.nan)

    def _failure(self, snapshot: Snapshot, fault: str) -> MeasureError:
        return MeasureError(f"the measure {self.name}, at {snapshot._describe()}, {fault}")
