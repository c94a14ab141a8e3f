"""Estimates of the overlap and θ without knowing the teacher. They hold for white noise only.

The top value is the weights' top eigenvalue or singular value, and the top vector belongs to it.
"""

import numpy as np

from mcflow.detection.flow import Flow
from mcflow.detection.significance import Significance
from mcflow.detection.tops import Tops
from theory import Model
from theory.errors import Floats
from theory.finite.blind import BlindEstimator, Estimates, blind_estimator
from theory.setup.spectra.measured import Measured

# A top value that is not significant still counts as an outlier if it clears the bulk's edge by
# this factor. The margin allows for the theory of the edge being inexact at small N. A strong
# teacher can fail the significance test, since it also raises the top values of shifted data.
_FAR = 1.3
_CHECK_EVERY = 7  # `misfit` checks every 7th default time


def misfit(flow: Flow, noise: float) -> str:
    """Returns why one teacher in white noise cannot explain the weights, or "" if it can.

    It checks both early and late times, since input directions of low variance are learned late.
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
    """Returns the estimates at each time. They are NaN where the top value is not an outlier."""
    values = tops.values[0] / noise
    estimator = _estimator(flow, times)
    at = np.flatnonzero(estimator.detects(values / np.where(test.stands_out, 1, _FAR)))
    overlap, theta, right = found = np.full((3, times.size), np.nan)
    found[:, at] = estimator.estimate(at, values[at], tops.right[at])
    # Drop times whose outlier is only noise, by comparing each top vector with the most significant
    # one. If vectors a and b both follow the teacher v, then (a·b)² ≈ (a·v)² (b·v)².
    surest = np.where(overlap > 0, test.scores, -np.inf).argmax()
    kept = (overlap > 0) & ((tops.left @ tops.left[surest]) ** 2 > overlap * overlap[surest] / 4)
    return Estimates(*np.where(kept, [overlap, theta * noise * flow.weight_unit, right], np.nan))


def _estimator(flow: Flow, times: Floats) -> BlindEstimator:
    """Returns an estimator that expects weights divided by the noise's standard deviation."""
    values = np.pad(flow.values, (0, flow.n - flow.values.size))
    model = Model(
        Measured(tuple(values.tolist()), flow.samples),
        init_scale=0,
        aspect=flow.outputs / flow.n,
        observable=flow.observable,
    )
    return blind_estimator(model.setup, values, flow.samples, flow.own_times(times))
