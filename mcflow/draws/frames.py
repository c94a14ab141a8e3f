"""Uniformly random frames: sets of orthonormal vectors, made from normals by Gram–Schmidt."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import linalg

from mcflow.draws.stream import Streams
from mcflow.kernels.layout import WIDE, aligned
from theory.errors import Floats

# How many panels fit in the cache together. A panel is a group of `WIDE` Householder reflections.
_PANELS_AT_ONCE = 4


def random_frame(streams: Streams, rows: int, columns: int) -> Floats:
    """Returns, for each stream, a uniformly random matrix with a few orthonormal columns."""
    from mcflow.kernels.random.frames import orthonormalize

    orthonormalize(frames := streams.normals(rows * columns).reshape(-1, columns, rows))
    return frames.mT


def orthonormal_rows(normals: Floats) -> Floats:
    """Returns these rows of normals made orthonormal, as by Gram–Schmidt."""
    if _is_long(*normals.shape):
        return linalg.solve_triangular(np.linalg.cholesky(normals @ normals.T), normals, lower=True)
    q, r = linalg.qr(normals.T, mode="economic", check_finite=False)
    return q.T * np.sign(r.diagonal())[:, None]


def _tiles(size: int) -> int:
    return -(-size // WIDE)


class Projection(ABC):
    """Finds the coordinates of given vectors in a frame of `count` random orthonormal vectors.

    Each realization has one frame and `others` vectors to project, all with `length` entries. The
    buffers hold `capacity` realizations, and each call overwrites them.
    """

    def __init__(self, capacity: int, count: int, others: int, length: int) -> None:
        self._normals = np.empty((capacity, count, length))
        self._out, self._scratch = np.empty((capacity, count, others)), aligned(3, WIDE, WIDE)

    def drawn(self, streams: Streams) -> Floats:
        """Draws and returns the normals for one frame per stream, over (stream, vector, entry)."""
        normals = self._normals[: len(streams.states)]
        streams.fill(normals.reshape(len(normals), -1))
        return normals

    def coordinates(self, normals: Floats, vectors: Floats) -> Floats:
        """Returns the vectors' coordinates in the frames that these normals give.

        The result is over (realization, vector of the frame, given vector).
        """
        self._project(normals, vectors, out := self._out[: len(vectors)])
        return out

    @abstractmethod
    def _project(self, normals: Floats, vectors: Floats, out: Floats) -> None: ...


class _ByReflections(Projection):
    def __init__(self, capacity: int, count: int, others: int, length: int) -> None:
        from mcflow.kernels.random import frames

        super().__init__(capacity, count, others, length)
        self._kernel, self._signs = frames.coordinates_by_reflections, np.empty(count + WIDE)
        self._tiles = aligned(_tiles(count) + _tiles(others), _tiles(length), WIDE, WIDE)
        self._u = aligned(_PANELS_AT_ONCE, _tiles(length), WIDE, WIDE)

    def _project(self, normals: Floats, vectors: Floats, out: Floats) -> None:
        self._kernel(normals, vectors, self._tiles, self._u, self._scratch, self._signs, out)


class _ByCholesky(Projection):
    def __init__(self, capacity: int, count: int, others: int, length: int) -> None:
        from mcflow.kernels.random import frames

        super().__init__(capacity, count, others, length)
        self._kernel = frames.coordinates_by_cholesky
        self._grams = np.empty((capacity, count, count))
        self._tiles = aligned(_tiles(count), _tiles(count) + _tiles(others), WIDE, WIDE)

    def _project(self, normals: Floats, vectors: Floats, out: Floats) -> None:
        grams = np.matmul(normals, normals.mT, out=self._grams[: len(out)])
        self._kernel(grams, self._tiles, self._scratch, np.matmul(normals, vectors.mT, out=out))


def _is_long(count: int, length: int) -> bool:
    """Returns whether Cholesky can accurately orthonormalize `count` rows of `length` normals.

    Cholesky is cheaper than QR, but needs rows long enough to keep the condition number below about
    10. For such rows, P(condition number > κ) falls as κ^(−17) or faster for larger κ.
    """
    return length >= 1.5 * count + 16


def projection(capacity: int, count: int, others: int, length: int) -> Projection:
    kind = _ByCholesky if _is_long(count, length) else _ByReflections
    return kind(capacity, count, others, length)
