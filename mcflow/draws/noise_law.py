"""Draws the noise Γ when the label noise Z is not Gaussian, by drawing Z and rotating it.

Z is K × M, for K outputs and M samples, and X = UΛVᵀ is the SVD of the inputs. Square weights have
Γ = UᵀZV. Rectangular weights have Γ = ZV, since their outputs are not rotated. U and V are
uniformly random in each realization, except that a user's data may fix U. Drawing the entries of Γ
directly from the noise law would simulate a different model.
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
    """Returns the numbers of outputs and of samples, and the largest rank that X can have."""
    return key.shape.rows, key.samples, min(key.n, key.samples)


def _bytes_each(key: DrawKey) -> int:
    """Returns a bound on the bytes needed to draw and rotate one realization's label noise."""
    rows, samples, rank = _sizes(key)
    return 8 * ((rows + rank) * samples + key.shape.turning_rows**2 + 3 * rows * rank)


def _at_once(key: DrawKey) -> int:
    """Returns how many realizations to draw together: those that fit in `BATCH_BYTES` / 4."""
    return fitting(4 * _bytes_each(key))


def rotated_noise_memory(key: DrawKey, realizations: int) -> int:
    if key.setup.law.rotation_invariant:
        return 0
    rows, samples, rank = (size + 48 for size in _sizes(key))  # 48 allows for the kernels' padding
    tiles = 8 * (rows + rank) * (rows * bool(key.shape.turning_rows) + min(1.5 * rank, samples))
    return int(min(_at_once(key), realizations) * _bytes_each(key) + tiles)


def rotated_noise_cost(key: DrawKey) -> Cost:
    if key.setup.law.rotation_invariant:
        return Cost()
    (rows, samples, rank), left = _sizes(key), key.shape.turning_rows
    operations = (samples + left) * rank * (rank + 2 * rows) + 4 / 3 * left**3
    # An entry of the non-Gaussian label noise is counted as three normals.
    normals = 3 * rows * samples + left**2 + rank * samples
    return Cost(matrix_flops=operations, normals=normals, calls=5)


class RotatedNoise:
    """Draws the rotated label noise Γ for up to `capacity` realizations, in reused arrays."""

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
        """Overwrites each Γ in `normals` with UᵀZV, and returns the noise that no weights can fit.

        Z is the label noise, and U and V hold the singular vectors of the inputs X. The result is
        the squared norm of the part of Z outside the row space of X, for each realization.
        """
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
        """Returns one realization's UᵀZ and Vᵀ as separate matrices.

        Z is the label noise, and U and V hold the singular vectors of the inputs.
        """
        (z,), streams = self._drawn(realization)
        rows, samples = z.shape
        if self._left is not None:
            z = orthonormal_rows(streams.normals(rows**2).reshape(rows, -1)) @ z
        elif self._rotation is not None:
            z = self._rotation.T @ z
        return z, orthonormal_rows(streams.normals(self._rank * samples).reshape(-1, samples))

    def modes(self, realization: range) -> Floats:
        """Returns the inputs' random left singular vectors U. The weights must be square."""
        (z,), streams = self._drawn(realization)
        return orthonormal_rows(streams.normals(len(z) ** 2).reshape(len(z), -1)).T

    def _drawn(self, realizations: range) -> tuple[Floats, Streams]:
        """Returns each realization's label noise Z, and the streams that draw its rotations."""
        from mcflow.kernels.random import laws

        streams, z = Streams(self._seed, realizations, [NOISE_LAW]), self._z[: len(realizations)]
        entries = streams.fill(z.reshape(len(z), -1))
        laws.BY_FAMILY[self._law.family](entries, streams.states, self._law.tail_index)
        return z, streams

    def _rotate(self, z: Floats, streams: Streams) -> Floats:
        """Returns UᵀZV for each label noise Z in `z`. A random U is drawn before V."""
        if self._left is None:
            gamma = self._right.coordinates(self._right.drawn(streams), z).mT
            return gamma if self._rotation is None else self._rotation.T @ gamma
        left, right = self._left.drawn(streams), self._right.drawn(streams)
        return self._left.coordinates(left, self._right.coordinates(right, z))
