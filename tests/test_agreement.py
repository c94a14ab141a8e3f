"""Simulation against the theory, and `compare`'s verdicts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import Model, Spectrum, tally


@pytest.mark.parametrize(
    ("model", "theta", "t"), [(Model(), 20, 10), (Model(Spectrum.two_block(0.9, 0.1)), 2, np.inf)]
)
def test_negative_and_gap_outliers(model, theta, t):
    ds = mcflow.simulate(model, n=600, theta=[theta, 0.7 * theta], times=t, realizations=12, seed=1)
    position, overlap = model.outliers(theta, t)[-1]

    def confirmed(run):
        nearest = abs(run.eigenvalues - position).argmin("index")
        found = run.isel(index=nearest).mean()
        return abs(found.eigenvalues - position) < 0.08 and abs(found.overlaps / overlap - 1) < 0.1

    assert confirmed(ds.isel(theta=0))
    assert not confirmed(ds.isel(theta=1))


def test_expected_holds_through_the_threshold_where_the_limit_does_not():
    theta, times = [0, 1, 1.6, 1.86, 2.2, 3, 6, 1000], [0, 10, 160, np.inf]
    ds = mcflow.simulate(n=150, theta=theta, times=times, realizations=300, keep=1, seed=1)
    table = theory.compare(ds)
    assert not table.flagged.any()
    for name in ("top", "overlap"):
        assert (abs(table[name] - table[f"{name}_limit"]) > table[f"{name}_tolerance"]).any()
    predicted = Model().prediction(np.c_[theta], times, 150)
    assert_allclose(table.top_error * 300**0.5, predicted.top_spread, rtol=0.25)


@pytest.fixture(scope="module")
def paper():
    return mcflow.simulate(n=100, times="log:0.1:2000:12", realizations=40, seed=1)


def test_right_runs_pass_and_wrong_ones_are_flagged(paper):
    assert not theory.compare(paper).flagged.any()
    for first in range(4):
        run = paper.isel(realization=slice(first, None, 8))
        assert not theory.compare(run).flagged.any()
        assert theory.compare(run, Model(Spectrum.two_block(0.5, 0.12))).flagged.any()
        assert theory.compare(run.assign_coords(theta=[5.0])).flagged.any()


def test_a_wrong_bulk_is_flagged_by_itself(paper):
    squeezed = paper.assign(eigenvalues=paper.eigenvalues * np.where(paper["index"], 0.85, 1))
    table = theory.compare(squeezed)
    assert table.bulk_flagged.all()
    assert not table.top_flagged.any()


def test_statistics_do_not_depend_on_the_blocks(paper, monkeypatch):
    whole = theory.compare(paper)
    monkeypatch.setattr(tally, "BLOCK_BYTES", 30_000)
    for name, column in theory.compare(paper).items():
        assert_allclose(column, whole[name], rtol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        Model(gamma=0.3, init_scale=0),
        Model(noise=0),
        Model(teacher="random"),
        Model(Spectrum.power_law(1.5), gamma=2),
        Model(Spectrum.two_block(0.33), teacher=[0.1, 0.9]),
    ],
)
def test_other_models_pass(model):
    grid = {"theta": [0, 6], "times": [0, 1, 50, np.inf]}
    ds = mcflow.simulate(model, n=[61, 120], realizations=30, seed=1, **grid)
    assert not theory.compare(ds).flagged.any()
