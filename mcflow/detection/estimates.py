"""The blind estimates of the overlap and θ, which hold for white noise only."""

import numpy as np
from numpy.typing import NDArray

from mcflow.detection.flow import Flow
from theory import Model
from theory.errors import Floats
from theory.finite.blind import BlindEstimator
from theory.setup.spectra.measured import Measured


def blind_estimates(
    flow: Flow,
    noise: float,
    times: Floats,
    tops: Floats,
    vectors: Floats,
    stands_out: NDArray[np.bool_],
) -> tuple[Floats, Floats]:
    """At each time, and NaN unless the top eigenvalue is clear of both the shifts and the edge."""
    values = np.pad(flow.values, (0, flow.n - flow.values.size))
    model = Model(Measured(tuple(values.tolist()), flow.samples), init_scale=0, noise=1)
    estimator = BlindEstimator(model, values, flow.samples, flow.own_times(times))
    at = np.flatnonzero(stands_out & estimator.detects(tops / noise))
    overlap, theta = np.full((2, times.size), np.nan)
    overlap[at], theta[at] = estimator.estimate(at, tops[at] / noise, vectors[at])
    return np.where(np.isnan(theta), np.nan, overlap), theta * noise * flow.weight_unit
