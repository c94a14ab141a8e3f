"""The bar for an outlier: a level that pure noise's top value exceeds in at most 1% of draws."""

import numpy as np

from theory.dyson.edge import Fold, top_edge
from theory.dyson.outlier import top_outlier
from theory.dyson.profile import Profile
from theory.errors import Floats
from theory.finite.prediction import likeness_to_symmetric
from theory.setup.definition import Filters, Setup

GATE = 2.02345  # Tracy–Widom's quantile at 0.99
# A symmetric matrix's top singular value is the larger of two edges, so this is the quantile at
# √0.99. Each edge also varies 2^(2/3) times as much as it does with independent entries.
SYMMETRIC_GATE = 2.42092 * 2 ** (2 / 3)
_RARE_ENTRY = 0.005  # the chance that some entry of the label noise exceeds what the bar allows
_MOST_KURTOSIS = 3.0  # any more comes from rare entries, which `_lift_by_one_entry` covers


def noise_bar(
    model: Setup, profile: Profile, fold: Fold, filters: Filters, sizes: Floats, samples: int
) -> Floats:
    """Returns the bar in the profile's units. `sizes` counts the modes that share each filter."""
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

    It grows with the label noise's largest share of a mode's noise.
    """
    n = int(sizes.sum())
    fitted = np.abs(filters.c) * np.sqrt(n / samples)
    whole = np.hypot(filters.d, filters.fresh(samples / n))
    share = np.divide(fitted, whole, out=np.zeros_like(whole), where=whole > 0).max(axis=1) ** 2
    kurtosis = min(model.law.excess_kurtosis, _MOST_KURTOSIS) * share**2
    return kurtosis / (2 * min(model.spectrum_size(n), samples))


def _lift_by_one_entry(model: Setup, filters: Filters, sizes: Floats, samples: int) -> Floats:
    """Returns the height above the edge of the outlier due to the label noise's largest entry.

    That entry acts as a teacher that is learned with the filter c, and whose left and right
    directions are unrelated. Giving half of each block the filter −c makes them so.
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
