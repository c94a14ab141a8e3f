"""Prints reports as plain text with aligned columns, for a terminal."""

from collections.abc import Iterator

from mcflow.reports.report import Report, Table


def as_plain_text(report: Report) -> Iterator[str]:
    blocks = [f"{_aligned(part)}\n" if isinstance(part, Table) else part for part in report.parts]
    yield "\n".join(blocks).rstrip("\n")


def _aligned(table: Table) -> str:
    rows = [list(map(str, row)) for row in (table.header, *table.rows) if row and table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = str.rjust if table.header else str.ljust
    lines = ("  ".join(map(pad, row, widths)).rstrip() for row in rows)
    return "\n".join(filter(None, (table.title, *lines, "".join(map(str, table.footer)))))
