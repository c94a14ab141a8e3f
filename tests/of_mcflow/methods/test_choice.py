"""With no method named, each case takes the faster one, and keeps it."""

import json
import shutil

import pytest
from helpers import FIXTURES, assert_same_bits

import mcflow
from mcflow.study import building
from mcflow.study.building import new_study
from theory import InputError

JOB = {"times": 10, "keep": 1, "realizations": 2, "seed": 1}


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"n": 20, "keep": 1}, "dense"),
        ({"n": 4000}, "dense"),
        ({"n": 4000, "keep": 201}, "dense"),
        ({"n": 300, "keep": 40}, "dense"),
        ({"n": 500, "keep": 1, "times": 10}, "lanczos"),
        ({"n": 4000, "keep": 5}, "lanczos"),
        ({"n": 10**9, "keep": 1, "power_law": 1, "w": 0}, "lanczos"),
    ],
)
def test_the_choice(options, method):
    assert new_study(options).cases[0].method == method


def test_it_is_stored_and_kept_whatever_later_costs_say(tmp_path, cli, monkeypatch):
    ds = mcflow.simulate(**JOB, n=[20, 400], store="s")
    assert json.loads(ds.attrs["methods"]) == ["dense", "lanczos"]
    monkeypatch.setattr(building, "faster_method", lambda _: "dense")
    grown = mcflow.simulate(n=[20, 400, 300], realizations=3, store="s")
    cases = json.loads(cli("status s --json").out)["cases"]
    assert [case["method"] for case in cases] == ["dense", "dense", "lanczos"]
    named = mcflow.simulate(**JOB | {"realizations": 3}, n=400, method="lanczos")
    assert_same_bits(grown.sel(n=400), named)
    with pytest.raises(InputError, match="method is auto there and dense here"):
        mcflow.simulate(method="dense", store="s")


def test_naming_the_method_that_was_chosen_resumes(tmp_path):
    mcflow.simulate(**JOB, n=20, store=tmp_path / "s")
    grown = mcflow.simulate(n=[20, 400], method="dense", store=tmp_path / "s")
    assert json.loads(grown.attrs["methods"]) == ["dense", "dense"]


def test_an_old_store_keeps_its_method(tmp_path):
    store = shutil.copytree(FIXTURES / "format-2.zarr", tmp_path / "s")
    assert json.loads(mcflow.simulate(store=store).attrs["methods"]) == ["implicit"] * 2


def test_precision_is_part_of_the_study(tmp_path):
    mcflow.simulate(**JOB, n=20, store=tmp_path / "s")
    with pytest.raises(InputError, match="precision is double there and single here"):
        mcflow.simulate(precision="single", store=tmp_path / "s")
    with pytest.raises(InputError, match="no single precision"):
        mcflow.simulate(**JOB, precision="single", method="implicit")
