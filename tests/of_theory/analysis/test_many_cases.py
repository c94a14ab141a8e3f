"""Cases that are read and solved together, against each by itself."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model, Spectrum
from theory.analysis import predicted
from theory.analysis.stopping import RULES, summary
from theory.model import realized_prediction
from theory.results import shelf, tally
from theory.results.selection import some_cases

STUDIES = {
    "blocks": (Model(), {"gamma": [0.5, 2], "noise": [0, 1], "init_scale": [0, 1]}),
    "steps": (Model(observable="singular", step_size=0.5), {"momentum": [0, 0.5]}),
    "drawn": (Model(Spectrum.gaussian()), {"gamma": [1, 2]}),
    "several": (Model(strengths=[1, 2], teacher="random"), {"lambda_minus": [0.1, 0.3]}),
}


@pytest.mark.parametrize("name", STUDIES)
def test_the_theory_of_many_cases_is_that_of_each_model(name, monkeypatch):
    monkeypatch.setattr(predicted, "MOST_CASES", 7)
    model, sweeps = STUDIES[name]
    grid = {"theta": [0, 6], "times": [0, 10, np.inf], "realizations": 1, "seed": 1}
    cases = some_cases(mcflow.simulate(model, n=[10, 16], sweep=sweeps, **grid))
    together = zip(cases, predicted.predictions(cases), predicted.bulk_laws(cases), strict=True)
    for case, found, law in together:
        theta, t, a = case.theta, case.times, model.rank - 1
        own = case.limit.direction(a)
        limits = own.edge(t), own.theta_c(t), own.outlier(theta, t), own.overlap(theta, t)
        assert_allclose(np.array(found.limits)[:, a], np.broadcast_arrays(*limits), rtol=1e-10)
        sized = realized_prediction(case.model.direction(a), theta, t, case.n)
        assert_allclose(np.array(found.alone)[:, a], sized, rtol=1e-7)
        assert_allclose(found.edge, case.realized.edge(t), rtol=1e-12)
        points = found.edge[:, None] * predicted.BULK_POINTS
        assert_allclose(law, case.realized.cdf(points, t[:, None]), atol=1e-10)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A lazy sweep with unequal sizes and counts, and with holes among its realizations."""
    ds = mcflow.simulate(
        n=[16, 12],
        sweep={"noise": [0.5, 1, 2]},
        theta=[1, 6],
        times=[0.3, 3, 30, 300],
        realizations=[7, 12],
        measure=["losses", "blind"],
        seed=1,
        store=tmp_path_factory.mktemp("many") / "sweep.zarr",
    )
    return ds.assign(done=ds.done & (ds.realization != 2))


@pytest.mark.parametrize("room", [1, 25_000, 40_000, 10**6])
def test_a_case_reads_the_same_whatever_is_read_with_it(sweep, room, monkeypatch):
    monkeypatch.setattr(shelf, "SHELF_BYTES", room)
    cases = some_cases(sweep.transpose("time", "noise", ...))
    assert len(cases) == 6
    for case in cases:
        own = sweep.sel(n=case.n, noise=case.parameters["noise"])
        own = own.isel(realization=own.done.values, index=slice(case.n))
        assert np.array_equal(shelf.computed(case.data["overlaps"])[..., 0], own.overlaps)
        assert np.array_equal(shelf.computed(case.data["test_loss"]), own.test_loss)


@pytest.mark.parametrize("analyse", [theory.stopping, theory.trajectories])
def test_runs_do_not_depend_on_the_pieces(sweep, analyse, monkeypatch):
    whole = analyse(sweep)
    assert (whole.done == sweep.done).all()
    monkeypatch.setattr(tally, "PIECE_VALUES", 24)
    monkeypatch.setattr(tally, "BLOCK_BYTES", 2100)
    xr.testing.assert_allclose(analyse(sweep), whole, rtol=1e-12, atol=1e-15)


def test_the_summary_is_that_of_all_the_stops(sweep, monkeypatch):
    table = theory.stopping(sweep)
    monkeypatch.setattr(tally, "PIECE_VALUES", 24)
    for case in some_cases(sweep):
        found, own = summary(case), table.sel(n=case.n, noise=case.parameters["noise"])
        own = own.isel(realization=case.done)
        medians = {"time": found.time, "time_low": found.around.low, "time_high": found.around.high}
        for name, median in medians.items():
            for k, j in np.ndindex(len(RULES), 2):
                made = np.sort(own[name][k, :, j].dropna("realization"))
                assert_allclose(median[k, j], made[(made.size - 1) // 2] if made.size else np.nan)
        assert np.array_equal(found.counts["unseen"], (~own.stopped).sum("realization"))
        assert np.array_equal(found.counts["at_last_time"], own.at_last_time.sum("realization"))
        error = own.overlap.std("realization", ddof=1) / case.count**0.5
        assert_allclose(found.means["mean_overlap_error"], error)


def test_a_case_that_is_there_twice_is_refused(sweep):
    with pytest.raises(InputError, match="a value of noise twice"):
        theory.compare(sweep.isel(noise=[0, 1, 0]))
