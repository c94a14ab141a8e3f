"""Γ for label noise that is not Gaussian: Z is drawn in the original basis and then rotated.

Γ = UᵀZV, where X = UΛVᵀ. V is uniformly random in each realization, and so is U unless it is the
data's own. Drawing Γ's own entries from the law would simulate another model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcflow.draws.stream import NOISE_LAW, Streams
from theory.errors import Floats
from theory.results.case import Case


def rotated_noise_memory(case: Case) -> int:
    if case.model.law.rotation_invariant:
        return 0
    return 48 * case.n * max(case.n, round(case.model.gamma * case.n))


def rotated_noise_seconds(case: Case) -> float:
    if case.model.law.rotation_invariant:
        return 0
    return 2e-4 + case.n**2 * max(case.model.gamma, 1) * (3e-8 + 1.5e-10 * case.n)


class RotatedNoise:
    def __init__(self, case: Case) -> None:
        layout = case.model.layout(case.n)
        self._case, self._samples = case, layout.samples
        self._rank = int(layout.sizes[layout.singular_values > 0].sum())
        self._rotation = case.model.own_rotation()

    def replace_gamma(self, realization: int, normals: NDArray[Any]) -> float:
        """Replaces Γ among the normals. Returns the square of Z outside the span of X."""
        from mcflow.kernels.closed_form.entries import pack_gamma

        n, samples = self._case.n, self._samples
        stream = Streams(self._case, range(realization, realization + 1), [NOISE_LAW])
        z = self._case.model.law.from_normals(
            stream.normals(n * samples), lambda k: stream.chisquares(np.full(n * samples, float(k)))
        ).reshape(n, samples)
        gamma = np.zeros((n, n))
        gamma[:, : self._rank] = self._rotate(z, stream)
        pack_gamma(normals, gamma)
        return max(float(np.sum(z**2) - np.sum(gamma**2)), 0) if samples > self._rank else 0.0

    def _rotate(self, z: Floats, stream: Streams) -> Floats:
        n = self._case.n
        left = random_frame(stream, n, n)[0] if self._rotation is None else self._rotation
        return left.T @ (z @ random_frame(stream, self._samples, self._rank)[0])


def random_frame(streams: Streams, rows: int, columns: int) -> Floats:
    """Returns a matrix of uniformly distributed orthonormal columns from each stream."""
    q, r = np.linalg.qr(streams.normals(rows * columns).reshape(-1, columns, rows).mT)
    return q * np.copysign(1.0, r.diagonal(axis1=1, axis2=2))[:, None]
