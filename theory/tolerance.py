"""How far a correct simulation may lie from the theory. docs/theory.md states the formula."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, ndtri

from theory.errors import Floats
from theory.finite_size import Prediction

FALSE_ALARMS = 0.01  # the chance that sampling alone raises any flag in a whole comparison
_ALLOWANCE = 2.0
_ROUNDING = 1e-8
_FEW_MODES = 30


def mean_tolerance(
    prediction: Prediction, name: str, difference: Floats, count: int, tests: int
) -> Floats:
    """For a mean of `count` draws of "top" or "overlap", on the side that `difference` is on."""
    mean, spread, skewness = (getattr(prediction, name + of) for of in ("", "_spread", "_skewness"))
    # The mean of few overlaps is far from normal, so it gets a gamma law of the right skewness.
    shape = 4 * count / np.maximum(skewness, 0.01) ** 2
    tail = FALSE_ALARMS / (2 * tests)
    quantile = gammaincinv(shape, np.where(difference > 0, 1 - tail, tail))
    sampling = np.abs(quantile - shape) / np.sqrt(shape * count)
    allowance = spread * _ALLOWANCE / np.cbrt(prediction.edge_modes)
    if name == "overlap":  # its bias of order 1/N is still there where its spread vanishes
        allowance += 4 * mean * (1 - mean) / prediction.edge_modes
    return spread * sampling + allowance + _ROUNDING * np.abs(mean)


def resolved(prediction: Prediction, drawn: bool) -> NDArray[np.bool_]:
    """Where a few modes of a drawn spectrum set the top, their own scatter swamps the theory's."""
    return (prediction.edge_modes > _FEW_MODES) | (not drawn)


def bulk_tolerance(n: int, count: int, tests: int) -> float:
    """The count of eigenvalues below a point has a variance near ln(N)/π². The spike moves it by up
    to 1, and so does finite N."""
    score = -ndtri(FALSE_ALARMS / (2 * tests))
    return float(score * np.sqrt((np.log(n) + 2) / count) / np.pi + 2) / n
