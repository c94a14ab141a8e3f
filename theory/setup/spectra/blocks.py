"""Spectra made of blocks. A block is a group of modes that have the same singular value."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from theory.errors import Floats, InputError
from theory.setup.spectra.law import Atoms, SpectrumLaw


class Discrete(SpectrumLaw):
    @abstractmethod
    def block_values(self) -> Floats: ...

    def extremes(self) -> tuple[float, float]:
        values = self.atoms().values
        return float(values.min()), float(values.max())

    def atoms(self) -> Atoms:
        fractions = self.block_fractions()
        filled = np.flatnonzero(fractions)
        return Atoms(self.block_values()[filled], fractions[filled] / fractions.sum(), filled)

    def atoms_at_rank(self, rank: int) -> Atoms:
        values, shares, block = self.atoms()
        # Each block's size is rounded down, and the spare modes go to the largest remainders.
        # Rounding to 7 decimals keeps floating-point error from deciding between equal remainders.
        quotas = np.round(shares * rank, 7)
        sizes = np.floor(quotas)
        by_remainder = np.lexsort((-values, np.round(sizes - quotas, 7)))
        sizes[by_remainder[: rank - int(sizes.sum())]] += 1
        if not sizes.all():
            empty = sizes.argmin()
            raise InputError(
                f"the block at singular value {values[empty]:g} has a fraction {shares[empty]:g} "
                f"of {rank} modes, which rounds to no modes; raise n or the fraction"
            )
        return Atoms(values, sizes, block)


@dataclass(frozen=True)
class TwoBlock(Discrete):
    alpha: float
    lambda_minus: float

    def options(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "lambda_minus": self.lambda_minus}

    def block_values(self) -> Floats:
        return np.array([1, self.lambda_minus])

    def block_fractions(self) -> Floats:
        return np.array([self.alpha, 1 - self.alpha])


@dataclass(frozen=True)
class Blocks(Discrete):
    singular_values: tuple[float, ...]
    fractions: tuple[float, ...]

    def options(self) -> dict[str, Any]:
        return {"blocks": tuple(zip(self.singular_values, self.fractions, strict=True))}

    def block_values(self) -> Floats:
        return np.array(self.singular_values)

    def block_fractions(self) -> Floats:
        return np.array(self.fractions)
