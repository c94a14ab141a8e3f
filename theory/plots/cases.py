"""Picks what a plot shows: one case (a point of a parameter sweep), and a few θ or times."""

import numpy as np
from numpy.typing import ArrayLike

from theory.errors import Floats, InputError
from theory.plots.style import MARKERS, TimeAxis
from theory.results.dataset import ResultsOrStore
from theory.results.selection import CaseResults, finished_cases

MOST_BLOCKS = 16  # for an input spectrum with more blocks, plots mark only the top outlier
MOST_VALUES = 2_000_000  # a histogram would look the same with more eigenvalues than this


def one_case(results: ResultsOrStore | CaseResults) -> CaseResults:
    if isinstance(results, CaseResults):
        return results
    cases = list(finished_cases(results))
    if len(cases) != 1:
        raise InputError(
            f"a plot shows one case, and {len(cases)} have results; pick one like ds.sel(n=500)"
        )
    return cases[0]


def time_axis(case: CaseResults) -> TimeAxis:
    return TimeAxis(case.times, case.optimizer)


def nearest(values: Floats, wanted: float) -> int:
    """Returns the index of the value that is nearest by ratio, as grids are often logarithmic."""
    logarithms = np.log(np.clip([wanted, *values], 1e-300, 1e300))
    return int(np.abs(logarithms[1:] - logarithms[0]).argmin())


def shown_rows(case: CaseResults) -> list[tuple[int, float]]:
    """Returns (index, value) for a few stored values of θ or `Model.w`, in ascending order."""
    grid = case.grid.to_numpy()
    rows = np.argsort(grid)[spaced(np.arange(grid.size), len(MARKERS)).astype(int)]
    return list(zip(rows.tolist(), grid[rows].tolist(), strict=True))


def spaced(values: ArrayLike, count: int) -> Floats:
    ordered = np.sort(values)
    return ordered[np.unique(np.linspace(0, ordered.size - 1, count).round().astype(int))]
