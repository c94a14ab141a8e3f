"""The top eigenvector's overlap and θ, estimated without the teacher."""

import numpy as np

from mcflow.batching import fitting, slices
from mcflow.measures.base import Batch, Measure
from theory import InputError
from theory.finite.blind import BlindEstimator
from theory.results.case import Case
from theory.results.variables import ESTIMATED_OVERLAP, ESTIMATED_THETA, Values

_BYTES_A_MODE = 500  # of one problem: its band, its vector, and the estimator's sums


class Blind(Measure):
    needs_vectors = True

    def __init__(self, name: str, case: Case) -> None:
        super().__init__(name, case)
        if not case.model.observed.follows_edge_law:
            raise InputError(f"the measure {name} needs the symmetric observable")
        case.model.require_one_direction(f"the measure {name}")
        self._estimators: dict[bytes, BlindEstimator] = {}

    def memory(self, matrices: int) -> int:
        each = _BYTES_A_MODE * self.case.n
        problems = min(matrices * len(self.case.grid), fitting(each))
        return each * (problems + self.case.times.size + 10)

    def seconds(self) -> float:
        return len(self.case.grid) * 2e-7 * self.case.n + 1e-4 * self.case.model.spectrum.drawn

    def of(self, batch: Batch) -> Values:
        tops, rows = batch.found.values[:, 0], batch.draws.singular_values
        overlap, theta = np.zeros(tops.size), np.full(tops.size, np.nan)
        # Realizations that share their inputs' spectrum share an estimator.
        problems = np.arange(tops.size).reshape(len(rows), -1, *batch.theta.T.shape).swapaxes(2, 3)
        for values, own in zip(rows, problems, strict=True):
            estimator = self._estimator(values, batch)
            seen = estimator.detects(tops[own])
            own, times = own[seen], np.nonzero(seen)[2]
            for part in slices(own.size, fitting(_BYTES_A_MODE * self.case.n)):
                vectors = batch.found.vectors(at := own[part], 1)[:, 0]
                overlap[at], theta[at] = estimator.estimate(times[part], tops[at], vectors)
        theta /= self.case.model.strengths[0]
        return {
            ESTIMATED_OVERLAP.name: batch.laid_out(overlap),
            ESTIMATED_THETA.name: batch.laid_out(theta),
        }

    def _estimator(self, values: np.ndarray, batch: Batch) -> BlindEstimator:
        key, model = batch.times.tobytes(), self.case.model
        if model.spectrum.drawn or key not in self._estimators:
            self._estimators[key] = BlindEstimator(model, values, batch.draws.samples, batch.times)
        return self._estimators[key]
