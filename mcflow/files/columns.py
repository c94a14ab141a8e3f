"""Chooses a sheet's columns, reads their numbers, and finds row labels in the other columns."""

import itertools
import re

import numpy as np

from mcflow.files.cells import MISSING, NUMBER, UNCOMPUTED, Sheet, is_absent, is_numeric, value
from mcflow.files.choice import Choice
from mcflow.files.heading import COMMA_HINT
from mcflow.reports.shell import pasteable
from theory import InputError
from theory.setup.spectra.missing import Missing
from theory.setup.spectra.tables import as_name, common_type, float_types

_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?|index|level_0|row\.?names|\.\.\.1")
_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|summe?|mean|average")
_MOST_LABEL_COLUMNS = 6


class AbsentCell(InputError):
    """A cell has no value, and the user has not said that such rows may be left out."""


def choose_columns(sheet: Sheet, choice: Choice) -> tuple[list[int], list[int]]:
    """Returns two lists of indices: the columns to use, and the columns to report as left out.

    An empty column or a Parquet index is not reported unless it has a name.
    """
    kinds, empty = [dtype.kind for dtype in sheet.frame.dtypes], set()
    numeric = []
    for i, kind in enumerate(kinds):
        if kind in "biufc":
            numeric.append(i)
            continue
        column = sheet.frame.iloc[:, i]
        cells = [str(cell).strip() for cell in column]
        summaries = [cell for cell in cells if _SUMMARY.fullmatch(cell)]
        # Refuse a last row labelled "total" or the like, unless a column has that name too. In a
        # covariance matrix, the rows carry the features' names, which can be anything.
        in_total = summaries == cells[-1:] and not set(summaries) <= set(sheet.names or ())
        if in_total and (i == 0 or i in sheet.index_columns):
            raise InputError(f"{sheet.place(len(cells) - 1)} is named {cells[-1]!r}; delete it")
        if not any(cells) and (len(cells) > 1 or i == len(kinds) - 1):
            empty.add(i)
        elif _meant_as_numbers(cells) or (len(cells) == 1 and not sheet.names):
            numeric.append(i)
    if choice.columns and choice.columns != ("all",):
        used = [_find(sheet, key) for key in choice.columns]
        if len(set(used)) < len(used):
            raise InputError("--columns names a column twice")
    else:
        index = {*_index_columns(sheet, numeric), *sheet.index_columns}
        used = [i for i in numeric if i not in index]
    absent = {key for key in choice.drop if not key.isdecimal() and key not in (sheet.names or ())}
    dropped = {
        _find(sheet, key) for key in choice.drop if not (choice.drops_if_there and key in absent)
    }
    used = [i for i in used if i not in dropped]
    if not used or sheet.frame.empty:
        raise InputError("no column of numbers is left")
    nameless = {i for i in (*empty, *sheet.index_columns) if not (sheet.names and sheet.names[i])}
    return used, sorted(set(range(len(kinds))) - set(used) - nameless)


def numbers_of(sheet: Sheet, used: list[int], missing: Missing) -> tuple[np.ndarray, np.ndarray]:
    """Returns the numbers of the rows that have no missing cell, and a mask of those rows."""
    frame, dtypes = sheet.frame, list(sheet.frame.dtypes)
    types = float_types(dtypes[i] for i in used)
    numbers = np.empty((len(frame), len(used)), common_type(types))
    absent = np.zeros(numbers.shape, bool)
    for out, gone, i, own_type in zip(numbers.T, absent.T, used, types, strict=True):
        column = frame.iloc[:, i]
        if dtypes[i].kind in "biuf":
            out[:] = column.to_numpy(float, na_value=np.nan)
            gone[:] = missing.cells(out.astype(own_type))
            continue
        out[:] = [value(cell, sheet.decimal) for cell in column]
        gone[:] = missing.cells(out)
        # All other text is NaN by now, but only blanks and marks such as NA count as missing.
        for row in np.flatnonzero(gone & np.isnan(out)).tolist():
            cell = column.iat[row]
            gone[row] = is_absent(cell) or str(cell).strip() in missing.words
    if not (sound := np.isfinite(numbers) | absent).all():
        row, place = divmod(int(sound.argmin()), len(used))
        mostly_bad = np.isfinite(numbers[:, place]).mean() <= 0.5
        fault = _fault(sheet, row, used[place], mostly_bad and len(used) > 1)
        raise (AbsentCell if is_absent(frame.iat[row, used[place]]) else InputError)(fault)
    kept = np.asarray(~absent.any(axis=1))
    if not kept.any():
        worst = sheet.label(used[absent.sum(axis=0).argmax()])
        raise InputError(f"every row has a missing value, most often in column {worst}")
    return numbers if kept.all() else numbers[kept], kept


