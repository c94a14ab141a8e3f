"""The top eigenvector's overlap and θ, estimated without the teacher."""

import numpy as np

from mcflow.batching import fitting, slices
from mcflow.measures.base import Batch, Measure
from theory.finite.blind import BlindEstimator, blind_estimator
from theory.results.case import Case
from theory.results.variables import ESTIMATED_THETA, MEASURES, Values

_BYTES_A_MODE = 500  # of one problem: its band, its vector, and the estimator's sums


class Blind(Measure):
    needs_vectors = True

    def __init__(self, name: str, case: Case) -> None:
        super().__init__(name, case)
        case.setup.require_one_direction(f"the measure {name}")
        case.setup.require_theory(f"the measure {name}")
        self._estimators: dict[bytes, BlindEstimator] = {}

    def memory(self, matrices: int) -> int:
        each = _BYTES_A_MODE * self.case.n
        problems = min(matrices * len(self.case.grid), fitting(each))
        times = max(self.case.times.size, matrices * self.case.model.spectrum.drawn // 3)
        pairing = 0 if self.case.setup.observed.two_sided else 8 * self.case.shape.entries
        return each * (problems + times + 10) + pairing

    def seconds(self) -> float:
        return len(self.case.grid) * 2e-7 * self.case.n * (1 + 3 * self.case.model.spectrum.drawn)

    def of(self, batch: Batch) -> Values:
        tops, estimator = batch.found.values[:, 0], self._estimator(batch)
        found = np.full((3, tops.size), np.nan)
        found[0] = 0
        # Realizations that share their inputs' spectrum share the estimator's times.
        times = len(batch.draws.singular_values) * batch.times.size
        problems = np.arange(tops.size).reshape(-1, times, len(batch.theta)).swapaxes(1, 2)
        seen = estimator.detects(tops[problems])
        problems, when = problems[seen], np.nonzero(seen)[2]
        for part in slices(problems.size, fitting(_BYTES_A_MODE * max(self.case.shape))):
            vectors = batch.found.vectors(at := problems[part], 1, estimator.side)[:, 0]
            found[:, at] = estimator.estimate(when[part], tops[at], vectors)
        values = {v.name: batch.laid_out(x) for v, x in zip(MEASURES["blind"], found, strict=True)}
        values[ESTIMATED_THETA.name] /= self.case.model.strengths[0]
        return values

    def _estimator(self, batch: Batch) -> BlindEstimator:
        key, model, values = batch.times.tobytes(), self.case.model, batch.draws.singular_values
        if model.spectrum.drawn or key not in self._estimators:
            self._estimators[key] = blind_estimator(
                model.setup, values, batch.draws.samples, batch.times
            )
        return self._estimators[key]
