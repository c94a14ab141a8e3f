"""Stores and kernel caches that are damaged, edited, consolidated or locked."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from helpers import (
    FIXTURES,
    assert_same_bits,
    files,
    flip_a_bit,
    read_description,
    write_description,
)

import mcflow
from mcflow.draws import stream
from mcflow.methods.matrix_plan import MatrixPlan
from theory import InputError, StoreError
from theory.results.description import KEYS

STUDY = {"n": 8, "w": [-1, 0], "times": [1, np.inf], "realizations": 3, "seed": 1}
DAMAGE = {"flipped": flip_a_bit, "emptied": lambda file: file.write_bytes(b""), "gone": Path.unlink}


@pytest.fixture
def store(tmp_path):
    mcflow.simulate(**STUDY, store=tmp_path / "s")
    return tmp_path / "s"


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_one_damaged_file_is_reported_and_then_repaired(store, damage, caplog):
    unbroken, before = mcflow.load(store).compute(), files(store)
    for file in before:
        DAMAGE[damage](file)
        caplog.clear()
        try:
            xr.testing.assert_identical(mcflow.load(store).compute(), unbroken)
            report = caplog.text
        except StoreError as error:
            report = str(error)
        assert str(file) in report
        xr.testing.assert_identical(mcflow.simulate(store=store), unbroken)
        # A garbled key cannot be told from an attribute that the user has added, so it is kept.
        for group in (zarr.open_group(store), zarr.open_array(store / "description")):
            for key in set(group.attrs) - {*KEYS, "checksum"}:
                order = [*json.loads(before[store / "zarr.json"])["attributes"]]
                assert damage == "flipped"
                assert key not in order
                group.attrs.put({name: group.attrs[name] for name in order})
        assert files(store) == before


@pytest.mark.parametrize("name", ["done/zarr.json", "done/c.0.0.0.0", "eigenvalues/zarr.json"])
def test_results_that_are_still_there_are_not_recomputed(store, name, monkeypatch):
    before = mcflow.load(store).compute()
    next(store.glob(f"*/{name}")).unlink()
    monkeypatch.setattr(MatrixPlan, "solve_together", None)
    assert_same_bits(mcflow.simulate(store=store), before)


def test_a_changed_digit_does_not_mix_two_models(tmp_path):
    job = {"n": 8, "theta": 6, "times": 1, "seed": 1}
    mcflow.simulate(**job, realizations=2, store=tmp_path / "s")
    root = tmp_path / "s/zarr.json"
    root.write_text(root.read_text().replace("6.0", "7.0", 1))
    resumed = mcflow.simulate(realizations=4, store=tmp_path / "s")
    assert_same_bits(resumed, mcflow.simulate(**job, realizations=4))


@pytest.mark.parametrize(("old", "new"), [("6.0", "7.0"), ('"all"', "3")])
def test_an_old_format_that_contradicts_its_arrays_is_left_alone(tmp_path, old, new):
    store = shutil.copytree(FIXTURES / "format-1.zarr", tmp_path / "s")
    (store / "zarr.json").write_text((store / "zarr.json").read_text().replace(old, new, 1))
    before = files(store)
    for use in (mcflow.load, lambda store: mcflow.simulate(store=store, realizations=5)):
        with pytest.raises(StoreError, match="contradicts"):
            use(store)
    assert files(store) == before


def test_with_both_descriptions_lost_nothing_is_touched(store):
    for name in ("zarr.json", "description/zarr.json"):
        (store / name).write_text("")
    before = files(store)
    with pytest.raises(StoreError, match="no intact copy"):
        mcflow.simulate(**STUDY, store=store)
    assert files(store) == before


def test_the_description_is_synced(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    mcflow.simulate(**STUDY, store=(store := tmp_path / "s"))
    names = ("zarr.json", "description/zarr.json", "description", ".")
    assert {(store / name).stat().st_ino for name in names} <= set(synced)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_consolidated_metadata_does_not_go_stale_and_users_attributes_stay(store):
    (case,) = (path.name for path in store.glob("n=*"))
    for path in ("", case):
        zarr.open_group(store / path).attrs["note"] = "mine"
        zarr.consolidate_metadata(store / path)
    mcflow.simulate(realizations=5, store=store)
    for group in (zarr.open_group(store)[case], zarr.open_group(store / case)):
        assert group["eigenvalues"].shape[1] == 5
        assert group.attrs["note"] == zarr.open_group(store).attrs["note"] == "mine"


def test_a_tilde_is_home_and_a_url_is_not_written_to(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    mcflow.simulate(**STUDY, store="~/a")
    assert cli("run ~/a --realizations 4").status == cli("merge ~/b ~/a").status == 0
    assert mcflow.load("~/b").done.sum() == 4
    for line in ("run s3://bucket/s", "merge gs://bucket/s ~/a", "merge ~/c https://host/s"):
        assert "looks like a URL" in cli(line).err
    with pytest.raises(InputError, match="looks like a URL"):
        mcflow.simulate(**STUDY, store=Path("s3://bucket/s"))
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize("law", stream.probes())
def test_another_stream_of_any_law_is_refused(store, law):
    description = read_description(store)
    write_description(store, description | {"stream": description["stream"] | {law: "0"}})
    with pytest.raises(InputError, match=f"random stream .*{law}"):
        mcflow.simulate(store=store, realizations=5)
    with pytest.raises(InputError, match="random stream"):
        mcflow.replay(store, realization=0, theta=6, time=1)
    assert mcflow.load(store).done.all()


def test_a_damaged_kernel_cache_is_rebuilt_and_the_cpu_compiled_for_is_recorded(tmp_path):
    code = """if True:
        import numpy
        from mcflow.kernels.closed_form.product import to_lanes
        to_lanes(numpy.ones((1, 1)), numpy.ones((1, 1, 1)))
        from mcflow.store.provenance import environment
        print(environment()["cpu"])
    """
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}

    def compiles():
        run = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True)
        assert run.stdout.split()[1:] == [b"generic"], run.stderr
        return b"compiling" in run.stderr

    assert compiles()
    for pattern, damage in (("*.nbi", "emptied"), ("*.nbc", "flipped")):
        DAMAGE[damage](next(tmp_path.rglob(pattern)))
        assert compiles()
    assert not compiles()
