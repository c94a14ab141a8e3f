"""The blind estimates of the overlap and θ, which hold for white noise only."""

import numpy as np

from mcflow.detection.flow import Flow
from mcflow.detection.significance import Significance
from theory import Model
from theory.errors import Floats
from theory.finite.blind import BlindEstimator
from theory.setup.spectra.measured import Measured

# Few modes make the edge's law rough, so the shifts must confirm a top that is near it. Far above
# it they need not: there a strong teacher, which they take for noise, lifts their band too.
_FAR = 1.3
_CHECK_EVERY = 7  # of the default times


def misfit(flow: Flow, noise: float) -> str:
    """Returns why the flow is not that of one teacher in white noise, or "" if it may be.

    It looks along the whole flow, since early times hide what the weak modes will learn.
    """
    times = flow.default_times()[::-_CHECK_EVERY]
    estimator, coupling = _estimator(flow, times), flow.coupling() / noise
    weights = np.zeros((flow.n, flow.n))
    for at, filters in enumerate(flow.filters(times)):
        weights[:, : filters.size] = coupling * filters
        if reason := estimator.misfit(at, weights + weights.T):
            return reason
    return ""


def blind_estimates(
    flow: Flow,
    noise: float,
    times: Floats,
    tops: Floats,
    vectors: Floats,
    test: Significance,
) -> tuple[Floats, Floats]:
    """Returns the overlap and θ at each time, or NaN unless the top is clear of the edge."""
    estimator = _estimator(flow, times)
    at = np.flatnonzero(estimator.detects(tops / noise / np.where(test.stands_out, 1, _FAR)))
    overlap, theta = np.full((2, times.size), np.nan)
    overlap[at], theta[at] = estimator.estimate(at, tops[at] / noise, vectors[at])
    # Noise alone can stand out at another time. Vectors that both hold the teacher share about the
    # product of their overlaps, so each is checked against the surest one.
    surest = np.where(np.isnan(theta), -np.inf, test.scores).argmax()
    kept = np.isfinite(theta) & ((vectors @ vectors[surest]) ** 2 > overlap * overlap[surest] / 4)
    return np.where(kept, overlap, np.nan), np.where(kept, theta * noise * flow.weight_unit, np.nan)


def _estimator(flow: Flow, times: Floats) -> BlindEstimator:
    """Returns the estimator for weights in units of the noise."""
    values = np.pad(flow.values, (0, flow.n - flow.values.size))
    model = Model(Measured(tuple(values.tolist()), flow.samples), init_scale=0, noise=1)
    return BlindEstimator(model, values, flow.samples, flow.own_times(times))
