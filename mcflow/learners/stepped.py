"""The matrix of weights that SGD updates, with products in double or in single precision."""

from typing import Any, Self

import numpy as np
from scipy.linalg import blas

from mcflow.weights.base import Reals
from theory.errors import Floats
from theory.results.case import Case

# Single precision is used only if the model's scales lie between 1/_MODERATE and _MODERATE. Then no
# product overflows or underflows.
_MODERATE = 1e6


class Stepped:
    """SGD's weights, held in double precision in `entries`, and as `dtype` in `rounded`.

    Matrix products read `rounded`.
    """

    dtype: np.dtype[Any] = np.dtype(np.float64)

    def __init__(self, entries: Floats) -> None:
        self.entries, self.rounded = entries, entries.astype(self.dtype, copy=False)

    def copy(self) -> Self:
        return type(self)(self.entries.copy())

    def step(
        self, kept: float, recalled: float, before: Self, h: float, x: Reals, r: Reals
    ) -> None:
        """Replaces this matrix A by kept · A + recalled · before + h rᵀ x."""
        # BLAS expects column-major arrays, so it gets the transposes. It overwrites `entries`.
        blas.dgemm(h, x.T, r.T, kept, self.entries.T, trans_b=True, overwrite_c=True)
        if recalled:
            blas.daxpy(before.entries.ravel(), self.entries.ravel(), a=recalled)


class SteppedInSingle(Stepped):
    """A matrix whose updates are computed in single precision, and added in double precision.

    So no step is lost to rounding, however small it is and however long the run.
    """

    dtype = np.dtype(np.float32)

    def __init__(self, entries: Floats) -> None:
        super().__init__(entries)
        self._step = np.zeros_like(self.rounded)

    def step(
        self, kept: float, recalled: float, before: Self, h: float, x: Reals, r: Reals
    ) -> None:
        from mcflow.kernels.paths import add_step

        blas.sgemm(1, x.T, r.T, 1, self._step.T, trans_b=True, overwrite_c=True)
        add_step(self.rounded, self._step, self.entries, before.entries, kept, recalled, h)


def stepped_for(case: Case) -> type[Stepped]:
    """Returns the class for the case's precision. Extreme scales always take double precision."""
    model = case.model
    scales = model.init_scale, model.noise, model.spectrum.extremes()[1], *model.strengths
    is_moderate = all(1 / _MODERATE <= scale <= _MODERATE for scale in scales if scale)
    return SteppedInSingle if case.dtype == np.float32 and is_moderate else Stepped
