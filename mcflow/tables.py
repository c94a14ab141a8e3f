"""Numbers from a .npy file or a text table. What could be read in two ways is refused, with its
place."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from theory import InputError
from theory.errors import Floats

_NAME = re.compile(r"(?!(?i:nan?|n/a|null|none|inf|infinity)$)[^\d+\-.,#\s]")
_SKIPPED = re.compile(r"\s*($|#(?![A-Z]+[/!?]))")  # a comment, but not a spreadsheet's #DIV/0!
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")
_COMMA_HINT = "; if it has decimal commas, separate the columns with semicolons"

Row = tuple[int, list[str]]


def read_table(path: Path) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            return np.lib.format.open_memmap(path, mode="r")  # which cannot unpickle
        # Only a header can hold more than ASCII, and it is not used.
        return _parse(path.read_text(encoding="utf-8-sig", errors="replace").replace("−", "-"))
    except OSError as error:
        hint = "; a store resumes without it" * isinstance(error, FileNotFoundError)
        raise InputError(f"{path} cannot be read: {error.strerror}{hint}") from None
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def read_vector(path: Path) -> np.ndarray:
    table = read_table(path)
    if table.size != max(table.shape, default=1):
        shape = " by ".join(map(str, table.shape))
        hint = "; if it has decimal commas, write points" * (table.shape[1:] == (2,))
        raise InputError(f"{path} is {shape}, but must be one row or one column{hint}")
    return table.ravel()


def _parse(text: str) -> Floats:
    if "\0" in text:
        raise ValueError("it is UTF-16 or not text; save it as a UTF-8 table or as .npy")
    lines = [(i, line) for i, line in enumerate(text.split("\n"), 1) if not _SKIPPED.match(line)]
    while lines and not lines[-1][1].strip(",; \t"):
        lines.pop()
    if not lines:
        raise ValueError("it holds no numbers")
    separator = next((mark for mark in ";\t," if mark in lines[-1][1].strip(" ")), " ")
    if separator == "\t" and re.search(r",\t|\t,", lines[-1][1]):
        separator = ","

    def rows(start: int) -> Iterator[Row]:
        stripped = (line.strip(" ") for _, line in lines[start:])
        cells = csv.reader(stripped, delimiter=separator, skipinitialspace=True, strict=True)
        return (
            (lines[start + cells.line_num - 1][0], [cell.strip() for cell in row]) for row in cells
        )

    header = next(rows(0))
    start = int(_is_text(header[1]))
    if start == len(lines):
        raise ValueError("it holds no numbers")
    first = next(rows(start))
    if start:
        _check_header(header, first)
    # A separator may end every line, the header's too.
    width = len(first[1]) - (
        not first[1][-1] and not (start and any(header[1][len(first[1]) - 1 :]))
    )
    commas = _has_decimal_commas(rows(start)) if separator != "," or '"' in text else False
    table = np.empty((len(lines) - start, width))
    for out, (line, cells) in zip(table, rows(start), strict=True):
        if len(cells) < width or any(cells[width:]):
            hint = _COMMA_HINT * (separator == ",")
            raise ValueError(
                f"line {line} has {len(cells)} cells, but line {first[0]} has {width}{hint}"
            )
        out[:] = _numbers(line, cells[:width], commas)
    _check_numbering(table, first if not start else None)
    return table


def _is_text(cells: list[str]) -> bool:
    return any(cells) and all(_NAME.match(cell) for cell in cells if cell)


def _check_header(header: Row, first: Row) -> None:
    names, cells = (len(row) - (not row[-1]) for _, row in (header, first))
    if _is_text(first[1]) or not any(first[1]) or (sum(map(bool, header[1])) == 1 and cells > 2):
        raise ValueError(
            f"line {header[0]} looks like a title; at most a header may be above the numbers"
        )
    if not header[1][0] or header[1][0].startswith("Unnamed:") or names == cells - 1:
        raise ValueError(
            "column 1 has no name, so it looks like an index; save the table without it"
        )
    if names < cells or names > len(first[1]):
        raise ValueError(
            f"the header has {names} names, but line {first[0]} has {cells} cells{_COMMA_HINT}"
        )


def _has_decimal_commas(rows: Iterator[Row]) -> bool:
    comma, point, proven = None, False, False
    for line, cells in rows:
        point = point or "." in (joined := "".join(cells))
        if "," in joined and not proven:
            with_commas = [cell for cell in cells if "," in cell]
            comma = comma or f"line {line} has {with_commas[0]!r}"
            proven = not all(_THOUSANDS.fullmatch(cell) for cell in with_commas)
    if comma and (point or not proven):
        raise ValueError(f"{comma}, which may be a decimal comma or not; write decimal points only")
    return proven


def _numbers(line: int, cells: list[str], commas: bool) -> list[float]:
    values = []
    for column, cell in enumerate(cells, 1):
        try:
            value = float(cell.replace(",", ".") if commas else cell)
        except ValueError:
            hint = _COMMA_HINT * bool(re.fullmatch(r"\d+\s+[+-]?\d+", cell))
            fault = f"is {cell[:30]!r}, which is not a number{hint}" if cell else "is empty"
            raise ValueError(f"line {line}, column {column} {fault}") from None
        if value - value != 0:
            raise ValueError(f"line {line}, column {column} is {cell}, but must be finite")
        values.append(value)
    return values


def _check_numbering(table: Floats, first: Row | None) -> None:
    """Row and column numbers, as pandas writes them, would pass for a feature or a sample."""
    rows, columns = table.shape
    if columns > 1 and rows >= 10 and table[0, 0] in (0, 1) and (np.diff(table[:, 0]) == 1).all():
        raise ValueError(
            "column 1 counts the rows, so it looks like an index; save the table without it"
        )
    if first and columns > 2 and first[1] == list(map(str, range(columns))) and (table % 1).any():
        raise ValueError(
            f"line {first[0]} is 0, 1, 2, …, which may be a header or a sample; "
            "delete it, or write 0.0"
        )
