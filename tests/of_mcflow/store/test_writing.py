"""The files that a store takes, and results that wait to be written."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_bits, done_count, wait_until

import mcflow
from mcflow.execution.tasks import Task
from mcflow.store import cube_writer, writer
from mcflow.store.opening import open_writer
from mcflow.study.building import new_study
from theory import Model, StoreError

JOB = {"n": 6, "times": [1, 10], "realizations": 3, "seed": 1, "workers": 1}
SWEEP = JOB | {"n": [6, 7], "sweep": {"noise": [1, 2, 3, 4]}}


def test_a_whole_chunk_of_another_array_is_damage(tmp_path):
    mcflow.simulate(**JOB, store=tmp_path / "s")
    (case,) = (tmp_path / "s").glob("n=*")
    (case / "overlaps/c.0.0.0.0.0").write_bytes((case / "time/c.0").read_bytes())
    with pytest.raises(StoreError, match=r"overlaps.c\.0\.0\.0\.0\.0 cannot be read"):
        mcflow.load(tmp_path / "s").compute()


def test_many_small_cases_take_few_files_and_no_links(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", None)
    sweep = {"lambda_minus": "lin:0.05:0.5:50", "noise": "lin:0.5:1.4:10"}
    assert mcflow.simulate(**JOB, sweep=sweep, store=tmp_path / "s").done.sum() == 1500
    assert len(list((tmp_path / "s").rglob("*"))) < 50


@pytest.mark.parametrize("chunk_bytes", [64, 700])
def test_chunks_may_cut_any_axis(chunk_bytes, tmp_path, monkeypatch):
    def nothing_early(snapshot):
        return snapshot.eigenvalues[:2] * (1 if snapshot.time > 2 else np.nan)

    job = JOB | {"measure": [nothing_early], "model": Model(aspect=0.5, strengths=[1, 2])}
    more = {"times": [1, 2, 10], "theta": [0, 3, 6], "realizations": 5}
    more["sweep"] = {"aspect": [0.4, 0.5, 2]}
    fresh = mcflow.simulate(**job | more)
    monkeypatch.setattr(cube_writer, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr("theory.results.cube.BLOCK_BYTES", 3 * chunk_bytes)
    monkeypatch.setattr("theory.results.dataset.BLOCK_BYTES", 3 * chunk_bytes)
    mcflow.simulate(**job, store=tmp_path / "s")
    mcflow.simulate(**job | more, store=tmp_path / "s")
    for found in (mcflow.merge(tmp_path / "all", tmp_path / "s"), mcflow.simulate(**job | more)):
        xr.testing.assert_allclose(found.compute(), fresh, rtol=1e-8)


def test_a_creation_that_is_cut_short_loads_and_resumes(tmp_path, monkeypatch):
    rename, store = Path.replace, tmp_path / "s"

    def failing(source, target):
        if "n=7/overlaps" in Path(target).as_posix():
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
    monkeypatch.setattr(writer, "HELD_SECONDS", 1e6)
    monkeypatch.setattr(writer, "HELD_BYTES", 3 * study.cases[0].realization_bytes - 1)

    def stored_after(row):
        values = dict.fromkeys(["eigenvalues", "overlaps"], np.full((1, 1, 1, 2), float(row)))
        sink.write(study.cases[0], range(row, row + 1), values)
        return int(mcflow.load(store).done.sum())

    with pytest.raises(KeyboardInterrupt), open_writer(store, study, None) as sink:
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

    monkeypatch.setattr(writer, "HELD_SECONDS", 0.3)
    monkeypatch.setattr(Task, "__call__", last_one_waits)
    assert mcflow.simulate(**JOB, sweep={"gamma": [1, 2, 3, 4]}, store=store).done.all()
    assert len(tasks) == 4
