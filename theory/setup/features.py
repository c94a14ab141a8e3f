"""From the eigenbasis of XXᵀ, in which a simulation works, back to the features' basis."""

import numpy as np
from numpy.typing import ArrayLike

from theory.errors import Floats, InputError, checked_array
from theory.setup.definition import Definition, TeacherMasses
from theory.setup.spectra.measured import Measured

# A null mass is found as 1 minus the others, so its square root is good to about 1e-8.
_SAME_TEACHER = 1e-6


def to_features(model: Definition, weights: ArrayLike, teacher: ArrayLike) -> tuple[Floats, Floats]:
    spectrum = model.spectrum
    if not isinstance(spectrum, Measured):
        raise InputError("only a spectrum from data, a covariance or a list has features")
    if spectrum.basis is None:
        raise InputError("a stored spectrum has no basis; build the model from its data again")
    n, a, v = len(spectrum.values), checked_array("a", weights), checked_array("v", teacher)
    if (a.shape, v.shape) != ((n, n), (n,)):
        raise InputError(f"a and v have shapes {a.shape} and {v.shape}, but there are {n} features")
    vectors = _eigenvectors(spectrum)
    if isinstance(model.teacher, TeacherMasses) and model.teacher.direction is not None:
        direction = model.teacher.direction.copy()
        _turn_to(direction, vectors, spectrum.rank)
        _require_same(vectors @ v, direction)
    else:
        if not model.random_teacher:
            _, sizes, masses, _ = model.layout(n)
            _require_same(v, np.repeat(np.sqrt(masses / sizes), sizes))
        direction = vectors @ v
    return vectors @ a @ vectors.T, direction


def _require_same(found: Floats, expected: Floats) -> None:
    if np.abs(found - expected).max() > _SAME_TEACHER:
        raise InputError(
            "v is not this model's teacher; build the model from the same data and teacher "
            "as the simulation"
        )


def _eigenvectors(spectrum: Measured) -> Floats:
    """In columns, in the order of the modes."""
    n, live = len(spectrum.values), spectrum.basis
    if live.ndim == 1:
        return np.eye(n)[:, np.append(live, np.setdiff1d(np.arange(n), live))]
    vectors = np.linalg.qr(live.T, mode="complete").Q if spectrum.rank < n else np.empty((n, n))
    vectors[:, : spectrum.rank] = live.T
    return vectors


def _turn_to(direction: Floats, vectors: Floats, rank: int) -> None:
    """Makes the teacher's entries what a simulation takes them to be, in place.

    They are positive, and equal on the null modes, of which any basis is as good as another.
    """
    entries = direction @ vectors
    vectors[:, :rank] *= np.where(entries[:rank] < 0, -1, 1)
    if length := np.linalg.norm(entries[rank:]):
        null, target = vectors[:, rank:], entries[rank:] / length
        # A reflection takes equal entries to ± the target. The sign avoids a cancellation.
        sign = -1 if target.sum() > 0 else 1
        normal = target.size**-0.5 - sign * target
        null -= np.outer(null @ normal, 2 * normal / (normal @ normal))
        null *= sign
