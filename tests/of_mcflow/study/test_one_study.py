"""Resumes, merges and open datasets all hold to one study."""

import shutil

import numpy as np
import pytest
import xarray as xr
from helpers import FIXTURES, files, read_description, write_description

import mcflow
from theory import InputError, Model, Spectrum, StoreError

JOB = {"n": 10, "times": 10, "realizations": 4, "seed": 1, "keep": 3, "workers": 1}
DATA = np.random.default_rng(1).standard_normal((30, 10))


def top(count, factor=1):
    def f(snapshot):
        return factor * snapshot.eigenvalues[:count] if count else snapshot.eigenvalues[0]

    return {"measure": [f]}


def from_data(table, **more):
    return {"model": Model(Spectrum.from_data(table), noise_law="laplace", **more)}


OTHER_STUDIES = {
    "measure is f there": (top(1), {}),
    "other lengths": (top(2), top(3)),
    "returns other": (top(0), top(2)),
    "was edited": (top(2), top(2, factor=1.01)),
    "method is implicit": ({"method": "implicit"}, {}),
    "method is auto": ({}, {"method": "implicit"}),
    "times is 1,10": ({"times": [1, 10]}, {}),
    "precision": ({}, {"precision": "single"}),
    "another order": (from_data(DATA), from_data(DATA[:, ::-1])),
}


@pytest.mark.parametrize("cause", OTHER_STUDIES)
def test_what_two_parts_refuse_an_existing_store_refuses(cause, cli, tmp_path):
    for name, own in zip("12", OTHER_STUDIES[cause], strict=True):
        mcflow.simulate(**JOB | own, part=f"{name}/2", store=name)
    mcflow.merge("all", "1")
    before = files(tmp_path)
    for line in ("merge new 1 2", "merge all 2", "merge all 1 2"):
        outcome = cli(line)
        assert (outcome.status, cause in outcome.err, files(tmp_path)) == (2, True, before)


def test_a_method_that_was_named_merges_with_the_same_one_that_was_chosen(cli):
    mcflow.simulate(**JOB, part="1/2", store="1", method="dense")
    mcflow.simulate(**JOB, part="2/2", store="2")
    mcflow.merge("all", "1")
    xr.testing.assert_equal(mcflow.merge("all", "2"), mcflow.simulate(**JOB))


def test_a_resume_takes_the_same_data_only(tmp_path):
    store, teacher = tmp_path / "s", np.arange(1.0, 11)
    mcflow.simulate(**JOB | from_data(DATA, teacher=teacher), store=store)
    assert mcflow.simulate(**from_data(DATA[::-1], teacher=teacher), store=store).done.all()
    vector = Spectrum.from_data(DATA).eigenvectors()[:, 0]
    mirrored = teacher - 2 * vector * (vector @ teacher)  # which has the same masses
    for other in (
        from_data(DATA[:, ::-1], teacher=teacher[::-1]),
        from_data(DATA, teacher=mirrored),
    ):
        with pytest.raises(InputError, match="eigenvectors differ"):
            mcflow.simulate(**other, store=store)


def test_parts_that_grew_in_different_steps_do_not_overlap(cli, computed):
    job = "--times 1 --realizations 7 --seed 1"
    for part, steps in enumerate(
        (
            ["--n 10", "--n 10,30", "--n 10,20,30 --noise 1,2"],
            ["--n 20 --noise 2", "--n 30,20,10", "--noise 1,2"],
            ["--n 30,10,20 --noise 2,1"],
        ),
        1,
    ):
        for step in steps:
            assert cli(f"run p{part} {job} {step} --part {part}/3").status == 0
    assert mcflow.merge("all", "p1", "p2", "p3").done.all()
    assert len(computed) == 6 * 7


def test_a_part_of_an_older_format_keeps_its_share(cli, tmp_path):
    store = shutil.copytree(FIXTURES / "format-4.zarr", tmp_path / "s")
    old = read_description(store)
    write_description(store, old | {"study": old["study"] | {"part": [2, 5]}})
    for count in (12, 17):
        done = mcflow.simulate(store=store, realizations=count).done
        assert np.flatnonzero(done)[2:].tolist() == list(range(6, count, 5))


@pytest.mark.parametrize("other", [{"model": Model(noise=5)}, {"times": 7}, top(1, factor=2), None])
def test_a_dataset_does_not_read_a_store_that_was_replaced(other, tmp_path):
    loaded = mcflow.simulate(**JOB | top(1), store=tmp_path / "s")
    loaded.eigenvalues.compute()
    shutil.rmtree(tmp_path / "s")
    if other:
        mcflow.simulate(**JOB | top(1) | other, store=tmp_path / "s")
    with pytest.raises(StoreError, match="load it again"):
        loaded.f.compute()


def test_a_dataset_reads_on_while_its_store_grows_but_not_from_a_copy_that_grew_apart(tmp_path):
    store = shutil.copytree(FIXTURES / "format-4.zarr", tmp_path / "s")
    loaded, values = mcflow.load(store), mcflow.load(store).compute()
    mcflow.simulate(store=shutil.copytree(store, tmp_path / "copy"), times=[1, 3, 7])
    grown = mcflow.simulate(store=store, times=[1, 3, 5], sweep={"noise": [1, 2]}, realizations=3)
    xr.testing.assert_identical(loaded.compute(), values)
    shutil.rmtree(store)
    (tmp_path / "copy").rename(store)
    with pytest.raises(StoreError, match="load it again"):
        grown.compute()
