"""Tables as people save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse
from sklearn.datasets import load_digits

from mcflow.files import formats
from mcflow.files.choice import Choice
from mcflow.files.table import read_list, read_samples, read_square
from theory import InputError, Spectrum

NUMBERS = [[1.5, -2, 3], [4, 5.25, 6e-3]]
BODY = "1.5,-2,3\n4,5.25,6e-3\n"
RNG = np.random.default_rng(4)
FRAME = pd.DataFrame(RNG.standard_normal((20, 3)).round(12), columns=["a", "b", "c"])


@pytest.fixture
def read(tmp_path):
    def read(content, reader=read_samples, **choice):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(path, Choice.parse(choice))

    return read


@pytest.mark.parametrize(
    "content",
    [
        BODY.strip(),
        "1.5;-2;3\r4;5.25;6e-3\r",
        "1.5\t-2\t3\n4\t5.25\t6e-3\n",
        "1.5,\t-2,\t3\n4,\t5.25,\t6e-3\n",
        "  1.5   −2 3 \n 4 5.25   0.6D-02\n",
        "\ufeff1.5, -2, 3\r\n\r\n4, 5.25, 6e-3\r\n \r\n,,\r\n",
        '\ufeff"height, cm",b 2,c\n"1.5","-2","3"\n4,5.25,6e-3\n',
        "a;b;c;\n1,5;-2;3;\n4;5,25;0,006;\n",
        "sep=;\na;b;c\n1,5;-2;3;\n;;\n4;5,25;0,006\n",
        '"1,5",-2,3\n4,"5,25","0,006"\n',
        "# from savetxt\n# a b c\n1.5 -2 3\n#7 8 9\n4 5.25 6e-3\n",
        "größe\tb\tc\n1.5\t-2\t3\n4\t5.25\t6e-3\n".encode("cp1252"),
        "größe\tb\tc\n1.5\t-2\t3\n4\t5.25\t6e-3\n".encode("utf-16"),
        *(
            above + BODY
            for above in [
                "My data\n",
                "Title,,\n,,\n",
                "Trial, second\n\n",
                "Exported,2020-01-01\nRows,2\n\na,b,c\n",
                "left,,right\na,b,c\n",
                "K,Na,NA\n",
                "before,2020,after\n",
                "2_1,2_2,2_3\n",
                "400 nm,410 nm,420 nm\n",
                '"400","410","420"\n',
            ]
        ),
        ",a,b,c\n0,1.5,-2,3\n1,4,5.25,6e-3\n",
        ",0,1,2\n7,1.5,-2,3\n3,4,5.25,6e-3\n",
        '"a" "b" "c"\n"1" 1.5 -2 3\n"2" 4 5.25 6e-3\n',
        'day,a,b,c,note\n31.01.2024,1.5,-2,3,"two\nlines"\n1 Feb 2024,4,5.25,6e-3,\n',
        "1.5,-2,3,cat\n4,5.25,6e-3,dog\n",
    ],
)
def test_read_as_clean(read, content):
    assert_array_equal(read(content).numbers, NUMBERS)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("1,5 2,5\n3,5 4,5\n", "line 1, column 2 .* decimal commas"),
        ("a,b\n1,5,2,5\n", "2 names, but line 2 has 4 .* decimal commas"),
        ("1,5\n2,25\n", "one column with decimal commas"),
        ("1,234;2\n5,678;3\n", "line 1, column 1 is '1,234'"),
        ("1.250;2\n500;3\n", "line 1 has '1.250'"),
        ("1,5;2.5\n", "line 1, column 2 is '2.5'"),
        ("a;b\n1,5;2.5\n2,5;3,5\n", "line 2, column b is '2.5'"),
        ("a,b\n1,5%\n2,6%\n", "line 2, column b is '5%'.* --drop b"),
        ("a,b\n1,2\n3,oops\n5,6\n", "line 3, column b is 'oops'"),
        ("a,b\n1,2\nx,y\n5,6\n", "line 3, column a is 'x'"),
        ("a,b\nx,y\n1,2\n5,6\n", "line 2 has text .* --header"),
        ("value\noops\n1\n2\n", "line 2 has text"),
        ("x,2.5,y\n" + BODY, "line 1 mixes numbers and text"),
        ("oops,2\n3,4\n5,6\n", "line 1, column 1 is 'oops'"),
        ("a,b\n1,2\n3,1_0\n", "line 3, column b is '1_0'"),
        ("a,b\n1,2\n3,4\x005\n", "line 3, column b"),
        ("1,2,3\n\n4,,6\n", "line 3, column 2 is empty"),
        ("1,2,3\n4,5,\n", "line 2, column 3 is empty"),
        ("1,2,\n4,5,6\n", "line 1, column 3 is empty"),
        ("1\t\t3\n4\t5\t6\n", "line 1, column 2 is empty"),
        ("NaN,NaN\n1,2\n", "line 1, column 1 is 'NaN'"),
        ("1,2\n3,inf\n", "line 2, column 2 is 'inf'"),
        ("1,2,3\n4,5\n", "line 2 has 2 cells"),
        ("1,2\n#DIV/0!,3\n", "line 2, column 1 is '#DIV/0!'"),
        ("1;2\n#ZAHL;3\n", "line 2, column 1 is '#ZAHL'"),
        ('a,b,c\n1,2,"x\n3,4,y\n', "line 2 opens a quote"),
        ("0,1,2\n5,1,2\n", "--header or --no-header"),
        (FRAME.set_axis([400, 410, 425], axis=1).to_csv(index=False), "--header or --no-header"),
        (FRAME.to_csv(index=False) + ",".join(map(str, FRAME.sum())), "line 22 holds the totals"),
        ("who,a\nann,1\nbob,2\nTotal,3\n", "line 4 is named 'Total'"),
        (",a\n0.5,1\n0.25,2\n", "no name"),
        (",a,b\nx,1,2\ny,3,4\n\nBy year\n,a,b\nz,5,6\n", "second table starts at line 5"),
        ("a,b\n1,2\n3,4\n,\nBy year,\nc,d\n5,6\n", "second table starts at line 5"),
        ("a,b\n1,2\n3,4\na,b\n5,6\n", "second table starts at line 4"),
        ("1,2\n3,4\n\n5,6,7\n8,9,1\n", "second table starts at line 4"),
        ("k,a,b\nx,1,2\ny,2,1\n\nk,a,b,c,d,e\n" + "z,1,2,3,4,5\n" * 6, "starts at line 5"),
        ("a,b\n1,2\n3,4\n\nSource: a survey\n", "line 5 has text below the table"),
        ("a,b\n", "no numbers"),
        ("", "no numbers"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(read, content, named):
    with pytest.raises(InputError, match=named):
        read(content)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("place", "values"),
    [
        (0, np.arange(20)),
        (1, RNG.permutation(20) + 100),
        (0, RNG.choice(10**6, 20, replace=False)),
        (2, RNG.integers(1970, 2020, 20)),
        (3, RNG.integers(0, 3, 20)),
    ],
)
def test_a_column_is_suspected_by_its_values(read, header, place, values):
    frame = FRAME.copy()
    frame.insert(place, "q", values)
    text, key = frame.to_csv(index=False, header=header), "q" if header else place + 1
    with pytest.raises(InputError, match=f"--drop {key},"):
        read(text)
    table = read(text, drop=key)
    assert_array_equal(table.numbers, FRAME)
    assert table.left_out == (str(key),)
    assert_array_equal(read(text, columns="all").numbers, frame)


def test_a_column_is_suspected_by_its_name(read):
    counts = RNG.integers(0, 100, 20)
    for name in ("patientID", "Year", "class_label", "y"):
        with pytest.raises(InputError, match=f"--drop {name},"):
            read(FRAME.assign(**{name: counts}).to_csv(index=False))
    features = FRAME.assign(width=counts, refractive_index=FRAME.a + 1)
    assert read(features.to_csv(index=False)).names == tuple(features)


def test_pixels_pass_but_not_their_label(read):
    pixels, labels = load_digits(return_X_y=True)
    frame = pd.DataFrame(pixels.astype(int))
    table = read(frame.to_csv(index=False, header=False))
    assert table.describe() == "used 64 columns (1, 2, 3, …, 64)"
    with pytest.raises(InputError, match="--drop 65,"):
        read(frame.assign(digit=labels).to_csv(index=False, header=False))


def test_options_settle_the_header_and_the_columns(read):
    assert read("0,1,2\n" + BODY, header=True).names == ("0", "1", "2")
    assert len(read("0,1,2\n" + BODY, no_header=True).numbers) == 3
    assert read("a,b,c\nm,m,kg\n" + BODY, header=True).names == ("a", "b", "c")
    assert read("a,b,c\n" + BODY, columns="c,1").numbers.tolist() == [[3, 1.5], [6e-3, 4]]
    with pytest.raises(InputError, match="line 1, column 1 is 'a'"):
        read("a,b,c\n" + BODY, no_header=True)


def test_lists_and_squares(read):
    for content in (
        "3,1,2.5",
        "My values, sorted\n3\n1\n2.5\n",
        "Title\n\nvalue\n3\n1\n2.5\n",
        'Title\n""\nvalue\n3\n1\n2.5\n',
        ",0\n0,3\n1,1\n2,2.5\n",
        '"x"\n"1" 3\n"2" 1\n"3" 2.5\n',
    ):
        assert read(content, read_list).numbers.tolist() == [3, 1, 2.5]
    for content, named in [
        ("1,5\n2,5\n", "decimal commas"),
        ("0\n2.5\n1\n", "--header"),
        ("3,x,2.5", "column 2 is 'x'"),
        ('value\n""\n2\n1\n', "line 2, column value is empty"),
        ("n/a\n2\n1\n", "line 1"),
    ]:
        with pytest.raises(InputError, match=named):
            read(content, read_list)
    for content in ("0\n1\n0\n", "0\n0\n1\n0\n"):
        teacher = read(content, lambda path, choice: read_list(path, choice, size=3))
        assert teacher.numbers.tolist() == [0, 1, 0]
    assert_array_equal(read(FRAME.cov().to_csv(), read_square).numbers, FRAME.cov())


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_text_is_correctly_rounded(read, separator, decimal):
    exact = RNG.standard_normal((300, 4)) * 10.0 ** RNG.integers(-20, 20, (300, 4))
    text = "\n".join(separator.join(f"{x:.18e}".replace(".", decimal) for x in r) for r in exact)
    assert read(text).numbers.tobytes() == exact.tobytes()


def test_any_text_is_read_or_refused_in_one_line(read):
    pieces = ["1", "0", "2.5", "a", "NA", '"', ",", ",", ";", "\t", " ", "\n", "\n", "#", "-"]
    rng, refused = np.random.default_rng(5), 0
    for _ in range(300):
        try:
            assert np.isfinite(read("".join(rng.choice(pieces, 12))).numbers).all()
        except InputError as error:
            refused += 1
            assert "\n" not in str(error)
    assert 0 < refused < 300


@pytest.mark.parametrize(
    "content",
    [
        "a{},b\n1.5,2\n3.5,4\n",
        "a{},b\n1.5,2\nx{},4\n",
        "id {},b\n1,2.5\n2,4.5\n",
        "a{},b\n1.5,2\n-999,4\n2.5,1\n",
        "# a{} b\n1.5 2\n3.5 4\n",
        "a,kind{}\n1.5,x\n3.5,y\n",
    ],
)
def test_control_characters_are_spelled_out(cli, content):
    Path("t.csv").write_text(content.replace("{}", "\x1b[2J\x9b\u202e"), encoding="utf-8")
    for options in ("", "--drop absent"):
        printed = cli(f"predict --data t.csv {options}").err
        assert "\\x1b[2J\\x9b\\u202e" in printed and printed.replace("\n", "").isprintable()


def test_names_of_arrays_are_safe_to_print_and_names_can_be_typed_back(cli, read):
    np.savez("two.npz", **{"x\a": FRAME, "y": FRAME})
    assert "has x\\x07, y" in cli("predict --data two.npz").err
    assert read('"a\a",b,c\n' + BODY, drop="a\\x07").names == ("b", "c")


@pytest.mark.parametrize("narrow", ["f2", "f4"])
def test_whole_numbers_beside_narrow_floats_stay_exact(tmp_path, narrow):
    counts = np.random.default_rng(6).integers(2**24, 2**25, 20)
    frame = FRAME.astype(narrow).assign(count=counts)
    frame.to_parquet(tmp_path / "t.parquet")
    table = read_samples(tmp_path / "t.parquet", Choice(("all",)))
    assert table.numbers[:, 3].tolist() == counts.tolist()
    assert Spectrum.from_data(frame) == Spectrum.from_data(table.frame())
    assert Spectrum.from_data(frame).values == pytest.approx(
        np.linalg.svd(frame.to_numpy(float) / 20**0.5, compute_uv=False), rel=0, abs=1e-6
    )
    # The floats' rounding is a null mode, but a difference of 1 between whole numbers is not.
    small = counts % 1000
    frame = frame.assign(sum=frame.a + frame.b, count=small, near=small + (np.arange(20) == 0))
    assert Spectrum.from_data(frame.drop(columns="sum")).rank == 5
    assert Spectrum.from_data(frame.drop(columns="near")).rank == 4


def test_long_whole_numbers_do_not_hide_the_rounding_of_text():
    table = np.c_[FRAME, FRAME.a / 3 + FRAME.b / 7]
    counts = np.random.default_rng(7).integers(10**8, 10**9, 20)
    assert (
        Spectrum.from_data(np.c_[np.char.mod("%.4g", table * 1e-3).astype(float), counts]).rank == 4
    )


def test_every_format(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixed = FRAME.assign(day=pd.date_range("2020-01-01", periods=20), kind="a")
    mixed.to_csv("t.csv.gz")
    mixed.to_excel("t.xlsx", startrow=2)
    mixed.to_parquet("t.parquet")
    np.save("t.npy", FRAME.to_numpy().astype(">f8"))
    np.savez("t.npz", x=FRAME)
    sparse.save_npz("sparse.npz", sparse.csr_array(FRAME.to_numpy()))
    io.savemat("t.mat", {"x": FRAME.to_numpy()})
    for path in list(tmp_path.iterdir()):
        assert_array_equal(read_samples(path, Choice()).numbers, FRAME)
        path.write_bytes(path.read_bytes()[:200])
        with pytest.raises(InputError, match="cannot be read"):
            read_samples(path, Choice())
    np.savez("two.npz", x=FRAME, y=FRAME)
    with pytest.raises(InputError, match="one array, but has x, y"):
        read_samples(tmp_path / "two.npz", Choice())
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install openpyxl"):
        read_samples(tmp_path / "t.xlsx", Choice())
