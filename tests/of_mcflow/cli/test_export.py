import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, files, flip_a_bit

import mcflow
from mcflow.export import export, rows
from theory.results import dataset, shelf


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "s"
    options = {"theta": [0, 6], "times": [0, 1 / 3, np.inf], "realizations": [5, 3], "seed": 1}
    mcflow.simulate(store=path, n=[4, 6], sweep={"noise": [0.5, 1]}, workers=1, **options)
    return path


def read(name):
    if name.endswith(".parquet"):
        return pd.read_parquet(name)
    return pd.read_csv(name, engine="pyarrow")  # which parses exactly in every pandas


def assert_holds(name, ds):
    """Against xarray's own table, which is built whole in memory."""
    found, dims = read(name), list(ds.eigenvalues.dims)
    extra = ["theta"] * ("w" in dims)
    expected = ds.to_dataframe(dims).reset_index().dropna(subset="eigenvalues")
    expected = expected[[*dims, *extra, "eigenvalues", "overlaps"]].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
def test_every_stored_value_exactly(cli, store, name):
    assert cli(f"export {store} {name}").err == f"Wrote {(20 + 18) * 12} rows to {name}\n"
    assert_holds(name, mcflow.load(store))


@pytest.mark.parametrize("number", [1, 2, 3])
def test_older_stores_and_studies_by_w(cli, number):
    cli(f"export {FIXTURES}/format-{number}.zarr a.csv")
    assert_holds("a.csv", mcflow.load(FIXTURES / f"format-{number}.zarr"))


def test_a_selection_in_small_blocks(cli, store, monkeypatch):
    monkeypatch.setattr(dataset, "BLOCK_BYTES", 100)
    monkeypatch.setattr(rows, "PIECE_ROWS", 5)
    cli(f"export {store} a.csv --n 6 --noise 1 --times 0.33333,inf")
    assert_holds("a.csv", mcflow.load(store).sel(n=[6], noise=[1], time=[1 / 3, np.inf]))


def test_other_variables_are_repeated_or_spread(store, tmp_path):
    ds = mcflow.load(store).compute()
    top = ds.eigenvalues.isel(index=0, drop=True)
    ds["loss"] = top.where(ds.time > 0)
    ds["pair"] = top.expand_dims(own=2, axis=-1) * [1, -1]
    ds["done"].loc[{"realization": 1}] = False
    export(ds, tmp_path / "a.csv")
    found = read(f"{tmp_path}/a.csv")
    assert (len(found), set(found.realization)) == ((16 + 12) * 12, {0, 2, 3, 4})
    tops = found.groupby(list(top.dims)).eigenvalues.transform("first")
    np.testing.assert_array_equal(found.loss, tops.where(found.time > 0))
    np.testing.assert_array_equal(found[["pair_0", "pair_1"]], np.c_[tops, -tops])


def test_no_file_is_lost_or_left_half_written(cli, store, tmp_path):
    shutil.copytree(store, "s")
    (tmp_path / "a.csv").write_text("precious")
    flip_a_bit(sorted(tmp_path.glob("s/n=6*/overlaps/c.*"))[-1])
    before = files(tmp_path)
    for line, named in (
        ("a.csv", "--overwrite"),
        ("a.csv --overwrite", "checksum"),
        ("b.parquet", "checksum"),
        ("b.xlsx", "must end in"),
        ("gone/b.csv", "no folder"),
    ):
        outcome = cli(f"export s {line}")
        assert outcome.status == (1 if named == "checksum" else 2)
        assert (named in outcome.err, files(tmp_path)) == (True, before)
    assert {path.name for path in tmp_path.iterdir()} == {"s", "a.csv"}
    cli("export s a.csv --n 4 --overwrite")
    assert_holds("a.csv", mcflow.load(store).sel(n=[4]))


def test_parquet_says_what_to_install(cli, store, monkeypatch):
    monkeypatch.setattr("mcflow.export.find_spec", lambda _: None)
    assert "pip install pyarrow" in cli(f"export {store} a.parquet").err


@pytest.mark.parametrize("room", [1, 6000])
def test_cases_in_blocks_of_any_size(cli, store, monkeypatch, room):
    monkeypatch.setattr(dataset, "BLOCK_BYTES", 700)
    monkeypatch.setattr(shelf, "SHELF_BYTES", room)
    cli(f"export {store} a.csv")
    assert_holds("a.csv", mcflow.load(store))


def test_any_double_reads_back_exactly(cli):
    bits = np.random.default_rng(0).integers(2**64, size=2000, dtype=np.uint64)
    values = np.append(bits.view(float), [np.nan, np.inf, -np.inf, -0.0, 5e-324, 1e-5, 1e22])
    ds = mcflow.simulate(n=4, times=1, keep=1, realizations=values.size, seed=1, workers=1)
    ds["overlaps"] = ds.overlaps.copy(data=values.reshape(ds.overlaps.shape))
    export(ds, path := Path("a.csv"))
    texts = [line.rpartition(",")[2] for line in path.read_text().splitlines()[1:]]
    assert [repr(float(text)) if text else "nan" for text in texts] == [*map(repr, values.tolist())]
    assert "nan" not in texts
