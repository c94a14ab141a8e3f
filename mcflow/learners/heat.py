"""Langevin dynamics: the closed form, plus heat that is drawn exactly from each time to the next.

Between two times, each column's heat decays as the start does and gains a fresh Gaussian draw. So a
path takes one draw at each of the study's times, and no steps.
"""

from dataclasses import replace

import numpy as np

from mcflow.draws.realizations import Draws, Source
from mcflow.draws.stream import HEAT, Streams
from mcflow.learners.base import PathLearner
from mcflow.learners.closed_form import ClosedForm, ClosedFormWeights
from mcflow.weights.base import Weights, in_units
from mcflow.weights.forms import Spiked
from theory.errors import Floats
from theory.results.case import Case


class Heated(PathLearner):
    depends_on_the_times = True

    def __init__(self, case: Case, source: Source) -> None:
        super().__init__(case, source)
        self._cold = ClosedForm(replace(case, model=replace(case.model, temperature=0)), source)
        self._path, self._values = np.array([t for t in case.path if t > 0]), np.empty(0)
        self._heat = np.empty((case.n, 1 + bool(case.model.momentum), case.outputs))

    @classmethod
    def memory(cls, case: Case, times: int) -> int:
        return (times + 2) * cls.bytes_each(case) + 600 * case.n * len(case.path)

    @classmethod
    def seconds(cls, case: Case) -> float:
        draws = sum(t <= case.times.max() for t in case.path) * (1 + bool(case.model.momentum))
        return 3e-5 + 2.5e-9 * case.n * case.outputs * draws

    def _begin(self, draws: Draws, row: int, theta: Floats) -> None:
        self._stream = Streams(self.case, draws.realizations[row : row + 1], [HEAT]).states[0]
        self._heat[:], self._reached = 0, 0
        values, model = draws.singular_values[row % len(draws.singular_values)], self.case.model
        if not np.array_equal(values, self._values):
            rates, spans = values**2 + model.weight_decay, np.diff(self._path, prepend=0)
            steps = model.optimizer.heat_step(rates, spans[:, None])
            self._values, self._steps = values, [np.ascontiguousarray(each) for each in steps]
            # The heat is held for a temperature of 1 and N = 1. Its largest deviation comes here.
            sizes = model.optimizer.heat(rates, np.append(0, self._path)[:, None]).max(axis=1)
            self._sizes = np.sqrt(model.temperature) * np.sqrt(sizes)

    def weights(self, draws: Draws, times: Floats, theta: Floats) -> Weights:
        from mcflow.kernels.paths import add_heat

        case, cold = self.case, ClosedFormWeights(self._cold, draws, times, theta)
        columns, sizes = np.empty((cold.count, case.n, case.outputs)), np.empty(cold.count)
        cold.fill_columns(np.arange(cold.count), columns)
        ends, unit = (
            self._path.searchsorted(times, "right"),
            np.sqrt(case.model.temperature / case.n),
        )
        for row in self._rows(draws, theta):
            own = slice(row * times.size, (row + 1) * times.size)
            sizes[own] = np.hypot(cold.noise[own], self._sizes[ends])
            factors = np.column_stack([cold.noise[own], np.full(times.size, unit)])
            factors = in_units(factors, sizes[own, None])
            path = self._heat, self._stream, *self._steps, self._reached, ends
            add_heat(columns[own], factors, *path, np.empty(self._heat.shape[1:]))
            self._reached = int(ends[-1])
        fitted = np.broadcast_to(cold.fitted, (len(draws.realizations), *cold.fitted.shape[1:]))
        fitted, teachers = fitted.reshape(cold.count, -1, case.n), self._teachers(draws, times.size)
        return Spiked(
            columns.mT, sizes, teachers, fitted, np.tile(theta.T, (len(draws.realizations), 1))
        )
