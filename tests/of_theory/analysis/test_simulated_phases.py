"""The phase diagram of a simulation."""

import numpy as np
import pytest
from drawn import points
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import EdgeLaw, InputError, Model, plots
from theory.analysis.detectors import edge_bar
from theory.results.selection import some_cases
from theory.windows.timeline import regimes_of

JOB = {"n": 200, "theta": "lin:0:12:25", "times": [3, 6, 30, np.inf], "keep": 1, "seed": 1}


@pytest.fixture(scope="module")
def results():
    return mcflow.simulate(**JOB, sweep={"lambda_minus": [0.1, 0.5]}, realizations=200)


def test_the_boundaries_are_those_at_this_size_and_not_the_limits(results):
    found = theory.simulated_phases(results)
    for name in ("onset", "final"):
        allowed = 3 * found[f"{name}_error"] + found[f"{name}_uncertainty"]
        assert (abs(found[name] - found[f"{name}_expected"]) < allowed).all()
        assert (found[name] - found[f"{name}_limit"] > allowed).all()
    paper = found.sel(lambda_minus=0.1)
    assert paper.final_limit == pytest.approx(Model().theta_c(np.inf))
    assert paper.regime.sel(theta=[1.5, 2.5, 7.5, 9]).values.tolist() == [
        "weak",
        "transient",
        "transient",
        "strong",
    ]


def test_half_of_the_draws_are_detected_at_the_boundary(results):
    final, model = theory.simulated_phases(results).final.sel(lambda_minus=0.1).item(), Model()
    again = mcflow.simulate(**JOB | {"theta": final, "times": np.inf}, realizations=200)
    width = (model.edge_scales(np.inf).kappa * 200) ** (-2 / 3)
    seen = again.eigenvalues > model.edge(np.inf) + EdgeLaw().quantile(0.99) * width
    assert abs(seen.mean() - 0.5) <= 0.02


def test_the_error_covers_a_coarse_grid():
    job = {"n": 100, "theta": "lin:0:8:65", "times": [1, 3], "keep": 1, "realizations": 200}
    ds = mcflow.simulate(Model(aspect=2, temperature=0.1), **job, seed=1)
    fine = theory.simulated_phases(ds)
    coarse = [theory.simulated_phases(ds.isel(theta=slice(0, None, k))) for k in (4, 8, 16, 32)]
    for found in coarse:
        assert abs(found.onset - fine.onset) < 2 * found.onset_error
    assert max(abs(found.onset - fine.onset) for found in coarse) > 5 * fine.onset_error
    assert coarse[0].onset_error < 2 * fine.onset_error


def test_many_independent_times_neither_lower_the_onset_nor_add_windows():
    model = Model(theory.Spectrum.two_block(0.5, 1), temperature=1, noise=0)
    job = {"n": 30, "theta": "lin:0.7:1.7:11", "times": "lin:20:400:39", "keep": 1, "seed": 1}
    ds = mcflow.simulate(model, **job, realizations=20)
    found = theory.simulated_phases(ds)
    # All these times have one law, so the median of all their draws crosses the bar at the onset.
    excess = ds.eigenvalues.squeeze() - edge_bar(some_cases(ds)[0], 0.99)
    truth = np.interp(0, excess.median(["realization", "time"]), ds.theta)
    least = min(np.interp(0, own, ds.theta) for own in excess.median("realization").T)
    assert abs(found.onset - truth) < 2 * found.onset_error
    assert least < truth - found.onset_error
    assert "reentrant" not in found.regime.values
    assert "reentrant" in regimes_of((excess > 0).mean("realization").values >= 0.5)


def test_a_boundary_beyond_the_grid_is_unknown(results):
    found = theory.simulated_phases(results.sel(theta=[4, 5, 6], lambda_minus=0.1))
    assert np.isnan([found.onset, found.final]).all()
    with pytest.raises(InputError, match="3 or more values of theta"):
        theory.simulated_phases(results.sel(theta=[4, 5]))


def test_the_picture_and_the_command(results, cli):
    found, ax = theory.simulated_phases(results), Figure().subplots()
    for name, bars in zip(
        ("onset", "final"), plots.plot_simulated_phases(results, ax).containers, strict=True
    ):
        assert_allclose(points(bars), [found.lambda_minus, found[name], found[f"{name}_error"]])
    results.to_netcdf("s.nc")
    outcome = cli("phase s.nc")
    assert f"{found.final[0]:.1f}"[:2] in outcome.out
    assert "s.nc-phases.png" in outcome.err
    assert "A picture takes" in cli("phase s.nc --lambda-minus 0.1").out
    assert "leave out --gaussian" in cli("phase s.nc --gaussian").err
