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


def blind_estimates(
    flow: Flow,
    noise: float,
    times: Floats,
    tops: Floats,
    vectors: Floats,
    test: Significance,
) -> tuple[Floats, Floats]:
    """At each time, and NaN unless the top eigenvalue is clear of the edge."""
    values = np.pad(flow.values, (0, flow.n - flow.values.size))
    model = Model(Measured(tuple(values.tolist()), flow.samples), init_scale=0, noise=1)
    estimator = BlindEstimator(model, values, flow.samples, flow.own_times(times))
    at = np.flatnonzero(estimator.detects(tops / noise / np.where(test.stands_out, 1, _FAR)))
    overlap, theta = np.full((2, times.size), np.nan)
    overlap[at], theta[at] = estimator.estimate(at, tops[at] / noise, vectors[at])
    # Noise alone can stand out at another time. Vectors that both hold the teacher share about the
    # product of their overlaps, so each is checked against the surest one.
    surest = np.where(np.isnan(theta), -np.inf, test.scores).argmax()
    kept = np.isfinite(theta) & ((vectors @ vectors[surest]) ** 2 > overlap * overlap[surest] / 4)
    return np.where(kept, overlap, np.nan), np.where(kept, theta * noise * flow.weight_unit, np.nan)
