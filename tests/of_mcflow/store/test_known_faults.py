"""Stores in which an earlier release left wrong numbers."""

import json
import shutil

import pytest
import xarray as xr
from helpers import FIXTURES, assert_same_bits, files, renames_fail_after

import mcflow
from mcflow.store.provenance import new_description
from mcflow.study.building import new_study
from theory import Model
from theory.results import old_formats

WARNING = "stored one value of a sweep of noise or init_scale under all of them"


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(FIXTURES / "format-5-mixed-up.zarr", tmp_path / "s")


@pytest.fixture(scope="module")
def right():
    model, sweep = Model(gamma=2, step_size=0.05, batch_size=2), {"noise": [0.5, 2]}
    return mcflow.simulate(model, n=6, sweep=sweep, times=[3, 20], keep=2, realizations=2, seed=1)


def test_a_mixed_up_sweep_warns_until_a_resume_has_computed_it_again(store, right, cli):
    before, wrong = files(store), mcflow.load(store).eigenvalues
    assert (wrong.sel(noise=2) == wrong.sel(noise=0.5)).all()
    for line in ("status s", "compare s", "export s s.csv"):
        assert WARNING in cli(line).err
    assert "To resume" in cli("status s").out
    assert json.loads(cli("run s --dry-run --json").out)["realizations"] == 4
    assert "resume it, and then merge it" in cli("merge all s").err
    assert files(store) == before
    assert cli("run s").status == 0
    assert_same_bits(mcflow.load(store), right)
    assert cli("compare s").err == ""


def test_what_was_saved_from_it_warns_too(store, caplog):
    mcflow.load(store).to_netcdf(store.parent / "saved.nc")
    caplog.clear()
    mcflow.load(store.parent / "saved.nc")
    assert WARNING in caplog.text


def test_a_resume_that_is_cut_short_never_passes_the_wrong_numbers_as_right(store, right, caplog):
    for allowed in range(200):
        copy = shutil.copytree(store, store.with_name(str(allowed)))
        with renames_fail_after(allowed) as tried:
            mcflow.simulate(store=copy, workers=1)
        caplog.clear()
        found = mcflow.load(copy)
        if WARNING not in caplog.text:
            xr.testing.assert_equal(found.eigenvalues, right.eigenvalues.where(found.done))
        assert_same_bits(mcflow.simulate(store=copy, workers=1), right)
        if len(tried) <= allowed:
            break
    assert 3 < allowed < 199


@pytest.mark.parametrize(
    ("options", "outdated"),
    [
        ({"learner": "f", "init_scale": [0, 1]}, True),
        ({"batch_size": [1, 2], "noise": [1, 2]}, True),
        ({"batch_size": [1, 2], "noise": [1]}, False),
        ({"noise": [1, 2]}, False),
    ],
)
def test_which_studies_were_mixed_up(options, outdated):
    study = {"noise": 1, "init_scale": 1} | options
    assert old_formats.is_outdated({"format_version": 5, "study": study}) == outdated
    assert not old_formats.is_outdated({"format_version": 6, "study": study})


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"method": "lanczos"}, 0),
        ({"precision": "single"}, 0),
        ({"precision": "single", "method": "lanczos"}, 1),
        ({"measure": ["blind"]}, 0),
        ({"measure": ["blind"], "observable": "singular"}, 1),
        ({"measure": ["blind"], "noise_law": "student:5"}, 1),
    ],
)
def test_other_faults_of_earlier_releases_are_named(options, count):
    old = new_description(new_study({"n": 8} | options)) | {"format_version": 5, "methods": {}}
    assert len(old_formats.as_newest(old)["notices"]) == count
