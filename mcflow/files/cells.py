"""Parses single cells of a table. A `Sheet` holds a file's cells before columns are chosen."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

_DECIMAL = r"[+\-−]?(\d+([.,]\d*)?|[.,]\d+)([eEdD][+\-−]?\d+)?"
NUMBER = re.compile(_DECIMAL)
# Matches the marks for a missing or non-finite value. It takes NA and na, but not Na (sodium).
MISSING = re.compile(r"NA|na|<NA>|[-–?.]|#[^\s\da-z]\S*|(?i:[+-]?(nan|inf|infinity)|n/a|null|none)")
# The placeholder for a spreadsheet formula whose result is not saved in the file.
UNCOMPUTED = "#UNCOMPUTED!"
# Matches cells meant as numbers but unreadable: (3), 3-, $1,200.50, 5%, 2.5 kg, or several numbers.
_DRESSED = re.compile(
    r"[$€£(<>~+\-−\s]*\d+([.,'’\s]\d{3})*([.,]\d+[^\W\d]*)?(\s*[$€£%)\-]|\s[^\d\s]{1,4})?"
    rf"|{_DECIMAL}([\s;]+{_DECIMAL})+"
)
_PYTHON_SPELLING = str.maketrans("dD−,", "ee-.")


@dataclass(frozen=True)
class Sheet:
    frame: pd.DataFrame
    names: Sequence[str] | None = None
    lines: Sequence[int] | None = None  # each row's line number, in a text file
    decimal: str = "."
    # The first row's text, kept only if that row might still turn out to be a header.
    first_row: Sequence[str] | None = None
    # True if every row looks like "3,14", which may be two integers or one decimal number.
    maybe_one_column: bool = False
    empty_lines: Sequence[int] = ()  # line numbers of the rows that have only separators
    stored_index: int = 0  # how many of the last columns hold a Parquet file's row index

    @property
    def length(self) -> int:
        """The number of rows, the empty ones included."""
        return len(self.frame) + len(self.empty_lines)

    @cached_property
    def places(self) -> np.ndarray:
        """Each row's position from 0, when the empty rows are counted too."""
        return np.arange(len(self.frame)) + np.searchsorted(self.empty_lines, self.lines or 0)

    @property
    def index_columns(self) -> range:
        return range(self.frame.shape[1] - self.stored_index, self.frame.shape[1])

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row + 1}"

    def label(self, column: int) -> str:
        return (self.names[column] if self.names else "") or str(column + 1)


def is_numeric(cell: str) -> bool:
    """Returns whether the cell was meant as a number, readable or not."""
    return len(cell) < 400 and bool(NUMBER.fullmatch(cell) or _DRESSED.fullmatch(cell))


def is_absent(cell: object) -> bool:
    """Returns whether a cell is empty or has a mark for no value, such as NA. inf is a value."""
    text = "" if cell is pd.NaT else str(cell).strip()
    marked = bool(MISSING.fullmatch(text)) and text != UNCOMPUTED and "inf" not in text.lower()
    return marked or not text


def value(cell: object, decimal: str) -> float:
    """Returns the cell's number, or NaN if it holds none."""
    if isinstance(cell, float):
        return cell
    text = str(cell).strip()
    if not NUMBER.fullmatch(text) or {".": ",", ",": "."}[decimal] in text:
        return float("nan")
    return float(text.translate(_PYTHON_SPELLING))