def row_labels(sheet: Sheet, used: list[int]) -> dict[str, tuple[str, ...]]:
    """Returns the sets of row labels in the unused columns, keyed by column name.

    A column of text, dates or whole numbers qualifies if its cells are all different. The extra key
    "" holds the Parquet index. If there is no such index, it holds labels made by joining each
    row's cells to the left of the first used column.
    """
    others = sorted(set(range(sheet.frame.shape[1])) - {*used, *sheet.index_columns})
    columns = ((i, sheet.frame.iloc[:, i]) for i in (*sheet.index_columns, *others))
    labelling = ((i, c) for i, c in columns if c.dtype.kind != "f" or not (c % 1).any())
    names = {
        i: tuple(map(as_name, column))
        for i, column in itertools.islice(labelling, _MOST_LABEL_COLUMNS)
    }
    index = [names[i] for i in names if i in (sheet.index_columns or range(min(used)))]
    found = {"": tuple(map(" ".join, zip(*index, strict=True)))} if index else {}
    return found | {sheet.label(i): own for i, own in names.items() if len(set(own)) == len(own)}


def _meant_as_numbers(cells: list[str]) -> bool:
    return any(map(is_numeric, cells)) or all(MISSING.fullmatch(cell) for cell in cells if cell)


def _index_columns(sheet: Sheet, numeric: list[int]) -> set[int]:
    """Returns the leading columns of text or integers named like a row index of pandas or R."""
    found: set[int] = set()
    for i, name in enumerate((sheet.names or ())[:-1]):
        if not _INDEX.fullmatch(name):
            break
        if i not in numeric or all(value(cell, ".") % 1 == 0 for cell in sheet.frame.iloc[:, i]):
            found.add(i)
    return found


def _find(sheet: Sheet, key: str) -> int:
    width = sheet.frame.shape[1]
    named = [i for i, name in enumerate(sheet.names or ()) if name == key]
    if len(named) > 1:
        raise InputError(f"{len(named)} columns are named {key!r}; give a number, from 1")
    if named:
        return named[0]
    if key.isdecimal() and 1 <= int(key) <= width:
        return int(key) - 1
    names = ", ".join(map(sheet.label, range(min(width, 12)))) + (", …" if width > 12 else "")
    raise InputError(f"it has no column {key!r}; its {width} columns are {names}")


def _fault(sheet: Sheet, row: int, column: int, droppable: bool) -> str:
    cell, label = str(sheet.frame.iat[row, column]).strip(), sheet.label(column)
    fault = f"is {cell[:30]!r}, which is not a finite number" if cell else "is empty"
    if cell == UNCOMPUTED:
        fault = "is a formula with no computed value; recalculate and save it in a spreadsheet "
        fault += "program, or paste values in place of formulas"
    elif re.fullmatch(r"\d+\s+[+-]?\d+", cell):
        fault += COMMA_HINT
    elif re.search(r"\d[,'’\s]\d{3}", cell) or (NUMBER.fullmatch(cell) and sheet.decimal == ","):
        fault += "; write one kind of decimal mark, and no mark between thousands"
    elif re.search(r"\d\.\d{3}[.,]", cell):
        fault += "; write no mark between thousands"
    elif droppable:
        fault += f"; {pasteable(['--drop', label])} leaves the column out"
    elif row == 0 and sheet.first_row:
        fault += "; if this line is a header, give --header"
    return f"{sheet.place(row)}, column {label} {fault}"
