"""The times at which a model has no limit at N = ∞, so that nothing can be extrapolated to it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats
from theory.model import Model

_FIXED_BATCH = (
    "at a fixed batch size the noise of SGD grows with N, so there is no limit. SGD with "
    "--batch-fraction has one"
)
_HEAVY_TAILS = (
    "the noise has no fourth moment, so its largest entries set the top and there is no limit"
)
_EDGELESS = "the bulk has no finite edge, so there is no limit"
# A user's learner is not assumed to have a limit, since a few sizes cannot show one. SGD's top
# eigenvalue can look settled up to N = 120, yet grow fivefold by N = 1000.
_UNKNOWN = (
    "a learner of your own may have no limit, as SGD at a fixed batch size has none. If you know "
    "that it has one, give --assume-limit, or assume_limit=True in Python"
)
_SAME_FRACTION = 0.01  # the relative error allowed in a batch's share of the samples


def reasons_for_no_limit(model: Model, times: Floats, assumed: bool = False) -> NDArray[np.str_]:
    """Returns, for each time, why the top value has no known limit as N → ∞, or "" if it has one.

    If `assumed` is true, a user's learner is taken to have a limit.
    """
    if model.learner:
        return np.full(times.shape, "" if assumed else _UNKNOWN)
    heavy = model.noise > 0 and not model.law.has_fourth_moment
    return np.select(
        [times == 0, bool(model.batch_size), heavy, model.setup.edgeless(times)],
        ["", _FIXED_BATCH, _HEAVY_TAILS, _EDGELESS],
        "",
    )


def uneven_batches(model: Model, sizes: Sequence[int]) -> str:
    """Returns a warning if rounding the batch size changes `batch_fraction` at some n, or "".

    Those sizes have a different noise level, so they do not approach the same limit.
    """
    if not (fraction := model.batch_fraction):
        return ""
    shares = {n: model.setup.batch_at(n) / model.setup.samples(n) for n in sizes}
    uneven = [str(n) for n in sizes if abs(shares[n] / fraction - 1) > _SAME_FRACTION]
    if not uneven:
        return ""
    return (
        f"At n = {', '.join(uneven)}, whole batches miss batch_fraction = {fraction:g} by over "
        f"{_SAME_FRACTION:.0%}. The errors leave that out, so choose sizes with whole batches."
    )
