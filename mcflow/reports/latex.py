"""LaTeX that needs no package."""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from mcflow.reports.cells import Cell, Number
from mcflow.reports.report import Report, Table

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # At the start of a row, [ and * would be read as part of the \\ before them.
    | {character: f"{{{character}}}" for character in "[*`"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)


def as_latex(report: Report) -> Iterator[str]:
    """Tables with the same columns make one tabular. Remarks become comments."""
    tables: dict[tuple[str, ...], list[Table]] = {}
    remarks: list[str] = []
    for part in report.parts:
        if isinstance(part, Table):
            tables.setdefault(tuple(part.header), []).append(part)
        else:
            remarks += [f"% {line}" for line in part.splitlines() if line]
    yield "\n".join(["\n\n".join(map(_tabular, tables.values())), *remarks])


def _tabular(tables: Sequence[Table]) -> str:
    header = tables[0].header
    columns = "r" * len(header) or "ll"
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
    if header:
        lines += [_row(header), r"\hline"]
    for table in tables:
        lines += _across([table.title], len(columns))
        lines += map(_row, table.rows)
        lines += [*_across(table.footer, len(columns)), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"])


def _across(cells: Sequence[Cell], width: int) -> list[str]:
    text = "".join(map(_cell, cells))
    return [rf"\multicolumn{{{width}}}{{l}}{{{text}}} \\"] if text else []


def _row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return _text(cell)
    if math.isnan(cell.value):
        number = "--"
    elif isinstance(cell, Number):
        number = _math(f"{cell.value:.{cell.digits}g}")
    elif math.isnan(cell.error):
        number = _math(f"{cell.value:.3g}") + "(?)"
    else:
        number = _math(_concise(cell.value, cell.error))
    return _text(cell.mark) + number


def _text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(text.splitlines()).translate(_ESCAPES))


def _math(number: str) -> str:
    """Math mode only where it is needed: for a sign, a power of ten or infinity."""
    digits, _, exponent = number.replace("inf", r"\infty").partition("e")
    if exponent:
        return rf"${digits}\times10^{{{int(exponent)}}}$"
    return digits if digits[0].isdigit() else f"${digits}$"


def _concise(value: float, error: float) -> str:
    """Like 0.147(5). The error has one digit, or two if the first is 1."""
    rounded = Decimal(f"{error:.1e}")
    if rounded.as_tuple().digits[0] != 1:
        rounded = Decimal(f"{error:.0e}")
    centre = Decimal(value).quantize(rounded) or Decimal(0).quantize(rounded)  # never -0
    size = max(abs(centre), rounded).adjusted()
    power = 0 if -4 <= size <= 5 else size
    last_place = min(int(rounded.as_tuple().exponent), power)
    digits = f"{centre.scaleb(-power):f}({rounded.scaleb(-last_place):f})"
    return f"{digits}e{power}" if power else digits
