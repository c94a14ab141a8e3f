"""Detectors, also called rules, which tell whether a run has an outlier at each stored time.

Each compares a stored variable with two cutoffs, called bars. Noise alone exceeds the single-time
bar at a given time with a chance of at most 1 − level. It exceeds the stricter whole-run bar
anywhere in a run with at most that chance.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from theory.errors import Floats, InputError, checked_number
from theory.finite.edge_law import EdgeLaw
from theory.finite.spacing import ratio_quantile
from theory.model import realized_prediction
from theory.results.selection import CaseResults
from theory.results.tally import TOP_RATIO, why_no_spacings
from theory.results.variables import EIGENVALUES, OVERLAPS

LEAST_CHANCE = 1e-7  # the least tail probability that the edge and spacing laws can resolve
_WITHIN_THE_EDGE = 5 / 6  # the chance that a bulk's top eigenvalue is below the N = ∞ edge


class Sightings(NamedTuple):
    """What a detector found, over (realization, theta, time)."""

    excess: Floats  # the variable minus the single-time bar; positive means an outlier is seen
    sure: NDArray[np.bool_]  # whether the variable exceeds the whole-run bar
    gone: NDArray[np.bool_]  # whether the variable exceeds neither a bar nor `Detector.threshold`

    def at(self, times: NDArray[np.intp]) -> "Sightings":
        """Returns the sightings at these time indices."""
        return Sightings(self.excess[..., times], self.sure[..., times], self.gone[..., times])


class Detector(ABC):
    """Reports an outlier where a stored variable exceeds a bar."""

    name: str
    remark: str  # a note printed with the results
    reads: str  # the variable that is compared with the bars
    # Whether an outlier may dip below the bar and return without ending its time window. This is
    # always True for a rule that uses no theory, so that the windows do not depend on the learner.
    dips = True

    def __init__(self, case: CaseResults, level: float) -> None:
        # The bar for a whole run uses Bonferroni's correction, which holds for correlated times.
        count = case.times.size
        level = checked_number("level", level, 0.5, 1 - LEAST_CHANCE * count)
        self._of_time, self._of_run = self.bar(case, level), self.bar(case, 1 - (1 - level) / count)
        self._floor = np.minimum(self.threshold(case), self._of_time)

    @staticmethod
    @abstractmethod
    def obstacle(case: CaseResults) -> str:
        """Returns why this rule cannot be used, worded to follow "the rule", or "" if it can."""

    @abstractmethod
    def bar(self, case: CaseResults, level: float) -> Floats | float:
        """Returns a value that noise alone stays below at one time, with the chance `level`."""

    @abstractmethod
    def threshold(self, case: CaseResults) -> Floats | float:
        """Returns the variable's value when an outlier just leaves the bulk."""

    def sightings(self, stored: Mapping[str, Floats]) -> Sightings:
        values = stored[self.reads]
        return Sightings(values - self._of_time, values > self._of_run, values <= self._floor)


class ByEdge(Detector):
    """Reports an outlier where the top eigenvalue is significantly above the predicted edge."""

    name, reads = "edge", EIGENVALUES.name
    remark = "By the edge rule, an outlier counts beyond the Tracy-Widom quantile of the top value."

    def __init__(self, case: CaseResults, level: float) -> None:
        self.dips = bool(case.model.temperature)
        super().__init__(case, level)

    @staticmethod
    def obstacle(case: CaseResults) -> str:
        if case.matrices.model is None:
            return "needs the weights' model"
        if not case.has_exact_theory:
            return "needs a theory of the edge, and this learner has none"
        return _heavy_tails(case)

    def bar(self, case: CaseResults, level: float) -> Floats:
        return edge_bar(case, level)

    def threshold(self, case: CaseResults) -> Floats:
        return case.realized.edge(case.times)


class BySpacing(Detector):
    """Reports an outlier where the ratio (λ₁ − λ₂)/(λ₂ − λ₈) is too large for a bulk's edge."""

    name, reads = "spacing", TOP_RATIO
    remark = "By the spacing rule, an outlier counts where its gap is too wide for a bulk's edge."

    @staticmethod
    def obstacle(case: CaseResults) -> str:
        return why_no_spacings(case) or _heavy_tails(case)

    def bar(self, case: CaseResults, level: float) -> float:
        return ratio_quantile(level)

    def threshold(self, case: CaseResults) -> float:
        return ratio_quantile(_WITHIN_THE_EDGE)

    def sightings(self, stored: Mapping[str, Floats]) -> Sightings:
        if np.isnan(stored[self.reads]).any():
            raise InputError(
                "some joined runs kept too few values for the spacing rule; give another rule"
            )
        return super().sightings(stored)


def _heavy_tails(case: CaseResults) -> str:
    if case.matrices.model and case.setup.has_heavy_tails:
        return "cannot tell the teacher from the outliers that noise with heavy tails makes"
    return ""


class ByOverlap(Detector):
    """Reports an outlier where the overlap with the teacher is too large to be due to chance.

    The overlap must also exceed N^(−1/3), its size at the BBP threshold. For singular vectors, the
    side with more entries is used, since a vector with few entries has a large overlap by chance.
    """

    name = "overlap"
    remark = (
        "By the overlap rule, an outlier counts where its overlap is beyond chance and over "
        "N^(-1/3)."
    )

    def __init__(self, case: CaseResults, level: float) -> None:
        side = max(case.sides, key=lambda each: each.vector_length)
        self.reads, self._length = side.observed.prefix + OVERLAPS.name, side.vector_length
        means = np.empty(0)
        if case.has_theory:  # the mean chance overlap can exceed 1/N, so predict it at θ = 0
            means = realized_prediction(side.model, 0, case.times, case.n).overlap
        self._dimensions = 1 / np.nanmax([*means, 1 / self._length])
        super().__init__(case, level)

    @staticmethod
    def obstacle(case: CaseResults) -> str:
        return "" if case.sides else "needs a teacher"

    def bar(self, case: CaseResults, level: float) -> float:
        if self._dimensions <= 1:
            return np.inf
        by_chance = betaincinv(0.5, (self._dimensions - 1) / 2, level)
        return float(max(by_chance, self.threshold(case)))

    def threshold(self, case: CaseResults) -> float:
        return float(self._length ** (-1 / 3))


DETECTORS: dict[str, type[Detector]] = {kind.name: kind for kind in (ByEdge, BySpacing, ByOverlap)}


def detector_of(cases: Sequence[CaseResults], rule: str | None) -> type[Detector]:
    """Returns the detector named `rule`, or for None the first one that suits all the cases."""
    if rule not in (None, *DETECTORS):
        raise InputError(f"rule is {rule!r}, but must be one of {', '.join(DETECTORS)}")
    reasons = []
    for kind in [DETECTORS[rule]] if rule else DETECTORS.values():
        if not (reason := next(filter(None, map(kind.obstacle, cases)), "")):
            return kind
        reasons.append(f"the {kind.name} rule {reason}")
    raise InputError(", and ".join(reasons))


def edge_bar(case: CaseResults, level: float) -> Floats:
    """Returns the Tracy–Widom quantile of a top eigenvalue with no outlier, at each time."""
    model, times = case.realized, case.times
    width = np.nan_to_num(np.cbrt(model.edge_scales(times).kappa * case.n) ** -2)
    return model.edge(times) + bulk_quantile(level) * width


@cache
def bulk_quantile(level: float) -> float:
    """Returns Tracy–Widom's quantile at this level."""
    return float(EdgeLaw().quantile(min(level, 1 - LEAST_CHANCE)))
