"""The flow from zero on given X = UΛVᵀ and Y, which is A = (UᵀYV) diag(f/λ) in the basis U."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from theory import InputError
from theory.errors import Floats
from theory.setup.spectra.measured import Measured

TIMES = 50


@dataclass(frozen=True)
class Flow:
    """Its units make the top singular value of X, and the largest target, 1."""

    values: Floats  # λ of the live modes, which come first
    basis: Floats  # U, over (feature, mode)
    courses: Floats  # V, over (sample, live mode)
    targets: Floats  # YᵀU, over (sample, mode)
    input_unit: float
    target_unit: float

    @classmethod
    def of(cls, spectrum: Measured, inputs: Floats, targets: Floats) -> Self:
        values, live, root = spectrum.block_values(), spectrum.basis.T, np.sqrt(len(inputs))
        if not (unit := np.abs(targets).max()):
            raise InputError("the targets are all 0, or constant and centered: nothing is learned")
        basis = np.linalg.qr(live, mode="complete").Q
        basis[:, : values.size] = live
        courses, turned = inputs @ (live / (values * root)), targets / (unit * root) @ basis
        return cls(values / values[0], basis, courses, turned, values[0], unit)

    @property
    def n(self) -> int:
        return len(self.basis)

    @property
    def samples(self) -> int:
        return len(self.targets)

    @property
    def weight_unit(self) -> float:
        return self.target_unit / self.input_unit

    def default_times(self) -> Floats:
        """From before the fastest mode is learned to after the slowest is."""
        times = np.geomspace(0.05, 10 / self.values[-1] ** 2, TIMES) / self.input_unit**2
        return np.array([float(f"{t:.3g}") for t in times])

    def own_times(self, times: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return times * self.input_unit**2

    def filters(self, times: Floats) -> Floats:
        """f/λ, over (time, live mode)."""
        return -np.expm1(-np.outer(self.own_times(times), self.values**2)) / self.values

    def coupling(self, shift: int) -> Floats:
        """UᵀYV, with each input given the target that comes `shift` samples later."""
        y, v, rest = self.targets, self.courses, self.samples - shift
        return y[shift:].T @ v[:rest] + y[:shift].T @ v[rest:]


def centered(table: Floats) -> Floats:
    """In place."""
    table -= table[0].copy()  # so that a constant column becomes exactly 0
    table -= table.mean(axis=0)
    return table
