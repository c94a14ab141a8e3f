"""Stores that other tools have copied, added to, zipped or published."""

import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import FIXTURES, files, unix_only
from zarr.storage import LocalStore, ZipStore

import mcflow
import theory
from theory import InputError, StoreError

JOB = {"n": [8, 10], "theta": [0, 6], "times": [1, 10, 100], "keep": 2, "seed": 1, "workers": 1}
JOB |= {"realizations": 4, "sweep": {"noise": [1, 2]}, "measure": "blind"}

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    store = tmp_path_factory.mktemp("original") / "s.zarr"
    mcflow.simulate(**JOB | {"sweep": {"noise": [2]}, "times": [10, 100]}, store=store)
    return store, mcflow.simulate(**JOB, store=store).compute()


@pytest.fixture
def stored(original, cli):
    """The results of a grown store, of which s.zarr is a copy."""
    shutil.copytree(original[0], "s.zarr")
    return original[1]


def test_plain_xarray_gives_a_labelled_cube(stored):
    cube = xr.open_zarr("s.zarr", group="n=8", consolidated=False)
    assert cube.eigenvalues.dims == ("case", "realization", "theta", "time", "index")
    assert (cube.noise.values.tolist(), cube.time.values.tolist()) == ([2, 1], [10, 100, 1])
    found = cube.eigenvalues.where(cube.done == 1).swap_dims(case="noise").sortby(["noise", "time"])
    np.testing.assert_array_equal(found, stored.eigenvalues.sel(n=8))


@pytest.mark.parametrize("rechunked", [False, True])
def test_a_copy_by_xarray_loads_whole_and_grows(rechunked, stored, caplog):
    tree = xr.open_datatree("s.zarr", engine="zarr", consolidated=False)
    if rechunked:  # so that some chunks hold only NaN, and are left out
        tree = tree.map_over_datasets(lambda own: own.drop_encoding())
        tree = tree.chunk({"theta": 1})
    tree.to_zarr("copy.zarr")
    xr.testing.assert_identical(mcflow.load("copy.zarr"), stored)
    assert not caplog.text
    more = {"realizations": 6, "times": [1, 3, 10, 100]}
    grown = mcflow.simulate(**more, store="copy.zarr")
    xr.testing.assert_identical(grown, mcflow.simulate(**JOB | more))


def test_a_copy_of_an_older_format_by_xarray_loads_whole(cli):
    old = FIXTURES / "format-5.zarr"
    xr.open_datatree(old, engine="zarr", consolidated=False).to_zarr("copy.zarr")
    xr.testing.assert_identical(mcflow.load("copy.zarr"), mcflow.load(old))


def test_a_summary_that_is_saved_into_the_root_does_not_hide_the_store(stored, cli):
    summary = stored[["eigenvalues"]].mean("realization", keep_attrs=True)
    summary.to_zarr("s.zarr", mode="a")
    xr.testing.assert_identical(mcflow.load("s.zarr"), stored)
    assert "Complete" in cli("status s.zarr").out
    xr.testing.assert_identical(mcflow.simulate(store="s.zarr"), stored)
    kept = xr.open_zarr("s.zarr", consolidated=False).eigenvalues
    np.testing.assert_array_equal(kept, summary.eigenvalues)


@unix_only
def test_a_copy_that_is_refreshed_in_place_resumes_to_the_right_values(cli):
    def grown(store, factor, calls):
        left = iter(range(calls))

        def top(snapshot):
            return factor * snapshot.eigenvalues[0] + 0 * next(left)

        return mcflow.simulate(store=store, measure=[top], workers=1)

    job = {"n": [8, 9], "keep": 1, "times": [1, 10], "realizations": 40, "seed": 1}
    mcflow.simulate(**job, store="a")
    with pytest.raises(theory.MeasureError):
        grown("a", 1, 100)
    subprocess.run(["cp", "-a", "a", "b"], check=True)
    mcflow.simulate(store="a", withdraw=True)  # whose results the copy still has as files
    subprocess.run(["cp", "-r", "a/.", "b/"], check=True)
    found = grown("b", 2, 10**6)
    np.testing.assert_array_equal(found.top, 2 * found.eigenvalues.sel(index=0))


@pytest.mark.parametrize(
    "name", ["eigenvalues", "estimated_overlap", "done", "done-estimated_theta"]
)
def test_a_missing_chunk_is_noticed_in_a_zip_too(name, stored):
    next(Path("s.zarr/n=8", name).glob("c.*")).unlink()
    shutil.make_archive("s", "zip", "s.zarr")
    if name == "done-estimated_theta":  # which then may have been done, and was NaN
        assert stored.estimated_theta.sel(n=8).notnull().any()
    for store in ("s.zarr", "s.zip"):
        with pytest.raises(StoreError, match=rf"n=8.{name}.c\.\d.* is missing"):
            mcflow.load(store).compute()


