"""Spectra from files, as people save them, and from arrays."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_matches_replay, assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
from mcflow.tables import read_table, read_vector
from theory import InputError, Model, Spectrum

NUMBERS = [[1.5, -2, 3], [4, 5.25, 6e-3]]
TABLE = np.random.default_rng(1).standard_normal((30, 6)) * [1, 2, 3, 0.1, 0.2, 0.3] + 1


def saved(folder, content):
    path = folder / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    "content",
    [
        "1.5,-2,3\n4,5.25,6e-3",
        "1.5;-2;3\r4;5.25;6e-3\r",
        "1.5\t-2\t3\n4\t5.25\t6e-3\n",
        "  1.5   -2 3 \n 4 5.25   6e-3\n",
        "\ufeff1.5, -2, 3\r\n\r\n4, 5.25, 6e-3\r\n \r\n,,\r\n",
        '\ufeff"height, cm",b 2,c\n"1.5","-2","3"\n4,5.25,6e-3\n',
        "a;b;c;\n1,5;-2;3;\n4;5,25;0,006;\n",
        '"1,5",-2,3\n4,"5,25","0,006"\n',
        "# from savetxt\n# a b c\n1.5 -2 3\n4 5.25 6e-3\n",
        "größe\tb\tc\n1.5\t-2\t3\n4\t5.25\t6e-3\n".encode("cp1252"),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert_array_equal(read_table(saved(tmp_path, content)), NUMBERS)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("My data\na,b,c\n1,2,3\n", "line 1 looks like a title"),
        ("My data\n1,2,3\n", "line 1 looks like a title"),
        ("1,5 2,5\n3,5 4,5\n", "line 1, column 2 .* decimal commas"),
        ("a,b\n1,5,2,5\n", "2 names, but line 2 has 4 .* decimal commas"),
        ("1,234;2\n5,678;3\n", "line 1 has '1,234'"),
        ("1,5;2.5\n", "line 1 has '1,5'"),
        ("a,kind\n1,cat\n", "line 2, column 2 is 'cat'"),
        ("1,cat\n2,dog\n", "line 1, column 2 is 'cat'"),
        (",a,b\n0,1,2\n", "column 1 has no name"),
        ('"a" "b"\n"1" 1 2\n', "column 1 has no name"),
        ("id,a\n" + "".join(f"{i},0.5\n" for i in range(12)), "column 1 counts the rows"),
        ("0,1,2\n0.5,0.1,0.2\n", "may be a header or a sample"),
        ("1,2,3\n\n4,,6\n", "line 3, column 2 is empty"),
        ("1,2,3\n4,5,\n", "line 2, column 3 is empty"),
        ("1,2,\n4,5,6\n", "line 1"),
        ("1\t\t3\n4\t5\t6\n", "line 1, column 2 is empty"),
        ("NaN,NaN\n1,2\n", "line 1, column 1 is NaN"),
        ("1,2,3\n4,5\n", "line 2 has 2 cells"),
        ("1,2\n#DIV/0!,3\n", "line 2, column 1 is '#DIV/0!'"),
        ("Title,,\n,,\n1,2,3\n", "line 1 looks like a title"),
        ("a,b\n", "no numbers"),
        ("", "no numbers"),
        ("1,2".encode("utf-16"), "UTF-16"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, content, named):
    with pytest.raises(InputError, match=named):
        read_table(saved(tmp_path, content))


def test_vectors(tmp_path):
    for content in ("0,1,2.5", "value\n0\n1\n2.5\n"):
        assert read_vector(saved(tmp_path, content)).tolist() == [0, 1, 2.5]
    with pytest.raises(InputError, match="decimal commas"):
        read_vector(saved(tmp_path, "1,5\n2,5\n"))


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(cli):
    np.save("objects.npy", np.array([Payload()]))
    assert cli("predict --data objects.npy").status == 2
    assert not Path("unpickled").exists()


def test_data_covariance_and_singular_values_agree():
    exact = np.linalg.svd(TABLE / 30**0.5, compute_uv=False)
    teacher = np.arange(6.0)
    data = Model(Spectrum.from_data(TABLE), teacher=teacher)
    covariance = Model(Spectrum.from_covariance(TABLE.T @ TABLE / 30), 5, teacher)
    for spectrum in (
        data.spectrum,
        covariance.spectrum,
        Spectrum.from_singular_values(exact[::-1]),
    ):
        assert_allclose(spectrum.values, exact, rtol=1e-12)
    assert_allclose(data.teacher, covariance.teacher, atol=1e-12)
    centred = Spectrum.from_data(TABLE, center=True, normalize=True).values
    variances = np.linalg.eigvalsh(np.cov(TABLE.T))[::-1]
    assert_allclose(centred, np.sqrt(variances / variances[0]))
    assert_matches_replay(mcflow.simulate(data, times=[1, np.inf], realizations=1))


def test_null_modes_are_exact_and_small_features_survive():
    table = np.c_[TABLE, TABLE[:, 0] + TABLE[:, 3], np.full(30, 0.1), 1e-9 * TABLE[::-1, 0]]
    for precision in (np.float64, np.float32):
        assert Spectrum.from_data(table.astype(precision)).rank == 8
        assert Spectrum.from_data(table.astype(precision), center=True).rank == 7
        assert Spectrum.from_covariance(np.cov(table.T).astype(precision)).rank == 7
    assert [Spectrum.from_data(table[:4], center=center).rank for center in (False, True)] == [4, 3]


def test_a_store_needs_no_file(cli):
    np.savetxt("data.txt", TABLE)
    Path("sub").mkdir()
    Path("sub/study.toml").write_text('data = "../data.txt"\ncenter = true\nteacher = "v.csv"')
    Path("sub/v.csv").write_text("1,0,0,0,2,0")
    job = "--times 1,50 --seed 1"
    assert "gamma = 5" in cli(f"run s --config sub/study.toml {job} --realizations 2").err
    assert cli("run s --data data.txt --center --teacher sub/v.csv --gamma 5 --n 6").status == 0
    assert "measured" in cli("run s --data data.txt").err
    (row,) = json.loads(cli("predict --config sub/study.toml --json").out)
    Path("data.txt").unlink()
    assert [cli(line).status for line in ("run s --realizations 4", "compare s", "plot s")] == [
        0
    ] * 3
    model = Model(Spectrum.from_data(TABLE, center=True), teacher=[1, 0, 0, 0, 2, 0])
    assert_same_bits(
        mcflow.load("s"), mcflow.simulate(model, times=[1, 50], realizations=4, seed=1)
    )
    assert row["t_opt"] == model.t_opt(6)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--data d.npy --n 7", "the input has 6"),
        ("--data d.npy --gamma 2", "30 samples"),
        ("--data d.npy --alpha 0.5", "cannot both"),
        ("--data d.npy --covariance c.npy", "cannot both"),
        ("--data d.npy --teacher 0.5,0.5", "or a file"),
        ("--data d.npy --teacher short.npy", "2 entries"),
        ("--data nan.npy", "nan in row 2, column 1"),
        ("--data short.npy", "must be a table"),
        ("--data zero.npy", "every singular value is 0"),
        ("--data none.csv", "No such file"),
        ("--covariance d.npy", "must be square"),
        ("--covariance skew.npy", "not symmetric: row 1, column 2"),
        ("--covariance indefinite.npy", "not positive semi-definite"),
        ("--covariance c.npy --gamma 0.5", "too few"),
        ("--covariance c.npy --center", "center needs data"),
        ("--singular-values short.npy", "value 2 is -1"),
        ("--normalize", "normalize needs"),
        ("--teacher short.npy", "needs data"),
    ],
)
def test_bad_input(cli, options, named):
    arrays = {"d": TABLE, "c": np.eye(4), "short": [1, -1], "nan": [[1], [np.nan]], "zero": [[0]]}
    for name, array in (
        arrays | {"skew": [[1, 0.5], [0, 1]], "indefinite": [[1, 2], [2, 1]]}
    ).items():
        np.save(name, array)
    outcome = cli(f"run s {options}")
    assert (outcome.status, Path("s").exists()) == (2, False)
    assert named in outcome.err
