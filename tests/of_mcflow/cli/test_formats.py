"""Every verb in every format, and the selection of what they print."""

import csv
import json
import re
from io import BytesIO, StringIO

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcflow
import theory
from mcflow.reports import FORMATS, Report, Table
from mcflow.reports.cells import Number, with_error, with_uncertainty
from mcflow.selection import StoredValues

KNOWN_COMMANDS = {
    *("begin", "end", "hline", "multicolumn", "noindent", "raggedright", "setlength", "small"),
    *("tabcolsep", "alpha", "cdot", "chi", "gamma", "infty", "lambda", "mathrm", "min", "theta"),
    *("times", "textasciicircum", "caption", "centering", "smallskip", "top"),
}
TIMES = [0.123456789, 1, 1.0000001, 1.0000002, 30, np.inf]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "s"
    options = {"theta": [6, 6 + 1e-13], "times": TIMES, "realizations": 4, "seed": 1, "keep": 1}
    mcflow.simulate(store=path, n=[8, 12, 16], sweep={"noise": [0.5, 1]}, workers=1, **options)
    return path


def tidy(text):
    return pd.read_csv(BytesIO(text.encode()), engine="pyarrow")


@pytest.mark.parametrize("verb", ["compare", "scaling", "trajectories"])
def test_csv_and_json_hold_the_analysis_exactly(cli, store, tmp_path, verb):
    picked = mcflow.load(store).sel(noise=[0.5], time=[TIMES[0], 1, 30])
    expected = getattr(theory, verb)(picked).to_dataframe().reset_index()
    line = f"{verb} {store} --noise 0.5 --times 0.12346,1,30"
    records = json.loads(cli(f"{line} --format json").out.replace('"inf"', "Infinity"))
    for found in (tidy(cli(f"{line} --format csv").out), pd.DataFrame(records).fillna(np.nan)):
        if "no_limit" in found:  # pandas reads its empty text as NaN
            found["no_limit"] = found["no_limit"].astype(object).fillna("")
        pd.testing.assert_frame_equal(found, expected, check_exact=True, check_dtype=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line",
    [
        "status {}",
        "compare {} --n 8",
        "scaling {} --times 30",
        "trajectories {} --n 8",
        "predict --times 1,inf --n 100",
        "phase --against noise --noise 1,2",
        "run t --dry-run",
    ],
)
def test_latex_is_well_formed_and_csv_is_one_table(cli, store, line):
    line = line.format(store)
    assert len({len(row) for row in csv.reader(StringIO(cli(f"{line} --format csv").out))}) == 1
    text = re.sub(r"(?m)^%.*", "", cli(f"{line} --format latex").out)
    assert text.isascii()
    # Only a symbol has a subscript, and only the line that sets the columns' gap ends in %.
    plain = re.sub(r"\\(lambda|theta|min)_|t_(?=\\mathrm|\d)|(?<=\\tabcolsep}{4pt})%\n", "", text)
    assert not re.search(r"(?<!\\)[_#%]", plain)
    assert set(re.findall(r"\\([a-z]+)", text)) <= KNOWN_COMMANDS
    text = re.sub(r"p{\d+pt}", "p", text)  # a column that wraps
    tabulars = re.findall(r"\\begin{tabular}{(\w+)}\n(.*?)\\end{tabular}", text, re.DOTALL)
    assert tabulars
    for columns, body in tabulars:
        rows = [row for row in body.splitlines() if not row.startswith((r"\hline", r"\multi"))]
        assert {row.count("&") + 1 for row in rows} == {len(columns)}


def test_pictures_of_a_sweep(cli, store, pictures):
    assert "noise = 0.5, time = 30\n" in cli(f"scaling {store} --times 30 --all -o c.png").out
    drawn = np.concatenate([c.get_ydata() for ax in pictures["c.png"].axes for c in ax.lines])
    overlaps = theory.collapse(mcflow.load(store).sel(time=[30])).q.values.ravel()
    assert all(np.isclose(drawn.astype(float), q).any() for q in overlaps)
    text = cli(f"trajectories {store} --n 16 --theta 6 -o t.png").out
    limits = [float(row.split()[-1]) for row in text.splitlines() if row.split()[:1] == ["t1"]]
    expected = [theory.Model(noise=noise).windows(6)[0][0] for noise in (0.5, 1)]
    assert limits == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("form", ["table", "latex"])
