"""Fits a two-term law in the size N, with a systematic error for higher-order corrections."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, softmax

from theory.errors import Floats

FEWEST_SIZES = 3
# Unconstrained correction terms would fit noise, so they get a Gaussian prior. There is one fit for
# each prior width, given here in multiples of the corrections' expected size. The fits are
# averaged, weighted by the prior odds in `_LOG_ODDS` and by their likelihood.
_MULTIPLES = 2.0 ** np.arange(-1, 7)
_LOG_ODDS = -3 * np.log(np.maximum(_MULTIPLES, 1))
_POOR_FIT = 0.01


@dataclass(frozen=True)
class Extrapolation:
    sizes: Floats
    values: Floats
    errors: Floats
    fitted: Floats  # the fit's value at each size
    estimate: float
    statistical: float
    systematic: float
    chi2: float  # χ² per degree of freedom

    @property
    def residuals(self) -> Floats:
        """The values' distances from the fit, in standard errors."""
        return (self.values - self.fitted) / self.errors


def extrapolate(
    sizes: Floats, values: Floats, errors: Floats, terms: Floats, corrections: Floats
) -> Extrapolation:
    """Returns a fit of `values` to two `terms`, whose `estimate` is the first term's coefficient.

    The `errors` must be independent. `terms` and `corrections` are over (N, term), and each
    correction is scaled to its expected magnitude. With 3 values of N the estimate ignores the
    corrections. With more, it averages fits that allow corrections of different magnitudes.
    """
    design, extra = terms / errors[:, None], corrections / errors[:, None]
    units = np.linalg.norm(design, axis=0)
    design, count, held = design / units, len(sizes), extra.shape[1]
    plain = np.linalg.pinv(design)
    # Fit the corrections to the plain fit's residuals, so that a large offset costs no precision.
    left = np.append(values / errors - design @ plain @ (values / errors), np.zeros(held))
    rivals = np.array(
        [np.block([[design, m * extra], [np.zeros((held, 2)), np.eye(held)]]) for m in _MULTIPLES]
    )
    solvers = np.linalg.pinv(rivals)
    explained = rivals @ solvers @ left
    misfits = ((left - explained) ** 2).sum(axis=1)
    volumes = np.log(np.linalg.svd(rivals, compute_uv=False)).sum(axis=1)
    shares = softmax(_LOG_ODDS - misfits / 2 - volumes)
    moves, variances = solvers[:, 0] @ left, (solvers[:, 0] ** 2).sum(axis=1)
    if count > FEWEST_SIZES:
        move, response, chi2 = shares @ moves, shares @ solvers[:, 0, :count], shares @ misfits
        residuals = (left - shares @ explained)[:count]
    else:
        move, response, chi2, residuals = 0.0, plain[0], left @ left, left[:count]
    variance, freedom = shares @ (variances + (moves - move) ** 2), count - 2
    if chdtrc(freedom, shares @ misfits) < _POOR_FIT:
        variance *= shares @ misfits / freedom
    return Extrapolation(
        sizes,
        values,
        errors,
        fitted=values - residuals * errors,
        estimate=(plain[0] @ (values / errors) + move) / units[0],
        statistical=np.linalg.norm(response) / units[0],
        systematic=np.sqrt(max(variance - response @ response, 0)) / units[0],
        chi2=chi2 / freedom,
    )
