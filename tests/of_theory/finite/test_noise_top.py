"""The bar that the top value of pure noise passes in at most one draw of 100."""

import numpy as np
import pytest

import mcflow
import theory
from theory import Model
from theory.finite import blind, noise_top

JOB = {"n": 24, "times": 0.05, "keep": 1, "seed": 1, "workers": 1, "measure": "blind"}
MOST_SEEN = 0.017  # three standard errors above 1% of 2000 draws


def as_for_gaussian_noise(_model, *others):
    return noise_top.noise_bar(Model().setup, *others)


def share_seen(model, theta=0, realizations=2000):
    results = mcflow.simulate(model, **JOB, theta=theta, realizations=realizations)
    return float((results.estimated_overlap > 0).mean())


@pytest.mark.parametrize(
    "model",
    [
        Model(observable="singular"),
        Model(aspect=0.25, init_scale=0, noise_law="laplace"),
        Model(init_scale=0, noise_law="student:3"),
    ],
)
def test_noise_is_rarely_seen_but_a_teacher_is(model, monkeypatch):
    assert share_seen(model) < MOST_SEEN
    assert share_seen(model, theta=150, realizations=20) == 1
    monkeypatch.setattr(blind, "noise_bar", as_for_gaussian_noise)
    monkeypatch.setattr(noise_top, "SYMMETRIC_GATE", noise_top.GATE)
    assert share_seen(model) > MOST_SEEN


def test_a_users_weights_meet_the_same_bar():
    model = Model(observable="singular")
    results = mcflow.simulate(model, **JOB, theta=0, realizations=500).squeeze()
    highest = np.argsort(results.eigenvalues.values)[-15:].tolist()
    weights = (mcflow.replay(results, realization=k, theta=0, time=0.05)[0] for k in highest)
    found = [theory.blind_estimate(model, a, 0.05, basis="modes").overlap for a in weights]
    assert found == pytest.approx(results.estimated_overlap[highest].values.tolist())
    assert 0 < np.count_nonzero(found) < 10
