"""The random stream of a realization. Any change to its numbers needs a new `STREAM_VERSION`."""

import hashlib
import struct
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from mcflow.case import Case
from theory import Model
from theory.errors import Floats
from theory.gaussian import draw_singular_values

STREAM_VERSION = 1


def generator(case: Case, realization: int, *time: float) -> np.random.Generator:
    """`time` is for the implicit method, whose times are independent."""
    # Keys of differing lengths can collide, so every value takes exactly two words.
    values = (case.parameters.get(name, -1.0) for name in ("gamma", "alpha", "lambda_minus"))
    packed = struct.pack(f"<Q3dQ{len(time)}d", case.n, *values, realization, *time)
    key = struct.unpack(f"<{len(packed) // 4}I", packed)
    return np.random.Generator(
        np.random.PCG64DXSM(np.random.SeedSequence(case.seed, spawn_key=key))
    )


class ScaledFilters(NamedTuple):
    """Over (time, mode), in units that make the noise and the spike matrices of order 1.

    d and c carry the factors 1/√N and 1/√M, so that they multiply standard normals.
    """

    d: Floats
    f: Floats
    c: Floats
    units: Floats
    learned: Floats


def _over(values: Floats, units: Floats) -> Floats:
    scaled = values / np.where(units > 0, units, 1)[:, None]
    # Far below rounding, and their products would be subnormal, which is slow.
    return np.where(np.abs(scaled) > 1e-30, scaled, 0)


@dataclass(frozen=True)
class Ensemble:
    """A case, mode by mode."""

    case: Case
    singular_values: Floats
    teacher: Floats  # unless it is drawn
    samples: int

    @staticmethod
    def of(case: Case) -> "Ensemble":
        values, sizes, masses, samples = case.model.layout(case.n)
        teacher = np.repeat(np.sqrt(masses / sizes), sizes)
        return Ensemble(case, np.repeat(values, sizes), teacher, samples)

    @property
    def normal_count(self) -> int:
        return 3 * self.case.n * (self.case.n + 1) // 2

    def draw(self, realization: int, normals: Floats) -> "Ensemble":
        """Fill `normals` with standard normals, and return this with its teacher and values drawn.

        For each j in turn they are three runs of N − j numbers: W[j:, j], Γ[j:, j] and Γ[j, j:],
        whose first is unused. So the three numbers behind an entry of S are read in step.
        """
        stream, model, n = generator(self.case, realization), self.case.model, self.case.n
        stream.standard_normal(out=normals)
        if not model.random_teacher:
            return self
        direction = stream.standard_normal(n)
        drawn = replace(self, teacher=direction / np.sqrt(np.sum(direction**2)))
        if model.spectrum.drawn:
            return replace(drawn, singular_values=draw_singular_values(stream, n, self.samples))
        return drawn

    def scaled_filters(self, times: Floats) -> "ScaledFilters":
        d, f, c = self.case.model.filters(self.singular_values, times)
        d, c = d / np.sqrt(self.case.n), c / np.sqrt(self.samples)
        f = np.where(self.teacher != 0, f, 0)
        units, learned = np.hypot(d, c).max(axis=1) * np.sqrt(self.case.n), np.abs(f).max(axis=1)
        return ScaledFilters(_over(d, units), _over(f, learned), _over(c, units), units, learned)

    def weights(self, realization: int, theta: float, time: float) -> tuple[Floats, Floats]:
        """A_t and v."""
        n = self.case.n
        normals = np.empty(self.normal_count)
        drawn, model = self.draw(realization, normals), self.case.model
        v, (d, f, c) = (
            drawn.teacher,
            model.filters(drawn.singular_values, model.optimizer.checked_times(time)),
        )
        d, c = d / np.sqrt(n), c / np.sqrt(self.samples)
        weights = np.outer(theta * v, f * v)
        for j in range(n):
            runs, normals = np.split(normals, [3 * (n - j)])
            w, below, beside = runs.reshape(3, -1)
            w[0] *= np.sqrt(2)
            weights[j:, j] += w * d[j] + below * c[j]
            weights[j, j + 1 :] += (w * d[j:] + beside * c[j:])[1:]
        return weights, v


@cache
def probes() -> dict[str, str]:
    """NumPy does not promise stable streams, so a fixed draw from each law is checksummed."""
    case = Case({"n": 3, "gamma": 1.0}, Model(), 1, 1, 1, np.zeros(1), (0.0,))
    # The algorithms change at a shape of 1, and Dirichlet's for the least, ½, is that for all.
    freedoms = np.tile([1, 2, 3, 50, 1e12], 1000)
    draws = {
        "probe": generator(case, 0).standard_normal(20_000),
        "chisquare": generator(case, 0).chisquare(freedoms),
        "dirichlet": generator(case, 0).dirichlet(freedoms[:4] / 2, 1000),
    }
    # Rounded, since some draws go through the platform's logarithm.
    return {name: checksum(values) for name, values in draws.items()}


def checksum(values: Floats) -> str:
    return hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:16]