def test_a_missing_chunk_is_told_from_a_measure_that_is_nan(stored):
    assert stored.estimated_theta.isnull().any()
    for chunk in Path("s.zarr/n=8/estimated_theta").glob("c.*"):
        chunk.unlink()
    with pytest.raises(StoreError, match=r"estimated_theta.c\..* is missing"):
        mcflow.load("s.zarr").compute()
    xr.testing.assert_identical(mcflow.simulate(store="s.zarr"), stored)


def test_a_corrupt_zip_gets_a_clear_error(stored, cli):
    whole = Path(shutil.make_archive("s", "zip", "s.zarr")).read_bytes()
    rng, outcomes = np.random.default_rng(1), []
    for content in [b"", whole[: len(whole) // 2]] + [None] * 25:
        if content is None:
            content = bytearray(whole)
            content[(at := rng.integers(len(whole))) : at + 9] = rng.bytes(9)
        Path("bad.zip").write_bytes(content)
        try:
            xr.testing.assert_identical(mcflow.load("bad.zip").compute(), stored)
        except (StoreError, InputError) as error:
            outcomes.append(str(error))
    assert len(outcomes) > 5
    assert all("bad.zip" in message for message in outcomes)


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The URL at which this test's folder is served."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as served:
        threading.Thread(target=served.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def test_a_published_store_is_read_where_it_lies(stored, server, cli, tmp_path):
    url, point = f"{server}/s.zarr", {"realization": 1, "theta": 6, "time": 10, "n": 8, "noise": 1}
    shutil.copytree(FIXTURES / "format-5.zarr", "old.zarr")
    before = files(tmp_path)
    xr.testing.assert_identical(mcflow.load(url), stored)
    xr.testing.assert_identical(mcflow.load(f"{server}/old.zarr/"), mcflow.load("old.zarr"))
    np.testing.assert_array_equal(mcflow.replay(url, **point)[0], mcflow.replay(stored, **point)[0])
    assert cli(f"compare {url}").out == cli("compare s.zarr").out
    assert f"compare {url}" in cli(f"status {url}").out
    assert files(tmp_path) == before
    assert cli(f"trajectories {url}").status == cli(f"export {url} s.csv").status == 0
    assert Path("s-trajectories.png").exists()
    assert "no mcflow store at" in cli(f"compare {server}/none.zarr").err
    assert "must be a folder on a disk" in cli(f"run {url}").err
    next(Path("s.zarr/n=8/overlaps").glob("c.*")).unlink()
    assert "is missing" in cli(f"compare {url}").err


def test_a_store_object_is_read_and_not_written(stored):
    shutil.make_archive("s", "zip", "s.zarr")
    for store in (LocalStore("s.zarr"), ZipStore("s.zip")):
        xr.testing.assert_identical(mcflow.load(store), stored)
        xr.testing.assert_identical(theory.compare(store), theory.compare(stored))
        with pytest.raises(InputError, match="must be a folder on a disk"):
            mcflow.simulate(store=store)


@pytest.mark.parametrize(
    "where",
    [
        {"theta": 6},
        {"n": 8, "noise": 2, "time": 10},
        {"realization": 3, "index": 1},
        {"index": [1, 0], "time": [100, 1]},
    ],
)
def test_export_takes_a_saved_selection(where, stored, cli):
    stored.sel(where).to_netcdf("part.nc")
    assert cli("export part.nc part.csv").status == cli("export s.zarr all.csv").status == 0
    part, wanted = pd.read_csv("part.csv"), pd.read_csv("all.csv")
    for name, values in where.items():
        wanted = wanted[wanted[name].isin(np.atleast_1d(values))]
    tables = (each.sort_values([*each.columns[:6]], ignore_index=True) for each in (part, wanted))
    pd.testing.assert_frame_equal(*tables)


def test_export_says_what_a_summary_lacks(stored, cli):
    stored.mean("realization", keep_attrs=True).to_netcdf("mean.nc")
    stored[["eigenvalues"]].to_netcdf("bare.nc")
    assert "has no realization" in cli("export mean.nc out.csv").err
    assert "has no variable done" in cli("export bare.nc out.csv").err


@pytest.mark.parametrize("length_of", [28, 30, 32], ids=["name", "extra", "comment"])
def test_a_zip_whose_directory_loses_entries_is_not_taken_for_an_empty_store(stored, length_of):
    content = bytearray(Path(shutil.make_archive("s", "zip", "s.zarr")).read_bytes())
    entries = [found.start() for found in re.finditer(b"PK\x01\x02", content)]
    content[entries[14] + length_of + 1] = 0x7F
    Path("bad.zip").write_bytes(content)
    with pytest.raises(StoreError, match=r"bad\.zip is damaged"):
        mcflow.load("bad.zip")
