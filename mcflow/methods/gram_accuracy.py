"""How far singular values can be trusted when they are the roots of eigenvalues of AAᵀ."""

from typing import NamedTuple

import numpy as np

from theory.errors import Floats

ACCURACY = 1e-6  # of each value


class GramError(NamedTuple):
    """The error of σ², as shares of the squares of the noise's size and of the norm."""

    of_noise: float
    of_norm: float

    def relative(self, values: Floats, noise: Floats | float, spike: Floats | float) -> Floats:
        """A bound for each of `values`, over (..., index) with the largest first. NaN gives 0.

        `noise` and `spike`, over (...), are the sizes of the two parts of A.
        """
        norm = np.maximum(values[..., 0], np.maximum(noise, spike))
        floor = np.hypot(self.of_noise**0.5 * noise, self.of_norm**0.5 * norm)
        # With no noise there is one value, and zeros, which are all exact.
        floor = np.where(np.greater(noise, 0), floor, 0)
        with np.errstate(all="ignore"):
            return np.nan_to_num((floor[..., None] / values) ** 2 / 2, posinf=1.0).clip(max=1)

    def doubtful(self, values: Floats, noise: Floats | float, spike: Floats | float) -> np.ndarray:
        """Over (...): whether any value may be off by more than `ACCURACY` of itself."""
        return np.asarray((self.relative(values, noise, spike) > ACCURACY).any(axis=-1))
