"""The measures on users' weights, which have no draws and need not fit their model."""

from dataclasses import dataclass

import numpy as np

from mcflow.batching import lazy
from mcflow.measures.base import Batch
from mcflow.measures.blind import Blind
from mcflow.solvers.base import Found
from mcflow.weights.base import Indices
from mcflow.weights.forms import Whole
from theory import InputError, Model
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values


class AsGiven(Whole):
    """The matrices as a snapshot shows them: exact, and with a teacher only if there is one."""

    def directions(self, which: Indices) -> Floats:
        if not self._directions.size:
            raise InputError("no teacher was given to spectra, or none for the rows")
        return super().directions(which)

    def matrix(self, problem: int) -> Floats:
        return self._matrices[problem].copy()


class ModelInputs:
    """What the model, if there is one, says of the inputs behind some realizations."""

    def __init__(self, realizations: range, model: Model | None, n: int) -> None:
        self.realizations, self._model, self._n = realizations, model, n
        self.samples = model.setup.samples(n) if model else 0

    @lazy
    def singular_values(self) -> Floats:
        if self._model is None or self._model.spectrum.drawn:
            raise InputError(
                "the inputs' singular values are unknown; give a model whose spectrum is not "
                "drawn, such as Spectrum.from_data of these inputs"
            )
        layout = self._model.setup.layout(self._n)
        return np.repeat(layout.singular_values, layout.sizes)[None]


@dataclass(frozen=True)
class Turned:
    """What a solver found, with the vectors over the inputs taken to the basis of these `modes`."""

    found: Found
    modes: Floats

    @property
    def values(self) -> Floats:
        return self.found.values

    def vectors(self, problems: Indices, count: int, side: int) -> Floats:
        return self.found.vectors(problems, count, side) @ self.modes


class CheckedBlind(Blind):
    """The blind estimate, which is NaN for a matrix that does not fit the model.

    `modes` has the eigenvectors of XXᵀ as columns, in the weights' basis. `misfits` collects the
    reasons by (realization, time).
    """

    def __init__(self, case: Case, modes: Floats | None, misfits: dict[tuple[int, int], str]):
        super().__init__("blind", case)
        self._modes, self._misfits = modes, misfits

    def of(self, batch: Batch) -> Values:
        if (modes := self._modes) is not None:
            batch = batch._replace(found=Turned(batch.found, modes))
        estimator = self._estimator(batch)
        fits = np.ones(batch.weights.count, bool)
        for problem in range(fits.size):
            a, (row, column) = batch.weights.matrix(problem), divmod(problem, batch.times.size)
            if reason := estimator.misfit(column, self.case.shape.turned(a, modes)):
                fits[problem] = False
                self._misfits[batch.rows.start + row, batch.columns.start + column] = reason
        found = super().of(batch)
        return {name: np.where(batch.laid_out(fits), own, np.nan) for name, own in found.items()}
