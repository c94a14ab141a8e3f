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
    found = blind_estimate(model, a, t, basis="features")
    assert found.overlap == pytest.approx((found.direction @ v) ** 2, abs=0.04)
    assert found.theta == pytest.approx(theta, rel=0.15)
    assert blind_estimate(model, a, t, basis="modes").theta != pytest.approx(theta, rel=0.15)


def replayed(model, n, theta, t, realizations=1):
    ds = mcflow.simulate(
        model, n=n, theta=theta, times=t, realizations=realizations, seed=1, workers=1
    )
    return [mcflow.replay(ds, realization=i, theta=theta, time=t)[0] for i in range(realizations)]


@pytest.mark.parametrize("theta", [0, 6])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda a: 1.1 * a, "more widely"),
        (lambda a: 0.9 * a, "less widely"),
        (lambda a: a + 0.2 * np.eye(200), "not centred"),
    ],
)
def test_weights_that_do_not_fit_the_model_get_no_estimate(change, reason, theta):
    (a,) = replayed(Model(), 200, theta, 10)
    assert (blind_estimate(Model(), a, 10, basis="modes").overlap > 0.5) == (theta > 0)
    with pytest.warns(UserWarning, match=reason):
        found = blind_estimate(Model(), change(a), 10, basis="modes")
    assert np.isnan(found[:2]).all()


@pytest.mark.parametrize("n", [4, 60])
@pytest.mark.parametrize(
    ("model", "t"),
    [
        (Model(), 0),
        (Model(), 10),  # a strong teacher has a negative outlier here
        (Model(), np.inf),
        (Model(gamma=0.5, init_scale=0), 10),
        (Model(noise=0, init_scale=0), 10),
        (Model(step_size=1, momentum=0.9), 7),
    ],
)
def test_weights_of_the_model_fit_it(model, t, n):
    for theta in (3, 1e4):
        for a in replayed(model, n, theta, t, realizations=2):
            assert not np.isnan(blind_estimate(model, a, t, basis="modes").overlap)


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
