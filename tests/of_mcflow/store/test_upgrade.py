"""Stores of earlier formats give the same dataset before, during and after an upgrade.

`histories.zip` holds stores of formats 4 and 5, each beside what it loaded as then.
"""

import shutil
from pathlib import Path

import pytest
import xarray as xr
from helpers import FIXTURES, files, flip_a_bit, read_description, renames_fail_after

import mcflow
from mcflow.store.opening import exclusive, existing_description, upgraded
from theory import InputError, StoreError

PLAIN = [f"format-{name}.zarr" for name in ("1", "2", "3", "4", "4-singular", "5")]
HISTORIES = ["4-grown", "4-half-grown", "4-part", "5-grown", "5-half-grown", "5-part", "5-by-w"]


@pytest.fixture(scope="module")
def unzipped(tmp_path_factory):
    shutil.unpack_archive(FIXTURES / "histories.zip", folder := tmp_path_factory.mktemp("old"))
    return folder


@pytest.fixture
def copy_of(unzipped, tmp_path):
    return lambda name: shutil.copytree(
        (FIXTURES if name in PLAIN else unzipped) / name, tmp_path / "s"
    )


def upgrade(store):
    with exclusive(store, existing := existing_description(store)) as disk:
        upgraded(disk, existing)


@pytest.mark.parametrize("name", PLAIN + HISTORIES)
def test_reading_changes_nothing_and_an_upgrade_changes_no_value(name, copy_of, unzipped, cli):
    before = files(store := copy_of(name))
    lazy, old = mcflow.load(store), mcflow.load(store).compute()
    status = cli("status s --format csv").out
    if name in HISTORIES:
        then = xr.load_dataset(unzipped / f"{name}.nc")
        xr.testing.assert_equal(old[[*then]].reset_coords(drop=True), then.reset_coords(drop=True))
    assert files(store) == before
    upgrade(store)
    assert read_description(store)["format_version"] == 6
    assert not list(store.glob("n=*,*"))
    xr.testing.assert_identical(mcflow.load(store), old)
    xr.testing.assert_identical(lazy.compute(), old)
    assert cli("status s --format csv").out == status


@pytest.mark.parametrize("name", ["4-half-grown", "5-half-grown"])
def test_a_growth_from_before_is_finished_or_withdrawn(name, copy_of, tmp_path):
    old = mcflow.load(store := copy_of(name)).compute()
    back = mcflow.simulate(store=shutil.copytree(store, tmp_path / "back"), withdraw=True)
    finished = mcflow.simulate(store=store).compute()
    assert finished.done.all()
    xr.testing.assert_equal(finished.eigenvalues.where(old.eigenvalues.notnull()), old.eigenvalues)
    assert back.eigenvalues.size < old.eigenvalues.size
    kept = {name: back[name] for name in back.eigenvalues.dims}
    xr.testing.assert_equal(back.eigenvalues, old.eigenvalues.sel(kept))


@pytest.mark.parametrize("name", ["format-1.zarr", "format-5.zarr"])
def test_an_upgrade_that_is_cut_short_at_any_write_loses_nothing(name, copy_of):
    old = mcflow.load(original := copy_of(name)).compute()
    for allowed in range(0, 200, 1 if name == "format-5.zarr" else 5):
        store = shutil.copytree(original, original.with_name(str(allowed)))
        with renames_fail_after(allowed) as tried:
            upgrade(store)
        xr.testing.assert_identical(mcflow.load(store), old)
        upgrade(store)
        xr.testing.assert_identical(mcflow.load(store), old)
        assert not list(store.glob("n=*,*"))
        if len(tried) <= allowed:
            break
    assert 20 < allowed < 190


def test_an_upgrade_that_the_disk_has_no_room_for_is_refused(copy_of, monkeypatch):
    before, usage = files(store := copy_of("5-grown")), shutil.disk_usage(store)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10))
    with pytest.raises(InputError, match="a copy in the new format needs"):
        mcflow.simulate(store=store)
    assert files(store) == before


@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink])
@pytest.mark.parametrize(
    "file", ["overlaps/c.*", "estimated_theta/c.*", "done/c.*", "eigenvalues/zarr.json"]
)
def test_damage_is_noticed_and_an_upgrade_repairs_it(file, damage, copy_of, computed):
    old = mcflow.load(store := copy_of("5-grown")).compute()
    damage(damaged := min(store.glob(f"*/{file}")))
    with pytest.raises(StoreError) as caught:
        mcflow.load(store).compute()
    assert str(damaged) in str(caught.value)
    xr.testing.assert_allclose(mcflow.simulate(store=store).compute(), old, rtol=1e-9)
    assert len(computed) <= old.eigenvalues.isel(index=0).size / 2  # one case of the two
