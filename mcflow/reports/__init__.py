"""What a command has to say, and the formats that it can be printed in."""

from collections.abc import Callable, Iterator

from mcflow.reports.for_programs import as_csv, as_json
from mcflow.reports.latex import as_latex
from mcflow.reports.plain import as_plain_text
from mcflow.reports.report import Report, Table

__all__ = ["FORMATS", "Report", "Table"]

# Each format yields its text in pieces.
FORMATS: dict[str, Callable[[Report], Iterator[str]]] = {
    "table": as_plain_text,
    "json": as_json,
    "csv": as_csv,
    "latex": as_latex,
}
