"""Chunks against Zarr's own, files that cases share, and results that wait to be written."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from helpers import assert_same_bits, done_count, files, flip_a_bit, wait_until

import mcflow
from mcflow.execution.tasks import Task
from mcflow.store import writer
from mcflow.store.files import write_rows
from mcflow.store.metadata import write_array_metadata
from mcflow.study.building import new_study
from theory import StoreError
from theory.results.arrays import Form, StoredArray

JOB = {"n": 6, "times": [1, 10], "realizations": 3, "seed": 1, "workers": 1}
SWEEP = JOB | {"sweep": {"noise": [1, 2, 3, 4]}}


@pytest.mark.parametrize(
    ("data_type", "fill_value"), [("float64", "NaN"), ("int64", 0), ("bool", False)]
)
def test_chunks_are_those_that_zarr_writes_and_reads(tmp_path, data_type, fill_value):
    rng, form = np.random.default_rng(1), Form(tuple("abc"), (23, 5, 3), (4, 2, 3))
    form = form._replace(data_type=data_type, fill_value=fill_value)
    ours, theirs = (StoredArray(tmp_path / side, "x", form) for side in ("ours", "theirs"))
    write_array_metadata(ours)
    write_array_metadata(theirs)
    peer = zarr.open_array(theirs.path).with_config({"write_empty_chunks": True})
    for rows in ([22], [9, 2, 3, 17], range(3, 13), [7, 6, 5, 4], [0, 21]):
        values = rng.normal(0, 2, (len(rows), 5, 3)).round(1).astype(data_type)
        write_rows(ours, np.array(rows), values)
        peer.oindex[list(rows)] = values
        np.testing.assert_array_equal(zarr.open_array(ours.path)[...], peer[...])
    for chunk, region in form.chunks():
        np.testing.assert_array_equal(theirs.read(chunk, region), peer[region])
        np.testing.assert_array_equal(ours.chunk_or_none(chunk), theirs.chunk_or_none(chunk))


def test_a_whole_chunk_of_another_array_is_damage(tmp_path):
    mcflow.simulate(**JOB, store=tmp_path / "s")
    (case,) = (tmp_path / "s").glob("n=*")
    (case / "overlaps/c.0.0.0.0").write_bytes((case / "time/c.0").read_bytes())
    with pytest.raises(StoreError, match=r"overlaps.c\.0\.0\.0\.0 fails its checksum"):
        mcflow.load(tmp_path / "s").compute()


def inodes(store):
    return len({path.stat().st_ino for path in store.rglob("*")})


def contents(store):
    return {path.relative_to(store): data for path, data in files(store).items()}


def test_cases_share_files_and_the_store_is_the_same_where_they_cannot(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    mcflow.simulate(**JOB, store=tmp_path / "one")
    mcflow.simulate(**SWEEP, store=tmp_path / "shared")
    monkeypatch.setattr(os, "link", refuse)
    mcflow.simulate(**SWEEP, store=tmp_path / "apart")
    assert inodes(tmp_path / "shared") - inodes(tmp_path / "one") == 3 * 13
    assert inodes(tmp_path / "apart") - inodes(tmp_path / "one") == 3 * 26
    shared, apart = contents(tmp_path / "shared"), contents(tmp_path / "apart")
    assert shared.keys() == apart.keys()
    assert all(shared[file] == apart[file] for file in shared if "n=" in str(file))
    tree = xr.open_datatree(tmp_path / "shared", engine="zarr", consolidated=False)
    fresh = mcflow.simulate(**SWEEP)
    for case in tree.leaves:
        assert_same_bits(case, fresh.sel(noise=case.attrs["noise"]))
        assert case.block_sizes.values.tolist() == [3, 3]


def test_a_change_to_one_case_leaves_the_others_and_shared_damage_is_repaired(tmp_path):
    unbroken = mcflow.simulate(**SWEEP, store=(store := tmp_path / "s")).compute()
    first, *others = store.glob("n=*/overlaps")
    zarr.open_array(first).attrs["note"] = "mine"
    assert not any(zarr.open_array(other).attrs for other in others)
    before = files(store)
    for name in ("time/c.0", "done/zarr.json"):
        flip_a_bit(first.parent / name)
    xr.testing.assert_identical(mcflow.simulate(store=store), unbroken)
    assert files(store) == before


def test_a_creation_that_is_cut_short_leaves_whole_groups_and_resumes(tmp_path, monkeypatch):
    rename, store = Path.replace, tmp_path / "s"

    def failing(source, target):
        if "noise=3" in str(target):
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="quota"):
        patch.setattr(Path, "replace", failing)
        mcflow.simulate(**SWEEP, store=store)
    assert not mcflow.load(store).done.any()
    assert_same_bits(mcflow.simulate(store=store), mcflow.simulate(**SWEEP))
    assert not list(store.rglob("*.partial"))


def test_results_wait_until_they_are_due_or_large_or_the_run_ends(tmp_path, monkeypatch):
    study, store = new_study({"n": 2, "times": 1, "realizations": 6}), tmp_path / "s"
    monkeypatch.setattr(writer, "_HELD_SECONDS", 1e6)
    monkeypatch.setattr(writer, "_HELD_BYTES", 3 * study.cases[0].realization_bytes - 1)

    def stored_after(row):
        values = dict.fromkeys(["eigenvalues", "overlaps"], np.full((1, 1, 1, 2), float(row)))
        sink.write(0, study.cases[0], range(row, row + 1), values)
        return int(mcflow.load(store).done.sum())

    with pytest.raises(KeyboardInterrupt), writer.open_writer(store, study, None) as sink:
        assert [stored_after(row) for row in (3, 5, 0, 1, 4, 2)] == [1, 1, 1, 4, 4, 4]
        raise KeyboardInterrupt
    assert mcflow.load(store).overlaps[:, 0, 0, 0].values.tolist() == [0, 1, 2, 3, 4, 5]


def test_results_that_wait_are_written_while_a_long_task_runs(tmp_path, monkeypatch):
    solve, store, tasks = Task.__call__, tmp_path / "s", []

    def last_one_waits(task):
        tasks.append(task)
        if len(tasks) == 4:
            wait_until(lambda: done_count(store) == 9, seconds=30)
        return solve(task)

    monkeypatch.setattr(writer, "_HELD_SECONDS", 0.3)
    monkeypatch.setattr(Task, "__call__", last_one_waits)
    assert mcflow.simulate(**JOB, sweep={"gamma": [1, 2, 3, 4]}, store=store).done.all()
    assert len(tasks) == 4
