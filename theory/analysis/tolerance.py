"""How far a correct simulation may lie from the theory, and the verdict that follows.

A `difference` is the simulated mean of `count` draws minus the theory's. `tests` counts the means
in one comparison. docs/methods/comparison.md has the formulas, and how often they err.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincinv, ndtri

from theory.errors import Floats
from theory.finite import edge_law
from theory.finite.losses import Loss
from theory.finite.prediction import Prediction

FALSE_ALARMS = 0.01  # the chance that a correct simulation gets any "differs" in a comparison
_ROUNDING = 1e-8
_WIDEST_SPREAD = 2.0  # caps the measured spread, as a multiple of the predicted one

Verdicts = NDArray[np.str_]


def mean_tolerance(
    prediction: Prediction, name: str, difference: Floats, error: Floats, count: int, tests: int
) -> Floats:
    """Returns the tolerance of the mean top eigenvalue or overlap (`name` "top" or "overlap").

    It depends on the sign of `difference`, since the distributions are skewed. `error` is the
    measured standard error of the mean, which is NaN for a single draw.
    """
    mean, spread, skewness, uncertainty = _law_of(prediction, name)
    # The mean of few overlaps is skewed, so `_score` uses a gamma distribution. Its lower tail is
    # too short above the threshold (w > 0), where a draw can still lack the outlier. So for a mean
    # below the theory's, the skewness is set to 0, which gives the wider normal tail.
    skewness = np.where((prediction.w > 0) & (difference < 0), 0, skewness)
    score = _score(skewness, difference, count, tests)
    predicted = spread / np.sqrt(count)
    error = np.maximum(predicted, np.fmin(error, _WIDEST_SPREAD * predicted))
    return score * error + uncertainty + _ROUNDING * np.abs(mean)


def draws_needed(prediction: Prediction, name: str, tests: int) -> Floats:
    """Returns about how many draws make the tolerance of a mean as small as half of that mean.

    The result is inf if the theory's uncertainty exceeds half the mean, and NaN if that
    uncertainty is unknown.
    """
    mean, spread, skewness, uncertainty = _law_of(prediction, name)
    room, score = np.abs(mean) / 2 - uncertainty, -ndtri(FALSE_ALARMS / (2 * tests))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # The second term is the Cornish–Fisher skewness correction, for the longer tail.
        root = score * spread / room + np.abs(skewness) * (score**2 - 1) / (6 * score)
        return np.where(room <= 0, np.inf, np.ceil(root**2))


def _law_of(prediction: Prediction, name: str) -> tuple[Floats, Floats, Floats, Floats]:
    """Returns the predicted mean, spread, skewness and uncertainty of "top" or "overlap".

    For an overlap, the skewness is that of a gamma distribution, and is at least the true one.
    """
    mean, spread, uncertainty = (
        getattr(prediction, name + of) for of in ("", "_spread", "_uncertainty")
    )
    if name == "top":
        return mean, spread, prediction.top_skewness, uncertainty
    return mean, spread, 2 / np.sqrt(edge_law.moments(prediction.w).overlap_shape), uncertainty


def loss_tolerance(exact: Loss, difference: Floats, count: int, tests: int) -> Floats:
    """Returns the tolerance of a mean loss.

    A loss is a sum of squares, so its upper tail is bounded with the skewness √8 of one squared
    Gaussian. Its lower tail is light, and is taken as normal.
    """
    score = _score(np.where(difference > 0, np.sqrt(8), 0), difference, count, tests)
    return score * exact.spread / np.sqrt(count) + exact.bias + _ROUNDING * exact.mean


def _score(skewness: Floats, difference: Floats, count: int, tests: int) -> Floats:
    """Returns how many standard errors a mean may be off, in the direction of `difference`."""
    shape = 4 * count / np.maximum(skewness, 0.01) ** 2
    tail = FALSE_ALARMS / (2 * tests)
    quantile = gammaincinv(shape, np.where(difference > 0, 1 - tail, tail))
    return np.abs(quantile - shape) / np.sqrt(shape)


def bulk_tolerance(n: int, count: int, tests: int, rank: int = 1) -> float:
    """Returns the tolerance of the bulk's distribution function.

    The number of eigenvalues below a point has a variance near ln(N)/π². Each of the teacher's
    `rank` directions can shift that number by 1, and finite-size effects by 1 more.
    """
    score = -ndtri(FALSE_ALARMS / (2 * tests))
    return float(score * np.sqrt((np.log(n) + 2) / count) / np.pi + (rank + 1)) / n


def verdict(difference: Floats, tolerance: Floats, value: ArrayLike) -> Verdicts:
    """Returns "differs", "agrees" or "inconclusive".

    Where the tolerance is NaN or over half of |`value`|, the verdict is never "agrees".
    """
    distance = np.abs(difference)
    confirmed = (distance <= tolerance) & (tolerance <= np.abs(value) / 2)
    return np.where(distance > tolerance, "differs", np.where(confirmed, "agrees", "inconclusive"))
