"""A case mode by mode, and what each time makes of its modes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcflow.sources.stream import Streams
from theory.errors import Floats
from theory.results.case import Case
from theory.setup.spectra.gaussian import draw_singular_values


class ScaledFilters(NamedTuple):
    """Over (time, mode), in units that make the noise and the spike matrices of order 1.

    d and c carry the factors 1/√N and 1/√M, so that they multiply standard normals.
    """

    d: Floats
    f: Floats
    c: Floats
    units: Floats
    learned: Floats


class Moment(NamedTuple):
    """At one time, A = noise · B + θ · spike · v wᵀ. B has the filters d and c, and |w| = 1."""

    d: Floats
    c: Floats
    w: Floats
    noise: float
    learned: float
    length: float

    @property
    def spike(self) -> float:
        return self.learned * self.length


class Moments(NamedTuple):
    """A `Moment` for each of some times, along the first axis."""

    d: Floats
    c: Floats
    w: Floats
    noise: Floats
    spike: Floats


@dataclass(frozen=True)
class Modes:
    case: Case
    singular_values: Floats
    teacher: Floats
    samples: int

    @staticmethod
    def of(case: Case) -> "Modes":
        """With the means of whatever is drawn."""
        values, sizes, masses, samples = case.model.layout(case.n)
        teacher = np.repeat(np.sqrt(masses / sizes), sizes)
        return Modes(case, np.repeat(values, sizes), teacher, samples)

    def drawn(self, stream: Streams) -> "Modes":
        """From one stream, which has given its matrices."""
        model, n = self.case.model, self.case.n
        if not model.random_teacher:
            return self
        direction = stream.normals(n)[0]
        drawn = replace(self, teacher=direction / np.sqrt(np.sum(direction**2)))
        if model.spectrum.drawn:
            values = draw_singular_values(lambda k: stream.chisquares(k)[0], n, self.samples)
            return replace(drawn, singular_values=values)
        return drawn

    def scaled_filters(self, times: Floats) -> ScaledFilters:
        d, f, c = self.case.model.filters(self.singular_values, times)
        d, c = d / np.sqrt(self.case.n), c / np.sqrt(self.samples)
        f = np.where(self.teacher != 0, f, 0)
        units, learned = np.hypot(d, c).max(axis=1) * np.sqrt(self.case.n), np.abs(f).max(axis=1)
        return ScaledFilters(_over(d, units), _over(f, learned), _over(c, units), units, learned)

    def moments(self, times: Floats) -> Moments:
        d, f, c, units, learned = self.scaled_filters(times)
        w = f * self.teacher
        lengths = np.sqrt((w * w).sum(axis=1))
        return Moments(
            d, c, w / np.where(lengths > 0, lengths, 1)[:, None], units, learned * lengths
        )

    def at(self, time: float) -> Moment:
        d, f, c, unit, learned = (part[0] for part in self.scaled_filters(np.array([time])))
        w, length = direction(f * self.teacher)
        return Moment(d, c, w, unit, learned, length)


def _over(values: Floats, units: Floats) -> Floats:
    scaled = values / np.where(units > 0, units, 1)[:, None]
    # Far below rounding, and their products would be subnormal, which is slow.
    return np.where(np.abs(scaled) > 1e-30, scaled, 0)


def direction(x: Floats) -> tuple[Floats, float]:
    length = float(np.sqrt(np.add.reduce(x * x)))
    return x / (length or 1), length
