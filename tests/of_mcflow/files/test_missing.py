"""Missing values are asked about, and left out and counted when the user says so."""

import logging
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from sklearn import datasets

from mcflow.detection.pairing import complete_pairs
from mcflow.files.choice import Choice
from mcflow.files.pairs import read_pair
from mcflow.files.table import read_samples
from theory import InputError, Spectrum
from theory.setup.spectra.missing import suspected_codes

X, Y = (
    pd.DataFrame(table, columns=list("abc"))
    for table in np.random.default_rng(7).standard_normal((2, 20, 3)).round(3)
)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def holding(table, cell, rows, columns="b"):
    table = table.astype(object if isinstance(cell, str) else float)
    table.loc[rows, list(columns)] = cell
    return table


def read(name, **choice):
    return read_samples(Path(name), Choice.parse(choice))


def test_the_question_and_its_answers(cli):
    holding(X, -99.99, [0, 1, 7]).to_csv("x.csv", index=False)
    X.drop([0, 1, 7]).to_csv("clean.csv", index=False)
    asked = cli("predict --data x.csv")
    assert asked.status == 2
    assert "column b has -99.99 in 3 of 20 rows" in asked.err and "--missing -99.99 " in asked.err
    Path("c.toml").write_text('data = "x.csv"\nmissing = [-99.99, 9999]')
    for options in ("--data x.csv --missing -99.99", "--config c.toml"):
        outcome = cli(f"predict {options}")
        assert outcome.out == cli("predict --data clean.csv").out
        assert "17 samples" in outcome.err and "left out 3 rows with missing" in outcome.err
    assert "20 samples" in cli("predict --data x.csv --missing none").err
    assert "--missing empty,none if" in cli("predict --data x.csv --missing empty").err
    assert "missing needs data" in cli("predict --covariance x.csv --missing empty").err


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("code", "rows"),
    [(-99.99, [4]), (-999, [4]), (9999, [4]), (99, [4]), (999.9, [4, 5]), (-200, [1, 4, 5])],
)
def test_codes_are_found_and_left_out(code, rows, dtype):
    table = holding(X, code, rows).astype(dtype)
    table.to_parquet("x.parquet")
    with pytest.raises(InputError, match=f"--missing {code} to"):
        read("x.parquet")
    assert_array_equal(read("x.parquet", missing=str(code)).numbers, table.drop(rows))
    with pytest.raises(InputError, match=f"column 'b' has {code} .* missing=\"{code}\""):
        Spectrum.from_data(table)
    for given in (table, table.to_numpy(), xr.DataArray(table)):
        found = Spectrum.from_data(given, missing=code)
        assert found.values == pytest.approx(Spectrum.from_data(table.drop(rows)).values, rel=1e-12)


def test_codes_are_found_among_heavy_tails_and_beside_each_other():
    returns = (5 * np.random.default_rng(8).standard_t(3, (1000, 2))).round(2)
    returns[:5, 1], returns[5, 1] = -99.99, -999
    assert suspected_codes(returns) == {"-999": (1, 1), "-99.99": (1, 5)}


def test_honest_data_raise_no_question():
    rng = np.random.default_rng(9)
    loaders = (datasets.load_digits, datasets.load_wine, datasets.load_breast_cancer)
    for table in (
        *(load().data for load in loaders),
        rng.integers(0, 100, (30, 300)),
        rng.integers(-99, 100, (8, 300)),
        rng.integers(0, 1000, (500, 100)),
        rng.pareto(1.2, (100, 2000)).round(),
        (10 * rng.standard_t(2, (200, 1000))).round(),
        rng.normal(90, 8, (500, 5)).round(1).clip(max=99.9),
        rng.normal(-80, 12, (500, 5)).round().clip(min=-99),
        rng.choice([4.99, 9.99, 14.99, 19.99, 99.99], (100, 3)),
    ):
        assert not suspected_codes(table)


@pytest.mark.parametrize("cell", ["", "NaN", "NA", "?", "#N/A", "M"])
def test_cells_without_a_value(cell):
    holding(X, cell, [0, 9]).to_csv("x.csv")
    with pytest.raises(InputError, match="line 2, column b") as error:
        read("x.csv")
    assert ("--missing empty" in str(error.value)) == (cell != "M")
    assert_array_equal(read("x.csv", missing="M").numbers, X.drop([0, 9]))
    assert_array_equal(read("x.csv", missing="empty", drop="b").numbers, X[["a", "c"]])


@pytest.mark.parametrize("cell", ["inf", "1.2.3", "oops"])
def test_a_wrong_cell_is_not_missing(cell):
    holding(X, cell, [9]).to_csv("x.csv")
    with pytest.raises(InputError, match=f"line 11, column b is '{cell}'"):
        read("x.csv", missing="empty")


