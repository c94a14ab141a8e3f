"""Sweeps over N by the scaling variable, and the trajectories of single realizations."""

import json
import re

import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_bits
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import EdgeLaw, InputError, Model, Spectrum

ISOTROPIC = Model(Spectrum.two_block(1, 1))  # for which the implicit method is at its cheapest


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    store = tmp_path_factory.mktemp("sweep") / "s.zarr"
    job = {"n": [100, 3000, 10**5], "realizations": [1500, 1200, 500], "w": [-np.inf, -1, 0, 1]}
    mcflow.simulate(ISOTROPIC, **job, times=2, method="implicit", seed=1, store=store)
    return store


def test_exponents_limits_and_a_twin(sweep):
    fit = theory.scaling(sweep).squeeze()
    for name, w in [
        ("shift_exponent", -np.inf),
        ("fluctuation_exponent", 0),
        ("overlap_exponent", 0),
    ]:
        point = fit.sel(w=w)
        assert abs(point[name] - point[f"{name}_theory"]) < 3 * point[f"{name}_error"] < 0.15
    assert abs(fit.overlap_exponent.sel(w=-np.inf) - 1 / 3) > 0.5
    assert_allclose(fit.limit.sel(w=-np.inf), ISOTROPIC.edge(2), rtol=1e-3)
    assert (abs(fit.theta_c - ISOTROPIC.theta_c(2)) < 3 * fit.theta_c_error).all()
    assert (fit.theta_c_error < 0.05 * fit.theta_c).all()


def test_estimates_come_from_the_data_alone(sweep):
    ds = mcflow.load(sweep)
    fit = theory.scaling(ds)
    moved = theory.scaling(
        ds.assign(eigenvalues=ds.eigenvalues + 1).assign_coords(theta=2 * ds.theta)
    )
    assert_allclose(moved.limit, fit.limit + 1)
    assert_allclose(moved.theta_c, 2 * fit.theta_c)


def test_collapse(sweep):
    found = theory.collapse(sweep).sel(n=10**5)
    assert_allclose(found.scaling_variable.squeeze(), found.w, atol=1e-9)
    assert (abs(found.x - found.x_theory) < 3 * found.x_error + 1 / found.s).all()
    assert (abs(found.q - found.q_theory) < 3 * found.q_error + 3 / found.s).all()


def test_the_layout_of_a_study_by_w(sweep):
    ds = mcflow.load(sweep)
    assert ds.theta.dims == ("n", "w", "time")
    assert ds.done.sum("realization").values.tolist() == [1500, 1200, 500]
    assert_allclose(ds.theta.sel(w=0), ISOTROPIC.theta_c(2))
    tree = xr.open_datatree(sweep, engine="zarr", consolidated=False)
    assert sorted(case.sizes["realization"] for case in tree.leaves) == [500, 1200, 1500]


def test_w_is_the_same_as_its_theta():
    job = {"n": 60, "realizations": 2, "seed": 1}
    by_w = mcflow.simulate(**job, w=[0.5], times=[3, 10])
    assert_same_bits(
        by_w.isel(time=[1]), mcflow.simulate(**job, theta=by_w.theta[0, 1].item(), times=10)
    )


def test_commands(cli, sweep, tmp_path):
    assert re.search(r"theta_c +2 +0\.\d+ ± ", cli(f"scaling {sweep} -o c.png").out)
    assert len(json.loads(cli(f"scaling {sweep} --w 0 --json").out)) == 1
    assert cli(f"compare {sweep}").status == cli(f"plot {sweep} --n 100 -o p.png").status == 0
    assert "3 or more" in cli(f"scaling {sweep} --n 100").err
    assert cli("run t --n 60 --theta 0,6,20 --times log:0.1:500:9 --seed 1").status == 0
    assert "does not close the window in 20" in cli("trajectories t").out
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "c.png",
        "c-fits.png",
        "p.png",
        "t-trajectories.png",
    }


def test_trajectories_agree_with_a_plain_loop():
    times = np.geomspace(0.05, 3000, 60)
    ds = mcflow.simulate(n=200, theta=[0, 4, 30], times=times, keep=1, realizations=8, seed=1)
    found, model = theory.trajectories(ds), Model()
    bar = model.edge(times) + EdgeLaw().quantile(0.99) / (model.edge_scales(times).kappa * 200) ** (
        2 / 3
    )
    for r in range(8):
        own, point = ds.sel(realization=r, theta=4, index=0), found.sel(realization=r, theta=4)
        inside = np.flatnonzero(own.eigenvalues > bar)
        assert times[inside[0] - 1] < point.t1 < times[inside[0]]
        assert times[inside[-1]] < point.t2 < times[inside[-1] + 1]
        best = int(own.overlaps.argmax("time"))
        assert times[best - 1] < point.t_opt < times[best + 1]
    assert not found.detected.sel(theta=0).any()
    assert not found.closed.sel(theta=30).any()
    assert found.t2.sel(theta=30).isnull().all()


def test_a_window_that_lasts_to_infinity():
    ds = mcflow.simulate(n=100, theta=30, times=[0, 1, 10, np.inf], realizations=2, seed=1)
    found = theory.trajectories(ds)
    assert np.isinf(found.t2).all()
    assert not found.opened.any()
    with pytest.raises(InputError, match="level"):
        theory.trajectories(ds, level=1)
