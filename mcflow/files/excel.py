"""Turns Excel sheets into tab-separated text, which is then read like any text file."""

import csv
import io
from pathlib import Path
from typing import Any

from mcflow.files.cells import UNCOMPUTED


def filled_sheets(path: Path) -> dict[str, str]:
    """Returns the text of each sheet that is not empty, keyed by the sheet's name."""
    texts = {}
    for name, written in _cells(path, computed=False).items():
        rows = [[cell.value for cell in row] for row in written]
        formulas = [
            (i, j)
            for i, row in enumerate(written)
            for j, cell in enumerate(row)
            if cell.data_type == "f"
        ]
        if formulas:
            computed = _cells(path, computed=True)[name]
            results = [computed[i][j] for i, j in formulas]
            # A program that cannot compute formulas saves no results, or saves 0 for all of them.
            # In either case, mark the cells as uncomputed.
            all_zero = all(repr(cell.value) == "0" for cell in results)
            for (i, j), cell in zip(formulas, results, strict=True):
                absent = cell.value is None and cell.data_type == "n"
                rows[i][j] = UNCOMPUTED if absent or all_zero else cell.value
        if text := _as_text(rows):
            texts[name] = text
    return texts


def _cells(path: Path, computed: bool) -> dict[str, list[Any]]:
    """Returns each sheet's rows of cells. If `computed`, formulas are replaced by their results."""
    from openpyxl import load_workbook

    with path.open("rb") as file:
        book = load_workbook(file, read_only=True, data_only=computed, keep_links=False)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state a wrong size
        return {sheet.title: list(sheet.rows) for sheet in book.worksheets}


def _as_text(rows: list[list[Any]]) -> str:
    filled = (j for row in rows for j, value in enumerate(row, 1) if value not in (None, ""))
    if not (width := max(filled, default=0)):
        return ""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", quoting=csv.QUOTE_NONNUMERIC)
    # End each row with an empty cell, so that an empty row has a tab even in a one-column sheet.
    writer.writerows(row[:width] + [""] * (width + 1 - len(row[:width])) for row in rows)
    return text.getvalue()
