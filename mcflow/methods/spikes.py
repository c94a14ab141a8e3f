"""How θ enters the matrix whose eigenpairs are sought, with B the noise part of A and |w| = 1."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from theory.errors import Floats


@dataclass(frozen=True)
class Terms(ABC):
    """For each problem, the weights of the matrix's terms, none above 1, in the unit `size`."""

    noise: Floats
    cross: Floats
    square: Floats
    size: Floats

    @classmethod
    def of(cls, unit: Floats | float, strength: Floats) -> Self:
        """For A = unit · B + strength · v wᵀ."""
        size = np.maximum(unit, strength)
        a, b = (part / np.where(size > 0, size, 1) for part in (unit, strength))
        noise, cross, square = cls._weights(*(np.where(x > 1e-30, x, 0) for x in (a, b)))
        return cls(noise, cross, square, size)

    def observed(self, eigenvalues: Floats) -> Floats:
        """From eigenvalues over (problem, index), in the unit."""
        # Adding 0 clears the sign of a zero, which would depend on other lanes.
        return self._values(eigenvalues) * self.size[:, None] + 0.0

    @staticmethod
    @abstractmethod
    def _weights(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]: ...

    @abstractmethod
    def _values(self, eigenvalues: Floats) -> Floats: ...

    @abstractmethod
    def scales(self, problem: int, eigenvalues: Floats) -> Floats:
        """What the residual of each eigenvalue is measured against."""


class SumTerms(Terms):
    """A + Aᵀ = (B + Bᵀ) + θ (v wᵀ + w vᵀ)."""

    @staticmethod
    def _weights(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a, b, 0 * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return eigenvalues

    def scales(self, problem: int, eigenvalues: Floats) -> Floats:
        # A few loud modes can set the noise's size, and the eigenvalues after theirs must not pass
        # unconverged.
        sizes = np.abs(eigenvalues)
        return np.clip(self.noise[problem], sizes, 100 * sizes)


class GramTerms(Terms):
    """A Aᵀ = B Bᵀ + θ (v yᵀ + y vᵀ) + θ² v vᵀ, where y = B w."""

    @staticmethod
    def _weights(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats]:
        return a * a, a * b, b * b

    def _values(self, eigenvalues: Floats) -> Floats:
        return np.sqrt(np.maximum(eigenvalues, 0))

    def scales(self, problem: int, eigenvalues: Floats) -> Floats:
        """Values far below the noise's size are found again without squaring."""
        return np.maximum(np.abs(eigenvalues), self.noise[problem])
