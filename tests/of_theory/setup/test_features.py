"""Replayed weights in the features' basis, against the literal flow on the user's own X."""

import pickle
from dataclasses import replace

import literal
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcflow
from theory import InputError, Model, Spectrum

RNG = np.random.default_rng(5)
TALL, WIDE, VECTOR = RNG.normal(size=(9, 6)), RNG.normal(size=(3, 6)), RNG.normal(size=6)
LIST = np.array([0.5, 0, 2, 0, 1, 0.5])
INPUTS = {
    "tall": (Spectrum.from_data(TALL), TALL.T / 3),
    "wide": (Spectrum.from_data(WIDE), WIDE.T / np.sqrt(3)),
    "covariance": (Spectrum.from_covariance(WIDE.T @ WIDE), WIDE.T),
    "list": (Spectrum.from_singular_values(LIST), np.diag(LIST)),
}
TEACHERS = {"vector": VECTOR, "opposite": -VECTOR, "sample": WIDE[0], "even": "even"}


def replayed(model, *times):
    results = mcflow.simulate(model, times=1, realizations=1, seed=2, workers=1)
    return [mcflow.replay(results, realization=0, theta=3, time=t) for t in times]


@pytest.mark.parametrize("teacher", [*TEACHERS.values(), "random"], ids=[*TEACHERS, "random"])
@pytest.mark.parametrize("name", INPUTS)
def test_the_weights_follow_the_flow_on_the_users_inputs(name, teacher):
    spectrum, x = INPUTS[name]
    model = Model(spectrum, teacher=teacher, noise=0)
    start, later = replayed(model, 0, 0.7)
    (a0, _), (a, v) = model.to_features(*start), model.to_features(*later)
    if not isinstance(teacher, str):
        assert_allclose(v, teacher / np.linalg.norm(teacher), atol=1e-14)
    flowed = literal.exponentiate({"x": x, "y": 3 * np.outer(v, v) @ x, "a0": a0}, 0.7)
    # A null mass that should be 0 is left as rounding, whose square root is 1e-8.
    assert_allclose(a, flowed, atol=1e-6 if teacher is TEACHERS["sample"] else 1e-12)
    assert_allclose(literal.eigenpairs(a, v), literal.eigenpairs(*later), atol=1e-6)
    assert np.abs(later[0] - flowed).max() > 0.1


def test_a_copy_of_a_model_keeps_its_teachers_direction():
    model = Model(INPUTS["wide"][0], teacher=VECTOR)
    (weights,) = replayed(model, 1)
    for copy in (replace(model, noise=2), model.at_size(6), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.to_features(*weights)[0], model.to_features(*weights)[0])


def test_another_model_is_refused():
    model = Model(INPUTS["tall"][0], teacher=VECTOR)
    (weights,) = replayed(model, 1)
    for other, cause in (
        (Model(), "only a fixed spectrum from data"),
        (Model.from_options(model.options()), "from its data again"),
        (Model(Spectrum.from_data(TALL[:, :5])), "there are 5 features"),
        (Model(model.spectrum), "not this model's teacher"),
        (Model(Spectrum.from_data(TALL, center=True), teacher=VECTOR), "not this model's teacher"),
    ):
        with pytest.raises(InputError, match=cause):
            other.to_features(*weights)
