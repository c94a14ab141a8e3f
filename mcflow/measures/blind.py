"""Estimates θ and the top vector's overlap with the teacher, without knowing the teacher."""

import numpy as np

from mcflow.batching import fitting, slices
from mcflow.costs import Cost
from mcflow.measures.base import Batch, Measure, Spectra
from mcflow.weights.base import Indices
from theory.errors import Floats
from theory.finite.blind import BlindEstimator, blind_estimator
from theory.results.case import Case
from theory.results.variables import ESTIMATED_THETA, MEASURES, Values

# One matrix at one θ needs N times this many bytes, for the band matrix that the solver reduces it
# to, its top vector and the estimator's sums.
_BYTES_A_MODE = 500


class Blind(Measure):
    needs_vectors = True

    def __init__(self, name: str, case: Case) -> None:
        super().__init__(name, case)
        case.setup.require_one_direction(f"the measure {name}")
        case.setup.require_theory(f"the measure {name}")
        self._estimators: dict[bytes, BlindEstimator] = {}

    def memory(self, matrices: int) -> int:
        each = _BYTES_A_MODE * self.case.n
        points = min(matrices * len(self.case.grid), fitting(each))
        times = max(self.case.times.size, matrices * self.case.model.spectrum.drawn // 3)
        pairing = 0 if self.case.setup.observed.is_signed else 8 * self.case.shape.entries
        return each * (points + times + 10) + pairing

    def cost(self) -> Cost:
        each_mode = 300 * (1 + 3 * self.case.model.spectrum.drawn)
        return Cost(scalar_flops=len(self.case.grid) * self.case.n * each_mode)

    def of_spectra(self, batch: Batch, spectra: Spectra) -> Values:
        tops, estimator = spectra.values[:, 0], self._estimator(batch)
        found = np.full((3, tops.size), np.nan)
        found[0] = 0
        # The estimator expects a last axis over the times, or over the pairs (realization, time) if
        # each realization has its own input spectrum. `points` indexes `tops` in that layout.
        times = len(batch.inputs.singular_values) * batch.times.size
        points = np.arange(tops.size).reshape(-1, times, len(batch.theta)).swapaxes(1, 2)
        seen = estimator.detects(tops[points])
        points, when = points[seen], np.nonzero(seen)[2]
        for part in slices(points.size, fitting(_BYTES_A_MODE * max(self.case.shape))):
            vectors = self._top_vectors(spectra, at := points[part])
            found[:, at] = estimator.estimate(when[part], tops[at], vectors)
        values = {v.name: batch.laid_out(x) for v, x in zip(MEASURES["blind"], found, strict=True)}
        values[ESTIMATED_THETA.name] /= self.case.model.strengths[0]
        return values

    def _top_vectors(self, spectra: Spectra, points: Indices) -> Floats:
        """Returns each top eigenvector or right singular vector, in the eigenbasis of XXᵀ."""
        return spectra.vectors(points, 1).right[:, 0]

    def _estimator(self, batch: Batch) -> BlindEstimator:
        key, model, values = batch.times.tobytes(), self.case.model, batch.inputs.singular_values
        if model.spectrum.drawn or key not in self._estimators:
            self._estimators[key] = blind_estimator(
                model.setup, values, batch.inputs.samples, batch.times
            )
        return self._estimators[key]
