"""The reports that commands print, and their output formats."""

from collections.abc import Callable, Iterator

from mcflow.reports.for_programs import as_csv, as_json
from mcflow.reports.latex import as_latex
from mcflow.reports.plain import as_plain_text
from mcflow.reports.report import Report, Table

__all__ = ["FORMATS", "Report", "Table"]

# Maps each format's name to a function that yields a report's text in pieces.
FORMATS: dict[str, Callable[[Report], Iterator[str]]] = {
    "table": as_plain_text,
    "json": as_json,
    "csv": as_csv,
    "latex": as_latex,
}
