"""Labels count alike in every container."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from mcflow.detection.pairing import paired
from mcflow.files.choice import Choice
from mcflow.files.pairs import read_pair
from mcflow.study.from_files import with_files_read
from theory import InputError, Model, Spectrum

RNG = np.random.default_rng(6)
DAYS = pd.date_range("2020-01-01", periods=12, name="date")
X, Y = (pd.DataFrame(t, DAYS, list("abc")) for t in RNG.standard_normal((2, 12, 3)).round(9))
SHUFFLED = RNG.permutation(12)
SAVERS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}
CONTAINERS = ["frame", "array", *SAVERS]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(table, name):
    path = Path(name)
    getattr(table, SAVERS[path.suffix[1:]])(path)
    return path


def pair(x, y, kind, **choice):
    if kind in SAVERS:
        paths = saved(x, "x.csv"), saved(y, f"y.{kind}")
        return paired(*read_pair(*paths, Choice.parse(choice), Choice()))
    return paired(x, y) if kind == "frame" else paired(xr.DataArray(x), xr.DataArray(y))


@pytest.mark.parametrize("kind", CONTAINERS)
def test_columns_are_paired_by_name_and_a_lag_is_allowed(kind):
    for same in (Y[list("cab")], Y.shift(freq="1D"), Y.reset_index(drop=True)):
        x, y, _, names = pair(X, same, kind)
        assert_array_equal([x, y], [X, Y])
        assert names == {"feature": list("abc")}


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (X, Y[::-1], "different orders: row 1 is '2020-01-01' in one and '2020-01-12'"),
        (X, Y.iloc[SHUFFLED], "different orders"),
        (X, Y.shift(freq="1D")[::-1], "different orders"),
        (X.reset_index(drop=True), Y.reset_index(drop=True)[::-1], "different orders"),
        (X.drop(DAYS[2]), Y.drop(DAYS[8]), "each lack rows that the other has: row 3"),
    ],
)
def test_rows_out_of_step_are_refused(kind, x, y, cause):
    with pytest.raises(InputError, match=cause):
        pair(x, y, kind)


def test_any_column_that_tells_the_rows_apart_labels_them():
    with pytest.raises(InputError, match="different orders"):
        pair(X.reset_index(), Y[::-1].reset_index(), "csv")
    x, y = (table.reset_index(drop=True).assign(id=SHUFFLED) for table in (X, Y))
    assert_array_equal(pair(x, y, "csv", drop="id")[1], Y)
    with pytest.raises(InputError, match="different orders"):
        pair(x, y.sort_values("id", ignore_index=True), "parquet", drop="id")
    weather = np.array(["sun", "rain", "fog"] * 4)
    assert_array_equal(pair(X.assign(sky=weather), Y.assign(sky=weather[::-1]), "csv")[1], Y)


def test_dimensions_are_matched_by_name():
    x, y = (xr.DataArray(table.to_numpy()[:3], dims=["day", "site"]) for table in (X, Y))
    assert_array_equal(paired(x, y.T)[1], y)


def test_numbers_of_columns_are_no_names():
    np.savetxt("x.txt", X)
    choices = Choice(("1", "2")), Choice(("2", "1"))
    _, y, *_ = paired(*read_pair(Path("x.txt"), Path("x.txt"), *choices))
    assert_array_equal(y, X[["b", "a"]])


def test_a_teacher_is_matched_to_the_features():
    teacher = pd.Series([3.0, -1, 0.5], list("abc"), name="weight")
    mixed = teacher[list("cab")]
    right = Model(Spectrum.from_data(X.to_numpy()), teacher=teacher.to_numpy()).teacher
    covariance = (X.T @ X / 12).loc[list("bca")]
    sources = [Spectrum.from_data(X), Spectrum.from_data(xr.DataArray(X))]
    for spectrum in (*sources, Spectrum.from_covariance(covariance)):
        for given in (mixed, xr.DataArray(mixed), teacher.reset_index(drop=True)):
            assert_allclose(Model(spectrum, teacher=given).teacher, right)
    with pytest.raises(InputError, match="'a' is feature 1 but teacher entry 2"):
        Model(sources[0], teacher=mixed.rename({"b": "z"}))
    files = [saved(mixed.to_frame(), f"v.{kind}") for kind in SAVERS]
    for path in (*files, saved(mixed.to_frame().T, "row.csv")):
        for source in ({"data": saved(X, "x.csv")}, {"covariance": saved(covariance, "c.csv")}):
            assert_allclose(with_files_read(source | {"teacher": path})["teacher"], right)


def test_several_directions_in_a_file_are_matched_to_the_features(cli):
    directions = pd.DataFrame([[0.6, 0], [0.8, 0], [0, 1]], list("abc"), ["u", "v"])
    given = {"data": saved(X, "x.csv"), "strengths": "1,2"}
    found = with_files_read(given | {"teacher": saved(directions[::-1], "v.csv")})
    right = Model(Spectrum.from_data(X), teacher=directions.to_numpy(), strengths=[1, 2])
    assert_allclose(found["teacher"], right.teacher, atol=1e-12)


def test_a_teacher_is_matched_to_labelled_singular_values(cli):
    values = pd.Series([0.5, 2.5, 1.5], list("abc"), name="size")
    saved(values, "s.csv")
    saved(pd.Series([1.5, 0, 0], list("bca"), name="weight"), "v.csv")
    (row,) = json.loads(cli("predict --singular-values s.csv --teacher v.csv --json").out)
    assert row["t_opt"] == Model(Spectrum.from_singular_values(values), teacher=[0, 1, 0]).t_opt(6)
