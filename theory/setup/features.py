"""From the eigenbasis of XXᵀ, in which a simulation works, back to the features' basis."""

import numpy as np
from numpy.typing import ArrayLike

from theory.errors import Floats, InputError, checked_array
from theory.setup.definition import Definition
from theory.setup.spectra.measured import Measured
from theory.setup.teacher import TeacherCoordinates

# A null mass is found as 1 minus the others, so its square root is good to about 1e-8.
_SAME_TEACHER = 1e-6


def to_features(model: Definition, weights: ArrayLike, teacher: ArrayLike) -> tuple[Floats, Floats]:
    spectrum = model.spectrum
    if not isinstance(spectrum, Measured):
        raise InputError("only a spectrum from data, a covariance or a list has features")
    if spectrum.basis is None:
        raise InputError("a stored spectrum has no basis; build the model from its data again")
    n, a, v = len(spectrum.values), checked_array("a", weights), checked_array("v", teacher)
    if (a.shape, v.shape) != ((n, n), (n,) if model.rank == 1 else (n, model.rank)):
        raise InputError(f"a and v have shapes {a.shape} and {v.shape}, but there are {n} features")
    direction = getattr(model.teacher, "direction", None)
    vectors = spectrum.eigenvectors(direction)
    if direction is not None:
        _require_same(vectors @ v, direction)
        return vectors @ a @ vectors.T, direction.copy()
    if isinstance(model.teacher, TeacherCoordinates):
        _require_same(v, np.transpose(model.teacher))
    elif not model.random_teacher:
        _, sizes, masses, _ = model.layout(n)
        _require_same(v, np.repeat(np.sqrt(masses / sizes), sizes))
    return vectors @ a @ vectors.T, vectors @ v


def _require_same(found: Floats, expected: Floats) -> None:
    if np.abs(found - expected).max() > _SAME_TEACHER:
        raise InputError(
            "v is not this model's teacher; build the model from the same data and teacher "
            "as the simulation"
        )