def test_what_is_printed_selects(cli, store, form):
    line = f"compare {store} --n 8 --noise 1 --all"
    text = cli(f"{line} --format {form}").out
    times = re.findall(r"(?m)^ *([\d.]+|inf) ", text)[: len(TIMES)]
    assert times == ["0.12346", "1", "1.0000001", "1.0000002", "30", "inf"]
    theta = re.findall(r"theta\$? = ([\d.]+); ", text)[-1]
    found = tidy(cli(f"{line} --theta {theta} --times {','.join(times)} --format csv").out)
    assert (found.time.tolist(), set(found.theta)) == (TIMES, {6 + 1e-13})


@pytest.mark.parametrize(
    ("selection", "named"),
    [
        ("--times 29", "nearest to it: 1.0000001, 1.0000002, 30, inf"),
        ("--times 0.123", "nearest to it: 0.12346, 1"),
        ("--init-scale 2", "nearest to it: 1"),
        ("--w 0", "no values of w"),
    ],
)
def test_unknown_values(cli, store, selection, named):
    outcome = cli(f"compare {store} {selection}")
    assert (outcome.status, outcome.out) == (2, "")
    assert named in outcome.err


@given(st.floats(1e-9, 1e18), st.lists(st.floats(-16, 0), max_size=6))
def test_labels_tell_close_values_apart(start, gaps):
    values = {start, *(start * (1 + 10**gap) for gap in gaps)}
    stored = StoredValues(values)
    assert len({stored.label(value) for value in values}) == len(values)
    assert all(stored.find(float(stored.label(value))) == value for value in values)


def test_a_rounding_that_is_shared_or_of_a_count_selects_nothing():
    stored = StoredValues([1.000001, 1.000002, 100001])
    assert (stored.find(1), stored.find(100000)) == (None, None)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (with_error(0.14712, 0.0051), "0.147(5)"),
        (with_error(0.14712, 0.0014), "0.1471(14)"),
        (with_error(0.14712, 0.0097), "0.15(1)"),
        (with_error(-12.34, 0.3, "! "), "! $-12.3(3)$"),
        (with_error(-0.001, 0.3), "0.0(3)"),
        (with_error(1234.5, 52), "1230(50)"),
        (with_error(3, 52), "0(50)"),
        (with_error(12.34, 1.4), "12.3(14)"),
        (with_error(1.2345e8, 5.2e6), r"$1.23(5)\times10^{8}$"),
        (with_error(1.234e-7, 4e-9), r"$1.23(4)\times10^{-7}$"),
        (with_error(2.5, 0), "2.5"),
        (with_uncertainty(2.5, np.nan), "2.5(?)"),
        (Number(np.inf), r"$\infty$"),
        (Number(np.nan), "--"),
        ("θΣ µm² é 名", r"$\theta$$\Sigma$ $\mu$m\textsuperscript{2} \'{e} {[}U+540D]"),
        ("[a]_b & 5% --x", r"{[}a]\_b \& 5\% -{}-x"),
        ("\\input{x}\n$", r"\textbackslash{}input\{x\} \$"),
    ],
)
def test_latex_cells(cell, expected):
    (text,) = FORMATS["latex"](Report([], [Table(["x"], [[cell]]), "one\n\\two"]))
    lines = text.splitlines()
    assert lines[5] == expected + r" \\"
    assert lines[-2:] == ["% one", "% \\two"]


def test_csv_keeps_text_as_text():
    record = {"=a": "=1+1", "b": "-x", "c": " @x", "d": 'x,"\r\n', "e": -0.1, "f": -2, "g": np.nan}
    header, row = csv.reader(StringIO("".join(FORMATS["csv"](Report([record], [])))))
    assert header[0] == "'=a"
    assert row == ["'=1+1", "'-x", "' @x", 'x,"\r\n', "-0.1", "-2", ""]
