"""A file's numbers as samples, as a square matrix or as a list."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mcflow.files import doubts
from mcflow.files.cells import Sheet
from mcflow.files.choice import Choice
from mcflow.files.columns import choose_columns, numbers_of
from mcflow.files.formats import read_sheet
from theory import InputError


@dataclass(frozen=True)
class Table:
    numbers: np.ndarray  # float64, unless the file holds a shorter type
    names: tuple[str, ...]  # of the columns used; one with no name has its number, from 1
    left_out: tuple[str, ...]

    def describe(self) -> str:
        left_out = f"; left out {_listed(self.left_out)}" if self.left_out else ""
        return f"used {_listed(self.names)}{left_out}"


def read_samples(path: Path, choice: Choice) -> Table:
    """Samples in rows, features in columns."""
    with naming(path):
        sheet, used, table = _read(path, choice)
        _ask_about_header(sheet, used, table)
        if sheet.maybe_one_column and not choice.columns:
            raise InputError(
                "it may be one column with decimal commas, or two of whole numbers; "
                "write decimal points, or give --columns all"
            )
        if doubts.ends_in_totals(table.numbers):
            raise InputError(f"{sheet.place(len(sheet.frame) - 1)} holds the totals; delete it")
        found = {} if choice.columns else doubts.non_features(table.numbers, table.names)
        if sheet.names and not sheet.names[0] and used[0] == 0 and not choice.columns:
            found[0] = "it has no name, like an index"
        if found:
            shown = [(table.names[i], reason) for i, reason in found.items()][:8]
            causes = ", ".join(f"column {_short(name)} ({reason})" for name, reason in shown)
            drop = shlex.quote(",".join([*choice.drop, *(name for name, _ in shown)]))
            raise InputError(
                f"{causes} may be no feature; give --drop {drop}, or --columns all to keep it"
            )
    return table


def read_square(path: Path, choice: Choice) -> Table:
    with naming(path):
        sheet, used, table = _read(path, choice)
        if len(table.numbers) == len(used) + 1:
            _ask_about_header(sheet, used, table)
    return table


def read_list(path: Path, choice: Choice, size: int | None = None) -> Table:
    """One row or one column. A `size` that is known settles whether it has a header."""
    with naming(path):
        sheet, used, table = _read(path, choice)
        rows, columns = table.numbers.shape
        if min(rows, columns) > 1:
            fix = "write decimal points" if sheet.maybe_one_column else "choose one with --columns"
            cause = "if it has decimal commas, " if sheet.maybe_one_column else ""
            raise InputError(
                f"it is {rows} by {columns}, but must be one row or one column; {cause}{fix}"
            )
        if size is None:
            _ask_about_header(sheet, used, table)
        elif rows == size + 1 and sheet.first_row == ["0"]:
            return replace(table, numbers=table.numbers[1:, 0])
    return replace(table, numbers=table.numbers.ravel())


def read_columns(path: Path, size: int) -> Table:
    """Vectors of a known `size`, which settles whether a first row 0, 1, … is a header."""
    with naming(path):
        _, _, table = _read(path, Choice())
    first, *rest = table.numbers
    counted = len(rest) == size and first.tolist() == list(range(first.size))
    return replace(table, numbers=table.numbers[1:]) if counted else table


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Errors about a file begin with its path."""
    try:
        yield
    except ValueError as error:  # InputError, and those of pandas and LAPACK
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None


def _read(path: Path, choice: Choice) -> tuple[Sheet, list[int], Table]:
    sheet = read_sheet(path, choice.header)
    used, left_out = choose_columns(sheet, choice)
    names = (tuple(map(sheet.label, columns)) for columns in (used, left_out))
    return sheet, used, Table(numbers_of(sheet, used), *names)


def _ask_about_header(sheet: Sheet, used: list[int], table: Table) -> None:
    if not sheet.first_row:
        return
    written = [sheet.first_row[i] for i in used]
    counted = len(used) > 1 and all(cell == str(i) for cell, i in zip(written, used, strict=True))
    if (counted and len(table.numbers) > 1) or doubts.may_be_header(written, table.numbers):
        raise InputError(
            f"{sheet.place(0)} ({', '.join(written[:3])}{', …' if written[3:] else ''}) may be "
            "a header or numbers; give --header or --no-header"
        )


def _short(name: str) -> str:
    name = re.sub(r"[\s\x00-\x1f]+", " ", name)
    return name if len(name) <= 24 else name[:23] + "…"


def _listed(names: Sequence[str]) -> str:
    shown = [_short(name) for name in names]
    if len(shown) > 6:
        return f"{len(shown)} columns ({', '.join(shown[:3])}, …, {shown[-1]})"
    return f"column{'s' if shown[1:] else ''} {', '.join(shown)}"
