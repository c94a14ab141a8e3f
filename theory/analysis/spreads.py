"""The spread of t₁, t_opt and t₂ over realizations, and their values at N = ∞.

An outlier exists in the window from t₁ to t₂, and its overlap is largest at t_opt.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from theory.errors import Floats, checked_array
from theory.model import Model

LEVELS = (0.1, 0.5, 0.9)
Passages = Mapping[Any, Any]  # the columns of `trajectories`, with realization as the last axis


class Times(NamedTuple):
    """Times that are either known, or known only to lie before or after the stored times.

    For each entry, at most one of the three fields is not NaN.
    """

    value: Floats
    below: Floats  # the time is earlier than this
    above: Floats  # the time is later than this

    def quantiles(self, levels: ArrayLike) -> Times:
        """Returns nearest-rank quantiles on the last axis.

        Times before the stored times rank first, and times after the stored times rank last.
        """
        kinds = [~np.isnan(part) for part in (self.below, self.value, self.above)]
        times = np.select(kinds, [self.below, self.value, self.above])
        order = np.lexsort([times, np.select(kinds, [0, 1, 2], 3)])
        count = np.sum(kinds, axis=(0, -1))[..., None]
        ranks = np.rint(np.multiply(levels, count - 1)).astype(int)
        picks = np.take_along_axis(order, ranks, axis=-1)
        return Times(*(np.take_along_axis(part, picks, axis=-1) for part in self))


def window_times(passages: Passages) -> Iterator[tuple[str, Times]]:
    """Yields the name and the `Times` of `t1`, `t_opt`, `right_t_opt` if present, and `t2`."""

    def times(name: str, early: Any, late: Any) -> tuple[str, Times]:
        below = np.where(early, passages.get(f"{name}_high", np.nan), np.nan)
        above = np.where(late, passages.get(f"{name}_low", np.nan), np.nan)
        value = np.asarray(passages[name])
        return name, Times(*np.broadcast_arrays(value, below, above))

    yield times("t1", np.isnan(passages["t1"]), False)
    for side in ("", "right_"):
        if f"{side}t_opt" in passages:
            ends = passages[f"{side}at_first_time"], passages[f"{side}at_last_time"]
            yield times(f"{side}t_opt", *ends)
    yield times("t2", False, np.isnan(passages["t2"]))


def window_quantiles(passages: xr.Dataset, levels: ArrayLike = LEVELS) -> xr.Dataset:
    """Returns the quantiles of `t1`, `t_opt` and `t2` over the realizations that have a window.

    A time outside the grid ranks first or last, whereas xarray's `median` and `quantile` skip it.

    Args:
        passages: What `trajectories` returns.
        levels: A quantile level from 0 to 1, or a list of them.

    Returns:
        `t1`, `t_opt` and `t2` over (swept parameters, theta, quantile), and `right_t_opt` for
        singular values. A quantile before the stored times is NaN, with an upper bound in
        `<name>_below`. A quantile after them is NaN, with a lower bound in `<name>_above`.

    >>> import mcflow, theory
    >>> ds = mcflow.simulate(n=40, theta=6, times=[0.1, 1, 3], realizations=3, seed=1)
    >>> median = window_quantiles(theory.trajectories(ds), 0.5)
    >>> median.t2.item(), median.t2_above.item()
    (nan, 3.0)
    """
    shares = checked_array("levels", levels, 0, 1)
    passages = passages.transpose(..., "realization")
    found = xr.Dataset(coords=passages.drop_dims("realization").coords)
    dims = (*passages["t1"].dims[:-1], "quantile")
    for name, times in window_times(passages):
        for suffix, part in zip(("", "_below", "_above"), times.quantiles(shares), strict=True):
            found[name + suffix] = dims, part
    found = found.assign_coords(quantile=shares.ravel())
    return found if shares.ndim else found.squeeze("quantile")


def limits(model: Model, theta: float) -> dict[str, float]:
    """Returns t₁, t_opt and t₂ at N = ∞, for the window that holds t_opt."""
    best = {f"{side.setup.observed.prefix}t_opt": float(side.t_opt(theta)) for side in model.sides}
    windows = (w for w in model.windows(theta) if w[0] <= best["t_opt"] <= w[1])
    t1, t2 = next(windows, (np.nan, np.nan))
    return {"t1": t1, **best, "t2": t2}
