import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mcflow
from theory.plots.detection import detection_figure

LINE = "detect --data x.csv --targets y.csv --seed 1 --shifts 19 --workers 1"


@pytest.fixture
def tables(cli):
    x, noise = np.random.default_rng(0).standard_normal((2, 80, 4))
    x, y = (pd.DataFrame(t, columns=list("abcd")) for t in (x, noise + 2 * x[:, :1] * [1, 0, 0, 0]))
    x.to_csv("x.csv", index=False)
    y.to_csv("y.csv", index=False)
    return x, y


def test_formats_agree_with_python(cli, tables):
    found = mcflow.detect(*tables, seed=1, shifts=19)
    rows = pd.read_csv(io.StringIO(cli(f"{LINE} --format csv").out), dtype=str)
    assert list(map(float, rows.direction)) == found.direction.values.tolist()
    document = json.loads(cli(f"{LINE} --json").out)
    assert document["t_stop"] == found.t_stop and len(document["curves"]) == 50
    assert not list(Path().glob("*.png"))
    assert "  significant at level 0.05" in cli(LINE).out and Path("y-detect.png").exists()


@pytest.mark.parametrize(
    ("save", "flags"),
    [
        (lambda y: y[list("dbca")].to_csv("y.csv"), ""),
        (lambda y: y.add_suffix("_next").to_csv("y.csv", index=False), "--observable symmetric"),
        (lambda y: y.to_csv("y.csv", header=False), "--target-drop 1"),
        (lambda y: y.assign(id=range(80)).to_csv("y.csv", index=False), "--drop id"),
        (lambda y: y.assign(e=0.5).to_csv("y.csv"), "--target-columns a,b,c,d"),
        (lambda y: y.set_axis(range(4), axis=1).to_csv("y.csv", index=False), "--target-header"),
    ],
)
def test_files_that_differ_give_the_same_result(cli, tables, save, flags):
    clean = cli(f"{LINE} --json").out
    save(tables[1])
    assert cli(f"{LINE} --json {flags}")[:2] == (0, clean)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--drop e", "neither x.csv nor y.csv has a column 'e'"),
        ("--target-drop a --observable symmetric", "a target for each of the 4"),
    ],
)
def test_errors(cli, tables, flags, message):
    outcome = cli(f"{LINE} {flags}")
    assert outcome.status == 2 and message in outcome.err


def test_it_says_why_an_estimate_is_withheld(cli, tables):
    tables[1].assign(b=tables[1].b * 9, c=tables[1].c * 9).to_csv("y.csv")
    assert "noise does not look white" in cli(f"{LINE} --times 0,1,10,inf -o p.svg").out
    assert Path("p.svg").exists()


@pytest.mark.parametrize(
    ("flag", "center"), [("", True), ("--center", True), ("--no-center", False)]
)
def test_means_are_removed_unless_they_are_asked_for(cli, tables, flag, center):
    x, y = tables[0] + 3, tables[1]
    x.to_csv("x.csv", index=False)
    found = mcflow.detect(x, y, center=center, seed=1, shifts=19)
    assert json.loads(cli(f"{LINE} --json {flag}").out)["curves"][0]["time"] == found.time[0]


@pytest.mark.parametrize("form", ["table", "csv", "json", "latex"])
def test_every_format_says_what_was_not_looked_for(cli, tables, form):
    (-tables[0]).to_csv("y.csv", index=False)
    text = " ".join(cli(f"{LINE} --format {form} --times 1,10").out.split())
    assert "not significant" in text and "did not look for" in text and "signal" not in text


def test_the_figure_says_what_was_not_looked_for(tables):
    figure = detection_figure(mcflow.detect(tables[0], -tables[0], seed=1, shifts=19))
    assert figure.get_suptitle().startswith("Not significant")
    assert "did not look for" in " ".join(figure.get_supxlabel().split())


def test_files_whose_names_differ_are_tested_by_singular_values(cli, tables):
    (-tables[1]).add_suffix("_next").to_csv("y.csv", index=False)
    document = json.loads(cli(f"{LINE} --json").out)
    assert document["observable"] == "singular" and document["significant"]


def test_it_says_what_the_time_is_for(cli, tables):
    assert "for the direction and not for prediction" in cli(LINE).out


def test_random_walks_get_no_answer(cli, tables):
    for name, table in zip("xy", tables, strict=True):
        (table + 0.5).cumsum().to_csv(f"{name}.csv", index=False)
    text, document = cli(LINE).out, json.loads(cli(f"{LINE} --json").out)
    assert "no answer" in text and "differences" in text and "at level" not in text
    assert document["p_value"] is None and document["significant"] is False


def test_a_row_that_is_missing_in_one_table_leaves_both(cli, tables):
    x, y = tables
    clean = mcflow.detect(x.drop([3, 9]), y.drop([3, 9]), seed=1, shifts=19)
    x.loc[3, "a"], y.loc[9, "b"] = np.nan, -99.99
    xr.testing.assert_identical(mcflow.detect(x, y, missing=-99.99, seed=1, shifts=19), clean)
    y.to_csv("y.csv", index=False)
    assert "--missing -99.99" in cli(LINE).err and cli(f"{LINE} --json --missing none").status == 0
    x.to_csv("x.csv", index=False)
    document = json.loads(cli(f"{LINE} --json --missing -99.99").out)
    assert [entry["direction"] for entry in document["direction"]] == list(clean.direction.values)
