"""The matrices of many realizations and times at once, so that Python's share of each is small.

The normals are packed as in `matrices`. A kernel is loaded when first used.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcflow.sources.modes import Modes
from mcflow.sources.noise_law import RotatedNoise
from mcflow.sources.stream import Streams
from theory.errors import Floats
from theory.results.case import Case


class Draws(NamedTuple):
    """Over (realization, ...). Here and in `Batch`, what all realizations share has one row."""

    normals: NDArray[Any]
    singular_values: Floats
    teachers: Floats


class Batch(NamedTuple):
    """A = noise · B + θ · spike · v wᵀ over (realization, time). B has the filters d and c."""

    normals: NDArray[Any]
    d: Floats
    c: Floats
    v: Floats
    w: Floats
    noise: Floats
    spike: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.normals), self.d.shape[1]

    def pieces(self, most: int) -> Iterator["Batch"]:
        """Of up to `most` matrices, in order."""
        count, times = self.shape
        step = max(most // times, 1)
        for row, first in product(range(0, count, step), range(0, times, most)):
            normals, d, c, v, *rest = (x[row : row + step] if len(x) > 1 else x for x in self)
            d, c, *rest = (x[:, first : first + most] for x in (d, c, *rest))
            yield Batch(normals, d, c, v, *rest)

    def reduce_symmetric(self, work: Any, wide_bands: NDArray[Any]) -> None:
        """Each B + Bᵀ, bordered by v and w, to half-bandwidth 16."""
        from mcflow.kernels.reduce import reduce_drawn

        vectors = (_rounded(x, self.normals.dtype) for x in (self.d, self.c, self.v, self.w))
        reduce_drawn(self.normals, *vectors, work, wide_bands)

    def noise_weights(self) -> Floats:
        """Each B."""
        from mcflow.kernels.gram import noise_weights

        n = self.v.shape[1]
        weights = np.empty((*self.shape, n, n))
        noise_weights(self.normals, self.d, self.c, weights)
        return weights


def _rounded(values: Floats, precision: np.dtype[Any]) -> NDArray[Any]:
    if values.dtype == precision:
        return values
    # Far below rounding, and their products would be subnormal, which is slow.
    return np.where(np.abs(values) > 1e-12, values, 0).astype(precision)


def normal_count(n: int) -> int:
    return 3 * n * (n + 1) // 2


class Batches:
    """Holds the draws of up to `capacity` realizations."""

    def __init__(self, case: Case, capacity: int) -> None:
        self.case, self._means = case, Modes.of(case)
        self._normals = np.empty((capacity, normal_count(case.n)), case.dtype)
        self._latest: tuple[bytes, Batch] | None = None
        self._noise = None if case.model.law.rotation_invariant else RotatedNoise(case)

    def draw(self, realizations: range) -> Draws:
        """Overwrites the last draws."""
        streams = Streams(self.case, realizations)
        normals = streams.fill(self._normals[: len(realizations)])
        if self._noise:
            for realization, own in zip(realizations, normals, strict=True):
                self._noise.replace_gamma(realization, own)
        return Draws(normals, *self._means.drawn_rows(streams))

    def at(self, draws: Draws, times: Floats) -> Batch:
        if self.case.model.random_teacher:
            return self._filtered(draws, times)
        if self._latest is None or self._latest[0] != times.tobytes():
            self._latest = times.tobytes(), self._filtered(draws, times)
        return self._latest[1]._replace(normals=draws.normals)

    def _filtered(self, draws: Draws, times: Floats) -> Batch:
        modes = replace(self._means, singular_values=draws.singular_values)
        d, f, c, noise, learned = modes.scaled_filters(times)
        w = f * draws.teachers[:, None]
        lengths = np.sqrt(np.add.reduce(w * w, axis=-1))
        w /= np.where(lengths > 0, lengths, 1)[..., None]
        return Batch(draws.normals, d, c, draws.teachers, w, noise, learned * lengths)
