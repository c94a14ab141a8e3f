"""Builds all N eigenvectors of XXᵀ for a user's data, and encodes them as text for a store."""

import base64
import math
from functools import lru_cache

import numpy as np

from theory.errors import Floats, InputError

MAX_ROTATED = 3000  # the most features whose eigenvectors are stored; they then take 96 MB


def completed(live: np.ndarray, n: int, direction: Floats | None) -> Floats:
    """Returns all N eigenvectors as columns: first those in `live`, then the null vectors.

    The rows of `live` are the eigenvectors with nonzero eigenvalues. If `live` is 1-D, it holds the
    indices of coordinate vectors instead. `direction` is the teacher, if any; see `_turn_to`.
    """
    if live.ndim == 1:
        vectors = np.eye(n)[:, np.append(live, np.setdiff1d(np.arange(n), live))]
    else:
        vectors = np.linalg.qr(live.T, mode="complete").Q if len(live) < n else np.empty((n, n))
        vectors[:, : len(live)] = live.T
    if direction is not None:
        _turn_to(direction, vectors, len(live))
    return vectors


def _turn_to(direction: Floats, vectors: Floats, rank: int) -> None:
    """Reorients `vectors` in place, so that the teacher `direction` has the right coordinates.

    A simulation assumes that the teacher's coordinates are positive, and equal on all null modes.
    So the first `rank` vectors may change sign, and the null vectors get a new orthonormal basis.
    """
    entries = direction @ vectors
    vectors[:, :rank] *= np.where(entries[:rank] < 0, -1, 1)
    if length := np.linalg.norm(entries[rank:]):
        null, target = vectors[:, rank:], entries[rank:] / length
        # A Householder reflection maps the constant unit vector to `sign` * `target`. The sign is
        # chosen to avoid cancellation in `normal`.
        sign = -1 if target.sum() > 0 else 1
        normal = target.size**-0.5 - sign * target
        null -= np.outer(null @ normal, 2 * normal / (normal @ normal))
        null *= sign


def encoded_rotation(vectors: Floats) -> str:
    return base64.b64encode(vectors.astype("<f8").tobytes()).decode()


@lru_cache(maxsize=1)  # every task of a study decodes the same text
def decoded_rotation(text: str, n: int | None = None) -> Floats:
    entries = np.frombuffer(base64.b64decode(text), "<f8")
    return entries.reshape(n or math.isqrt(entries.size), -1)


def require_storable(n: int) -> None:
    if n > MAX_ROTATED:
        raise InputError(
            "a noise law needs the data's eigenvectors, as a learner does unless basis is modes. "
            f"They are stored for up to {MAX_ROTATED} features, but there are {n}"
        )
