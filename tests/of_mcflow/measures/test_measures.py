"""Measures: their values against the replayed weights, and their life in a store."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_same_bits, files, loopback_cluster
from models import MODELS
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
from theory import EdgeLaw, InputError, MeasureError, Model, Spectrum
from theory.finite.noise_top import GATE, SYMMETRIC_GATE

JOB = {"n": 30, "theta": [0, 6], "times": [0, 1, 30], "realizations": 2, "seed": 1}


def participation(snapshot):
    return (snapshot.eigenvectors**4).sum(axis=0)


def size(snapshot):
    return np.linalg.norm(snapshot.weights)


ALL = ["losses", "blind", participation, size]


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
@pytest.mark.parametrize(("n", "keep"), [(10, "all"), (100, 2)])
@pytest.mark.parametrize("name", ["paper", "spike alone", "gaussian", "no initialisation"])
def test_a_snapshot_holds_the_replayed_weights_and_their_eigenpairs(name, n, keep, observable):
    seen = []

    def collect(snapshot):
        seen.append((snapshot, snapshot.weights, snapshot.eigenvectors))
        return len(seen) - 1

    model = replace(MODELS[name], observable=observable)
    ds = mcflow.simulate(model, **JOB | {"n": n}, keep=keep, measure=[collect], workers=1)
    for r, i, j in np.ndindex(ds.collect.shape):
        snapshot, weights, vectors = seen[int(ds.collect[r, i, j])]
        assert (snapshot.theta, snapshot.time) == (ds.theta[i], ds.time[j])
        a, v = mcflow.replay(ds, realization=r, theta=snapshot.theta, time=snapshot.time)
        assert_allclose(weights, a, atol=1e-14)
        assert_array_equal(snapshot.teacher, v)
        assert_array_equal(snapshot.eigenvalues, ds.eigenvalues[r, i, j])
        matrix, power = (a + a.T, 1) if observable == "symmetric" else (a @ a.T, 2)
        tolerance = 1e-7 * max(np.abs(matrix).sum(axis=1).max(), 1)
        assert_allclose(matrix @ vectors, vectors * snapshot.eigenvalues**power, atol=tolerance)
        assert_allclose(vectors.T @ vectors, np.eye(vectors.shape[1]), atol=1e-10)


def plain_estimate(a, values, model, t):
    """Mode by mode, with the Dyson equation iterated."""
    n, (d, f, c, _) = len(a), model.setup.filters(values, t)
    eigenvalues, vectors = np.linalg.eigh(a + a.T)
    z, x = eigenvalues[-1], vectors[:, -1]
    variances, g = np.add.outer(d, d) ** 2 + np.add.outer(c**2, c**2) / model.gamma, np.zeros(n)
    for _ in range(500):
        g = 1 / (z - variances @ g / n)
    excess = x**2 / g**2 - variances @ x**2 / n
    ratios = np.linspace(f.min(), f.max(), 20_001)[:, None]
    r = ratios[np.abs((g * excess * (f - ratios) / (f + ratios)).sum(axis=1)).argmin()]
    first, second = (g * excess / (f + r)).sum(), (excess / (f + r) ** 2).sum()
    return first**2 / second, second / first


@pytest.mark.parametrize("model", [Model(), Model(Spectrum.power_law(1.5), 2, weight_decay=0.01)])
def test_the_blind_estimates_are_those_of_a_plain_loop(model):
    ds = mcflow.simulate(model, **JOB | {"n": 100, "theta": [0, 40]}, measure="blind")
    layout = model.setup.layout(100)
    for t in (1, 30):
        a, _ = mcflow.replay(ds, realization=1, theta=40, time=t)
        point = ds.sel(realization=1, theta=40, time=t)
        exact = plain_estimate(a, np.repeat(layout.singular_values, layout.sizes), model, t)
        assert_allclose([point.estimated_overlap, point.estimated_theta], exact, rtol=1e-3)
    assert (ds.estimated_overlap.sel(theta=0) == 0).all()
    assert ds.estimated_theta.sel(time=0).isnull().all()


@pytest.mark.parametrize(
    ("model", "t"),
    [
        (Model(), np.inf),
        (Model(noise=0, init_scale=0), 3),
        (Model(teacher=[1, 0]), 3),
        (Model(gamma=0.5), 10),
        (Model(Spectrum.gaussian(), gamma=2), 3),
        (Model(step_size=3.3, momentum=0.7), 5),
    ],
)
def test_the_blind_estimates_follow_the_truth_in_corners(model, t):
    ds = mcflow.simulate(model, n=300, theta=20, times=t, keep=1, seed=1, measure="blind")
    assert abs(ds.estimated_overlap - ds.overlaps.sel(index=0)).mean() < 0.03
    assert float(ds.estimated_theta.mean()) == pytest.approx(20, rel=0.05)


def test_the_gate_is_tracy_widoms_quantile():
    assert EdgeLaw().quantile(0.99) == pytest.approx(GATE, abs=1e-5)
    assert 2 ** (2 / 3) * EdgeLaw().quantile(0.99**0.5) == pytest.approx(SYMMETRIC_GATE, abs=1e-4)


@pytest.mark.parametrize("method", ["dense", "lanczos"])
def test_measures_change_no_other_number_and_can_be_added_later(method, tmp_path):
    job, store = JOB | {"method": method, "keep": 2}, tmp_path / "s"
    plain = mcflow.simulate(**job, store=store).compute()
    fresh = mcflow.simulate(**job, measure=ALL)
    assert_same_bits(fresh, plain)
    before = {path: data for path, data in files(store).items() if "n=" in str(path)}
    mcflow.simulate(measure="losses", store=store)
    xr.testing.assert_identical(mcflow.simulate(measure=ALL[1:], store=store), fresh)
    assert before.items() <= files(store).items()
    assert fresh.participation.dims == ("realization", "theta", "time", "participation_index")


def test_measures_are_grown_merged_repaired_and_exported(cli, tmp_path):
    more = {"n": [8, 30], "theta": [0, 3, 6], "times": [0, 1, 2, 30], "realizations": 3}
    for part in ("1/2", "2/2"):
        mcflow.simulate(**JOB, measure=ALL[:3], part=part, store=part[0])
        mcflow.simulate(**more, measure=ALL, store=part[0])
    fresh = mcflow.simulate(**JOB | more, measure=ALL)
    xr.testing.assert_identical(mcflow.merge("all", "1", "2"), fresh)
    for name in ("size/c.*", "estimated_theta/c.*", "done/c.*"):
        next((tmp_path / "all").glob(f"*/{name}")).unlink()
        xr.testing.assert_identical(mcflow.simulate(measure=ALL, store="all"), fresh)
    assert cli("export all all.csv --n 8").status == cli("compare all").status == 0
    table = pd.read_csv("all.csv").query("index == 0")
    assert_allclose(table["test_loss"], fresh.test_loss.sel(n=8).values.ravel(), rtol=1e-12)
    assert_allclose(table["participation_7"], fresh.participation[0, ..., 7].values.ravel())


def test_lost_flags_of_a_function_alone_are_not_taken_for_done(tmp_path):
    mcflow.simulate(**JOB, store=tmp_path / "s")
    right = mcflow.simulate(measure=[size], store=tmp_path / "s").compute()
    for name in ("size", "done-size"):
        shutil.rmtree(next(tmp_path.glob(f"s/*/{name}")))
    xr.testing.assert_identical(mcflow.simulate(measure=[size], store=tmp_path / "s"), right)


def test_a_resume_without_the_function_says_what_is_missing(cli, tmp_path):
    mcflow.simulate(**JOB, measure=[size], store="s")
    assert not any(b"linalg" in data for data in files(tmp_path).values())
    outcome = cli("run s --realizations 3")
    assert (outcome.status, "measure=[size]" in outcome.err) == (2, True)


def test_an_exception_names_the_realization_and_loses_nothing(tmp_path):
    job = JOB | {"times": 1, "store": tmp_path / "s", "workers": 1}
    healthy = mcflow.simulate(**job | {"store": None}).eigenvalues.values[..., 0]

    def fragile(snapshot):
        return 1 / int(np.isclose(snapshot.eigenvalues[0], healthy).any())

    before = mcflow.simulate(**job, measure=[fragile]).compute()
    with pytest.raises(MeasureError, match=r"realization 2 of n = 30.*ZeroDivisionError"):
        mcflow.simulate(**job | {"realizations": 4}, measure=[fragile])
    assert_same_bits(mcflow.load(tmp_path / "s").isel(realization=[0, 1]), before)


def test_a_local_function_runs_on_a_cluster():
    def trace(snapshot):
        return np.trace(snapshot.weights)

    with loopback_cluster(n_workers=1, threads_per_worker=1) as cluster:
        ds = mcflow.simulate(**JOB, measure=[trace], scheduler=cluster.scheduler_address)
    assert_allclose(2 * ds.trace, ds.eigenvalues.sum("index"), atol=1e-12)


def named(name, function):
    function.__name__ = name
    return function


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"measure": "loss"}, InputError, "losses, blind"),
        ({"measure": [3]}, InputError, "or a function"),
        ({"measure": [lambda _: 1]}, InputError, "with def"),
        ({"measure": [named("overlaps", lambda _: 1)]}, InputError, "rename it"),
        ({"measure": [size, named("size", lambda _: 1)]}, InputError, "same name"),
        ({"measure": "losses", "method": "implicit"}, InputError, "draws no matrix"),
        ({"measure": [named("f", lambda s: s.weights)]}, MeasureError, "or a vector"),
        ({"measure": [named("f", lambda s: None)]}, MeasureError, "or a vector"),
    ],
)
def test_what_cannot_work_is_refused_up_front(options, error, cause, tmp_path):
    with pytest.raises(error, match=cause):
        mcflow.simulate(**JOB, **options, store=tmp_path / "s")
    assert not list(tmp_path.iterdir())


def test_a_function_must_keep_its_shape():
    ragged = named("ragged", lambda snapshot: np.ones(1 + int(snapshot.time)))
    with pytest.raises(MeasureError, match="vectors of 31 are stored"):
        mcflow.simulate(**JOB, measure=[ragged])


def test_masked_results_are_stored_as_nan():
    def nothing_so_large(snapshot):
        return np.ma.masked_less(snapshot.eigenvalues, 1000).mean()

    def positive(snapshot):
        return np.ma.masked_less(snapshot.eigenvalues[[0, -1]], 0)

    ds = mcflow.simulate(**JOB, measure=[nothing_so_large, positive])
    assert ds.nothing_so_large.isnull().all()
    assert_array_equal(ds.positive[..., 0], ds.eigenvalues[..., 0])
    assert ds.positive[..., 1].isnull().all()


@pytest.mark.parametrize("more", [{}, {"realizations": 3}, {"times": [0, 1, 2, 30]}])
def test_an_edited_function_is_refused_and_changes_nothing(more, tmp_path):
    mcflow.simulate(**JOB, measure=[named("f", lambda s: s.eigenvalues[0])], store=tmp_path / "s")
    before = files(tmp_path)
    edited = named("f", lambda s: s.eigenvalues[0] * (1.001 if (s.theta, s.time) == (0, 1) else 1))
    with pytest.raises(InputError, match="f does not give the values that are stored"):
        mcflow.simulate(**more, measure=[edited], store=tmp_path / "s")
    assert files(tmp_path) == before


def test_a_random_measure_repeats_with_the_snapshots_rng_and_is_refused_without(tmp_path):
    def draw(snapshot):
        return snapshot.rng.standard_normal()

    mcflow.simulate(**JOB, measure=[draw], store=tmp_path / "s")
    more = {"theta": [0, 3, 6], "realizations": 3}
    grown = mcflow.simulate(**more, measure=[draw], store=tmp_path / "s")
    assert_array_equal(grown.draw, mcflow.simulate(**JOB | more, measure=[draw]).draw)
    assert np.unique(grown.draw).size == grown.draw.size
    own = np.random.default_rng(1)
    unrepeatable = named("f", lambda _: own.standard_normal())
    mcflow.simulate(**JOB, measure=[unrepeatable], store=tmp_path / "t")
    with pytest.raises(InputError, match=r"snapshot\.rng"):
        mcflow.simulate(measure=[unrepeatable], store=tmp_path / "t")


def test_a_snapshot_that_is_kept_cannot_give_another_matrixs_vectors():
    kept = []
    mcflow.simulate(**JOB, measure=[named("f", lambda snapshot: kept.append(snapshot) or 0)])
    for name in ("eigenvectors", "weights"):
        with pytest.raises(MeasureError, match="only while its function runs"):
            getattr(kept[0], name)
