"""The Lanczos method against the dense one, on the same matrices."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_eigenpairs, assert_same_bits, prefer
from models import MODELS
from numpy.testing import assert_allclose

import mcflow
from mcflow.learners.closed_form import FromTheDraws
from mcflow.methods import plan_for
from mcflow.solvers import runs
from mcflow.solvers.lanczos import Lanczos
from mcflow.study.building import new_study
from theory import ConvergenceError, Model, Spectrum

TIMES = [0, 1e-9, 1, 30, 160, np.inf]


@pytest.fixture(params=["written out", "from the draws"])
def either_road(request, monkeypatch):
    """Each as for a large N, where up to three matrices are written out as they are drawn."""
    monkeypatch.setattr("mcflow.methods.matrix_plan.CACHE_BYTES", 0)
    if request.param == "from the draws":
        prefer(monkeypatch, FromTheDraws)


def assert_equals_dense(model, keep, **job):
    job = {"times": TIMES, "realizations": 1, "seed": 1} | job
    ours, dense = (
        mcflow.simulate(model, **job, **method)
        for method in ({"method": "lanczos", "keep": keep}, {"method": "dense"})
    )
    for point in np.ndindex(ours.eigenvalues.shape[:3]):
        pairs = [
            ds[name].values[point] for ds in (ours, dense) for name in ("eigenvalues", "overlaps")
        ]
        assert_eigenpairs(*pairs, tolerance=(1e-8, 1e-6))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n", [10, 203])
def test_top_five(name, n, either_road):
    assert_equals_dense(MODELS[name], 5, n=n, theta=[0, 0.5, 1.857, 6, 1e4])
    for theta in (0, 6, 1e4, 1e9):
        assert_equals_dense(MODELS[name], 5, n=n, theta=theta)


@pytest.mark.parametrize("keep", [8, 24])
def test_many_values(keep):
    assert_equals_dense(Model(), keep, n=701, theta=6, times=[10, 300, np.inf])


@pytest.mark.parametrize("keep", [1, 5])
def test_a_size_that_is_cut_into_parts(keep, monkeypatch):
    prefer(monkeypatch, FromTheDraws)
    assert_equals_dense(Model(), keep, n=2005, theta=6, times=[0.33, 1, 3, 10, 30, 100, np.inf])


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_smallest_sizes(n):
    for theta in (3, [0, 3]):
        assert_equals_dense(MODELS["alpha 1"], n, n=n, theta=theta, realizations=3)


@pytest.mark.parametrize("init_scale", [0, 1e-13, 1e-10, 1e-7])
def test_zero_keeps_its_multiplicity(init_scale, either_road):
    assert_equals_dense(Model(gamma=0.04, init_scale=init_scale), 9, n=100, theta=[0, 6])


@pytest.mark.parametrize("lambda_minus", [1e-7, 1e-9])
def test_values_after_those_of_a_few_loud_modes(lambda_minus):
    model = Model(Spectrum.two_block(0.98, lambda_minus))
    job = {"n": 150, "theta": [0, 6], "times": np.inf, "realizations": 8, "seed": 1, "keep": 6}
    dense, lanczos, implicit = (
        mcflow.simulate(model, **job, method=method).eigenvalues[..., 3:]
        for method in ("dense", "lanczos", "implicit")
    )
    assert_allclose(lanczos, dense, rtol=1e-5)
    # Other draws. The edge of 147 modes moves by 2% from one to the next.
    assert_allclose(implicit.mean("realization"), dense.mean("realization"), rtol=0.04)


@pytest.mark.parametrize("method", ["lanczos", "implicit"])
def test_a_huge_theta_leaves_the_bulk_in_place(method):
    job = {"n": 300, "times": 10, "keep": 5, "realizations": 1, "seed": 1, "method": method}
    values = mcflow.simulate(theta=[1e7, 1e8, 1e10, 1e12], **job).eigenvalues.values[0, :, 0]
    assert (abs(values[:, 1:] - values[0, 1:]) <= 1e-6 + 1e-14 * values[:, :1]).all()


def test_bits_do_not_depend_on_threads_or_other_times(monkeypatch):
    prefer(monkeypatch, FromTheDraws)
    job = {"n": 2000, "method": "lanczos", "realizations": 1, "seed": 1}
    many = mcflow.simulate(**job, times=np.geomspace(1, 30, 35), workers=1).isel(
        time=[0, 1, 2, 3, 4, 9, 34]
    )
    assert_same_bits(mcflow.simulate(**job, times=many.time, workers=3), many)
    monkeypatch.undo()
    job |= {"n": 4100, "times": 10}
    assert_same_bits(mcflow.simulate(**job, workers=3), mcflow.simulate(**job, workers=1))


@pytest.mark.parametrize("name", MODELS)
def test_packed_matrices_for_few_times(name, either_road):
    for n, theta in ((10, 6), (131, 6), (131, [0, 1.857, 1e4])):
        assert_equals_dense(
            MODELS[name], 5, n=n, theta=theta, times=[0, 30, np.inf], realizations=2
        )


@pytest.mark.parametrize("times", [[1, 160], TIMES])
def test_a_basis_that_must_grow_gives_the_same_bits(times, monkeypatch, either_road):
    job = {"n": 150, "times": times, "method": "lanczos", "realizations": 2, "seed": 1}
    job["theta"] = [0, 6][: len(times) // 2]
    roomy = mcflow.simulate(**job)
    monkeypatch.setattr(Lanczos, "room", lambda *_: 3)
    assert_same_bits(mcflow.simulate(**job), roomy)


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
@pytest.mark.parametrize("times", [[1, 160], TIMES])
@pytest.mark.parametrize("name", MODELS)
def test_single_precision_has_the_same_draws_and_its_stated_error(
    name, times, observable, either_road
):
    job = {"n": 120, "theta": [0, 6, 1e4], "times": times, "keep": 4, "realizations": 1, "seed": 1}
    model = replace(MODELS[name], observable=observable)
    exact = mcflow.simulate(model, **job, method="dense").eigenvalues
    found = mcflow.simulate(model, **job, method="lanczos", precision="single").eigenvalues
    assert (abs(found - exact) <= 1e-5 * abs(exact).max("index")).all()


def test_threads_share_one_draw_where_memory_is_short(cli):
    job = "run s --n 20000 --times 1,2,3,4,5,6,10 --method lanczos --workers 8 --dry-run --json"
    found = [json.loads(cli(f"{job} --memory {size}").out) for size in ("8GB", "80GB")]
    assert [(each["workers"], each["cores"]) for each in found] == [(1, 8), (8, 8)]


@pytest.mark.parametrize("method", ["lanczos", "implicit"])
def test_nothing_unconverged_is_stored(method, monkeypatch, tmp_path):
    job = {"n": 300, "theta": 0, "times": 10, "method": method, "store": tmp_path / "s"}
    mcflow.simulate(**job | {"store": None, "realizations": 1})
    monkeypatch.setattr(runs, "most_steps", lambda *_: 20)
    with pytest.raises(ConvergenceError):
        mcflow.simulate(**job)
    assert not mcflow.load(tmp_path / "s").done.any()


@pytest.mark.parametrize("realization", [4308, 31652])
def test_single_precision_finds_a_top_that_its_start_barely_touches(realization, monkeypatch):
    def top(**options):
        job = {"n": 100, "keep": 1, "times": 10, "theta": 0, "realizations": 40_000, "seed": 1}
        (case,) = new_study(job | options).cases
        return plan_for(case).solve(range(realization, realization + 1))["eigenvalues"].item()

    exact = top(method="dense")
    assert top(method="lanczos", precision="single") == pytest.approx(exact, rel=1e-5)
    monkeypatch.setattr(runs, "TOLERANCE", 5e-6)
    assert top(method="lanczos", precision="single") < 0.99 * exact
