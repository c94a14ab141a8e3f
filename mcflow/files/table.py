"""Reads a file's numbers as a table of samples, as a square matrix or as a list."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from mcflow.files import doubts
from mcflow.files.cells import Sheet
from mcflow.files.choice import Choice, printable
from mcflow.files.columns import AbsentCell, choose_columns, numbers_of, row_labels
from mcflow.files.formats import read_sheet
from mcflow.reports.shell import pasteable
from theory import InputError
from theory.setup.spectra.missing import rows_left_out
from theory.setup.spectra.tables import float_types


@dataclass(frozen=True)
class FileTable:
    numbers: np.ndarray  # float64, unless the file stores a lower precision
    names: tuple[str, ...]  # a column with no name is called by its position, counting from 1
    left_out: tuple[str, ...]
    sheet: Sheet
    used: list[int]  # the indices in `sheet` of the columns of `numbers`
    rows: np.ndarray  # the indices in `sheet` of the rows of `numbers`

    @property
    def places(self) -> np.ndarray:
        """Each sample's position in the file's table, counting the rows that were left out."""
        return self.sheet.places[self.rows]

    @property
    def rows_left_out(self) -> int:
        return self.sheet.length - len(self.rows)

    def describe(self) -> str:
        parts = [f"used {_listed(self.names)}"]
        parts += [f"left out {_listed(self.left_out)}"] if self.left_out else []
        parts += [rows_left_out(self.rows_left_out)] if self.rows_left_out else []
        return "; ".join(parts)

    def row_labels(self) -> dict[str, tuple[str, ...]]:
        return row_labels(self.sheet, self.used)

    def frame(self) -> pd.DataFrame:
        """Returns the numbers, each column in its own precision, with the file's header if any."""
        frame, dtypes = pd.DataFrame(self.numbers, copy=False), list(self.sheet.frame.dtypes)
        if len(set(types := float_types(dtypes[i] for i in self.used))) > 1:
            frame = frame.astype(dict(enumerate(types)))
        return frame.set_axis(self.names, axis=1) if self.sheet.names else frame

    def row_names(self, like: Sequence[str] | None = None) -> Sequence[str] | None:
        """Returns the column of row labels that shares the most names with `like`, or None.

        In a tie, labels that are text are preferred to labels that are numbers.
        """

        def merit(labels: Sequence[str]) -> tuple[int, bool]:
            return len(set(labels) & set(like or ())), not labels[0][:1].isdecimal()

        labels = max(self.row_labels().values(), key=merit, default=None)
        return labels and [printable(labels[i]) for i in self.rows]

    def series(self, like: Sequence[str] | None = None) -> pd.Series | np.ndarray:
        """Returns the list that `read_list` found, with its labels if it has any."""
        if len(self.used) == 1:
            labels = self.row_names(like)
        else:
            labels = self.names if self.sheet.names else None
        return pd.Series(self.numbers, labels) if labels else self.numbers


def read_samples(path: Path, choice: Choice) -> FileTable:
    """Returns a table with samples in rows and features in columns."""
    with naming(path):
        try:
            table = _read(path, choice)
        except AbsentCell as error:
            raise InputError(f"{error}; --missing empty leaves such rows out") from None
        sheet, used = table.sheet, table.used
        _ask_about_header(table)
        if sheet.maybe_one_column and not choice.columns:
            raise InputError(
                "it may be one column with decimal commas, or two of whole numbers; "
                "write decimal points, or give --columns all"
            )
        if doubts.ends_in_totals(table.numbers):
            raise InputError(f"{sheet.place(table.rows[-1])} holds the totals; delete it")
        found = {} if choice.columns else doubts.non_features(table.numbers, table.names)
        if sheet.names and not sheet.names[0] and used[0] == 0 and not choice.columns:
            found[0] = "it has no name, like an index"
        if found:
            shown = [(table.names[i], reason) for i, reason in found.items()][:8]
            causes = ", ".join(f"column {_short(name)} ({reason})" for name, reason in shown)
            drop = pasteable(["--drop", ",".join([*choice.drop, *(name for name, _ in shown)])])
            raise InputError(
                f"{causes} may be no feature; give {drop}, or --columns all to keep it"
            )
        choice.missing.ask(table.numbers, [*map(_short, table.names)], "--missing {}")
    return table


def read_square(path: Path, choice: Choice) -> FileTable:
    with naming(path):
        table = _read(path, choice)
        if len(table.numbers) == len(table.used) + 1:
            _ask_about_header(table)
    return table


def read_list(path: Path, choice: Choice, size: int | None = None) -> FileTable:
    """Returns the file's single row or column of numbers.

    If a column has `size` + 1 entries and starts with 0, that 0 is dropped as a header.
    """
    with naming(path):
        table = _read(path, choice)
        sheet, (rows, columns) = table.sheet, table.numbers.shape
        if min(rows, columns) > 1:
            fix = "write decimal points" if sheet.maybe_one_column else "choose one with --columns"
            cause = "if it has decimal commas, " if sheet.maybe_one_column else ""
            raise InputError(
                f"it is {rows} by {columns}, but must be one row or one column; {cause}{fix}"
            )
        if size is None:
            _ask_about_header(table)
        elif rows == size + 1 and sheet.first_row == ["0"]:
            return replace(table, numbers=table.numbers[1:, 0], rows=table.rows[1:])
    return replace(table, numbers=table.numbers.ravel())


def read_columns(path: Path, size: int) -> FileTable:
    """Returns columns of length `size`. An extra first row 0, 1, … is dropped as a header."""
    with naming(path):
        table = _read(path, Choice())
    first, *rest = table.numbers
    counted = len(rest) == size and first.tolist() == list(range(first.size))
    return replace(table, numbers=table.numbers[1:], rows=table.rows[1:]) if counted else table


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Re-raises a ValueError as an InputError, with `path` first and control characters escaped."""
    try:
        yield
    except ValueError as error:  # this covers InputError, and errors from pandas and LAPACK
        raise InputError(printable(f"{path}: {error}")) from None


def _read(path: Path, choice: Choice) -> FileTable:
    sheet = read_sheet(path, choice.header)
    used, left_out = choose_columns(sheet, choice)
    names, others = (tuple(map(sheet.label, columns)) for columns in (used, left_out))
    numbers, kept = numbers_of(sheet, used, choice.missing)
    return FileTable(numbers, names, others, sheet, used, np.flatnonzero(kept))


def _ask_about_header(table: FileTable) -> None:
    sheet, used = table.sheet, table.used
    if not sheet.first_row or table.rows[0]:
        return
    written = [sheet.first_row[i] for i in used]
    counted = len(used) > 1 and all(cell == str(i) for cell, i in zip(written, used, strict=True))
    if (counted and len(table.numbers) > 1) or doubts.may_be_header(written, table.numbers):
        raise InputError(
            f"{sheet.place(0)} ({', '.join(written[:3])}{', …' if written[3:] else ''}) may be "
            "a header or numbers; give --header or --no-header"
        )


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"


def _listed(names: Sequence[str]) -> str:
    shown = [_short(name) for name in names]
    if len(shown) > 6:
        return f"{len(shown)} columns ({', '.join(shown[:3])}, …, {shown[-1]})"
    return f"column{'s' if shown[1:] else ''} {', '.join(shown)}"
