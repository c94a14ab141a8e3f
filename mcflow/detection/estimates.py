"""Estimates of the overlap and θ without knowing the teacher. They hold for white noise only."""

import numpy as np

from mcflow.detection.flow import Flow
from mcflow.detection.significance import Significance
from mcflow.detection.tops import Tops
from theory import Model
from theory.errors import Floats
from theory.finite.blind import BlindEstimator, Estimates, blind_estimator
from theory.setup.spectra.measured import Measured

# With few modes the edge's law is rough, so a top value that clears the edge by less than this
# factor must also be significant. A higher one need not be: a strong teacher lifts the shifts too.
_FAR = 1.3
_CHECK_EVERY = 7  # `misfit` checks every 7th default time


def misfit(flow: Flow, noise: float) -> str:
    """Returns why the flow is not that of one teacher in white noise, or "" if it may be.

    It looks along the whole flow, since early times hide what the weak modes will learn.
    """
    times = flow.default_times()[::-_CHECK_EVERY]
    estimator, coupling = _estimator(flow, times), flow.coupling() / noise
    weights = np.zeros((flow.outputs, flow.n))
    for at, filters in enumerate(flow.filters(times)):
        weights[:, : filters.size] = coupling * filters
        if reason := estimator.misfit(at, weights):
            return reason
    return ""


def blind_estimates(
    flow: Flow, noise: float, times: Floats, tops: Tops, test: Significance
) -> Estimates:
    """Returns the estimates at each time, or NaN unless the top is clear of the edge."""
    values = tops.values[0] / noise
    estimator = _estimator(flow, times)
    at = np.flatnonzero(estimator.detects(values / np.where(test.stands_out, 1, _FAR)))
    overlap, theta, right = found = np.full((3, times.size), np.nan)
    found[:, at] = estimator.estimate(at, values[at], tops.right[at])
    # Noise alone can stand out at another time. Two vectors that hold the teacher overlap by about
    # the product of their overlaps with it, so each is checked against the best-scoring one.
    surest = np.where(overlap > 0, test.scores, -np.inf).argmax()
    kept = (overlap > 0) & ((tops.left @ tops.left[surest]) ** 2 > overlap * overlap[surest] / 4)
    return Estimates(*np.where(kept, [overlap, theta * noise * flow.weight_unit, right], np.nan))


def _estimator(flow: Flow, times: Floats) -> BlindEstimator:
    """Returns the estimator for weights in units of the noise."""
    values = np.pad(flow.values, (0, flow.n - flow.values.size))
    model = Model(
        Measured(tuple(values.tolist()), flow.samples),
        init_scale=0,
        aspect=flow.outputs / flow.n,
        observable=flow.observable,
    )
    return blind_estimator(model.setup, values, flow.samples, flow.own_times(times))
