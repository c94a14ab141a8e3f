"""Parts, growth and target errors."""

import json
import os

import numpy as np
import pytest
import xarray as xr
from helpers import assert_same_bits, files
from hypothesis import given
from hypothesis import strategies as st

import mcflow
from mcflow.execution.resources import Resources
from mcflow.study.shares import share
from theory import InputError, StoreError

JOB = {"times": [1, 160], "seed": 3}
FLAGS = "--n 8,12 --times 1,160 --seed 3 --realizations 100,7"


@given(st.integers(1, 5000), st.integers(1, 20), st.integers(0, 50))
def test_shares_are_disjoint_even_and_keep_their_owners(count, parts, case):
    shares = np.array([share(count, case, (i + 1, parts)) for i in range(parts)])
    assert (shares.sum(axis=0) == 1).all()
    assert np.ptp(shares.sum(axis=1)) <= max(count / parts / 16, 1)
    assert (share(3 * count, case, (1, parts))[:count] == shares[0]).all()


def test_merged_parts_are_the_store_of_one_run(cli, tmp_path, computed):
    for part in (1, 2, 3):
        assert "merge" in cli(f"run p{part} {FLAGS} --part {part}/3").out
    assert len(computed) == len(set(computed)) == 2 * 107
    assert json.loads(cli("status p2 --json").out)["complete"]
    before = files(tmp_path / "p1")
    assert "To compute the rest" in cli("merge all p1 p3 p1").out
    assert "holds 107" in cli("merge all p2 p3").out
    assert files(tmp_path / "p1") == before
    cli(f"run one {FLAGS}")
    xr.testing.assert_identical(mcflow.load("all"), mcflow.load("one"))


def test_a_resume_computes_only_the_missing_parts(cli, computed):
    cli(f"run p {FLAGS} --part 2/3")
    cli("merge all p")
    assert cli("run all").status == 0
    assert len(computed) == len(set(computed)) == 2 * 107
    assert_same_bits(mcflow.load("all"), mcflow.simulate(n=[8, 12], realizations=[100, 7], **JOB))


def test_merge_refuses(cli, tmp_path):
    cli(f"run p {FLAGS} --part 1/2")
    cli(f"run q {FLAGS} --part 2/2 --noise 2")
    before = files(tmp_path)
    for line, named in [
        ("all p q", "noise is 1 there"),
        ("p q", "is a part"),
        ("all p r", "no store"),
    ]:
        outcome = cli(f"merge {line}")
        assert (outcome.status, files(tmp_path)) == (2, before)
        assert named in outcome.err
    assert "part is 1,2 there" in cli("run p --part 2/2").err
    next((tmp_path / "p").glob("*/overlaps/c.*")).unlink()
    with pytest.raises(StoreError, match="is missing"):
        mcflow.merge("all", "p")


def test_a_study_grows_with_no_recomputation(tmp_path, computed):
    store = tmp_path / "s"
    mcflow.simulate(n=8, realizations=2, **JOB, store=store)
    mcflow.simulate(n=[6, 8], realizations=[3, 4], store=store)
    grown = mcflow.simulate(sweep={"gamma": [2, 1]}, store=store)
    assert len(computed) == 2 * 2 * (3 + 4)
    whole = mcflow.simulate(n=[6, 8], realizations=[3, 4], sweep={"gamma": [1, 2]}, **JOB)
    assert_same_bits(grown, whole)
    for change, named in [({"n": [8, 10]}, "listed too"), ({"n": [6, 8, 10]}, "for the new n")]:
        with pytest.raises(InputError, match=named):
            mcflow.simulate(**change, store=store)


def test_target_error_stops_each_case_at_the_first_count_that_meets_it(cli):
    whole = mcflow.simulate(n=[8, 80], realizations=512, keep=1, **JOB)

    def first_count(n, target):
        top = whole.overlaps.sel(n=n).values
        return next(
            k for k in 2 ** np.arange(5, 10) if top[:k].std(0, ddof=1).max() < target * k**0.5
        )

    job = "--n 8,80 --times 1,160 --seed 3 --keep 1"
    for options, target in [("--workers 1", 0.03), ("--workers 3", 0.015)]:
        assert cli(f"run s {job} {options} --target-error {target}").status == 0
        ds, counts = mcflow.load("s"), [first_count(n, target) for n in (8, 80)]
        assert ds.done.sum("realization").values.tolist() == counts
        assert json.loads(cli("status s --json").out)["complete"]
    assert counts[0] > counts[1]
    assert_same_bits(
        ds.sel(n=80).isel(realization=slice(64)), whole.sel(n=80).isel(realization=slice(64))
    )
    in_memory = mcflow.simulate(n=[8, 80], keep=1, target_error=0.015, **JOB)
    assert_same_bits(in_memory, ds)
    assert "did not meet" in cli(f"run t {job} --target-error 1e-4 --realizations 40").out


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="this system has no affinity")
def test_slurm_limits_and_affinity(monkeypatch):
    with monkeypatch.context() as slurm:
        slurm.setenv("SLURM_CPUS_ON_NODE", "1")
        slurm.setenv("SLURM_MEM_PER_CPU", "3000")
        assert Resources().cores() == 1
        assert Resources().budget() < 3000 * 2**20
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    try:
        assert Resources().cores() == 1
    finally:
        os.sched_setaffinity(0, before)
