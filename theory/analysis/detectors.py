"""The ways to tell whether a run has an outlier at each stored time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from theory.errors import Floats, checked_number
from theory.finite.edge_law import EdgeLaw
from theory.model import Model, realized_prediction
from theory.results.selection import CaseResults
from theory.results.variables import EIGENVALUES, OVERLAPS

LEAST_CHANCE = 1e-7  # as far as the edge law is resolved


class Sightings(NamedTuple):
    """Each is over (realization, theta, time)."""

    excess: Floats  # over the bar for one time, so an outlier is seen where it is positive
    sure: NDArray[np.bool_]  # above the bar for a whole run
    gone: NDArray[np.bool_]  # no higher than at a threshold, which is more than a near miss

    def at(self, times: NDArray[np.intp]) -> "Sightings":
        """Returns those at these places among the times."""
        return Sightings(self.excess[..., times], self.sure[..., times], self.gone[..., times])


class Detector(ABC):
    """With no teacher, one time has an excess, and a whole run a sure time, by chance 1 − level."""

    reads: str  # the stored variable that it sets against its bars
    remark: str = ""  # what a table says about it

    def __init__(self, case: CaseResults, level: float) -> None:
        # The times share the chance evenly, which is safe however they are correlated.
        count = case.times.size
        level = checked_number("level", level, 0.5, 1 - LEAST_CHANCE * count)
        self._of_time, self._of_run = self.bar(case, level), self.bar(case, 1 - (1 - level) / count)
        self._floor = np.minimum(self.threshold(case), self._of_time)

    @abstractmethod
    def bar(self, case: CaseResults, level: float) -> Floats | float:
        """Returns what that variable stays below at one time by this chance, with no teacher."""

    @abstractmethod
    def threshold(self, case: CaseResults) -> Floats | float:
        """Returns that variable's size where an outlier leaves the bulk."""

    def sightings(self, stored: Mapping[str, Floats]) -> Sightings:
        values = stored[self.reads]
        return Sightings(values - self._of_time, values > self._of_run, values <= self._floor)


class ByEdge(Detector):
    """Sees a top eigenvalue beyond the theory's edge."""

    reads = EIGENVALUES.name

    def bar(self, case: CaseResults, level: float) -> Floats:
        return edge_bar(case, level)

    def threshold(self, case: CaseResults) -> Floats:
        return case.realized.edge(case.times)


class ByOverlap(Detector):
    """Sees an overlap beyond both chance and its size at a threshold.

    Of two singular vectors it reads the longer, since a short one meets the teacher by chance.
    """

    remark = (
        "With no theory for the edge, an outlier counts where its overlap is beyond chance and "
        "over N^(-1/3)."
    )

    def __init__(self, case: CaseResults, level: float) -> None:
        sides = zip(case.setup.shape(case.n), case.sides, strict=False)
        self._length, side = max(sides, key=lambda each: each[0])
        self.reads = side.setup.observed.prefix + OVERLAPS.name
        # Noise favours some modes, and a teacher that lies in them is met more often.
        means = realized_prediction(side.model, 0, case.times, case.n).overlap
        self._dimensions = 1 / np.nanmax([*means, 1 / self._length])
        super().__init__(case, level)

    def bar(self, case: CaseResults, level: float) -> float:
        if self._dimensions <= 1:
            return np.inf
        by_chance = betaincinv(0.5, (self._dimensions - 1) / 2, level)
        return float(max(by_chance, self.threshold(case)))

    def threshold(self, case: CaseResults) -> float:
        return float(self._length ** (-1 / 3))


def detector_of(model: Model) -> type[Detector]:
    """Returns the kind of detector for this model's learner and noise."""
    return ByEdge if model.setup.has_closed_form and not model.setup.has_heavy_tails else ByOverlap


def edge_bar(case: CaseResults, level: float) -> Floats:
    """Returns the Tracy–Widom quantile of a top eigenvalue with no outlier, at each time."""
    model, times = case.realized, case.times
    width = np.nan_to_num(np.cbrt(model.edge_scales(times).kappa * case.n) ** -2)
    return model.edge(times) + bulk_quantile(level) * width


@cache
def bulk_quantile(level: float) -> float:
    """Returns Tracy–Widom's quantile at this level."""
    return float(EdgeLaw().quantile(min(level, 1 - LEAST_CHANCE)))
