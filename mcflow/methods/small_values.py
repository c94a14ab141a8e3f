"""Singular values that AAᵀ leaves in doubt, found again from A = noise · B + spike · v wᵀ.

Each method has a way of its own. Both change `results` in place, and only where a spectrum is in
doubt, which depends on its own matrix alone.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack, svd

from mcflow.draws import Ensemble
from mcflow.methods.bidiagonal import Run, leading_singular_pairs
from mcflow.methods.spikes import direction
from theory.errors import Floats
from theory.gram_accuracy import ACCURACY, doubtful_spectra, relative_errors

if TYPE_CHECKING:
    from mcflow.methods.krylov import Noise

DENSE_SQUARES = 10  # of N × N, at the most: the draws, B, A, and 6 for LAPACK's SVD
LANES = 8  # Golub–Kahan runs that advance together


class _Time(NamedTuple):
    """The matrices of one time that are in doubt."""

    d: Floats
    c: Floats
    w: Floats
    noise: float
    spikes: list[tuple[float, Floats]]  # each with its place in the results


def _doubtful_times(
    drawn: Ensemble, theta: Floats, times: Floats, out: Floats, doubtful: np.ndarray
) -> Iterator[_Time]:
    for j in np.flatnonzero(doubtful.any(axis=0)):
        d, f, c, unit, learned = (part[0] for part in drawn.scaled_filters(times[j : j + 1]))
        w, length = direction(f * drawn.teacher)
        spikes = theta[:, j] * learned * length
        yield _Time(
            d, c, w, unit, [(spikes[i], out[:, i, j]) for i in np.flatnonzero(doubtful[:, j])]
        )


def mend_dense(
    ensemble: Ensemble, realizations: range, columns: slice, sizes: Floats, results: Floats
) -> None:
    """`sizes` are those of the noise and of the spike at θ = 1, over (realization, time)."""
    from mcflow.kernels.gram import noise_weights

    case = ensemble.case
    theta, times = case.theta[:, columns], case.times[columns]
    doubtful = doubtful_spectra(results[0], "dense", sizes[0, :, None], sizes[1, :, None] * theta)
    normals, weights = np.empty(ensemble.normal_count), np.empty((case.n, case.n))
    for row in np.flatnonzero(doubtful.any(axis=(1, 2))):
        drawn = ensemble.draw(realizations[row], normals)
        for time in _doubtful_times(drawn, theta, times, results[:, row], doubtful[row]):
            noise_weights(normals, time.d, time.c, weights)
            _mend_time(weights, drawn.teacher, time)


def _mend_time(weights: Floats, v: Floats, time: _Time) -> None:
    determinant = None
    for spike, out in time.spikes:
        values, size = out[0], max(time.noise, spike)
        a, b = time.noise / size, spike / size
        errors = relative_errors(values, "dense", np.array(time.noise), spike)
        if values.size == v.size and errors[:-1].sum() <= ACCURACY:
            # The common case: only the least is in doubt, and the product of all is |det A|. It is
            # far from the others, so its overlap is right already.
            determinant = determinant or _determinant(weights, v, time.w)
            log_shared, of_noise, of_spike = determinant
            ratio = np.exp(log_shared - (np.log(values[:-1]) - np.log(time.noise)).sum())
            values[-1] = size * abs(a * of_noise + b * of_spike) * ratio
        else:
            # LAPACK is given Aᵀ, which needs no copy.
            transposed = blas.dger(b, time.w, v, a=a * weights.T, overwrite_a=True)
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


def mend_lanczos(
    drawn: Ensemble, noise: "Noise", columns: slice, sizes: Floats, results: Floats
) -> None:
    """For one realization, whose draws `noise` holds. `sizes` are as above, over time."""
    from mcflow.kernels.product import PLAIN, TRANSPOSED

    theta, times = drawn.case.theta[:, columns], drawn.case.times[columns]
    doubtful = doubtful_spectra(results[0], "lanczos", sizes[0], sizes[1] * theta)
    waiting = (
        (leading_singular_pairs(time.noise, spike, drawn.teacher, time.w, out), time.d, time.c)
        for time in _doubtful_times(drawn, theta, times, results, doubtful)
        for spike, out in time.spikes
    )
    active: list[tuple[Run, Floats, Floats, Floats]] = []
    while active := active + [
        (run, d, c, next(run)) for run, d, c in islice(waiting, LANES - len(active))
    ]:
        for form in (TRANSPOSED, PLAIN):
            runs, ds, cs, vectors = zip(*active, strict=True)
            images, active = noise.products(form, ds, cs, vectors), []
            for run, d, c, image in zip(runs, ds, cs, images, strict=True):
                with suppress(StopIteration):  # a run ends only after a step's second product
                    active.append((run, d, c, run.send(image)))
