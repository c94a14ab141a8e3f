"""Reports and their tables. They hold no markup, so one report serves every format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mcflow.reports.cells import Cell

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]  # the column names, or empty if the rows are (name, value) pairs
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    footer: Sequence[Cell] = ()  # cells that are joined into one line below the rows
    keys: int = 1  # how many leading columns label the rows, rather than hold results


@dataclass(frozen=True)
class Report:
    # The rows for CSV and JSON, at full precision. If this is an iterator, CSV takes its columns
    # from the first records, so all records must have the same keys.
    records: Iterable[Record]
    parts: Iterable[Table | str]  # tables and remarks, read only for plain text and LaTeX
    document: Any = None  # if given, JSON prints this in place of the records
    # If a caption is given, LaTeX joins all the tables into one captioned table, so they must have
    # the same columns. Math in the caption goes between dollar signs.
    caption: str = ""
