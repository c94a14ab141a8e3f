"""Finds a text table's header, and where its samples (rows of data) begin and end."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mcflow.files.cells import MISSING, NUMBER, is_numeric
from theory import InputError

COMMA_HINT = "; if it has decimal commas, separate the columns with semicolons"
_SAMPLE = 200  # how many rows with numbers are examined to find the header


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of the row's cells, without the empty ones at its end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    def fits(self, other: "Row") -> bool:
        """Returns whether both rows can belong to one table."""
        return len(self.cells) >= other.width and self.width <= len(other.cells)


class Heading(NamedTuple):
    names: list[str] | None
    first: Row


def find_heading(all_rows: Iterable[Row], header: bool | None, separator: str) -> Heading:
    """Returns the column names (None if there is no header), and the first row of data."""
    rows, with_numbers = [], []
    for row in all_rows:
        rows.append(row)
        with_numbers += [row] if any(map(is_numeric, row.cells)) else []
        if len(with_numbers) == _SAMPLE:
            break
    later = with_numbers[len(with_numbers) // 2 :]
    numeric = {i for row in later for i, cell in enumerate(row.cells) if is_numeric(cell)}
    start = next((i for i, row in enumerate(rows) if _is_data(row, numeric)), None)
    if start is None or not numeric:
        raise InputError("it holds no numbers")
    # Extend the data upward over rows that hold only "", a missing value in a one-column table.
    while start and not rows[start - 1].width:
        start -= 1
    while start and _is_sample_with_gaps(rows, start - 1, numeric):
        start -= 1
    first, above = rows[start], rows[:start]
    # Refuse a narrow table above the main one, which would otherwise be skipped as a title.
    numbered = [i for i, row in enumerate(above[:-1]) if sum(map(is_numeric, row.cells)) > 1]
    if len(numbered) > 1 and not header:
        raise _second_table(above[numbered[-1] + 1])
    named = [(row, names) for row in above if (names := _names(row, first, numeric))]
    if named and header is not False:
        if first.width <= 1:  # with one column, a row counts as a title if a blank line follows it
            named = [p for i, p in enumerate(named) if first.line - p[0].line == len(named) - i]
            named = named or [(above[-1], above[-1].cells)]
        row, names = max(named, key=lambda pair: len(set(pair[1]) - {""}))
        if row != above[-1] and not header:
            raise InputError(
                f"line {above[above.index(row) + 1].line} has text in place of numbers; "
                "if it is part of the header, give --header"
            )
        if not header and _may_be_a_sample(row):
            raise InputError(
                f"line {row.line} mixes numbers and text; if it is the header, give --header"
            )
        return Heading(names, first)
    # No row above `first` is used as the header. If one of those rows may be a malformed sample,
    # start the data there, so that the row is not skipped as a title.
    for row in above:
        has_number = any(NUMBER.fullmatch(cell) for cell in row.cells)
        if (named and row == named[0][0]) or (has_number and _adjoin(row, first)):
            return Heading(None, row)
    if header or (header is None and _is_numeric_header(rows[start:], numeric)):
        if start + 1 == len(rows):
            raise InputError("it holds no numbers below its header")
        below = rows[start + 1]
        if not (own := _names(first, below, numeric)):
            raise _mismatch(first, below, separator)
        return Heading(own, below)
    if above and _adjoin(above[-1], first) and above[-1].width > 1 and separator != " ":
        raise _mismatch(above[-1], first, separator)
    return Heading(None, first)


def one_table(rows: Iterable[Row], heading: Heading, empty: set[int]) -> Iterator[Row]:
    """Yields the rows from the first sample on, and refuses a second table or notes below them.

    `empty` holds the line numbers of the empty lines.
    """
    first, names = heading.first, [name for name in heading.names or () if name]
    numeric = [i for i, cell in enumerate(first.cells) if is_numeric(cell)]

    def is_heading(row: Row) -> bool:
        cells = [row.cells[i] for i in numeric if i < len(row.cells)]
        return not row.fits(first) or any(c and not MISSING.fullmatch(c) for c in cells)

    def set_apart(run: list[Row]) -> bool:
        return any(row.line - 1 in empty for row in run) and any(map(is_heading, run))

    run: list[Row] = []  # the rows since the last one that had a number
    for row in rows:
        repeats_header = bool(names) and list(filter(None, row.cells)) == names
        if not repeats_header and not any(map(is_numeric, row.cells)):
            run.append(row)
            continue
        if repeats_header or set_apart(run) or (row.line - 1 in empty and not row.fits(first)):
            raise _second_table([*run, row][0])
        yield from (*run, row)
        run = []
    if set_apart(run):
        raise InputError(f"line {run[0].line} has text below the table; delete it")
    yield from run


def _second_table(row: Row) -> InputError:
    return InputError(f"a second table starts at line {row.line}; save each in a file of its own")


def _is_sample_with_gaps(rows: list[Row], i: int, numeric: set[int]) -> bool:
    """Returns whether row `i`, just above the samples, is a labelled sample with missing values."""
    row, below = rows[i], rows[i + 1]
    if 0 in numeric or len(row.cells) != len(below.cells):
        return False
    cells = [row.cells[j] for j in numeric if j < len(row.cells)]
    if any(cell and not (NUMBER.fullmatch(cell) or MISSING.fullmatch(cell)) for cell in cells):
        return False
    ours, theirs = (re.sub(r"\d+", "0", each.cells[0]) for each in (row, below))
    under_header = i > 0 and _adjoin(rows[i - 1], row) and rows[i - 1].width >= max(numeric) + 1
    return bool(ours) and (ours == theirs or (under_header and "0" not in theirs))


def _mismatch(header: Row, first: Row, separator: str) -> InputError:
    return InputError(
        f"the header has {header.width} names, but line {first.line} has {first.width} "
        f"cells{COMMA_HINT if separator == ',' else ''}"
    )


def _may_be_a_sample(row: Row) -> bool:
    """Returns whether a supposed header may be a row of data.

    It may be if at least half of its filled cells are numbers, or if any is a number like 2.5 or
    -3. A whole number such as 2020 is an ordinary column name.
    """
    numbers = [cell for cell in row.cells if NUMBER.fullmatch(cell)]
    few_names = sum(map(bool, row.cells)) <= 2 * len(numbers)
    return few_names or not all(map(str.isdecimal, numbers))


def _is_data(row: Row, numeric: set[int]) -> bool:
    def holds_number(cell: str) -> bool:
        # A cell like "400 nm" counts as a name. But if only one column is numeric, it counts as a
        # mistyped number.
        lone = len(numeric) == 1 and is_numeric(cell)
        return lone or bool(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell))

    held = [i for i, cell in enumerate(row.cells) if holds_number(cell)]
    only_numbers = len(held) == sum(map(bool, row.cells))
    return bool(held) and (only_numbers or 2 * len(numeric.intersection(held)) >= len(numeric))


def _names(row: Row, first: Row, numeric: set[int]) -> list[str] | None:
    """Returns the column names in `row`, or None if it cannot be the header above `first`."""
    if len(row.cells) == len(first.cells) - 1 and first.cells[-1] and all(row.cells):
        # R writes no header cell above its row names. Take the first column for row names if it
        # starts a count at 0 or 1, holds text, or is quoted like the header.
        counted = first.cells[0] in ("0", "1") and row.width > 1 and _adjoin(row, first)
        if counted or 0 not in numeric or row.text[0] == first.text[0] == '"':
            return ["", *row.cells]
    filled = sum(map(bool, row.cells))
    fits = row.width <= len(first.cells) and len(row.cells) > max(numeric)
    return row.cells if fits and (filled > 1 or row.width == max(first.width, 1)) else None


def _adjoin(row: Row, first: Row) -> bool:
    return row.line + 1 == first.line


def _is_numeric_header(rows: list[Row], numeric: set[int]) -> bool:
    """Returns whether a first row of numbers is a header.

    It is if it is quoted, unlike the later rows, or if it has an empty cell above an index column.
    """
    first, *others = rows
    cells = first.cells[: first.width]
    if not others or not cells:
        return False
    if not cells[0] and others[0].cells[0]:
        lists = (cells[1:], [row.cells[0] for row in others])
        counts = any(cells == [str(i) for i in range(len(cells))] for cells in lists)
        return counts or 0 not in numeric
    quoted = first.text.count('"') >= 2 * len(cells) and "," not in "".join(cells)
    return quoted and all(row.text.count('"') < first.text.count('"') for row in others)
