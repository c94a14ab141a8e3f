"""Gradient flow from zero on inputs X = UΛVᵀ and targets Y, which have samples in columns.

A mode is a column of U, and is live if its singular value λ is positive. In the basis U the weights
are A = (UᵀYV) diag(f/λ), with f = 1 − exp(−λ²t). If A's singular values are observed instead of its
eigenvalues, the targets keep their own basis: Y replaces UᵀY throughout this module.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from theory import InputError
from theory.errors import Floats
from theory.setup.observable import observable_named
from theory.setup.spectra.measured import Measured

TIMES = 50
_NULL = 1e-6  # after samples are dropped, a λ below this times the smallest original λ counts as 0
# A function that shifts or flips the targets, which are over (sample, mode).
Rearrangement = Callable[[Floats], Floats]


def as_given(targets: Floats) -> Floats:
    return targets


@dataclass(frozen=True)
class Flow:
    """The data, in units where X's top singular value is 1 and the targets are of order 1."""

    values: Floats  # λ of the live modes, which come first
    basis: Floats  # U, over (feature, mode)
    courses: Floats  # V, over (sample, live mode)
    targets: Floats  # YᵀU, over (sample, mode)
    observable: str
    input_unit: float
    target_unit: float

    @classmethod
    def of(cls, spectrum: Measured, inputs: Floats, targets: Floats, observable: str) -> Self:
        values, live, root = spectrum.block_values(), spectrum.basis.T, np.sqrt(len(inputs))
        if not (unit := np.abs(targets).max()):
            raise InputError("the targets are constant, so nothing can be learned")
        basis = _completed(live)
        courses, turned = inputs @ (live / (values * root)), targets / (unit * root)
        turned = turned @ basis if observable_named(observable).is_signed else turned
        return cls(values / values[0], basis, courses, turned, observable, values[0], unit)

    @property
    def tied(self) -> bool:
        """Whether each target matches a feature, so the teacher is v vᵀ and we use eigenvalues."""
        return observable_named(self.observable).is_signed

    @property
    def outputs(self) -> int:
        return self.targets.shape[1]

    @property
    def n(self) -> int:
        return len(self.basis)

    @property
    def samples(self) -> int:
        return len(self.targets)

    @property
    def weight_unit(self) -> float:
        return self.target_unit / self.input_unit

    @property
    def spreads(self) -> Floats:
        """Each target's standard deviation, divided by `target_unit`. A constant target has 0."""
        return np.hypot.reduce(centered(self.targets), axis=0)

    def standardized(self) -> "Flow":
        """Returns the flow with each target scaled to variance 1, or unchanged if it is `tied`."""
        if self.tied:
            return self
        spreads = self.spreads
        targets = self.targets / np.where(spreads > 0, spreads, np.inf)
        return replace(self, targets=targets, target_unit=1.0)

    def default_times(self) -> Floats:
        """Returns times from before the fastest mode is learned to after the slowest is."""
        times = np.geomspace(0.05, 10 / self.values[-1] ** 2, TIMES) / self.input_unit**2
        return np.array([float(f"{t:.3g}") for t in times])

    def own_times(self, times: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return times * self.input_unit**2

    def filters(self, times: Floats) -> Floats:
        """Returns f/λ, over (time, live mode)."""
        return -np.expm1(-np.outer(self.own_times(times), self.values**2)) / self.values

    def coupling(self, rearranged: Rearrangement = as_given) -> Floats:
        """Returns UᵀYV, over (target, live mode)."""
        return rearranged(self.targets).T @ self.courses

    def fitted(self, time: float, vector: Floats) -> Floats:
        """Returns Aᵀ @ `vector` at `time`, over live modes."""
        return self.filters(np.array([time]))[0] * (self.targets @ vector @ self.courses)

    def without(self, rows: slice) -> "Flow":
        """Returns a new flow without the samples `rows`, expressed in this flow's `basis`."""
        inputs, targets = np.delete(self.courses, rows, 0), np.delete(self.targets, rows, 0)
        scale = np.sqrt(self.samples / len(inputs))
        courses, values, turn = np.linalg.svd(inputs * (self.values * scale), full_matrices=False)
        live = values > _NULL * self.values[-1]
        basis = _completed(np.pad(turn[live].T, ((0, self.n - self.values.size), (0, 0))))
        return Flow(
            values[live],
            basis,
            courses[:, live],
            targets * scale @ basis if self.tied else targets * scale,
            self.observable,
            self.input_unit,
            self.target_unit,
        )


def _completed(live: Floats) -> Floats:
    """Returns an orthogonal matrix that starts with the columns of `live`."""
    basis = np.linalg.qr(live, mode="complete").Q
    basis[:, : live.shape[1]] = live
    return basis


def centered(table: Floats) -> Floats:
    """Returns a copy without the columns' means."""
    table = table - table[0]  # so that a constant column becomes exactly 0
    table -= table.mean(axis=0)
    return table
