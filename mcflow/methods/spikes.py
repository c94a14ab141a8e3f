"""How θ enters the matrix whose eigenpairs are sought, with B the noise part of A and |w| = 1."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from theory.errors import Floats


@dataclass(frozen=True)
class Terms(ABC):
    """For each problem, the weights of the matrix's terms, none above 1, in the unit `size`."""

    noise: Floats
    cross: Floats
    square: Floats
    size: Floats
    residual_cap: ClassVar[float]  # see `kernels.ritz.Limits`

    @classmethod
    def of(cls, unit: Floats | float, strength: Floats) -> Self:
        """For A = unit · B + strength · v wᵀ."""
        size = np.maximum(unit, strength)
        a, b = (part / np.where(size > 0, size, 1) for part in (unit, strength))
        noise, cross, square = cls._weights(*(np.where(x > 1e-30, x, 0) for x in (a, b)))
        return cls(noise, cross, square, size)

    @property
    def weights(self) -> Floats:
        return np.stack(np.broadcast_arrays(self.noise, self.cross, self.square), axis=-1)

    def observed(self, eigenvalues: Floats) -> Floats:
        """From eigenvalues over (..., index), in the unit."""
        # Adding 0 clears the sign of a zero, which would depend on other lanes.
        return self._values(eigenvalues) * self.size[..., None] + 0.0

    @staticmethod
    @abstractmethod
    def _weights(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]: ...

    @abstractmethod
    def _values(self, eigenvalues: Floats) -> Floats: ...


class SumTerms(Terms):
    """A + Aᵀ = (B + Bᵀ) + θ (v wᵀ + w vᵀ)."""

    # A few loud modes can set the noise's size, and the eigenvalues after theirs must not pass
    # unconverged.
    residual_cap = 100.0

    @staticmethod
    def _weights(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a, b, 0 * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return eigenvalues


class GramTerms(Terms):
    """A Aᵀ = B Bᵀ + θ (v yᵀ + y vᵀ) + θ² v vᵀ, where y = B w."""

    residual_cap = 1e100  # values far below the noise's size are found again without squaring

    @staticmethod
    def _weights(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a * a, a * b, b * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return np.sqrt(np.maximum(eigenvalues, 0))
