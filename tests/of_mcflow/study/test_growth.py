"""Sweeps over any scalar, and stores that grow in every direction."""

import json
import shutil

import numpy as np
import pytest
import xarray as xr
from helpers import FIXTURES, assert_same_bits, backlog_of, renames_fail_after
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
import theory
from mcflow.study.building import new_study
from theory import InputError, Model
from theory.setup.parameters import SCALARS

JOB = {"n": 12, "realizations": 2, "seed": 1}
VALUES = {"gamma": [1, 2], "step_size": [0.1, 0.5], "init_scale": [0, 1], "batch_size": [4, 8]}


def assert_same_values(left, right):
    for name in ("eigenvalues", "overlaps", "done"):
        xr.testing.assert_allclose(left[name], right[name], rtol=1e-8, atol=1e-7)


@pytest.mark.parametrize("name", SCALARS)
def test_every_scalar_sweeps_and_a_store_grows_along_it(name, cli, computed):
    low, high = VALUES.get(name, [0.25, 0.5])
    flag, job = f"--{name.replace('_', '-')}", "--n 12 --times 0,3 --realizations 2 --seed 1"
    job += " --step-size 0.5" if name in ("momentum", "batch_size", "batch_fraction") else ""
    assert cli(f"run s {job} {flag} {high}").status == 0
    assert cli(f"run s {flag} {high},{low}").status == 0
    assert len(computed) == 2 * 2 * 2
    cli(f"run fresh {job} {flag} {low},{high}")
    cli(f"run low {job} {flag} {low}")
    grown = mcflow.load("s")
    xr.testing.assert_identical(grown, mcflow.load("fresh"))
    alone = mcflow.load("low")
    assert_same_bits(grown.sel({name: low, "index": alone.index}), alone)
    assert_allclose(theory.compare(grown).edge.sel({name: low}), theory.compare("low").edge)
    point = {"realization": 1, "theta": 6, "time": 3}
    assert_allclose(mcflow.replay("s", **point, **{name: low})[0], mcflow.replay("low", **point)[0])


def test_cases_that_differ_in_noise_alone_share_their_draws():
    ds = mcflow.simulate(**JOB, theta=0, times=np.inf, sweep={"noise": [1, 3]})
    assert_allclose(ds.eigenvalues.sel(noise=3), 3 * ds.eigenvalues.sel(noise=1), atol=1e-12)


@pytest.mark.parametrize("grid", ["theta", "w"])
@pytest.mark.parametrize("method", ["dense", "lanczos", "implicit"])
def test_more_times_and_theta_recompute_and_change_nothing(method, grid, tmp_path, computed):
    store, job = tmp_path / "s", JOB | {"method": method, "keep": 2}
    old = mcflow.simulate(**job, **{grid: [0.5, 0]}, times=[10, 1], store=store).compute()
    mcflow.simulate(times=[10, 1, np.inf, 3], store=store)
    grown = mcflow.simulate(**{grid: [0.5, 0.25, 0]}, store=store)
    assert_same_bits(grown.sel({grid: [0.5, 0], "time": [10, 1]}), old)
    grown = mcflow.simulate(n=[12, 8], realizations=3, store=store)
    assert len(computed) == len(set(computed)) == 2 * 3 * 3 * 4
    job |= {"n": [8, 12], "realizations": 3, grid: [0, 0.25, 0.5], "times": [1, 3, 10, np.inf]}
    assert_same_values(grown, fresh := mcflow.simulate(**job))
    assert grown.attrs["study"] == fresh.attrs["study"]
    tree = xr.open_datatree(store, engine="zarr", consolidated=False)
    assert sum(group.eigenvalues.size for group in tree.leaves) == fresh.eigenvalues.size


def test_the_implicit_method_says_why_one_theta_cannot_grow(tmp_path):
    mcflow.simulate(**JOB, times=1, method="implicit", store=tmp_path / "s")
    with pytest.raises(InputError, match="no other theta can share those draws"):
        mcflow.simulate(theta=[3, 6], store=tmp_path / "s")
    grown = mcflow.simulate(times=[1, 2], store=tmp_path / "s")
    assert_same_bits(grown, mcflow.simulate(**JOB, times=[1, 2], method="implicit"))


