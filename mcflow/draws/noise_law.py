"""Γ for label noise that is not Gaussian: Z is drawn in the original basis and then rotated.

Γ = UᵀZV, where X = UΛVᵀ. V is uniformly random in each realization, and so is U unless it is the
data's own. Drawing Γ's own entries from the law would simulate another model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcflow.batching import fitting, slices
from mcflow.draws.frames import projection
from mcflow.draws.stream import NOISE_LAW, Streams
from theory.errors import Floats
from theory.results.case import Case


def _sizes(case: Case) -> tuple[int, int, int]:
    """Returns N, M and the largest rank that X can have."""
    samples = round(case.model.gamma * case.n)
    return case.n, samples, min(case.n, samples)


def _bytes_each(case: Case) -> int:
    """Returns a bound on one realization's Z, the frames' normals and the products."""
    n, samples, rank = _sizes(case)
    return 8 * ((n + rank) * samples + n * n + 3 * n * rank)


def _at_once(case: Case) -> int:
    """Returns how many realizations are drawn together. They take a quarter of a batch."""
    return fitting(4 * _bytes_each(case))


def rotated_noise_memory(case: Case) -> int:
    if case.model.law.rotation_invariant:
        return 0
    n, samples, rank = (size + 48 for size in _sizes(case))  # with padding and reflections
    tiles = 8 * (n + rank) * (n + min(1.5 * rank, samples))
    return int(min(_at_once(case), case.realizations) * _bytes_each(case) + tiles)


def rotated_noise_seconds(case: Case) -> float:
    if case.model.law.rotation_invariant:
        return 0
    n, samples, rank = _sizes(case)
    operations = rank * samples * (rank + 2 * n) + n * rank * (rank + 2 * n) + 4 / 3 * n**3
    return 5e-6 + 7e-9 * n * samples + 4e-9 * (n * n + rank * samples) + 1.05e-11 * operations


class RotatedNoise:
    """Draws Γ for a case, in room for up to `capacity` realizations at once."""

    def __init__(self, case: Case, capacity: int) -> None:
        n, layout = case.n, case.model.layout(case.n)
        self._case, self._law, self._rotation = case, case.model.law, case.model.own_rotation()
        rank = int(layout.sizes[layout.singular_values > 0].sum())
        self._z = np.empty((min(capacity, _at_once(case)), n, layout.samples))
        self._right = projection(len(self._z), rank, n, layout.samples)
        if self._rotation is None:
            self._left = projection(len(self._z), n, rank, n)

    def replace_gamma(self, realizations: range, normals: NDArray[Any]) -> Floats:
        """Replaces each Γ among the normals. Returns each square of Z outside the span of X."""
        from mcflow.kernels.random import laws

        unfitted = np.zeros(len(realizations))
        for rows in slices(len(realizations), len(self._z)):
            streams = Streams(self._case, realizations[rows], [NOISE_LAW])
            z = self._z[: len(streams.states)]
            entries = streams.fill(z.reshape(len(z), -1))
            laws.BY_FAMILY[self._law.family](entries, streams.states, self._law.tail_index)
            laws.pack_gamma(normals[rows], gamma := self._rotate(z, streams))
            if gamma.size < z.size:
                fitted = gamma.reshape(len(z), -1)
                unfitted[rows] = np.vecdot(entries, entries) - np.vecdot(fitted, fitted)
        return np.maximum(unfitted, 0)

    def _rotate(self, z: Floats, streams: Streams) -> Floats:
        """Returns each UᵀZV. The stream holds U's normals before V's."""
        if self._rotation is not None:
            return self._rotation.T @ self._right.coordinates(self._right.drawn(streams), z).mT
        left, right = self._left.drawn(streams), self._right.drawn(streams)
        return self._left.coordinates(left, self._right.coordinates(right, z))
