"""Allowances: what non-Gaussian noise adds to the tolerance between simulation and theory.

The noise's kurtosis moves means at order 1/N. With a power-law tail, a rare entry of the noise
matrix Z can also make an outlier of its own. Without a fourth moment such outliers are common, and
the allowances for the spectrum are NaN. A `difference` is a simulated mean minus the theory's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr

from theory.errors import Floats
from theory.finite.prediction import Prediction
from theory.results.selection import CaseResults

# The chance that large entries of Z move a mean by more than its allowance, at any θ or time.
_RARE = 0.002
# A safety factor on the strength of the spike that a large entry makes. A smaller entry suffices
# for an outlier if the noise variance differs between columns than if the bulk is a semicircle.
_UNEVEN = 1.25


@dataclass(frozen=True)
class Tails:
    case: CaseResults

    def of_mean(
        self, name: str, prediction: Prediction, edge: Floats, difference: Floats
    ) -> Floats:
        """Returns the allowance for the mean top eigenvalue or overlap (`name` "top" or "overlap").

        Large entries add to it only where the simulated top is too high, or the overlap too low.
        """
        if not (kurtosis := self._kurtosis):
            return np.zeros(())
        size = min(self.case.spectrum_size, self._samples)
        if name == "top":
            smooth = kurtosis * edge / (2 * size)
        else:
            smooth = kurtosis * prediction.overlap_spread / size ** (2 / 3)
        rare = self._of_large_entries(name, prediction, edge)
        side = difference > 0 if name == "top" else difference < 0
        return np.where(self._gain > 0, smooth + np.where(side, rare, 0), 0)

    def of_bulk(self) -> Floats:
        return np.array(self._kurtosis / (4 * self.case.spectrum_size))

    def of_loss(self, mean: Floats, difference: Floats) -> Floats:
        """Returns the allowance for a loss: `mean` × the largest entry's share of Σ Zᵢⱼ².

        It is 0 unless the simulated loss is too high. Unlike `of_mean`, it has no term for
        kurtosis, since the loss's spread over realizations already grows with that.
        """
        share = self._largest**2 / self._entries
        return np.where((difference > 0) & np.isfinite(mean), mean, 0) * share

    def _of_large_entries(self, name: str, prediction: Prediction, edge: Floats) -> Floats:
        """Returns the allowance for rare large entries of Z.

        An entry z acts as a spike of strength z × `_gain`, whose outlier can be the top eigenvalue.
        """
        nu, count = self.case.model.law.tail_index, self.case.count
        if np.isinf(nu):
            return np.zeros(())
        from scipy.stats import poisson  # slow to import, and only Student's law needs it

        with np.errstate(divide="ignore", invalid="ignore"):
            top = np.maximum(prediction.top - 2 * prediction.top_spread, edge)
            needed = (top + np.sqrt(top**2 - edge**2)) / 2
            mean = 2 * self._entries * stdtr(nu, -needed / self._gain * np.sqrt(nu / (nu - 2)))
        share = np.minimum(poisson.isf(_RARE, mean) / count, 1)
        if name == "overlap":
            return share * prediction.overlap
        # The k-th strongest direction is compared with the k-th eigenvalue. An extra outlier pushes
        # the others down one place, so a direction may meet the eigenvalue of a stronger one.
        highest = prediction.top.max(axis=0)
        usual = mean / count * needed / (nu - 1) + share * (highest - prediction.top)
        return usual + np.maximum(self._largest * self._gain - needed, 0) / count

    @property
    def _kurtosis(self) -> float:
        law = self.case.model.law
        return abs(law.excess_kurtosis) if law.has_fourth_moment else np.nan

    @property
    def _samples(self) -> int:
        return self.case.setup.samples(self.case.n)

    @property
    def _entries(self) -> float:
        """The number of entries of Z in all realizations together."""
        return float(self.case.count) * self.case.setup.shape(self.case.n).rows * self._samples

    @property
    def _largest(self) -> float:
        law = self.case.model.law
        if np.isinf(law.tail_index) or not self.case.model.noise:
            return 0
        return law.largest_entry(self._entries, _RARE)

    @cached_property
    def _gain(self) -> Floats:
        """The strength of the spike that an entry of 1 in Z makes, at each time."""
        model = self.case.realized
        c = model.setup.filters(model.setup.modes.singular_values, self.case.times).c
        return _UNEVEN * np.sqrt(c**2 @ model.setup.modes.fractions / self._samples)
