"""Prints tables as LaTeX that needs no package and fits the text width of an article."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from string import ascii_uppercase

import numpy as np

from mcflow.reports.cells import Cell, Name, Number
from mcflow.reports.latex_text import caption, heading, text, with_math
from mcflow.reports.report import Report, Table

# Widths in points: a line of a 10 pt article, a typical \small character, and a column gap.
_LINE, _CHARACTER, _GAP = 340, 4.65, 8
_RELATIVE_WIDTHS = dict.fromkeys("ijl.,:;!'[] ", 0.67) | dict.fromkeys("frst()-", 0.8)
_RELATIVE_WIDTHS |= dict.fromkeys("bdhnpquvxyk", 1.12) | dict.fromkeys(
    ascii_uppercase + "mw=+%&", 1.7
)
_PAGE = 44  # how many lines of a table fit on a page


def as_latex(report: Report) -> Iterator[str]:
    """Yields the report as LaTeX. Tables with equal headers are joined. Remarks become comments.

    A tabular that is too wide or too long is split, and each piece repeats the columns that label
    the rows. A report with a caption becomes one `table` float, which is never split.
    """
    tables: dict[tuple[str, ...], list[Table]] = {}
    remarks: list[str] = []
    for part in report.parts:
        if isinstance(part, Table):
            tables.setdefault(tuple(part.header), []).append(part)
        else:
            remarks += [f"% {line}" for line in part.splitlines() if line]
    if report.caption:
        blocks = [_float(own, report.caption) for own in tables.values()]
    else:
        blocks = [_fitted(page) for own in tables.values() for page in _pages(own)]
    yield "\n".join(["\n\n".join(blocks), *remarks])


def _float(tables: Sequence[Table], words: str) -> str:
    header, bodies, widths = _typeset(tables)
    tabular = _tabular(tables, header, bodies, dict(enumerate(widths)), first="l")
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{with_math(words)}}}", r"\smallskip"]
    return "\n".join([*opening, tabular, r"\end{table}"])


def _pages(tables: Sequence[Table]) -> Iterator[list[Table]]:
    """Yields the tables in groups that each fit on a page, since a tabular cannot span pages."""
    page, used = list[Table](), 0
    for table in tables:
        around = 2 * bool(table.title) + len("".join(map(str, table.footer))) // 40
        step = max(_PAGE - around, 1)
        for first in range(0, len(table.rows) or 1, step):
            piece = replace(table, rows=table.rows[first : first + step])
            if page and used + around + len(piece.rows) > _PAGE:
                yield page
                page, used = [], 0
            page, used = [*page, piece], used + around + len(piece.rows)
    yield page


def _typeset(tables: Sequence[Table]) -> tuple[list[str], list[list[list[str]]], list[float]]:
    """Returns the header and each table's rows as LaTeX, and the width of each column."""
    header = [*map(heading, tables[0].header)]
    bodies = [[[*map(_cell, row)] for row in table.rows] for table in tables]
    rows = filter(None, [header, *(row for body in bodies for row in body)])
    widths = [_GAP + max(map(_width, column)) for column in zip(*rows, strict=True)] or [_LINE]
    return header, bodies, widths


def _fitted(tables: Sequence[Table]) -> str:
    header, bodies, widths = _typeset(tables)
    keys = [*range(tables[0].keys)]
    groups = [keys.copy()]
    for k in range(len(keys), len(widths)):
        if header and groups[-1] != keys and sum(widths[j] for j in (*groups[-1], k)) > _LINE:
            groups.append(keys.copy())
        groups[-1].append(k)
    return "\n\n".join(
        _tabular(tables, header, bodies, {k: widths[k] for k in own}) for own in groups
    )


def _width(cell: str) -> float:
    """Returns a cell's rough width in points. A LaTeX command counts as one wide character."""
    shown = re.sub(
        r"[${}^\\]|(?<!\\)_", "", re.sub(r"\\(?!mathrm)[a-zA-Z]+", "M", cell).replace("mathrm", "")
    )
    return _CHARACTER * sum(_RELATIVE_WIDTHS.get(character, 1) for character in shown)


def _tabular(
    tables: Sequence[Table],
    header: list[str],
    bodies: list[list[list[str]]],
    widths: dict[int, float],
    first: str = "",
) -> str:
    """Returns a tabular of the columns whose indices are the keys of `widths`.

    `first`, if given, is the first column's alignment, such as "l".
    """
    kinds, total = ["r" if header else "l"] * len(widths), sum(widths.values())
    kinds[0] = first or kinds[0]
    if total > _LINE:  # wrap the text of the widest column
        widest = int(np.argmax([*widths.values()]))
        kinds[widest] = f"p{{{max([*widths.values()][widest] - _GAP - (total - _LINE), 40):.0f}pt}}"

    def row(cells: list[str]) -> str:
        return " & ".join(cells[k] for k in widths) + r" \\"

    def across(words: str) -> list[str]:
        room = min(max(total, 0.6 * _LINE), _LINE) - _GAP
        kind, words = (
            ("l", words)
            if _width(words) < room
            else (f"p{{{room:.0f}pt}}", rf"\raggedright {words}")
        )
        return [rf"\multicolumn{{{len(widths)}}}{{{kind}}}{{{words}}} \\"] if words else []

    lines = [rf"\noindent{{\small\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}%"]
    lines += [rf"\begin{{tabular}}{{{''.join(kinds)}}}", r"\hline"]
    lines += [row(header), r"\hline"] if header else []
    for table, body in zip(tables, bodies, strict=True):
        lines += [*across(caption(table.title)), *map(row, body)]
        lines += [*across("".join(map(_cell, table.footer))), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}}"])


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return text(cell)
    if isinstance(cell, Name):
        return heading(cell.word)
    if math.isnan(cell.value):
        number = "--"
    elif isinstance(cell, Number):
        number = _math(f"{cell.value:.{cell.digits}g}")
    elif math.isnan(cell.error):
        number = _math(f"{cell.value:.3g}") + "(?)"
    else:
        number = _math(_concise(cell.value, cell.error))
    return text(cell.mark) + number


def _math(number: str) -> str:
    """Returns the number as LaTeX. Math mode is used only if it has a sign, an exponent or ∞."""
    digits, _, exponent = number.replace("inf", r"\infty").partition("e")
    if exponent:
        return rf"${digits}\times10^{{{int(exponent)}}}$"
    return digits if digits[0].isdigit() else f"${digits}$"


def _concise(value: float, error: float) -> str:
    """Returns 0.147(5) for 0.147 ± 0.005. Errors keep one digit, or two if they start with 1."""
    rounded = Decimal(f"{error:.1e}")
    if rounded.as_tuple().digits[0] != 1:
        rounded = Decimal(f"{error:.0e}")
    centre = Decimal(value).quantize(rounded) or Decimal(0).quantize(rounded)  # never -0
    size = max(abs(centre), rounded).adjusted()
    power = 0 if -4 <= size <= 5 else size
    last_place = min(int(rounded.as_tuple().exponent), power)
    digits = f"{centre.scaleb(-power):f}({rounded.scaleb(-last_place):f})"
    return f"{digits}e{power}" if power else digits
