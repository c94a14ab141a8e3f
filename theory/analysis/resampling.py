"""Moments of the top eigenvalue and its overlap, in the data and in bootstrap samples of it."""

from typing import NamedTuple

import numpy as np

from theory.errors import Floats

_WEIGHTS_AT_ONCE = 2**20


class SampleMoments(NamedTuple):
    """Moments over (bootstrap sample, theta or w, time), where sample 0 is the data itself.

    For a sweep over sizes, an axis for n comes first.
    """

    top: Floats
    spread: Floats
    overlap: Floats
    ratio: Floats  # ⟨q²⟩/⟨q⟩² of the overlap q


def resampled(tops: Floats, resamples: int, rng: np.random.Generator) -> SampleMoments:
    """Returns the moments of the data and of bootstrap samples of it.

    `tops` holds the top eigenvalues and their overlaps, over (2, realization, theta, time). Whole
    realizations are resampled, since the θ and times within one may share noise.
    """
    top, overlap = tops
    count, centre = len(top), top.mean(axis=0)
    powers = np.stack([top - centre, (top - centre) ** 2, overlap, overlap**2], axis=1)
    means, step = [powers.mean(axis=0)[None]], max(_WEIGHTS_AT_ONCE // count, 1)
    for first in range(0, resamples, step):
        picks = rng.integers(count, size=(min(step, resamples - first), count))
        weights = np.array([np.bincount(row, minlength=count) for row in picks]) / count
        means.append(np.tensordot(weights, powers, 1))
    shift, square, q, q2 = np.moveaxis(np.concatenate(means), 1, 0)
    variance = np.maximum(square - shift**2, 0) * count / (count - 1)
    return SampleMoments(
        centre + shift, np.sqrt(variance), q, q2 / np.where(q**2 > 0, q**2, np.nan)
    )


def standard_errors(samples: Floats) -> Floats:
    """Returns the standard error at each n, from samples over (n, sample).

    Sample 0 is the data, and the rest are bootstrap samples. The error is NaN unless sample 0 and
    over 90% of all samples are finite.
    """
    known = np.isfinite(samples)
    good = known[:, 0] & (known.mean(axis=1) > 0.9)
    errors = np.full(len(samples), np.nan)
    errors[good] = samples[good, 1:].std(axis=1, where=known[good, 1:])
    # Return NaN for an error at the level of rounding, which would give a fit a meaningless weight.
    return np.where(errors > 1e-14 * np.abs(samples[:, 0]), errors, np.nan)
