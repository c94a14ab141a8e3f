"""The times at which a model has no limit at N = ∞, so that nothing can be extrapolated to it."""

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats
from theory.model import Model

_FIXED_BATCH = "at a fixed batch size the noise of SGD grows with N, so there is no limit"
_HEAVY_TAILS = (
    "the noise has no fourth moment, so its largest entries set the top and there is no limit"
)
_EDGELESS = "the bulk has no finite edge, so there is no limit"
# A few sizes cannot tell: SGD's top can look settled up to N = 120, and be five times that at 1000.
_UNKNOWN = (
    "a learner of your own may have no limit, as SGD at a fixed batch size has none. If you know "
    "that it has one, give --assume-limit, or assume_limit=True in Python"
)


def reasons_for_no_limit(model: Model, times: Floats, assumed: bool = False) -> NDArray[np.str_]:
    """Returns why the top value has no known limit at each time, or "".

    `assumed` says that a user's learner has one.
    """
    if model.learner:
        return np.full(times.shape, "" if assumed else _UNKNOWN)
    heavy = model.noise > 0 and not model.law.has_fourth_moment
    return np.select(
        [times == 0, bool(model.batch_size), heavy, model.setup.edgeless(times)],
        ["", _FIXED_BATCH, _HEAVY_TAILS, _EDGELESS],
        "",
    )
