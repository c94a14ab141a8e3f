import json
import shutil

import numpy as np
import pytest
import xarray as xr
import zarr
from filelock import FileLock
from helpers import (
    FIXTURES,
    assert_matches_replay,
    assert_same_bits,
    files,
    read_description,
    write_description,
)

import mcflow
import theory
from theory import InputError, Model

STUDY = {"n": 12, "theta": [0, 6], "times": [0, 1, np.inf], "realizations": 4, "seed": 2**100}
CASE = "n=12"


@pytest.fixture
def store(tmp_path):
    mcflow.simulate(**STUDY, store=tmp_path / "s.zarr")
    return tmp_path / "s.zarr"


def edit_header(store, **changes):
    write_description(store, read_description(store) | changes)


def test_opens_with_xarray_alone_and_describes_itself(store):
    tree = xr.open_datatree(store, engine="zarr", consolidated=False)
    assert tree.attrs["study"]["seed"] == str(2**100)
    assert tree.attrs["environments"][0]["numpy"] == np.__version__
    case = tree[CASE].to_dataset().isel(case=0)
    assert (case.samples, case.attrs["lambda_minus"]) == (12, 0.1)
    assert case.block_sizes.values.tolist() == [6, 6]
    assert case.time.values.tolist() == [0, 1, np.inf]
    assert_same_bits(case.assign(done=case.done.all(["theta", "time"])), mcflow.simulate(**STUDY))
    for metadata in store.rglob("zarr.json"):
        json.loads(metadata.read_text(), parse_constant=pytest.fail)


def test_loading_is_lazy_and_any_selection_works(store):
    lazy, eager = mcflow.load(store), mcflow.simulate(**STUDY)
    assert lazy.eigenvalues.chunks
    xr.testing.assert_identical(lazy, eager)
    for where in (
        {"index": slice(None, None, -3), "time": 1},
        {"realization": [3, 0], "index": -1},
    ):
        xr.testing.assert_identical(lazy.isel(where), eager.isel(where))


def test_a_realization_of_many_chunks(tmp_path):
    study = {"n": 50, "theta": "lin:0:6:4", "times": "log:1:9:700", "realizations": 2, "seed": 1}
    assert_same_bits(mcflow.simulate(**study, store=tmp_path / "s"), mcflow.simulate(**study))


def test_resuming_a_finished_store_changes_nothing(store):
    before = files(store.parent)
    mcflow.simulate(**STUDY, store=store)
    mcflow.simulate(store=store)
    assert files(store.parent) == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"n": 14}, "n is 12 there and 14 here"),
        ({"seed": 1}, "seed"),
        ({"times": [0, 1]}, "times is 0,1,inf there and 0,1 here"),
        ({"times": [0, 1 + 1e-14, np.inf]}, "times has 1.0 there"),
        ({"keep": 1}, "keep"),
        ({"realizations": 3}, "can only grow"),
        ({"model": Model(noise=2)}, "noise is 1 there and 2 here"),
        ({"model": Model(theory.Spectrum.power_law(1))}, "power_law is not set there"),
    ],
)
def test_another_study_is_refused(store, change, named):
    before = files(store.parent)
    with pytest.raises(InputError, match=named):
        mcflow.simulate(**STUDY | change, store=store)
    assert files(store.parent) == before


def test_what_is_not_done_is_nan_even_if_data_is_there(store):
    zarr.open_array(store / CASE / "done")[0, 1] = False
    ds = mcflow.load(store)
    assert ds.eigenvalues.isnull().all(["theta", "time", "index"]).values.tolist() == [0, 1, 0, 0]
    assert (theory.compare(ds).realizations == 3).all()


def test_a_half_finished_extension_loads_and_resumes(store):
    edit_header(store, study=zarr.open_group(store).attrs["study"] | {"realizations": 6})
    zarr.open_array(store / CASE / "eigenvalues").resize((1, 6, 2, 3, 12))
    assert mcflow.load(store).compute().done.values.tolist() == [1, 1, 1, 1, 0, 0]
    assert_same_bits(mcflow.simulate(store=store), mcflow.simulate(**STUDY | {"realizations": 6}))


