"""Spectra from files, as people save them, and from arrays."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_matches_replay, assert_same_bits
from numpy.testing import assert_allclose
from scipy import sparse

import mcflow
from theory import InputError, Model, Spectrum

TABLE = np.random.default_rng(1).standard_normal((30, 6)) * [1, 2, 3, 0.1, 0.2, 0.3] + 1


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(cli):
    np.save("objects.npy", np.array([Payload()]))
    np.savez("objects.npz", np.array([Payload()]))
    pd.to_pickle(Payload(), "objects.pkl")
    for suffix in ("npy", "npz", "pkl"):
        assert cli(f"predict --data objects.{suffix}").status == 2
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


def rounded(array, style):
    return np.char.mod(style, array).astype(float)


@pytest.mark.parametrize(
    "coarsen",
    [
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.float32).astype(float),
        lambda x: x.astype(np.float32).astype(str).astype(float),
        lambda x: rounded(x, "%.4f"),
        lambda x: rounded(x, "%.4g"),
    ],
)
def test_the_rank_follows_the_precision(coarsen):
    rng = np.random.default_rng(2)
    for rank in [4, 7, 8] * 5:
        mixing = np.linalg.qr(rng.standard_normal((8, 8)))[0][:rank]
        table = rng.standard_normal((40, rank)) @ mixing
        assert Spectrum.from_data(coarsen(table)).rank == rank
        if rank != 7:  # one null mode of a covariance can land anywhere within its rounding
            assert Spectrum.from_covariance(coarsen(table.T @ table / 40)).rank == rank


def test_a_list_from_single_precision_has_its_null_modes():
    single = np.float32([2.1234567, 1.3141593, 0.2718282, 1.0471976e-7, 3.1622777e-8])
    for values in (single, single.astype(float), single.astype(str).astype(float)):
        assert Spectrum.from_singular_values(values).rank == 3


def test_small_values_that_are_there_stay():
    decay = np.geomspace(1, 1e-9, 30, dtype=np.float32)
    for values in ([1, 0.5, 0.001], [1, 0.5, 1e-9], [1, 2.0**-30], [10**8, 1], decay):
        assert Spectrum.from_singular_values(values).rank == len(values)
    counts = np.random.default_rng(3).integers(0, 1000, 50)
    nearly = counts + (np.arange(50) == 0)
    assert Spectrum.from_data(np.c_[counts, nearly]).rank == 2
    assert Spectrum.from_data(np.c_[counts / 10, (counts > 500) / 10]).rank == 2
    squares = np.random.default_rng(4).standard_normal((200, 20, 20)).round(2)
    assert {Spectrum.from_data(square).rank for square in squares} == {20}
    for matrix in ([[1, 0.999], [0.999, 1]], np.diag([1, 0.001]), 0.99 + 0.01 * np.eye(20)):
        assert Spectrum.from_covariance(matrix).rank == len(matrix)


def test_frames_sparse_and_masked_arrays():
    table = np.c_[TABLE, TABLE[:, 0] > 1]
    frame = pd.DataFrame(TABLE).assign(flag=TABLE[:, 0] > 1)
    for given in (frame, frame.convert_dtypes(), sparse.csr_array(table), np.ma.array(table)):
        assert_allclose(Spectrum.from_data(given).values, Spectrum.from_data(table).values)
    for given, named in [
        (np.ma.masked_greater(table, 2), "masked"),
        (frame.assign(kind="a"), "column 'kind'"),
        (frame.convert_dtypes().shift(), "nan in row 1"),
    ]:
        with pytest.raises(InputError, match=named):
            Spectrum.from_data(given)


def test_no_bit_depends_on_the_layout_in_memory():
    for given in (np.asfortranarray(TABLE), pd.DataFrame(TABLE)):
        assert Spectrum.from_data(given, center=True) == Spectrum.from_data(TABLE, center=True)


def test_questions_are_settled_by_flags_or_a_config(cli):
    frame = pd.DataFrame(TABLE[:, :3], columns=list("abc")).assign(year=range(1990, 2020), kind="a")
    frame.to_csv("t.csv")
    asked = cli("predict --data t.csv")
    assert (asked.status, "--drop year" in asked.err) == (2, True)
    Path("drop.toml").write_text('data = "t.csv"\ndrop = ["year"]\nheader = true')
    Path("columns.toml").write_text('data = "t.csv"\ncolumns = ["a", 3, 4]\nno-header = true')
    for line in ("run s --dry-run --config drop.toml", "predict --config columns.toml --header"):
        assert "; left out columns 1, year, kind\n" in cli(line).err


def test_eigenvalues_are_not_taken_for_singular_values(cli):
    Path("e.csv").write_text("Eigenvalues\n4\n1\n")
    assert "look like eigenvalues" in cli("predict --singular-values e.csv").err
    assert cli("predict --singular-values e.csv --columns all").status == 0


def test_pandas_is_loaded_only_for_a_file():
    code = "import sys, theory, mcflow.study.config; assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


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
        ("--data nan.npy", "row 2, column 1 is 'nan'"),
        ("--data cube.npy", "must be a table"),
        ("--data d.npy --drop 7", "no column '7'"),
        ("--data d.npy --header --no-header", "cannot both"),
        ("--drop a", "drop needs"),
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
    arrays["cube"] = np.ones((2, 2, 2))
    for name, array in (
        arrays | {"skew": [[1, 0.5], [0, 1]], "indefinite": [[1, 2], [2, 1]]}
    ).items():
        np.save(name, array)
    outcome = cli(f"run s {options}")
    assert (outcome.status, Path("s").exists()) == (2, False)
    assert named in outcome.err
