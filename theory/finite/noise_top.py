"""The bar for detecting an outlier: a level that pure noise exceeds in at most 1% of draws.

A mode is an eigenvector of XXᵀ for the inputs X, and a block is a group of modes with the same
eigenvalue. A mode's `Filters` f and c are its weights' coefficients of the teacher and label noise.
"""

import numpy as np

from theory.dyson.edge import Fold, top_edge
from theory.dyson.outlier import top_outlier
from theory.dyson.profile import Profile
from theory.errors import Floats
from theory.finite.prediction import likeness_to_symmetric
from theory.setup.definition import Filters, Setup

GATE = 2.02345  # Tracy–Widom's quantile at 0.99
# Replaces `GATE` for a symmetric matrix, whose top singular value is the larger of its two edges.
# So the quantile is at √0.99. Each edge fluctuates 2^(2/3) times as much as an iid matrix's edge.
SYMMETRIC_GATE = 2.42092 * 2 ** (2 / 3)
_RARE_ENTRY = 0.005  # the chance that the label noise has a larger entry than the bar assumes
_MOST_KURTOSIS = 3.0  # caps the excess kurtosis; `_lift_by_one_entry` allows for heavier tails


def noise_bar(
    model: Setup, profile: Profile, fold: Fold, filters: Filters, sizes: Floats, samples: int
) -> Floats:
    """Returns the bar divided by `profile.unit`. `sizes` is the number of modes in each block."""
    n = int(sizes.sum())
    kappa = profile.width * np.vecdot(profile.fractions, fold.expansion(profile)[1])
    gate = GATE + (SYMMETRIC_GATE - GATE) * likeness_to_symmetric(profile, fold, n)
    bar = fold.position + gate / np.cbrt(kappa * n) ** 2
    if model.law.excess_kurtosis > 0:
        bar += fold.position * _lift_by_kurtosis(model, filters, sizes, samples)
    if np.isfinite(model.law.tail_index):
        bar += _lift_by_one_entry(model, filters, sizes, samples)
    return bar


def _lift_by_kurtosis(model: Setup, filters: Filters, sizes: Floats, samples: int) -> Floats:
    """Returns the edge's relative rise due to the label noise's kurtosis.

    The rise grows with the largest share that label noise has in any mode's variance.
    """
    n = int(sizes.sum())
    fitted = np.abs(filters.c) * np.sqrt(n / samples)
    whole = np.hypot(filters.d, filters.fresh(samples / n))
    share = np.divide(fitted, whole, out=np.zeros_like(whole), where=whole > 0).max(axis=1) ** 2
    kurtosis = min(model.law.excess_kurtosis, _MOST_KURTOSIS) * share**2
    return kurtosis / (2 * min(model.spectrum_size(n), samples))


def _lift_by_one_entry(model: Setup, filters: Filters, sizes: Floats, samples: int) -> Floats:
    """Returns how far above the edge the label noise's largest entry puts an outlier.

    That entry acts like a teacher whose left and right directions are unrelated, and whose
    coefficient is c. To model such a teacher, half of each block gets f = c and half gets f = −c.
    """
    n = int(sizes.sum())
    rows = model.shape(n).rows
    halves = Filters(*(np.tile(each, 2) for each in filters))
    halves = halves._replace(f=np.hstack([filters.c, -filters.c]))
    shares = np.broadcast_to(np.tile(sizes, 2) / (2 * n), halves.f.shape)
    profile = Profile.build(model, shares, shares, halves, samples / n, rows / n)
    fold = top_edge(profile)
    strength = model.law.largest_entry(rows * samples, _RARE_ENTRY) * np.sqrt(n) / samples
    outlier = top_outlier(profile, fold, np.full(len(profile), strength))[0]
    return np.fmax(outlier / profile.unit - fold.position, 0)
