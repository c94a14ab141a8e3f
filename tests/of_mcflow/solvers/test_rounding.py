"""Lanczos on matrices that are rounded to half their bytes, against LAPACK."""

import random

import numpy as np
import pytest
import random_studies
from helpers import assert_same_bits
from numpy.testing import assert_allclose

import mcflow
from mcflow.batching import column_parts
from mcflow.kernels.layout import aligned, narrow_lanes
from mcflow.kernels.vectors.rounding import round_columns
from mcflow.learners.closed_form import ClosedFormWeights
from mcflow.solvers import operators
from theory import Model, Spectrum

N = operators.LEAST_ROUNDED_ROWS + 3
LAYER = {"observable": "singular", "init": "iid"}
JOB = {"n": N, "method": "lanczos", "realizations": 1, "seed": 1, "workers": 1}
# Three modes hold nearly all the noise at late times.
LOUD = Model(Spectrum.two_block(1 - 3 / N, 1e-5))


@pytest.fixture(autouse=True)
def rounded(monkeypatch):
    """Rounds at the least size on any CPU. Returns a list that grows with each rounded matrix."""
    calls = []
    monkeypatch.setattr(operators, "LEAST_ROUNDED_BYTES", 0)
    monkeypatch.setattr(operators, "round_columns", lambda *a: calls.append(round_columns(*a)))
    return calls


def errors(model, **job):
    """Returns the largest errors of a value, over the norm, and of an overlap, times its gap."""
    ds, worst = mcflow.simulate(model, **JOB | job), np.zeros(2)
    for i, j in np.ndindex(ds.eigenvalues.shape[1:3]):
        point = ds.isel(realization=0, theta=i, time=j)
        a, v = mcflow.replay(ds, realization=0, theta=point.theta.item(), time=point.time.item())
        if "right_overlaps" in ds:
            values, vectors = np.linalg.svd(a, full_matrices=False)[1:]
            overlaps = point.right_overlaps.values
        else:
            values, vectors = (each.T[::-1] for each in np.linalg.eigh(a + a.T))
            overlaps = point.overlaps.values
        keep, norm = len(overlaps), abs(values).max()
        gaps = -np.diff(values[: keep + 1], prepend=np.inf) / norm
        misses = abs(overlaps - (vectors[:keep] @ v) ** 2).reshape(keep, -1).max(axis=1)
        own = abs(point.eigenvalues.values - values[:keep]) / norm
        worst = np.maximum(worst, [own.max(), (misses * np.minimum(gaps[1:], gaps[:-1])).max()])
    return worst


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_an_entry_moves_by_at_most_half_its_columns_scale(precision):
    lanes, firsts = narrow_lanes(np.dtype(precision)), np.array([0, 3, 4, 6, 7])
    matrix, scales = aligned(7 * lanes, precision=precision), aligned(16, precision=precision)
    lengths = lanes * np.diff(firsts)
    sizes = np.repeat([1, 1e-6, 0, 1e9], lengths)
    exact = (sizes * np.random.default_rng(1).standard_normal(matrix.size)).astype(precision)
    matrix[:] = exact
    round_columns(matrix, firsts, scales)
    integers = matrix.view(f"i{matrix.itemsize // 2}")[: matrix.size]
    assert_allclose(integers, exact / np.repeat(scales[:4], lengths), rtol=0, atol=0.505)
    assert abs(integers[: lengths[0]]).max() == np.iinfo(integers.dtype).max - 1


@pytest.mark.parametrize(
    ("model", "theta"),
    [
        (Model(), [0, 6, 1e6]),
        (Model(Spectrum.power_law(1.5), gamma=1.5, strengths=[1, 0.5]), 4),
        (Model(observable="singular"), [0, 6]),
        (Model(Spectrum.power_law(1.5), aspect=1.1, **LAYER), 6),
        (Model(strengths=[1, 0.5], **LAYER), 3),
    ],
)
def test_the_promise_holds(model, theta, rounded):
    assert (errors(model, theta=theta, times=[0.5, np.inf], keep=3) <= 1e-10).all()
    assert rounded


def test_the_promise_holds_on_columns_and_in_parts(monkeypatch, rounded):
    monkeypatch.setattr(operators, "column_parts", lambda size, _: column_parts(size, 100))
    assert (errors(Model(), theta=6, times=300, keep=2, workers=2) <= 1e-10).all()
    assert (errors(Model(**LAYER), theta=6, times=10, keep=1) <= 1e-10).all()
    assert len(rounded) == 2


@pytest.mark.parametrize("model", [Model(), Model(**LAYER)])
def test_single_precision_keeps_its_stated_error(model, rounded):
    assert (errors(model, theta=6, times=[10, np.inf], keep=3, precision="single") <= 1e-5).all()
    assert rounded


def test_values_far_below_the_norm_keep_their_digits(monkeypatch, rounded):
    def error():
        job = JOB | {"theta": 0, "times": np.inf, "keep": 6}
        found, exact = (
            mcflow.simulate(LOUD, **job | {"method": method}).eigenvalues
            for method in ("lanczos", "dense")
        )
        return abs(found / exact - 1).max()

    assert error() < 1e-10
    assert not rounded
    monkeypatch.setattr(ClosedFormWeights, "tolerates_rounding", lambda _, which, __: which >= 0)
    assert error() > 1e-10


def test_a_spike_of_equal_entries_with_no_noise_on_them_is_not_rounded(rounded):
    masses = [[0.5, 0.5, 0], [0.9, 0.1, 0]]
    model = Model(gamma=0.9, noise=0, strengths=[1, 0.5], teacher=masses)
    assert (errors(model, theta=3, times=np.inf, keep=2) <= 1e-10).all()
    assert not rounded


def test_a_slot_forgets_its_rounded_matrix(monkeypatch, rounded):
    monkeypatch.setattr(operators, "MOST_SLOTS", 1)
    job = JOB | {"theta": 6, "keep": 6, "realizations": 2}
    together = mcflow.simulate(LOUD, **job, times=[1, 2, np.inf])
    assert len(rounded) == 4
    for times in ([2], [np.inf]):
        assert_same_bits(mcflow.simulate(LOUD, **job, times=times), together.sel(time=times))


@pytest.mark.parametrize("options", [{}, {"observable": "singular", "precision": "single"}])
def test_with_a_sweep_growth_and_two_workers(options, rounded, tmp_path):
    """The random studies are too small to be rounded, so these two get their checks."""
    study = {"n": N, "noise": [0.7, 2], "theta": [0, 6], "times": [1, 20], "keep": 2} | options
    study |= {"method": "lanczos", "realizations": 2, "seed": 1}
    whole, chance = random_studies.simulate(study), random.Random(1)
    assert rounded
    random_studies.a_sweep_equals_its_separate_runs(study, whole)
    random_studies.two_workers_equal_one(study, whole, [])
    random_studies.a_grown_store_equals_a_fresh_one(study, whole, tmp_path, chance, [])
