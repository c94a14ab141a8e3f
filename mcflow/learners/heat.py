"""Langevin dynamics, whose weights are the closed form plus thermal noise, called the heat.

Between two times, each column of the heat decays as the initial weights do, and gains a new
Gaussian term. That update is exact, so it needs one draw at each of the study's times and no steps.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from mcflow.batching import lazy
from mcflow.costs import Cost
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws, Source
from mcflow.draws.stream import HEAT, Streams, checksum
from mcflow.learners.base import PathLearner
from mcflow.learners.closed_form import ClosedForm, ClosedFormWeights, Noise
from mcflow.weights.base import Indices, Reals, Weights, in_units
from theory import Model
from theory.errors import Floats
from theory.results.case import Case


def _states(case: Case) -> int:
    """Returns how many matrices of thermal noise to keep. Momentum also needs the previous step."""
    return 1 + bool(case.model.momentum)


class Heated(PathLearner):
    """The learner for Langevin dynamics: the closed form at temperature 0, plus thermal noise.

    That noise, the heat, is stored without its factor √(temperature/N), over (state, column, row).
    State 0 is the current step. With momentum, state 1 is the previous step.
    """

    words, depends_on_the_times = "the closed form, with heat drawn at each time", True

    def __init__(self, case: Case, source: Source) -> None:
        super().__init__(case, source)
        self._cold = ClosedForm(replace(case, model=replace(case.model, temperature=0)), source)
        self._path, self._values = np.array([t for t in case.path if t > 0]), np.empty(0)
        self._realizations = range(0)

    @classmethod
    def bytes_each(cls, case: Case) -> int:
        own_steps = 300 * case.n * len(case.path) // case.times.size * case.model.spectrum.drawn
        return _states(case) * super().bytes_each(case) + own_steps

    @classmethod
    def memory(cls, case: Case, key: DrawKey, times: int) -> int:
        return (times + 4) * cls.bytes_each(case) + 600 * case.n * len(case.path)

    @classmethod
    def cost(cls, case: Case, key: DrawKey) -> Cost:
        draws = sum(t <= case.times.max() for t in case.path) * _states(case)
        return Cost(vector_flops=50 * case.shape.entries * draws, calls=3)

    @classmethod
    def probes(cls) -> dict[str, str]:
        return {"heat": _probe()}

    def _begin(self, draws: Draws) -> None:
        """Starts these realizations at time 0, and prepares the updates between times."""
        model, self._realizations, self._reached = self.case.model, draws.realizations, 0
        self._lanes = Streams(draws.key.seed, draws.realizations, [HEAT]).lanes()
        if not np.array_equal(draws.singular_values, self._values):
            self._values = draws.singular_values
            rates = self._values[:, None] ** 2 + model.weight_decay
            steps = model.setup.optimizer.heat_step(rates, np.diff(self._path, prepend=0)[:, None])
            shape = len(rates), self._path.size, self.case.n, _states(self.case) ** 2
            self._steps = [np.ascontiguousarray(each).reshape(shape) for each in steps]
            sizes = model.setup.optimizer.heat(rates, np.append(0, self._path)[:, None]).max(
                axis=-1
            )
            # This is √N times the largest standard deviation of an entry, at each time.
            self._sizes = np.sqrt(model.temperature) * np.sqrt(sizes)

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        from mcflow.kernels.paths import NORMALS_AT_ONCE, draw_heat

        shape, count = (_states(self.case), *self.case.shape[::-1]), len(draws.realizations)
        if draws.realizations != self._realizations:
            self._begin(draws)
            self._latest = np.zeros((1, *shape))
        heat, ends = np.empty((count * times.size, *shape)), self._path.searchsorted(times, "right")
        path = self._lanes, *self._steps, self._reached, ends
        draw_heat(heat, self._latest, *path, np.empty(2 * (NORMALS_AT_ONCE + shape[2])))
        self._latest = np.ascontiguousarray(heat[times.size - 1 :: times.size])
        self._reached = int(ends[-1])
        own = _Heat(heat, np.sqrt(self.case.model.temperature / self.case.n), self._sizes[:, ends])
        return _HeatedWeights(own, self._cold, draws, times, theta)


class _Heat(NamedTuple):
    matrices: Floats  # over (realization × time, state, column, row)
    unit: Floats  # the factor √(temperature/N) that multiplies `matrices`
    sizes: Floats  # √N times an entry's largest standard deviation, over (realization, time)


class _HeatedWeights(ClosedFormWeights):
    """The weights at temperature 0, plus thermal noise that is added when a matrix is formed."""

    def __init__(
        self, heat: _Heat, cold: ClosedForm, draws: Draws, times: Floats, theta: Floats
    ) -> None:
        super().__init__(cold, draws, times, theta)
        self.heat = heat

    @lazy
    def _noise(self) -> Noise:
        cold = self.learner.noise_at(self.draws, self._times)
        size = np.hypot(cold.size, self.heat.sizes)
        d, c = (in_units(each * cold.size[..., None], size[..., None]) for each in (cold.d, cold.c))
        return Noise(size, d, c, cold.f)

    def _factors(self, which: Indices) -> Floats:
        """Returns the factor that scales each heat matrix when it is added to the noise matrix B.

        The factor is 0 where the heat is negligible.
        """
        size, shares = self.noise[which], self._of_each(in_units(self.heat.sizes, self._noise.size))
        return np.where(shares[which] > 0, self.heat.unit / np.where(size > 0, size, 1), 0)

    def _fill_columns(self, which: Indices, out: Floats) -> None:
        from mcflow.kernels.paths import add_heat

        super()._fill_columns(which, out)
        add_heat(out, self.heat.matrices, which, self._factors(which))

    def fill_sums(self, which: Indices, out: Reals) -> None:
        from mcflow.kernels.vectors.triangles import add_sums

        super().fill_sums(which, out)
        heat = self.heat.matrices
        add_sums(out, heat.reshape(-1, *self.shape), which * heat.shape[1], self._factors(which))


@cache
def _probe() -> str:
    """Returns a checksum of the thermal noise that a fixed case and seed give."""
    keyed, model = {"n": 50, "gamma": 1.0}, Model(temperature=1)
    case = Case(keyed, model, 1, 1, 1, np.ones(1), (0.0,), path=(1,))
    draws = Draws(source := Source(DrawKey.of(case), 1), range(1))
    weights = Heated(case, source).weights(draws, case.times, case.theta)
    assert isinstance(weights, _HeatedWeights)
    return checksum(weights.heat.matrices)
