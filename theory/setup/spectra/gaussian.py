"""The spectrum of an X with iid N(0, 1/M) entries, which tends to the Marchenko–Pastur law.

Each realization draws its own X. Integrals over the law are cut into intervals, called panels, each
with a Gauss–Legendre rule.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from theory.errors import Floats
from theory.setup.spectra.law import Atoms, Continuum, SpectrumLaw, panel_rule

# With as many samples as features (γ = 1), the singular values reach 0. They are cut off at
# SMALLEST, which does not affect predictions for training times up to LAST_TIME.
SMALLEST, LAST_TIME = 1e-6, 1e9


@dataclass(frozen=True)
class Gaussian(Continuum):
    """The Marchenko–Pastur law. Integrals use the variable x = log λ², for a singular value λ."""

    gamma: float = 1.0
    drawn, last_time = True, LAST_TIME

    def options(self) -> dict[str, Any]:
        return {"gaussian": True}

    def at_gamma(self, gamma: float) -> SpectrumLaw:
        return replace(self, gamma=gamma)

    def extremes(self) -> tuple[float, float]:
        return max(abs(1 - self.gamma**-0.5), SMALLEST), 1 + self.gamma**-0.5

    @property
    def reaches_zero(self) -> bool:
        return self.extremes()[0] == SMALLEST

    def largest_plausible(self, n: int, samples: int) -> float:
        return largest_plausible(n, samples)

    def _density(self, x: Floats) -> Floats:
        low, high, s = (1 - self.gamma**-0.5) ** 2, (1 + self.gamma**-0.5) ** 2, np.exp(x)
        return np.sqrt(np.maximum((high - s) * (s - low), 0)) * max(self.gamma, 1) / (2 * np.pi)

    def _rule(self, ends: Floats) -> tuple[Floats, Floats]:
        x, weights = panel_rule(ends)
        return x, weights * self._density(x)

    def _atoms(self, x: Floats, weights: Floats) -> Atoms:
        return Atoms(np.exp(x / 2), weights / weights.sum(), np.zeros(x.size, np.intp))

    @cached_property
    def _panel_ends(self) -> Floats:
        # At the bulk's edge, the Dyson equation's integrand peaks at the λ whose weights have the
        # most noise. The peak is sharpest where the density is low, so the panels are narrow at low
        # density and at both ends of the range.
        low, high = 2 * np.log(self.extremes())
        ends = [low]
        while ends[-1] < high:
            width = max(float(self._density(np.array(ends[-1] + 0.1))) ** (1 / 3), 0.03)
            ends.append(ends[-1] + min(width, 0.5, (high - low) / 4))
        inner = low + (np.array(ends) - low) * (high - low) / (ends[-1] - low)
        graded = 3.0 ** -np.arange(1, 13)
        return np.unique(
            [*inner, *(low + (inner[1] - low) * graded), *(high - (high - inner[-2]) * graded)]
        )

    def atoms(self) -> Atoms:
        x, weights = self._rule(self._panel_ends)
        return self._atoms(x.ravel(), weights.ravel())

    def _cell_ends(self, count: int) -> Floats:
        low, high = self._panel_ends[[0, -1]]
        return low + (high - low) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2

    def cells(self) -> tuple[Atoms, Floats]:
        ends = self._cell_ends(200 + int(40 * np.ptp(self._panel_ends)))
        centres = self._atoms((ends[1:] + ends[:-1]) / 2, self._rule(ends)[1].sum(axis=1))
        return centres, np.exp(np.stack([ends[:-1], ends[1:]]) / 2)

    def quantiles(self, levels: Floats) -> Floats:
        """Returns the quantiles of the singular values in the limit N = ∞."""
        ends = self._cell_ends(4000)
        below = np.append(0, self._rule(ends)[1].sum(axis=1).cumsum())
        return np.exp(np.interp(levels, below / below[-1], ends) / 2)


def largest_plausible(trace: float, samples: int, largest: float = 1) -> float:
    """Returns a singular value that a draw exceeds with a chance under 1e-10 (Gordon's bound).

    `trace` is the trace of the population's covariance, and `largest`² is its top eigenvalue.
    """
    return float(largest + (np.sqrt(trace) + 7 * largest) / np.sqrt(samples))
