"""What `compare` says of runs without noise, and of runs that it cannot judge."""

from dataclasses import replace

import numpy as np
import pytest

import mcflow
import theory
from theory import Model, Spectrum

JOB = {"seed": 1, "workers": 1}


@pytest.mark.parametrize("precision", ["double", "single"])
def test_a_bulk_that_has_decayed_to_rounding_is_not_judged(precision):
    model = Model(Spectrum.two_block(0.5, 0.5), noise=0)
    times = [1, 10, 50, 134, 2000, np.inf]
    ds = mcflow.simulate(model, n=60, times=times, precision=precision, **JOB)
    table = theory.compare(ds).squeeze()
    assert not table.flagged.any()
    assert (table.top_verdict == "agrees").all()
    assert (table.bulk_verdict[:2] == "agrees").all()
    assert table.bulk_distance[3:].isnull().all()
    assert theory.compare(ds, replace(model, init_scale=1.5)).bulk_flagged[0, :2].all()
    assert theory.compare(ds.assign(eigenvalues=1.001 * ds.eigenvalues)).top_flagged[0, 2:].all()


def test_a_teacher_in_modes_that_have_no_noise_left():
    spectrum = Spectrum.two_block(0.9, 0.05)
    model = Model(spectrum, 2, [1, 0], init="iid", noise=0, weight_decay=0.3, step_size=0.9)
    ds = mcflow.simulate(model, n=64, theta=20, times=10, keep=1, **JOB)
    assert theory.compare(ds).verdict.item() == "agrees"
    assert theory.compare(ds.assign(eigenvalues=1.0001 * ds.eigenvalues)).flagged.item()


def test_the_bulk_alone_confirms_nothing(cli):
    job = {"n": 60, "times": [10, 1e4, np.inf], "realizations": 10}
    mcflow.simulate(Model(Spectrum.gaussian()), **job, **JOB, store="s")

    def opening(times):
        return cli(f"compare s --times {times}").out.splitlines()[0]

    assert opening("1e4,inf").startswith("Neither the top eigenvalue nor the overlap is confirmed")
    assert opening("10,1e4") == "The theory is confirmed in 1 of 2 rows, and 0 differ."
    assert opening("10").startswith("The run agrees")