def test_a_half_finished_creation_loads_and_resumes(store):
    for name in ("done", "eigenvalues", "overlaps", "time"):
        shutil.rmtree(store / CASE / name)
    assert not mcflow.load(store).compute().done.any()
    assert_same_bits(mcflow.simulate(store=store), mcflow.simulate(**STUDY))


def test_a_second_writer_is_refused(store):
    with FileLock(f"{store}.lock"), pytest.raises(InputError, match="another run is writing"):
        mcflow.simulate(store=store, realizations=5)


def test_a_newer_format_is_refused(store):
    edit_header(store, format_version=99)
    with pytest.raises(InputError, match="store format 99"):
        mcflow.load(store)


def test_format_1_opens_replays_and_extends(tmp_path):
    store = shutil.copytree(FIXTURES / "format-1.zarr", tmp_path / "s")
    old = mcflow.load(store).compute()
    assert dict(old.sizes) == {"n": 2, "realization": 3, "theta": 2, "time": 3, "index": 6}
    assert old.done.all()
    assert np.isfinite(theory.compare(store).top).all()
    new = mcflow.simulate(store=store, realizations=4)
    assert_same_bits(new.isel(realization=slice(3)), old)
    for n in (4, 6):
        assert_matches_replay(new, n=n)


def test_format_2_opens_and_extends(tmp_path):
    store = shutil.copytree(FIXTURES / "format-2.zarr", tmp_path / "s")
    old = mcflow.load(store).compute()
    assert dict(old.sizes) == {"n": 2, "realization": 3, "w": 2, "time": 2, "index": 2}
    assert old.done.sum("realization").values.tolist() == [3, 2]
    assert np.isfinite(theory.compare(store).top_expected).all()
    new = mcflow.simulate(store=store, realizations=3)
    assert_same_bits(new.sel(n=6), old.sel(n=6))
    assert new.done.all()


def test_format_3_opens_replays_and_extends(tmp_path):
    store = shutil.copytree(FIXTURES / "format-3.zarr", tmp_path / "s")
    old = mcflow.load(store).compute()
    assert np.isfinite(theory.compare(store).top_limit).all()
    assert_same_bits(mcflow.simulate(store=store, realizations=3).isel(realization=slice(2)), old)
    a, _ = mcflow.replay(store, realization=1, theta=6, time=3)
    np.testing.assert_allclose(old.eigenvalues[1, 0, 1], np.linalg.svd(a, compute_uv=False))


def test_format_4_opens_and_its_seed_still_gives_its_numbers(tmp_path):
    store = shutil.copytree(FIXTURES / "format-4.zarr", tmp_path / "s")
    old = mcflow.load(store).compute()
    assert dict(old.sizes) == {"realization": 2, "theta": 1, "time": 2, "index": 2, "direction": 2}
    model = Model(gamma=2, strengths=[1, 0.5], noise_law="student:5")
    job = {"n": 8, "times": [1, 3], "keep": 2, "measure": "losses", "seed": 1, "realizations": 3}
    fresh, extended = mcflow.simulate(model, **job), mcflow.simulate(store=store, realizations=3)
    xr.testing.assert_allclose(extended, fresh, rtol=1e-9)
    assert_same_bits(extended.isel(realization=slice(2)), old)


def test_format_5_opens_with_its_growth_and_its_seed_still_gives_its_numbers(tmp_path):
    store = shutil.copytree(FIXTURES / "format-5.zarr", tmp_path / "s")
    old = mcflow.load(store).compute()
    assert old.done_by_patch.sum("realization").values.tolist() == [[2, 2, 0], [2, 2, 0]]
    job = {"n": 6, "sweep": {"noise": [1, 2]}, "times": [1, 3], "keep": 2, "seed": 1}
    withdrawn = mcflow.simulate(store=shutil.copytree(store, tmp_path / "back"), withdraw=True)
    xr.testing.assert_allclose(withdrawn, mcflow.simulate(**job, realizations=2), rtol=1e-9)
    extended = mcflow.simulate(store=store, realizations=3)
    fresh = mcflow.simulate(**job, theta=[2, 6], realizations=3)
    xr.testing.assert_allclose(extended, fresh, rtol=1e-9)
    kept = {"realization": [0, 1], "theta": [6]}
    assert (extended.eigenvalues.sel(kept).values == old.eigenvalues.sel(kept).values).all()
