"""Γ for label noise that is not Gaussian: Z is drawn in the original basis and then rotated.

Γ = UᵀZV, where X = UΛVᵀ. V is uniformly random in each realization. So is U, unless the user's data
fix the eigenvectors. For rectangular weights Γ = ZV, since the outputs are not rotated. Drawing the
entries of Γ directly from the noise law would simulate a different model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcflow.batching import fitting, slices
from mcflow.costs import Cost
from mcflow.draws.frames import orthonormal_rows, projection
from mcflow.draws.key import DrawKey
from mcflow.draws.starts import start_of
from mcflow.draws.stream import NOISE_LAW, Streams
from theory.errors import Floats


def _sizes(key: DrawKey) -> tuple[int, int, int]:
    """Returns K, M and the largest rank that X can have."""
    return key.shape.rows, key.samples, min(key.n, key.samples)


def _bytes_each(key: DrawKey) -> int:
    """Returns a bound on one realization's bytes: Z, the normals of U and V, and the products."""
    rows, samples, rank = _sizes(key)
    return 8 * ((rows + rank) * samples + key.shape.turning_rows**2 + 3 * rows * rank)


def _at_once(key: DrawKey) -> int:
    """Returns how many realizations to draw together, to fill a quarter of a batch's memory."""
    return fitting(4 * _bytes_each(key))


def rotated_noise_memory(key: DrawKey, realizations: int) -> int:
    if key.setup.law.rotation_invariant:
        return 0
    rows, samples, rank = (size + 48 for size in _sizes(key))  # with padding and reflections
    tiles = 8 * (rows + rank) * (rows * bool(key.shape.turning_rows) + min(1.5 * rank, samples))
    return int(min(_at_once(key), realizations) * _bytes_each(key) + tiles)


def rotated_noise_cost(key: DrawKey) -> Cost:
    if key.setup.law.rotation_invariant:
        return Cost()
    (rows, samples, rank), left = _sizes(key), key.shape.turning_rows
    operations = (samples + left) * rank * (rank + 2 * rows) + 4 / 3 * left**3
    normals = 3 * rows * samples + left**2 + rank * samples  # an entry of Z counts as three
    return Cost(matrix_flops=operations, normals=normals, calls=5)


class RotatedNoise:
    """Draws Γ for up to `capacity` realizations at once, in arrays that it reuses."""

    def __init__(self, key: DrawKey, capacity: int) -> None:
        (rows, samples, _), model, self._start = _sizes(key), key.setup, start_of(key)
        self._seed, self._law, turning = key.seed, model.law, key.shape.turning_rows
        self._rotation = model.own_rotation() if turning else None
        self._rank = rank = model.spectrum.rank_at(key.n, model.gamma)
        self._z = np.empty((min(capacity, _at_once(key)), rows, samples))
        self._right = projection(len(self._z), rank, rows, samples)
        rotates = turning and self._rotation is None
        self._left = projection(len(self._z), rows, rank, rows) if rotates else None

    def replace_gamma(self, realizations: range, normals: NDArray[Any]) -> Floats:
        """Overwrites each Γ in `normals` with UᵀZV. Returns each ‖Z‖² outside the span of X."""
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

    def modes(self, realization: range) -> Floats:
        """Returns the random U of one realization with square weights."""
        (z,), streams = self._drawn(realization)
        return orthonormal_rows(streams.normals(len(z) ** 2).reshape(len(z), -1)).T

    def _drawn(self, realizations: range) -> tuple[Floats, Streams]:
        """Returns each realization's Z, and the streams, ready to draw U and V next."""
        from mcflow.kernels.random import laws

        streams, z = Streams(self._seed, realizations, [NOISE_LAW]), self._z[: len(realizations)]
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
