"""Detects a text table's separator and decimal mark, and reads it into a `Sheet` with pandas."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import pandas as pd

from mcflow.files.cells import NUMBER, Sheet
from mcflow.files.choice import printable
from mcflow.files.heading import COMMA_HINT, Row, find_heading, one_table
from theory import InputError

Lines = list[tuple[int, str]]

_EMPTY = re.compile(r'[\s,;]*|(""[,;\t])+""|```\w*|"?sep=."?')
# A line starting with # is a comment, unless the # begins a spreadsheet error (#DIV/0! or #NV;3).
_COMMENT = re.compile(r"\s*#(?![^\sa-z]+[!?]|N/[A-Z]|NV\b|[^\s\d,;]+[,;\t]\s*[-+.]?\d)")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ONE_COLUMN = "\x1f"  # a separator that no file has, so that each line is a single cell
# pandas 3.1 and later round correctly by default, and warn if `float_precision` is given.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_CORRECT_ROUNDING = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def read_text(text: list[str], header: bool | None, separator: str | None = None) -> Sheet:
    filled = [(i, line.strip(" ")) for i, line in enumerate(text, 1) if not _EMPTY.fullmatch(line)]
    lines = [(i, line) for i, line in filled if not _COMMENT.match(line)]
    separator = separator or _separator(lines)
    if separator == " ":
        lines = [(i, line.replace("\t", " ").strip()) for i, line in lines]
    heading = find_heading(_rows(lines, separator), header, separator)
    first, names = heading.first, heading.names and [*map(printable, heading.names)]
    body = [(i, line) for i, line in lines if i >= first.line]
    empty = set(range(1, len(text) + 1)) - {i for i, _ in filled}
    rows = one_table(_rows(body, separator), heading, empty)
    numbers, width = _measure(rows, body, separator, first)
    decimal = _decimal_mark(body, separator)
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            io.BytesIO(b"\n".join(line.encode() for _, line in body)),
            sep=separator,
            decimal=decimal,
            names=range(width),
            skipinitialspace=True,
            na_filter=False,
            **_CORRECT_ROUNDING,
        )
    # Record the lines that hold only separators, since a row of NaN is saved that way.
    top = max((i for i, _ in filled if i < first.line), default=0)
    gaps = sorted(i for i in empty if i > top and separator in text[i - 1].strip(" "))
    names = names and (names + [""] * width)[:width]
    sheet = Sheet(frame, names, numbers, decimal, empty_lines=gaps)
    if names:
        return sheet
    # Look for names in a comment just above the data, where numpy.savetxt writes its header.
    above = [line.lstrip("# ") for i, line in filled if i == first.line - 1 and line[0] == "#"]
    names = [printable(name) for line in above for name in line.split(separator.strip(" ") or None)]
    return replace(
        sheet,
        names=names if len(names) == width and all(names) else None,
        first_row=first.cells if header is None else None,
        maybe_one_column=all(re.fullmatch(r"-?\d+,\d+\s*", line) for _, line in body),
    )


def _rows(lines: Lines, separator: str) -> Iterator[Row]:
    reader = csv.reader((line for _, line in lines), delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            yield Row(*lines[start], [cell.strip() for cell in cells])
            start = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {lines[start][0]} cannot be split into cells: {error}") from None


def _separator(lines: Lines) -> str:
    """Returns the separator that yields the most numeric cells.

    Only the last five lines that contain a number are tried. A space is chosen only if no other
    separator works, since text and dates contain spaces too.
    """
    words = ((i, line, re.split(r'[\s,;"]+', line)) for i, line in reversed(lines))
    lines = list(
        islice(((i, line) for i, line, cut in words if any(map(NUMBER.fullmatch, cut))), 5)
    )

    def numbers(separator: str) -> int:
        cells = (cell for _, line in lines for cell in line.split(separator))
        return sum(bool(NUMBER.fullmatch(cell.strip(' \t"'))) for cell in cells)

    # Turn quoted commas into points, or "1,5" would count as two numbers when split at commas.
    lines = [(i, re.sub(r'"[^"]*"', lambda m: m[0].replace(",", "."), line)) for i, line in lines]
    best = max((_ONE_COLUMN, ";", "\t", ","), key=numbers)
    return best if numbers(best) else " "


def _measure(rows: Iterable[Row], body: Lines, separator: str, first: Row) -> tuple[list[int], int]:
    """Returns each row's line number and the widest row's length. Refuses ragged rows."""
    numbers, width = [], 0
    for row in rows:
        if not row.fits(first):
            raise InputError(
                f"line {row.line} has {len(row.cells)} cells, but line {first.line} has "
                f"{len(first.cells)}{COMMA_HINT if separator == ',' else ''}"
            )
        numbers.append(row.line)
        width = max(width, len(row.cells))
    if sum(line.count('"') for i, line in body if i >= row.line) % 2 and body[-1][0] > row.line:
        raise InputError(f"line {row.line} opens a quote that is never closed")
    return numbers, width


def _decimal_mark(body: Lines, separator: str) -> str:
    def unproven(mark: str) -> str | None:
        """Returns None if a cell proves that `mark` is the decimal mark.

        Otherwise it returns a description of the first ambiguous cell, such as 1.000, or "" if
        there is no such cell.
        """
        doubt = ""
        for row in _rows(body, separator):
            for cell in row.cells:
                if mark in cell and NUMBER.fullmatch(cell):
                    if not _GROUPED.fullmatch(cell):
                        return None
                    doubt = doubt or f"line {row.line} has {cell!r}"
        return doubt

    comma = '"' if separator == "," else ","
    if any(comma in line for _, line in body) and unproven(",") is None:
        return ","
    # Countries that separate cells by semicolons write a thousand as 1.000, so refuse such a cell.
    if separator == ";" and (doubt := unproven(".")):
        raise InputError(
            f"{doubt}, where the point may mark thousands or decimals; write thousands without "
            "it, or separate the columns with commas"
        )
    return "."
