"""Reports and their tables. They hold no markup, so one report serves every format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mcflow.reports.cells import Cell

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]  # empty for a list of names and values
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    footer: Sequence[Cell] = ()  # joined into one line
    keys: int = 1  # how many of the first columns name a row


@dataclass(frozen=True)
class Report:
    # The rows for CSV and JSON, at full precision. An iterator is printed as it goes, so its
    # records must all have the same names.
    records: Iterable[Record]
    parts: Iterable[Table | str]  # tables and remarks, read only for plain text and LaTeX
    document: Any = None  # if given, JSON prints this in place of the records
    # With a caption, the tables are the sections of one table for a paper, and have the same
    # columns. As in the caption of a figure, symbols stand between dollar signs.
    caption: str = ""
