"""Adapts the measures to users' weights, which have no random draws and may not fit their model."""

import numpy as np

from mcflow.batching import lazy
from mcflow.measures.base import Batch, Spectra
from mcflow.measures.blind import Blind
from mcflow.weights.base import Indices
from mcflow.weights.forms import Whole
from theory import InputError, Model
from theory.errors import Floats
from theory.results.case import Case
from theory.results.variables import Values


class AsGiven(Whole):
    """The user's unchanged matrices, which a `Snapshot` reads. The teacher may be missing."""

    def directions(self, which: Indices) -> Floats:
        if not self._directions.size:
            raise InputError("no teacher was given to spectra, or none for the rows")
        return super().directions(which)

    def matrix(self, point: int) -> Floats:
        return self._matrices[point].copy()


class ModelInputs:
    """Replaces a simulation's random inputs with the model's sample count and singular values."""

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


class CheckedBlind(Blind):
    """Estimates θ and the overlap without knowing the teacher.

    A matrix that does not fit the model gets NaN, and the reason goes into `misfits` under the
    indices (realization, time). The columns of `modes` are the eigenvectors of the inputs'
    covariance, in the weights' basis.
    """

    def __init__(self, case: Case, modes: Floats | None, misfits: dict[tuple[int, int], str]):
        super().__init__("blind", case)
        self._modes, self._misfits = modes, misfits

    def _top_vectors(self, spectra: Spectra, points: Indices) -> Floats:
        vectors = super()._top_vectors(spectra, points)
        return vectors if self._modes is None else vectors @ self._modes

    def of_spectra(self, batch: Batch, spectra: Spectra) -> Values:
        estimator = self._estimator(batch)
        fits = np.ones(batch.weights.count, bool)
        for point in range(fits.size):
            a, (row, column) = batch.weights.matrix(point), divmod(point, batch.times.size)
            if reason := estimator.misfit(column, self.case.shape.turned(a, self._modes)):
                fits[point] = False
                self._misfits[batch.rows.start + row, batch.columns.start + column] = reason
        found = super().of_spectra(batch, spectra)
        return {name: np.where(batch.laid_out(fits), own, np.nan) for name, own in found.items()}
