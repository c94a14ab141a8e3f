"""How many steps a Lanczos run takes. The formulas are fits, used only to estimate costs."""

import numpy as np

from theory import Model
from theory.errors import Floats
from theory.results.case import Case

# Up to this N, `typical_steps` falls back on `rough_steps`. Computing the edge and the outlier from
# the theory would take longer than simulating a few realizations.
_QUICK = 1000
# The crowding in the paper's model. Crowding measures how close together the top eigenvalues lie.
# It is κ L^(3/2), where the Stieltjes transform falls by κ √(z − L) just above the bulk's edge L.
_USUAL_CROWDING = 2.2


def rough_steps(case: Case, thetas: int) -> float:
    """Returns a quick estimate of the number of steps in a run that serves `thetas` values of θ."""
    sides = case.setup.observed.embedding.copies
    crowding = _USUAL_CROWDING * sides * (min(case.shape) / case.n) ** 0.5
    at_the_edge = float(_steps(case, thetas, np.array(crowding), np.array(np.nan)))
    # The top value is often an outlier, which converges early, so a run for it alone is shorter.
    return at_the_edge * (0.75 if case.keep == 1 else 1)


def typical_steps(case: Case, model: Model, theta: Floats) -> Floats:
    """Returns the number of steps in a run at each time. `theta` is indexed by (θ, time)."""
    if case.n <= _QUICK:
        return np.full(case.times.size, rough_steps(case, len(theta)))
    model, times = model.direction(0), case.times
    if model.spectrum.reaches_zero:
        times = np.minimum(times, np.ceil(model.spectrum.last_time / 1000))
    edge = model.edge(times)
    crowding = np.nan_to_num(model.edge_scales(times).kappa * edge**1.5)
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = np.arccosh(model.outlier(theta.min(axis=0), times) / edge)
    return _steps(case, len(theta), crowding, rate)


def _steps(case: Case, thetas: int, crowding: Floats, rate: Floats) -> Floats:
    """Returns the number of steps in a run that serves `thetas` values of θ.

    `crowding` grows as the top eigenvalues get closer together. `rate` is an outlier's exponential
    rate of convergence per step, or NaN if there is no outlier.
    """
    keep, sides, two_starts = case.keep, case.setup.observed.embedding.copies, thetas > 1
    steps = (6 + 6.3 * np.cbrt(crowding * case.n)) * (keep**0.32 + 0.5 * two_starts)
    if keep == 1:
        with np.errstate(divide="ignore"):
            steps = np.fmin(steps, (1 + 0.85 * two_starts) * (4 + 16 / rate))
    steps = np.maximum(steps, (3 * keep + 12) * sides**0.34)
    # For singular values, the fits above count steps on [[0, A], [Aᵀ, 0]], where A is the weights.
    # A run on A Aᵀ needs about half as many.
    return np.minimum(steps * (1 if sides == 1 else 0.53), min(case.shape))
