"""How θ enters the matrix whose eigenpairs are sought, with B the noise part of A and |w| = 1.

symmetric    (B + Bᵀ) + θ (v wᵀ + w vᵀ)
singular     B Bᵀ + θ (v yᵀ + y vᵀ) + θ² v vᵀ,  where y = B w
"""

from typing import NamedTuple

import numpy as np

from theory.errors import Floats


class Terms(NamedTuple):
    """The weights of the three terms, none above 1, in the unit `size`."""

    noise: Floats
    cross: Floats
    square: Floats
    size: Floats
    singular: bool

    @staticmethod
    def of(unit: Floats | float, strength: Floats, singular: bool) -> "Terms":
        size = np.maximum(unit, strength)
        a, b = (part / np.where(size > 0, size, 1) for part in (unit, strength))
        a, b = (np.where(part > 1e-30, part, 0) for part in (a, b))
        return (
            Terms(a * a, a * b, b * b, size, True) if singular else Terms(a, b, 0 * b, size, False)
        )

    def scales(self, problem: int, eigenvalues: Floats) -> Floats:
        """What the residual of each eigenvalue is measured against."""
        sizes = np.abs(eigenvalues)
        scales = np.maximum(sizes, self.noise[problem])
        # A few loud modes can set the noise's size, and the eigenvalues after theirs must not pass
        # unconverged. Singular values that small are found again in `small_values`.
        return scales if self.singular else np.minimum(scales, 100 * sizes)

    def observed(self, eigenvalues: Floats) -> Floats:
        """From eigenvalues over (problem, index), in the unit."""
        values = np.sqrt(np.maximum(eigenvalues, 0)) if self.singular else eigenvalues
        return values * self.size[:, None] + 0.0  # the sign of a zero would depend on other lanes


def direction(x: Floats) -> tuple[Floats, float]:
    length = float(np.sqrt(np.add.reduce(x * x)))
    return x / (length or 1), length
