"""How many outliers each spectrum has, judged by the gaps between its top eigenvalues."""

from __future__ import annotations

import numpy as np
import xarray as xr

from theory.analysis.detectors import LEAST_CHANCE
from theory.errors import Floats, InputError, checked_number
from theory.finite.spacing import SPAN, ratio_quantile, spacing_ratios
from theory.results.dataset import ResultsOrStore, as_dataset
from theory.results.selection import CaseResults, CaseTable, some_cases
from theory.results.tally import blocks, why_no_spacings
from theory.results.variables import EIGENVALUES

MOST_OUTLIERS = 16
# Only this fraction of the spectrum is searched, since a gap further down likely splits the bulk.
_TOP_SHARE = 1 / 4


def count_outliers(results: ResultsOrStore, level: float = 0.99) -> xr.DataArray:
    """Returns the number of outliers above each spectrum's bulk. It needs no model or teacher.

    The count is the largest j whose ratio (λⱼ − λⱼ₊₁)/(λⱼ₊₁ − λⱼ₊₇) is too large for a bulk.
    The largest j tried is the least of 16, a quarter of the spectrum's size, and the number of kept
    values minus 7. A larger group of outliers can go unseen.

    Args:
        results: A store or a dataset with 8 or more leading eigenvalues or singular values.
        level: The chance that one spectrum with no outlier gets the count 0.

    Returns:
        The counts over (swept parameters, realization, theta or w, time). They are NaN for a
        realization that is not done.

    >>> import mcflow
    >>> ds = mcflow.simulate(n=60, theta=[0, 8], times=5, realizations=2, seed=1)
    >>> count_outliers(ds).squeeze().values.tolist()
    [[0.0, 1.0], [0.0, 1.0]]
    """
    level = checked_number("level", level, 0.5, 1 - LEAST_CHANCE)
    # j = 1 gets half of the false-alarm rate 1 − level. All j > 1 together add less than that.
    bar = ratio_quantile((1 + level) / 2)
    cases = some_cases(dataset := as_dataset(results))
    first, axes = cases[0], {"realization": np.atleast_1d(dataset["realization"])}
    axes |= {str(first.grid.name): first.grid.to_numpy(), "time": first.times}
    table = CaseTable(dataset, first, axes)
    for case in cases:
        if reason := why_no_spacings(case):
            raise InputError(f"counting outliers {reason}")
        table.put(case, {"outliers": _counts(case, bar)}, np.flatnonzero(case.done))
    return table.dataset()["outliers"]


def _counts(case: CaseResults, bar: float) -> Floats:
    most = min(MOST_OUTLIERS, int(_TOP_SHARE * case.spectrum_size), case.leading - SPAN + 1)
    values = case.data[EIGENVALUES.name]
    counts = np.empty(values.shape[:3])
    for region, block in blocks(values, most + SPAN - 1):
        ratios = spacing_ratios(block)
        found = ((ratios > bar) * np.arange(1, most + 1)).max(axis=-1)
        counts[region] = np.where(np.isnan(ratios[..., 0]), np.nan, found)
    return counts