@pytest.mark.parametrize(
    "index", [pd.date_range("2020-01-01", periods=20), [*"ABCDEFGHIJKLMNOPQRST"]]
)
@pytest.mark.parametrize("columns", ["ab", "abc"])
def test_a_labelled_first_row_with_gaps_is_no_header(index, columns):
    holding(X, np.nan, [0], columns).set_axis(index).to_csv("x.csv")
    with pytest.raises(InputError, match=r"line 2, column a is empty; .*--missing empty"):
        read("x.csv")
    table = read("x.csv", missing="empty")
    assert (table.names, table.rows_left_out) == (("a", "b", "c"), 1)


def test_rows_of_nan_are_counted():
    table = holding(X, np.nan, [0, 5, 19], "abc")
    table.to_csv("x.csv", index=False)
    table.to_csv("x.tsv", index=False, header=False, sep="\t")
    table.to_excel("x.xlsx", index=False)
    for name in ("x.csv", "x.tsv", "x.xlsx"):
        assert_array_equal(read(name).numbers, table.dropna())
        assert read(name).describe().endswith("left out 3 rows with missing values")


@pytest.mark.parametrize("lag", [250, -250])
def test_long_runs_of_missing_rows(lag):
    table = pd.concat([X] * 14).set_axis(pd.date_range("2020", periods=280)).shift(lag)
    table.to_csv("x.csv")
    assert_array_equal(read("x.csv", missing="empty").numbers, table.dropna())


def test_one_column_in_excel():
    holding(X, np.nan, [5]).b.to_excel("x.xlsx", index=False)
    assert_array_equal(read("x.xlsx").numbers, X[["b"]].drop(5))
    assert read("x.xlsx").rows_left_out == 1


def test_nan_and_masks_in_python():
    gaps = holding(X, np.nan, [3])
    right = Spectrum.from_data(X.drop(3)).values
    for given in (gaps, gaps.convert_dtypes(), np.ma.masked_invalid(gaps.to_numpy())):
        assert Spectrum.from_data(given, missing="empty").values == pytest.approx(right, rel=1e-12)
    for missing, cause in [("none", "nan in row 4"), (True, "must be codes"), ("M", "'M'")]:
        with pytest.raises(InputError, match=cause):
            Spectrum.from_data(gaps, missing=missing)
    with pytest.raises(InputError, match="every row"):
        Spectrum.from_data(X.assign(d=np.nan), missing="empty")


def test_a_row_missing_in_either_table_leaves_both(caplog):
    x, y = holding(X, -999, [2, 7]), holding(Y, np.nan, [7, 11, 19], "abc")
    right = [table.drop([2, 7, 11, 19]) for table in (X, Y)]
    x.to_csv("x.csv", index=False)
    y.to_excel("y.xlsx", index=False)
    caplog.set_level(logging.INFO, "mcflow")
    paths = Path("x.csv"), Path("y.xlsx")
    assert_array_equal(read_pair(*paths, Choice.parse({"missing": -999}), Choice()), right)
    assert "16 pairs of rows remain" in caplog.text and "left out 4 rows" in caplog.text
    assert_array_equal(complete_pairs(x, y.to_numpy(), -999), right)
    with pytest.raises(InputError, match="different orders"):
        complete_pairs(x, y[::-1], -999)


@pytest.mark.parametrize(
    ("y", "missing", "cause"),
    [
        (
            Y.shift(-1),
            None,
            r"y.csv has an empty row where x.csv has line 21; give --missing empty",
        ),
        (Y[1:], "empty", "x.csv has 20 rows and y.csv has 19"),
    ],
)
def test_equally_many_full_rows_are_not_paired_out_of_step(y, missing, cause):
    X.diff().to_csv("x.csv", index=False)
    y.to_csv("y.csv", index=False)
    with pytest.raises(InputError, match=cause):
        read_pair(Path("x.csv"), Path("y.csv"), Choice.parse({"missing": missing}), Choice())


@pytest.mark.parametrize("cells", [["C2", "C3"], ["C3"], ["A4", "B4", "C4"]])
def test_a_formula_with_no_value_is_refused(cells):
    book = openpyxl.Workbook()
    for row in (["a", "b", "c"], [1.5, 2.5, 0.5], [0.5, -1.5, 4.5]):
        book.active.append(row)
    for cell in cells:
        book.active[cell] = "=A2*2"
    book.save("x.xlsx")
    for missing in (None, "empty"):
        with pytest.raises(InputError, match=f"line {cells[0][1]}, .* formula with no computed"):
            read("x.xlsx", missing=missing)
    if "A4" not in cells:
        assert read("x.xlsx", drop="c").names == ("a", "b")
