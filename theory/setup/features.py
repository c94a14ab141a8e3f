"""Converts weights from the basis that a simulation uses to that of the user's features.

A simulation works in the eigenbasis of XXᵀ, where X holds the inputs.
"""

import numpy as np
from numpy.typing import ArrayLike

from theory.errors import Floats, InputError, checked_array
from theory.setup.definition import Setup
from theory.setup.spectra.measured import Measured

# Two teachers count as the same if their entries differ by at most this. It is loose because a
# teacher's length in the null space is good only to 1e-8, being the root of a difference from 1.
_SAME_TEACHER = 1e-6


def to_features(model: Setup, weights: ArrayLike, teacher: ArrayLike) -> tuple[Floats, Floats]:
    """Returns the weights and the teacher in the features' basis."""
    spectrum = model.spectrum
    if not isinstance(spectrum, Measured):
        raise InputError("only a fixed spectrum from data, a covariance or a list has features")
    if spectrum.basis is None:
        raise InputError("a stored spectrum has no basis; build the model from its data again")
    n, a, v = len(spectrum.values), checked_array("a", weights), checked_array("v", teacher)
    if (a.shape, v.shape) != (model.shape(n), (n,) if model.rank == 1 else (n, model.rank)):
        raise InputError(f"a and v have shapes {a.shape} and {v.shape}, but there are {n} features")
    vectors = spectrum.eigenvectors(given := model.taught.vector)
    a = model.shape(n).turned(a, vectors.T)
    if given is not None:
        _require_same(vectors @ v, given)
        return a, given.copy()
    if (fixed := model.taught.fixed_directions(model.placement(n))) is not None:
        _require_same(v.reshape(n, -1), fixed.T)
    return a, vectors @ v


def _require_same(found: Floats, expected: Floats) -> None:
    if np.abs(found - expected).max() > _SAME_TEACHER:
        raise InputError(
            "v is not this model's teacher; build the model from the same data and teacher "
            "as the simulation"
        )
