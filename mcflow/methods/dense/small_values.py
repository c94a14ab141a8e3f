"""Singular values that AAᵀ leaves in doubt, found again from A itself.

Whether a spectrum is in doubt depends on its own matrix alone.
"""

import numpy as np
from scipy.linalg import blas, lapack, svd

from mcflow.methods.gram_accuracy import ACCURACY, GramError
from mcflow.sources.batches import Batches
from theory.errors import Floats

ERROR = GramError(0, 4e-15)  # rounding, measured at up to 1.6e-15


def mend(
    source: Batches, realizations: range, columns: slice, sizes: Floats, results: Floats
) -> None:
    theta, times = source.case.theta[:, columns], source.case.times[columns]
    doubtful = ERROR.doubtful(results[0], sizes[0, :, None], sizes[1, :, None] * theta)
    for row in np.flatnonzero(doubtful.any(axis=(1, 2))):
        draws = source.draw(realizations[row : row + 1])
        for j in np.flatnonzero(doubtful[row].any(axis=0)):
            one = source.at(draws, times[j : j + 1])
            which = np.flatnonzero(doubtful[row, :, j])
            spikes = [(theta[i, j] * sizes[1, row, j], results[:, row, i, j]) for i in which]
            _mend_time(one.noise_weights()[0, 0], one.v[0], one.w[0, 0], sizes[0, row, j], spikes)


def _mend_time(
    weights: Floats, v: Floats, w: Floats, noise: float, spikes: list[tuple[float, Floats]]
) -> None:
    """Each spike comes with its place in the results."""
    determinant = None
    for spike, out in spikes:
        values, size = out[0], max(noise, spike)
        a, b = noise / size, spike / size
        errors = ERROR.relative(values, noise, spike)
        if values.size == v.size and errors[:-1].sum() <= ACCURACY:
            # The common case: only the least is in doubt, and the product of all is |det A|. It is
            # far from the others, so its overlap is right already.
            determinant = determinant or _determinant(weights, v, w)
            log_shared, of_noise, of_spike = determinant
            ratio = np.exp(log_shared - (np.log(values[:-1]) - np.log(noise)).sum())
            values[-1] = size * abs(a * of_noise + b * of_spike) * ratio
        else:
            # LAPACK is given Aᵀ, which needs no copy.
            transposed = blas.dger(b, w, v, a=a * weights.T, overwrite_a=True)
            found, lefts = svd(transposed, overwrite_a=True, check_finite=False)[1:]
            out[:] = size * found[: values.size], (lefts @ v)[: values.size] ** 2
            del transposed, lefts


def _determinant(weights: Floats, v: Floats, w: Floats) -> tuple[float, float, float]:
    """The s, p and q with which |det(B + θ v wᵀ)| = eˢ |p + θ q|.

    A reflection takes v to the last axis. Then θ is only in the last column of the transpose, and
    one LU factorization serves every θ.
    """
    sign, mirror = np.copysign(1.0, v[-1]), v.copy()
    mirror[-1] += sign
    reflected = blas.dger(-2 / (mirror @ mirror), mirror @ weights, mirror, a=weights.T)
    factors, pivots, _ = lapack.dgetrf(reflected, overwrite_a=True)
    column = lapack.dlaswp(-sign * w[:, None], pivots)[:, 0]
    column = blas.dtrsv(factors, column, lower=1, diag=1)
    diagonal = factors.diagonal()
    with np.errstate(divide="ignore"):  # a zero pivot is a zero determinant
        return np.log(np.abs(diagonal[:-1])).sum(), diagonal[-1], column[-1]
