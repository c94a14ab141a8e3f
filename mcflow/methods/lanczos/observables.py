"""The Lanczos method's route for each observable."""

import math
from abc import ABC, abstractmethod

import numpy as np

from mcflow.kernels.layout import PLAIN, SYMMETRIC, TRANSPOSED
from mcflow.methods.lanczos.products import Products
from mcflow.methods.lanczos.small_values import LANES, doubtful, mend
from mcflow.methods.spikes import GramTerms, SumTerms, Terms
from mcflow.sources.modes import Modes
from theory.errors import Floats
from theory.results.case import Case


class Route(ABC):
    terms: type[Terms]
    forms: tuple[int, ...]  # the products that make one step

    @abstractmethod
    def second_start(self, products: Products, d: Floats, c: Floats, w: Floats) -> Floats:
        """For each time, what spans the spike with v."""

    @abstractmethod
    def decompose(self, weights: Floats, count: int) -> tuple[Floats, Floats]:
        """The leading values, and their vectors in columns, by LAPACK."""

    def packs(self, case: Case) -> bool:
        """Whether each time's matrix is formed."""
        return False

    def doubtful(self, case: Case, values: Floats, noise: Floats, spike: Floats) -> np.ndarray:
        """Which spectra of a first run may be inaccurate."""
        return np.zeros(values.shape[:-1], bool)

    def more_bases(self, case: Case, steps: float) -> int:
        return 0

    @abstractmethod
    def mend(
        self, products: Products, modes: Modes, columns: slice, sizes: Floats, results: Floats
    ) -> None:
        """`sizes` are those of the noise and of the spike at θ = 1, over time."""


class Symmetric(Route):
    terms, forms = SumTerms, (SYMMETRIC,)

    def packs(self, case: Case) -> bool:
        # Three triangles are as large as W and Γ, and a step reads as much. Only Gaussian noise
        # comes straight from the stream.
        return case.times.size <= 3 and case.model.law.rotation_invariant

    def second_start(self, products: Products, d: Floats, c: Floats, w: Floats) -> Floats:
        return w

    def decompose(self, weights: Floats, count: int) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(weights + weights.T)
        return values[::-1][:count], vectors[:, ::-1][:, :count]

    def mend(
        self, products: Products, modes: Modes, columns: slice, sizes: Floats, results: Floats
    ) -> None:
        """Nothing is squared, so nothing is lost."""


class Singular(Route):
    terms, forms = GramTerms, (TRANSPOSED, PLAIN)

    def second_start(self, products: Products, d: Floats, c: Floats, w: Floats) -> Floats:
        return products.of(PLAIN, *map(list, (d, c, w)))

    def decompose(self, weights: Floats, count: int) -> tuple[Floats, Floats]:
        lefts, values, _ = np.linalg.svd(weights)
        return values[:count], lefts[:, :count]

    def doubtful(self, case: Case, values: Floats, noise: Floats, spike: Floats) -> np.ndarray:
        return doubtful(case, values, noise, spike)

    def more_bases(self, case: Case, steps: float) -> int:
        """Two for each slower run, and room for its checks."""
        return 2 * min(case.times.size, LANES) + math.ceil(10 * steps / case.n)

    def mend(
        self, products: Products, modes: Modes, columns: slice, sizes: Floats, results: Floats
    ) -> None:
        mend(products, modes, columns, sizes, results)


ROUTES: dict[str, Route] = {"symmetric": Symmetric(), "singular": Singular()}
