"""The top eigenvector's overlap and θ, estimated without the teacher."""

import numpy as np

from mcflow.measures.base import Measure, Realization
from mcflow.methods.lanczos.eigenvectors import (
    Eigenvectors,
    eigenvectors_memory,
    eigenvectors_seconds,
)
from theory import InputError
from theory.finite.blind import BlindEstimator
from theory.results.case import Case
from theory.results.variables import ESTIMATED_OVERLAP, ESTIMATED_THETA, Values


class Blind(Measure):
    def __init__(self, name: str, case: Case) -> None:
        super().__init__(name, case)
        if not case.model.observed.follows_edge_law:
            raise InputError(f"the measure {name} needs the symmetric observable")
        case.model.require_one_direction(f"the measure {name}")
        self._tools: tuple[BlindEstimator, Eigenvectors] | None = None

    def memory(self) -> int:
        return eigenvectors_memory(self.case, 1) + 400 * self.case.n * self.case.times.size

    def seconds(self) -> float:
        return 2e-3 + eigenvectors_seconds(self.case, 1) / 3

    def of(self, realization: Realization) -> Values:
        (estimator, solver), modes = self._tools_for(realization), realization.modes
        overlap, theta = np.zeros(realization.theta.shape), np.full(realization.theta.shape, np.nan)
        for i, tops in enumerate(realization.eigenvalues[..., 0]):
            at = np.flatnonzero(estimator.detects(tops))
            values, vectors = np.empty(at.size), np.empty((at.size, self.case.n))
            for k, value, vector in solver.of(
                modes, realization.theta[i, at], realization.times[at]
            ):
                values[k], vectors[k] = value[0], vector[:, 0]
            overlap[i, at], theta[i, at] = estimator.estimate(at, values, vectors)
        return {
            ESTIMATED_OVERLAP.name: overlap,
            ESTIMATED_THETA.name: theta / self.case.model.strengths[0],
        }

    def _tools_for(self, realization: Realization) -> tuple[BlindEstimator, Eigenvectors]:
        model, modes = self.case.model, realization.modes
        if self._tools is None or model.spectrum.drawn:
            solver = self._tools[1] if self._tools else Eigenvectors(realization.matrices, 1)
            estimator = BlindEstimator(
                model, modes.singular_values, modes.samples, realization.times
            )
            self._tools = estimator, solver
        return self._tools
