"""Γ for label noise that is not Gaussian: Z is drawn in the original basis and then rotated.

Γ = UᵀZV, where X = UΛVᵀ. V is uniformly random in each realization, and so is U unless it is the
data's own. A rectangle's outputs are not rotated. Drawing Γ's own entries from the law would
simulate another model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcflow.batching import fitting, slices
from mcflow.draws.frames import orthonormal_rows, projection
from mcflow.draws.starts import start_of
from mcflow.draws.stream import NOISE_LAW, Streams
from theory.errors import Floats
from theory.results.case import Case


def _sizes(case: Case) -> tuple[int, int, int]:
    """Returns K, M and the largest rank that X can have."""
    return case.shape.rows, case.samples, min(case.n, case.samples)


def _bytes_each(case: Case) -> int:
    """Returns a bound on one realization's Z, the frames' normals and the products."""
    rows, samples, rank = _sizes(case)
    return 8 * ((rows + rank) * samples + case.shape.turning_rows**2 + 3 * rows * rank)


def _at_once(case: Case) -> int:
    """Returns how many realizations are drawn together. They take a quarter of a batch."""
    return fitting(4 * _bytes_each(case))


def rotated_noise_memory(case: Case) -> int:
    if case.model.law.rotation_invariant:
        return 0
    rows, samples, rank = (size + 48 for size in _sizes(case))  # with padding and reflections
    tiles = 8 * (rows + rank) * (rows * bool(case.shape.turning_rows) + min(1.5 * rank, samples))
    return int(min(_at_once(case), case.realizations) * _bytes_each(case) + tiles)


def rotated_noise_seconds(case: Case) -> float:
    if case.model.law.rotation_invariant:
        return 0
    (rows, samples, rank), left = _sizes(case), case.shape.turning_rows
    operations = (samples + left) * rank * (rank + 2 * rows) + 4 / 3 * left**3
    return 5e-6 + 7e-9 * rows * samples + 4e-9 * (left**2 + rank * samples) + 1.05e-11 * operations


class RotatedNoise:
    """Draws Γ for a case, in room for up to `capacity` realizations at once."""

    def __init__(self, case: Case, capacity: int) -> None:
        (rows, samples, _), model, self._start = _sizes(case), case.model, start_of(case)
        self._case, self._law, turning = case, model.law, case.shape.turning_rows
        self._rotation = model.setup.own_rotation() if turning else None
        self._rank = rank = model.spectrum.rank_at(case.n, model.gamma)
        self._z = np.empty((min(capacity, _at_once(case)), rows, samples))
        self._right = projection(len(self._z), rank, rows, samples)
        rotates = turning and self._rotation is None
        self._left = projection(len(self._z), rows, rank, rows) if rotates else None

    def replace_gamma(self, realizations: range, normals: NDArray[Any]) -> Floats:
        """Replaces each Γ among the normals. Returns each square of Z outside the span of X."""
        unfitted = np.zeros(len(realizations))
        for rows in slices(len(realizations), len(self._z)):
            z, streams = self._drawn(realizations[rows])
            entries = z.reshape(len(z), -1)
            self._start.place_gamma(normals[rows], gamma := self._rotate(z, streams))
            if gamma.size < z.size:
                fitted = gamma.reshape(len(z), -1)
                unfitted[rows] = np.vecdot(entries, entries) - np.vecdot(fitted, fitted)
        return np.maximum(unfitted, 0)

    def whole(self, realization: range) -> tuple[Floats, Floats]:
        """Returns one realization's UᵀZ and Vᵀ, which `replace_gamma` never forms."""
        (z,), streams = self._drawn(realization)
        rows, samples = z.shape
        if self._left is not None:
            z = orthonormal_rows(streams.normals(rows**2).reshape(rows, -1)) @ z
        elif self._rotation is not None:
            z = self._rotation.T @ z
        return z, orthonormal_rows(streams.normals(self._rank * samples).reshape(-1, samples))

    def _drawn(self, realizations: range) -> tuple[Floats, Streams]:
        """Returns each Z, and the streams after it."""
        from mcflow.kernels.random import laws

        streams, z = Streams(self._case, realizations, [NOISE_LAW]), self._z[: len(realizations)]
        entries = streams.fill(z.reshape(len(z), -1))
        laws.BY_FAMILY[self._law.family](entries, streams.states, self._law.tail_index)
        return z, streams

    def _rotate(self, z: Floats, streams: Streams) -> Floats:
        """Returns each UᵀZV. The stream holds U's normals before V's."""
        if self._left is None:
            gamma = self._right.coordinates(self._right.drawn(streams), z).mT
            return gamma if self._rotation is None else self._rotation.T @ gamma
        left, right = self._left.drawn(streams), self._right.drawn(streams)
        return self._left.coordinates(left, self._right.coordinates(right, z))
