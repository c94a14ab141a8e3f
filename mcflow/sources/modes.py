"""A case mode by mode, and what each time makes of its modes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcflow.sources.stream import Streams
from theory.errors import ConvergenceError, Floats
from theory.results.case import Case


class ScaledFilters(NamedTuple):
    """Over (time, mode), in units that make the noise and the spike matrices of order 1.

    d and c carry the factors 1/√N and 1/√M, so that they multiply standard normals.
    """

    d: Floats
    f: Floats
    c: Floats
    units: Floats
    learned: Floats


class Moments(NamedTuple):
    """Over time: A = noise · B + θ · spike · v wᵀ. B has the filters d and c, and |w| = 1."""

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
    several: Floats | None = None  # the directions of a teacher of higher rank, which replace it

    @property
    def directions(self) -> Floats:
        """Over (direction, mode)."""
        return self.teacher[None] if self.several is None else self.several

    @property
    def teacher_columns(self) -> Floats:
        """As users get it: v, or with several directions a column for each."""
        return self.teacher if self.several is None else self.several.T

    def spike(self, theta: float, f: Floats) -> Floats:
        if self.several is None:
            return np.outer(theta * self.case.model.strengths[0] * self.teacher, f * self.teacher)
        return (theta * self.several.T * self.case.model.strengths) @ (f * self.several)

    @staticmethod
    def of(case: Case) -> "Modes":
        """With the means of whatever is drawn."""
        values, sizes, masses, samples = case.model.layout(case.n)
        teacher = np.repeat(np.sqrt(masses / sizes), sizes)
        return Modes(case, np.repeat(values, sizes), teacher, samples)

    def drawn(self, stream: Streams) -> "Modes":
        """From one stream, which has given its matrices."""
        if not self.case.model.random_teacher:
            return self
        values, teachers = self.drawn_rows(stream)
        return replace(self, singular_values=values[0], teacher=teachers[0])

    def drawn_rows(self, streams: Streams) -> tuple[Floats, Floats]:
        """Singular values and teachers: a row for each stream, or one if they are not drawn."""
        model, n = self.case.model, self.case.n
        values, teachers = self.singular_values[None], self.teacher[None]
        if model.random_teacher:
            teachers = streams.normals(n)
            teachers /= np.sqrt(np.sum(teachers**2, axis=1, keepdims=True))
        if model.spectrum.drawn:
            values = _gaussian_singular_values(streams, n, self.samples)
        return values, teachers

    def scaled_filters(self, times: Floats) -> ScaledFilters:
        """Rows of singular values give a further first axis."""
        d, f, c = self.case.model.filters(self.singular_values[..., None, :], times)
        d, c = d / np.sqrt(self.case.n), c / np.sqrt(self.samples)
        f = np.where(self.teacher != 0, f * self.case.model.strengths[0], 0)
        units, learned = np.hypot(d, c).max(axis=-1) * np.sqrt(self.case.n), np.abs(f).max(axis=-1)
        return ScaledFilters(_over(d, units), _over(f, learned), _over(c, units), units, learned)

    def moments(self, times: Floats) -> Moments:
        d, f, c, units, learned = self.scaled_filters(times)
        w = f * self.teacher
        lengths = np.sqrt((w * w).sum(axis=1))
        return Moments(
            d, c, w / np.where(lengths > 0, lengths, 1)[:, None], units, learned * lengths
        )


def _gaussian_singular_values(streams: Streams, n: int, samples: int) -> Floats:
    """Largest first, from the bidiagonal form of X, whose entries are χ variables. O(N²)."""
    from mcflow.kernels.bidiagonal import paired_values

    rank, down = min(n, samples), np.arange(min(n, samples))
    freedoms = np.column_stack([max(n, samples) - down, rank - 1 - down]).ravel()[:-1]
    entries = np.sqrt(streams.chisquares(freedoms.astype(float)) / samples)
    pairs, values = np.zeros((len(entries), 2 * rank)), np.zeros((len(entries), n))
    if not paired_values(entries, pairs, np.empty(2, np.intp)):
        raise ConvergenceError("the singular values of drawn inputs did not converge")
    values[:, :rank] = pairs[:, : rank - 1 : -1]
    return values


def _over(values: Floats, units: Floats) -> Floats:
    scaled = values / np.where(units > 0, units, 1)[..., None]
    # Far below rounding, and their products would be subnormal, which is slow.
    return np.where(np.abs(scaled) > 1e-30, scaled, 0)
