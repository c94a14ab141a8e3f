"""How far singular values can be trusted when they are the roots of eigenvalues of AAᵀ."""

import numpy as np

from theory.errors import Floats

ACCURACY = 1e-6  # of each value
# The error of σ², as shares of the squares of the noise's size and of the norm. The dense one is
# rounding, measured at up to 8e-16. Those of Lanczos are twice its limit on the residual.
_ERRORS = {"dense": (0.0, 2e-15), "lanczos": (2e-8, 2e-14)}


def relative_errors(
    values: Floats, method: str, noise: Floats | None = None, spike: Floats | float = 0.0
) -> Floats:
    """A bound for each of `values`, over (..., index) with the largest first. NaN gives 0.

    `noise` and `spike`, over (...), are the sizes of the two parts of A. Where they are not known,
    the noise is taken to be as large as the first value.
    """
    noise = values[..., 0] if noise is None else noise
    norm = np.maximum(values[..., 0], np.maximum(noise, spike))
    of_noise, of_norm = _ERRORS[method]
    # With no noise there is one value, and zeros, which are all exact.
    floor = np.where(noise > 0, np.hypot(of_noise**0.5 * noise, of_norm**0.5 * norm), 0)
    with np.errstate(all="ignore"):
        return np.nan_to_num((floor[..., None] / values) ** 2 / 2, posinf=1.0).clip(max=1)


def doubtful_spectra(
    values: Floats, method: str, noise: Floats | None = None, spike: Floats | float = 0.0
) -> np.ndarray:
    """Over (...): whether any value may be off by more than `ACCURACY` of itself."""
    return np.asarray((relative_errors(values, method, noise, spike) > ACCURACY).any(axis=-1))
