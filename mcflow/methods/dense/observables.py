"""The dense method's route for each observable."""

from abc import ABC, abstractmethod

import numpy as np

from mcflow.kernels.layout import aligned
from mcflow.methods.dense.small_values import mend
from mcflow.methods.spikes import GramTerms, SumTerms, Terms
from mcflow.sources.matrices import Matrices
from theory.errors import Floats


class Route(ABC):
    terms: type[Terms]
    squares: int  # of N × N doubles that it holds
    seconds_per_cube: float

    def __init__(self, matrices: Matrices) -> None:
        self._matrices = matrices

    @abstractmethod
    def tile(self, d: Floats, c: Floats, v: Floats, w: Floats, *target: Floats) -> None:
        """The noise, bordered by the two vectors that span the spike."""

    @abstractmethod
    def mend(self, realizations: range, columns: slice, sizes: Floats, results: Floats) -> None:
        """`sizes` are those of the noise and of the spike at θ = 1, over (realization, time)."""


class Symmetric(Route):
    terms, squares, seconds_per_cube = SumTerms, 2, 2.3e-11

    def tile(self, d: Floats, c: Floats, v: Floats, w: Floats, *target: Floats) -> None:
        self._matrices.tile_symmetric(d, c, v, w, *target)

    def mend(self, realizations: range, columns: slice, sizes: Floats, results: Floats) -> None:
        """Nothing is squared, so nothing is lost."""


class Singular(Route):
    # At the most it holds the draws, B, A, and 6 for LAPACK's SVD.
    terms, squares, seconds_per_cube = GramTerms, 10, 4e-11

    def __init__(self, matrices: Matrices) -> None:
        super().__init__(matrices)
        n = matrices.case.n
        self._weights, self._gram = aligned(n, n), aligned(n, n)

    def tile(self, d: Floats, c: Floats, v: Floats, w: Floats, *target: Floats) -> None:
        from mcflow.kernels.gram import tile_matrix

        weights = self._weights
        self._matrices.fill_noise(d, c, weights)
        tile_matrix(np.matmul(weights, weights.T, out=self._gram), v, weights @ w, *target)

    def mend(self, realizations: range, columns: slice, sizes: Floats, results: Floats) -> None:
        del self._gram
        mend(self._matrices, realizations, columns, sizes, results, self._weights)


ROUTES: dict[str, type[Route]] = {"symmetric": Symmetric, "singular": Singular}
