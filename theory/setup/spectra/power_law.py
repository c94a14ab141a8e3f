"""A continuous spectrum whose density is a power law.

Integrals over the law are cut into intervals, called panels, each with a Gauss–Legendre rule.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from theory.errors import Floats
from theory.setup.spectra.law import Atoms, Continuum, panel_rule


@dataclass(frozen=True)
class PowerLaw(Continuum):
    """The law in which s = λ² has a density proportional to s^(−exponent).

    The singular values λ run from `lambda_minus` to 1. Integrals use the variable x, which is
    log λ rescaled to run from 0 to 1.
    """

    exponent: float
    lambda_minus: float

    def options(self) -> dict[str, Any]:
        return {"power_law": self.exponent, "lambda_minus": self.lambda_minus}

    def extremes(self) -> tuple[float, float]:
        return self.lambda_minus, 1.0

    def atoms(self) -> Atoms:
        x, weights = panel_rule(self._panel_ends())
        return self._atoms(x.ravel(), (weights * self._density(x)).ravel())

    def quantiles(self, levels: Floats) -> Floats:
        growth = self._growth
        return self._value(np.log1p(levels * np.expm1(growth)) / growth if growth else levels)

    def cells(self) -> tuple[Atoms, Floats]:
        ends = np.linspace(0, 1, 64 + int(120 * self._log_range))
        centres = (ends[1:] + ends[:-1]) / 2
        atoms = self._atoms(centres, self._density(centres))
        return atoms, self._value(np.stack([ends[:-1], ends[1:]]))

    @property
    def _log_range(self) -> float:
        return float(-2 * np.log(self.lambda_minus))

    @property
    def _growth(self) -> float:
        return (1 - self.exponent) * self._log_range

    def _value(self, x: Floats) -> Floats:
        return self.lambda_minus ** (1 - x)

    def _density(self, x: ArrayLike) -> Floats:
        at_zero = self._growth / np.expm1(self._growth) if self._growth else 1.0
        return at_zero * np.exp(self._growth * np.asarray(x))

    def _atoms(self, x: Floats, weights: Floats) -> Atoms:
        return Atoms(self._value(x), weights / weights.sum(), np.zeros(x.size, np.intp))

    def _panel_ends(self) -> Floats:
        # At the bulk's edge, the Dyson equation's integrand peaks at the mode whose weights have
        # the most noise. The panels must resolve that peak. Its width is m^(1/3) inside the
        # spectrum and m at an end, where m is the modes' density in log s at the peak.
        span = max(self._log_range, 1.0)
        ends = [0.0]
        while ends[-1] < 1:
            share = float(self._density(ends[-1])) / span
            ends.append(ends[-1] + max(share ** (1 / 3), 0.02) / span)
        inner = np.array(ends[1:-1]) / ends[-1]
        graded = []
        for end, width in ((0.0, ends[1] / ends[-1]), (1.0, ends[-2] / ends[-1] - 1)):
            share = max(float(self._density(end)) / span, 1e-9)
            steps = max(int(np.log(abs(width) * span / share) / np.log(3)) + 2, 1)
            graded.append(end + width / 3.0 ** np.arange(1, steps + 1))
        return np.unique(np.concatenate([[0, 1], inner, *graded]))
