"""`compare`, plots and export with several directions, and with noise that is not Gaussian."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import mcflow
import theory
from mcflow.cli.compare import compare as compare_command
from mcflow.cli.status import status as status_command
from mcflow.export import export
from theory import InputError, Model, Spectrum
from theory.plots import plot_gap, plot_overlap, summary_figure
from theory.results import tally

CROSSING = Model(strengths=[6, 14], teacher=[[0.9, 0.1], [0.1, 0.9]])
TIMES = [0, 3, 28, 300]  # no outlier, direction 0 on top, the crossing, direction 1 alone
QUIET = {"seed": 1, "workers": 1, "progress": False}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("directions") / "crossing.zarr"
    mcflow.simulate(
        CROSSING, n=100, theta=1, times=TIMES, keep=3, realizations=60, measure="losses",
        store=path, **QUIET,
    )  # fmt: skip
    return path


@pytest.fixture(scope="module")
def results(store):
    return mcflow.load(store).compute()


@pytest.fixture(scope="module")
def table(results):
    return theory.compare(results).sel(theta=1)


def test_each_direction_is_followed_through_the_crossing(table):
    assert table["place"].values.tolist() == [
        ["edge", "outlier", "mixed", "edge"],
        ["edge", "outlier", "mixed", "outlier"],
    ]
    assert table["index"].values.tolist() == [[0, 0, 0, 1], [0, 1, 0, 0]]
    assert (table["top_verdict"] == "agrees").all()
    assert ((table["verdict"] == "agrees") == (table["place"] != "edge")).all()
    assert (table["overlap_tolerance"].isnull() == (table["place"] == "edge")).all()


@pytest.mark.parametrize(
    "wrong", [{"teacher": CROSSING.teacher[::-1]}, {"strengths": [6, 15.4]}], ids=["swap", "10%"]
)
def test_a_wrong_model_differs(results, wrong):
    assert theory.compare(results, replace(CROSSING, **wrong))["top_flagged"].any()


def test_mixed_statistics_are_the_plain_ones_in_blocks_of_any_size(results, table, monkeypatch):
    mixed = results.sel(theta=1, time=28, index=[0, 1])
    total = mixed["overlaps"].sum("index")
    top = (mixed["overlaps"] * mixed["eigenvalues"]).sum("index") / total
    monkeypatch.setattr(tally, "BLOCK_BYTES", 100)
    for found in (table, theory.compare(results).sel(theta=1)):
        for name, draws in (("top", top), ("overlap", total)):
            error = draws.std("realization", ddof=1) / np.sqrt(60)
            np.testing.assert_allclose(found[name].sel(time=28), draws.mean("realization"))
            np.testing.assert_allclose(found[f"{name}_error"].sel(time=28), error)


def test_what_is_not_kept_is_not_judged(results, table):
    found = theory.compare(results.sel(index=0, direction=1)).sel(theta=1, direction=1)
    assert found["place"].values.tolist() == ["edge", "not kept", "not kept", "outlier"]
    assert found["verdict"].values.tolist() == [*["inconclusive"] * 3, "agrees"]
    assert found["overlap"][-1] == table["overlap"][1, -1]
    with pytest.raises(InputError, match="2 strengths, but the model has 1"):
        theory.compare(results, Model())


def test_equal_directions_are_always_mixed():
    model = Model(strengths=[8, 8, 8])
    results = mcflow.simulate(model, n=60, theta=1, times=[2, 10], realizations=40, **QUIET)
    table = theory.compare(results)
    assert (table["place"] == "mixed").all()
    assert (table["verdict"] == "agrees").all()
    assert theory.compare(results, replace(model, strengths=[8.8] * 3))["flagged"].all()


def test_coupled_directions_are_not_judged():
    teacher = np.array([np.ones(20), np.repeat([1, -1], 10)]).T
    spectrum = Spectrum.from_covariance(np.diag(np.repeat([1, 0.01], 10)))
    model = Model(spectrum, strengths=[9, 8], teacher=teacher)
    table = theory.compare(mcflow.simulate(model, theta=2, times=3, realizations=30, **QUIET))
    assert (table["place"] == "coupled").all()
    assert (table["verdict"] == "inconclusive").all()


def test_the_commands_name_each_direction(store):
    text = CliRunner().invoke(compare_command, [str(store), "--all"]).output
    assert "direction 1 of strength 14" in text
    assert 'Where the place is "mixed"' in text
    assert text.count("the losses") == 1
    assert "0 of 8 rows differ" in text
    assert "0.9,0.1/0.1,0.9" in CliRunner().invoke(status_command, [str(store)]).output


def test_export_has_a_column_for_each_direction(results, tmp_path):
    export(results, tmp_path / "all.csv")
    found = pd.read_csv(tmp_path / "all.csv")[["overlaps_0", "overlaps_1"]]
    np.testing.assert_allclose(found, results["overlaps"].values.reshape(-1, 2), rtol=1e-12)


def test_plots_show_what_compare_follows(results, table):
    ax = plot_overlap(results, Figure().subplots())
    drawn = np.array([bars.lines[0].get_ydata() for bars in ax.containers], float)
    np.testing.assert_allclose(np.nansum(drawn.reshape(2, 2, -1), axis=1), table["overlap"])
    labels = plot_gap(results, Figure().subplots()).get_legend_handles_labels()[1]
    assert "direction 1, $s$ = 14" in labels
    assert "strengths 6, 14" in summary_figure(results, [3]).get_suptitle()


def with_law(law):
    return mcflow.simulate(
        Model(noise_law=law), n=60, theta=[0, 6], times=[3, 300], realizations=200, **QUIET
    )


def test_large_entries_of_a_finite_fourth_moment_are_allowed_for():
    results = with_law("student:4.5")
    assert not theory.compare(results)["flagged"].any()
    assert theory.compare(results.assign_coords(theta=[0, 7.5]))["flagged"].any()


def test_nothing_is_judged_without_a_fourth_moment():
    results = with_law("student:3")
    assert theory.compare(results, Model())["flagged"].any()
    table = theory.compare(results)
    for part in ("top", "overlap", "bulk"):
        assert (table[f"{part}_verdict"] == "inconclusive").all()
    texts = plot_overlap(results, Figure().subplots()).texts
    assert "only a reference" in texts[0].get_text()