@pytest.mark.parametrize(
    ("version", "more"),
    [
        (1, {"theta": [6, 3, 0], "times": [0, 0.5, 1, np.inf]}),
        (2, {"w": [-np.inf, -1, 0], "times": [1, 2, np.inf]}),
        (3, {"theta": [6, 3], "times": [0, 1, 3, np.inf]}),
    ],
)
def test_old_formats_grow_in_the_new_directions(version, more, tmp_path):
    store = shutil.copytree(FIXTURES / f"format-{version}.zarr", tmp_path / "s")
    old = mcflow.load(store).compute()
    grown = mcflow.simulate(**more, sweep={"noise": [0.5, 1]}, realizations=4, store=store)
    assert grown.done.all()
    own = grown.sel(noise=1).sel({name: old[name].values for name in old.dims})
    assert_array_equal(own.eigenvalues.where(old.done), old.eigenvalues)
    study = json.loads(grown.attrs["study"])
    model = Model.from_options(study | {"noise": 1})
    names = ("n", "theta", "w", "times", "realizations", "seed", "method", "keep")
    fresh = mcflow.simulate(model, sweep={"noise": [0.5, 1]}, **{k: study[k] for k in names})
    assert_same_values(grown, fresh)


def test_old_singular_values_are_not_mixed_with_new_ones_unnoticed(tmp_path, caplog):
    store = shutil.copytree(FIXTURES / "format-3.zarr", tmp_path / "s")
    for use in (
        lambda: mcflow.load(store),
        lambda: mcflow.simulate(store=store, realizations=3),
        lambda: mcflow.merge(tmp_path / "merged", store),
        lambda: mcflow.load(tmp_path / "merged"),
    ):
        caplog.clear()
        use()
        assert "can be inaccurate below" in caplog.text


def test_a_growth_that_is_cut_short_at_any_write_loses_nothing(tmp_path):
    job = JOB | {"method": "lanczos", "workers": 1}
    more = {"theta": [3, 6], "times": [1, 2], "realizations": 3, "workers": 1}
    old = mcflow.simulate(**job, times=1, store=tmp_path / "old").compute()
    unbroken = mcflow.simulate(**more, store=shutil.copytree(tmp_path / "old", tmp_path / "whole"))
    for allowed in range(100):
        store = shutil.copytree(tmp_path / "old", tmp_path / f"{allowed}")
        with renames_fail_after(allowed) as tried:
            mcflow.simulate(**more, store=store)
        kept = mcflow.load(store).sel(theta=[6], time=[1], realization=[0, 1])
        assert (kept.eigenvalues.values == old.eigenvalues.values).all()
        assert_same_bits(mcflow.simulate(**more, store=store), unbroken)
        if len(tried) <= allowed:
            break
    assert 15 < allowed < 99


def test_parts_grow_and_merge_with_nothing_recomputed(cli, computed):
    job = "--n 12 --gamma 1,2 --times 1 --realizations 5 --seed 1"
    for options in (job, "--n 12,8 --gamma 1,2,0.5 --times 1,0.5"):
        for part in (1, 2):
            assert cli(f"run p{part} {options} --part {part}/2").status == 0
        assert cli("merge all p1 p2").status == 0
    assert len(computed) == 6 * 5 * 2
    cli(f"run fresh {job} --n 8,12 --gamma 0.5,1,2 --times 0.5,1")
    xr.testing.assert_identical(mcflow.load("all"), mcflow.load("fresh"))


def test_cases_advance_together():
    cases = new_study({"n": [100, 200, 400, 800], "realizations": 500}).cases
    backlog, done = backlog_of(cases, 500), np.zeros(4)
    for number, task in enumerate(backlog.tasks(workers=1), 1):
        done[task.numbers[0]] += len(task.realizations)
        assert (done > 0).sum() == min(number, 4)
        assert np.ptp(done) < 0.25 * 500
    assert (done == 500).all()
