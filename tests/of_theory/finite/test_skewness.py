"""The overlap's skewness, which is given only where the edge law fixes it."""

import numpy as np
import pytest
from scipy.stats import skew

import mcflow
from theory import Model


def test_it_is_the_simulated_one_up_to_the_threshold_and_unknown_above():
    job = {"n": 2000, "w": [-1, 0, 2], "times": 10, "realizations": 2000, "seed": 1, "workers": 1}
    results = mcflow.simulate(**job, method="implicit").squeeze()
    found = skew(results.overlaps.values)
    predicted = Model().prediction(results.theta.values, 10, 2000).overlap_skewness
    assert predicted[:2] == pytest.approx(found[:2], abs=0.3)
    assert predicted[0] != pytest.approx(found[1], abs=0.3)
    assert found[2] < 0
    assert np.isnan(predicted[2])


def test_without_a_teacher_it_is_that_of_a_squared_normal_variable():
    assert Model().prediction(0, 10, 1000).overlap_skewness == pytest.approx(np.sqrt(8))
    assert np.isnan(Model().prediction(0, 10, 20).overlap_skewness)
