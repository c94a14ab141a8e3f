"""Gram matrices that a realization's times share: against each time's own, and against `svd`."""

import numpy as np
import pytest
from helpers import assert_singular_accuracy, powers_of_ten, prefer
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mcflow
from mcflow.draws.key import DrawKey
from mcflow.draws.realizations import Draws, Source
from mcflow.kernels.layout import aligned, triangle_size
from mcflow.learners.grams import ColumnGrams, RowGrams
from mcflow.methods import plan_for
from mcflow.solvers.eigenproblems import SingularValues
from mcflow.study.building import new_study
from mcflow.weights.base import Weights
from mcflow.weights.forms import SpikeInside
from theory import Model, Spectrum

TIMES = [0, 0.5, 7, np.inf]
MODELS = {
    "square, GOE": Model(observable="singular"),
    "wide, null modes": Model(aspect=0.4, gamma=0.6, teacher="random"),
    "wide, a teacher in one block": Model(aspect=0.7, teacher=[0, 1]),
    "an empty block": Model(Spectrum.two_block(0), aspect=0.7),
    "wide, three directions": Model(aspect=0.7, strengths=[1, 0.7, 0.4]),
    "wide, momentum, a noise law": Model(
        aspect=0.5, step_size=1, momentum=0.6, weight_decay=0.1, noise_law="laplace"
    ),
    "square, a power law": Model(Spectrum.power_law(1.5), observable="singular"),
    "square, six directions": Model(Spectrum.gaussian(), 2, aspect=1, strengths=[1] * 6),
    "tall, a power law": Model(Spectrum.power_law(1.5), aspect=2.3),
    "tall, sampled": Model(Spectrum.gaussian(Spectrum.two_block()), 0.7, aspect=1.5),
    "tall, ten directions": Model(aspect=1.6, strengths=np.linspace(1, 0.5, 10)),
}


def case_of(model, **job):
    return new_study(model.options() | {"n": 45, "theta": [0, 5], "seed": 1} | job).cases[0]


def times_of(model):
    return TIMES if model.step_size is None else [0, 1, 3, 50]


@pytest.fixture(scope="module")
def always_shared():
    with pytest.MonkeyPatch.context() as patch:
        prefer(patch, ColumnGrams, RowGrams)
        yield


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("precision", "error"), [("double", 1e-13), ("single", 2e-5)])
def test_shared_products_are_each_times_own(name, precision, error, always_shared):
    case = case_of(model := MODELS[name], times=times_of(model), precision=precision)
    source, kind = Source(DrawKey.of(case), 3), plan_for(case).learner
    learner = kind(case, source)
    fill = {ColumnGrams: "fill_column_grams", RowGrams: "fill_row_grams"}[kind]
    plain = learner.weights(Draws(source, range(3)), case.times, case.theta)
    for weights in (plain, SpikeInside(plain)):
        which, size = np.arange(2, weights.count), triangle_size(min(case.shape), case.dtype)
        shared, apart = aligned(2, which.size, size, precision=case.dtype)
        images = (
            getattr(weights, fill)(which, shared),
            getattr(Weights, fill)(weights, which, apart),
        )
        for found, exact in (*zip(*images, strict=True), (shared, apart)):
            assert_allclose(found, exact, atol=error * np.abs(exact).max(initial=0))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("method", "keep"), [("dense", "all"), ("lanczos", 1), ("lanczos", 4)])
def test_both_methods_equal_svd(name, method, keep, always_shared):
    job = {"n": 70, "theta": [0, 5][keep == 1 :], "times": times_of(model := MODELS[name])}
    ds = mcflow.simulate(model, method=method, keep=keep, **job, realizations=1, seed=1, workers=1)
    assert_singular_accuracy(ds, model)


@settings(max_examples=60)
@given(
    model=st.builds(
        Model,
        st.builds(Spectrum.two_block, st.sampled_from([0.5, 0.9]), powers_of_ten(-13, 0))
        | st.builds(Spectrum.power_law, st.sampled_from([0.5, 1.5]), powers_of_ten(-7, -1)),
        gamma=st.sampled_from([1, 2]),
        teacher=st.sampled_from(["even", "random"]),
        init_scale=st.sampled_from([1, 0]) | powers_of_ten(-14, 2),
        noise=st.sampled_from([1, 0]) | powers_of_ten(-10, 2),
        aspect=st.sampled_from([0.4, 1, 1, 1.1, 3]),
    ),
    method=st.sampled_from(["dense", "lanczos"]),
    n=st.integers(20, 60),
    share_kept=st.sampled_from([1, 0.01, 0.1, 0.6]),
    theta=st.lists(st.just(0) | powers_of_ten(0, 16), min_size=1, max_size=2, unique=True),
    time=powers_of_ten(-2, 8),
)
def test_every_value_is_accurate(always_shared, model, method, n, share_kept, theta, time):
    job = {
        "n": n,
        "keep": int(np.ceil(share_kept * model.setup.spectrum_size(n))),
        "method": method,
    }
    job |= {"times": [0, time, 30 * time, np.inf], "realizations": 1, "seed": 1, "workers": 1}
    assert_singular_accuracy(mcflow.simulate(model, theta=sorted(theta), **job), model)


@pytest.mark.parametrize("theta", [0, 1e-13, 1e-9, 0.5])
def test_a_teacher_among_modes_with_no_noise_does_not_hide_the_top(theta, always_shared):
    model = Model(Spectrum.two_block(0.5, 1e-3), teacher=[1, 0], noise=0, aspect=2)
    job = {"n": 60, "times": [300, 1e3, 3e3, 1e4], "realizations": 1, "seed": 1, "workers": 1}
    assert_singular_accuracy(
        mcflow.simulate(model, theta=theta, method="lanczos", keep=1, **job), model
    )


def test_a_lone_small_value_of_a_square_keeps_both_overlaps(always_shared, monkeypatch):
    model = MODELS["square, a power law"]
    job = {"n": 130, "times": [1, 3, 10, 30], "realizations": 1, "workers": 1}
    # det A is linear in θ, so at some θ it is zero.
    for seed in range(20):
        ds = mcflow.simulate(model, seed=seed, **job)
        ends = (mcflow.replay(ds, realization=0, theta=theta, time=10)[0] for theta in (0, 1))
        at_zero, at_one = map(np.linalg.det, ends)
        if 0 < (root := at_zero / (at_zero - at_one)) < 20:
            break
    monkeypatch.delattr(SingularValues, "decompose")
    ds = mcflow.simulate(model, theta=root * (1 + np.array([1e-6, 1e-5])), seed=seed, **job)
    assert (ds.eigenvalues.sel(time=10, index=129) < 1e-5).all()
    assert_singular_accuracy(ds, model)
