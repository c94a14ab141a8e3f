"""Simulation against the theory, and `compare`'s verdicts."""

import json
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import Model, Spectrum, plots
from theory.model import realized_prediction
from theory.results import tally
from theory.results.selection import some_cases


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
        if column.dtype.kind == "f":
            assert_allclose(column, whole[name], rtol=1e-12)
        else:
            assert column.equals(whole[name])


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


FEW_MODES = {
    "one slow mode": (Model(Spectrum.two_block(0.99)), 100),
    "no noise": (Model(Spectrum.two_block(0.95), noise=0), 40),
    "teacher on one mode": (Model(Spectrum.two_block(0.98), teacher=[0.5, 0.5]), 50),
    "data": (Model(Spectrum.from_singular_values(1 / np.arange(1, 41)), gamma=3), 40),
}


@pytest.fixture(scope="module", params=FEW_MODES)
def few_modes(request):
    model, n = FEW_MODES[request.param]
    grid = {"theta": [1, 6], "times": [3, 10, 120, 200, 1000]}
    return mcflow.simulate(model, n=n, realizations=600, keep=1, seed=1, **grid)


def test_few_modes_pass_in_short_and_long_runs(few_modes):
    for start, stop in ((0, 1), (1, 3), (3, 8), (8, 28), (0, 600)):
        run = few_modes.isel(realization=slice(start, stop))
        assert not theory.compare(run).flagged.any()
    (case,) = some_cases(few_modes)
    assert theory.compare(
        few_modes, replace(case.model, noise=case.model.noise + 0.2)
    ).flagged.any()


def test_spread_and_uncertainty_are_those_of_the_draws(few_modes):
    table = theory.compare(few_modes)
    (case,) = some_cases(few_modes)
    predicted = realized_prediction(case.model, case.theta, case.times, case.n)
    assert_allclose(table.top_error * 600**0.5, predicted.top_spread, rtol=0.35)
    bias = abs(table.top - table.top_expected) - 3 * table.top_error
    assert (bias < table.top_uncertainty).all()
    assert (bias > table.top_uncertainty / 3).any()
    bias = abs(table.overlap - table.overlap_expected) - 3 * table.overlap_error
    assert (bias < table.overlap_uncertainty).all()


@pytest.mark.parametrize("count", [1, 20, 600])
def test_zeroed_overlaps_never_agree(few_modes, count):
    run = few_modes.isel(realization=slice(count))
    table = theory.compare(run.assign(overlaps=0 * run.overlaps))
    assert (table.verdict != "agrees").all()
    assert (table.flagged == (table.verdict == "differs")).all()


@pytest.mark.parametrize(
    "model",
    [
        Model(teacher="random", noise=0, init_scale=0),
        Model(Spectrum.two_block(0.03, 0.05), teacher="random"),
    ],
)
def test_a_drawn_teacher_passes_where_its_masses_are_all_that_scatters(model):
    grid = {"theta": [12, 100], "times": [2, 150, 400]}
    ds = mcflow.simulate(model, n=30, realizations=1000, keep=1, seed=1, **grid)
    assert not theory.compare(ds).flagged.any()
    assert theory.compare(ds.assign(overlaps=0.8 * ds.overlaps)).overlap_flagged.any()


def test_small_overlaps_take_more_realizations():
    ds = mcflow.simulate(n=100, times=[10, 2000], realizations=400, keep=1, seed=1)
    short = ds.isel(realization=slice(10))
    assert theory.compare(short).verdict.values.tolist() == [["agrees", "inconclusive"]]
    assert theory.compare(short).top_verdict.values.tolist() == [["agrees", "agrees"]]
    shrunk = ds.assign(overlaps=ds.overlaps.where(ds.time < 200, ds.overlaps / 3))
    assert theory.compare(shrunk).verdict.values.tolist() == [["agrees", "differs"]]
    assert not theory.compare(ds).flagged.any()


def test_wild_draws_do_not_excuse_themselves(paper):
    wild = paper.assign(eigenvalues=paper.eigenvalues + 100 * (paper.realization == 0))
    assert theory.compare(wild).top_flagged.all()


def test_what_is_not_judged_is_inconclusive():
    model = Model(Spectrum.gaussian())
    ds = mcflow.simulate(model, n=[40, 50], times=[1000, np.inf], realizations=3, keep=1, seed=1)
    table = theory.compare(ds.assign(done=ds.done & (ds.n == 40)))
    assert table.top_uncertainty.isnull().all()
    for name in ("verdict", "top_verdict", "overlap_verdict", "bulk_verdict"):
        assert (table[name] == "inconclusive").all()


def test_the_table_shows_tolerances_uncertainties_and_verdicts(cli):
    assert cli("run s --n 100 --times 10,2000 --realizations 10 --seed 1").status == 0
    lines = cli("compare s --all").out.splitlines()
    for line, row in zip(lines[-2:], json.loads(cli("compare s --json").out), strict=True):
        assert line.count("±") == 4
        assert {f"{row[name + '_tolerance']:.2g}" for name in ("top", "overlap")} < {*line.split()}
        assert line.endswith(row["verdict"])
        assert ("?" in line) == (row["verdict"] == "inconclusive")
    assert lines[0] == "The run agrees with the theory: 0 of 2 rows differ."


def test_plots_show_the_uncertainty(paper):
    (band,) = plots.plot_overlap(paper, Figure().subplots()).findobj(PolyCollection)
    t, height = band.get_paths()[0].vertices.T
    found = Model().prediction(6, t, 100)
    assert_allclose(abs(height - found.overlap), found.overlap_uncertainty, rtol=1e-6)
