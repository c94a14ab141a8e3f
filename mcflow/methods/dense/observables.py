"""The dense method's route for each observable."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from mcflow.methods.dense.sizes import fitting
from mcflow.methods.dense.small_values import mend
from mcflow.methods.spikes import GramTerms, SumTerms, Terms
from mcflow.sources.batches import Batch, Batches
from theory.errors import Floats
from theory.results.case import Case

if TYPE_CHECKING:
    from mcflow.methods.dense.reduction import Reduction


class Route(ABC):
    terms: type[Terms]
    squares: float  # of N × N numbers that it holds beside the draws
    seconds_per_square: float  # of a reduction in double precision
    seconds_per_cube: float

    @abstractmethod
    def precision(self, case: Case) -> np.dtype[Any]:
        """Of the reduction."""

    @abstractmethod
    def add(self, reduction: "Reduction", batch: Batch) -> None:
        """Each noise matrix, bordered by the two vectors that span its spike."""

    @abstractmethod
    def mend(
        self, source: Batches, realizations: range, columns: slice, sizes: Floats, results: Floats
    ) -> None:
        """`sizes` are those of the noise and of the spike at θ = 1, over (realization, time)."""


class Symmetric(Route):
    terms, squares = SumTerms, 0.5
    seconds_per_square, seconds_per_cube = 3e-9, 1.55e-11

    def precision(self, case: Case) -> np.dtype[Any]:
        return case.dtype

    def add(self, reduction: "Reduction", batch: Batch) -> None:
        reduction.add_by(batch.reduce_symmetric, batch.shape[0] * batch.shape[1])

    def mend(
        self, source: Batches, realizations: range, columns: slice, sizes: Floats, results: Floats
    ) -> None:
        """Nothing is squared, so nothing is lost."""


class Singular(Route):
    # At the most it holds B, A, and 6 for LAPACK's SVD.
    terms, squares = GramTerms, 8.5
    seconds_per_square, seconds_per_cube = 5e-9, 2.9e-11

    def precision(self, case: Case) -> np.dtype[Any]:
        """Squares in single precision would spoil the smaller values of nearly every matrix."""
        return np.dtype(np.float64)

    def add(self, reduction: "Reduction", batch: Batch) -> None:
        for piece in batch.pieces(fitting(16 * batch.v.shape[1] ** 2)):
            b, n = piece.noise_weights(), piece.v.shape[1]
            y = (b @ piece.w[..., None])[..., 0]
            v = np.broadcast_to(piece.v[:, None], y.shape)
            reduction.add(
                (b @ b.swapaxes(2, 3)).reshape(-1, n, n), v.reshape(-1, n), y.reshape(-1, n)
            )

    def mend(
        self, source: Batches, realizations: range, columns: slice, sizes: Floats, results: Floats
    ) -> None:
        mend(source, realizations, columns, sizes, results)


ROUTES: dict[str, Route] = {"symmetric": Symmetric(), "singular": Singular()}
