"""The blind estimate of weights that a user brings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import mcflow
from theory import InputError, Model, Spectrum, blind_estimate


@pytest.mark.parametrize("model", [Model(gamma=0.8), Model(Spectrum.gaussian(), gamma=2)])
def test_it_is_what_the_measure_stores(model):
    def own(snapshot):
        values = snapshot.singular_values if model.spectrum.drawn else None
        return blind_estimate(
            model, snapshot.weights, snapshot.time, basis="modes", singular_values=values
        )[:2]

    job = {"n": 60, "theta": [0, 6], "times": [0, 5], "realizations": 2, "seed": 1, "workers": 1}
    ds = mcflow.simulate(model, **job, measure=["blind", own])
    assert (ds.estimated_overlap[:, 1, 1] > 0.5).all()
    assert_allclose(ds.own, np.stack([ds.estimated_overlap, ds.estimated_theta], -1), rtol=1e-6)


def test_it_holds_for_a_flow_on_the_features_and_not_in_the_wrong_basis():
    rng, n, m, t, theta = np.random.default_rng(1), 150, 600, 10, 3
    table = rng.standard_normal((m, n)) * rng.choice([1, 0.1], n)
    x, v = table.T / np.sqrt(m), np.full(n, n**-0.5)
    y = theta * np.outer(v, v) @ x + rng.standard_normal((n, m)) / np.sqrt(m)
    a = y @ np.linalg.pinv(x) @ (np.eye(n) - expm(-t * x @ x.T))
    model = Model(Spectrum.from_data(table), init_scale=0)
    found, twin = (blind_estimate(model, a, t, basis=basis) for basis in ("features", "modes"))
    assert found.overlap == pytest.approx((found.direction @ v) ** 2, abs=0.04)
    assert found.theta == pytest.approx(theta, rel=0.15)
    assert twin.theta != pytest.approx(theta, rel=0.15)


@pytest.mark.parametrize(
    ("model", "weights", "basis", "message"),
    [
        (Model(), np.ones((4, 3)), "modes", "square"),
        (Model(), np.eye(4), "features", "no features"),
        (Model(), np.eye(4), "eigen", "modes or features"),
        (Model(Spectrum.gaussian()), np.eye(4), "modes", "singular_values"),
        (Model(Spectrum.from_covariance(np.eye(3))), np.eye(4), "features", "3"),
    ],
)
def test_what_cannot_work_is_refused(model, weights, basis, message):
    with pytest.raises(InputError, match=message):
        blind_estimate(model, weights, 1, basis=basis)
