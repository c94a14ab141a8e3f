"""Prints reports as JSON or CSV, with enough digits that every number reads back exactly."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from mcflow.reports.report import Record, Report

_STARTS_A_FORMULA = ("=", "+", "-", "@")
RECORDS_AT_ONCE = 1000


def as_json(report: Report) -> Iterator[str]:
    if report.document is not None:
        yield _json(report.document)
        return
    opening = "[\n"
    for records in _in_pieces(report):
        yield opening + _json(records).removeprefix("[\n").removesuffix("\n]")
        opening = ",\n"
    yield "[]" if opening == "[\n" else "\n]"


def _in_pieces(report: Report) -> Iterator[list[Record]]:
    records = iter(report.records)
    while piece := list(islice(records, RECORDS_AT_ONCE)):
        yield piece


def _json(value: Any) -> str:
    return json.dumps(_strict(value), indent=2, allow_nan=False)


def _strict(value: Any) -> Any:
    """Replaces NaN by null and infinity by "inf", since JSON has neither."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def as_csv(report: Report) -> Iterator[str]:
    pieces = _in_pieces(report)
    first = next(pieces, [])
    known = report.records if isinstance(report.records, Sequence) else first
    names = list(dict.fromkeys(name for record in known for name in record))
    yield csv_line(names)
    for records in chain([first], pieces):
        yield "".join(f"\n{csv_line(map(record.get, names))}" for record in records)


def csv_line(values: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_field, values))
    return line.getvalue().removesuffix("\r\n")


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value))
    # A spreadsheet would run this text as a formula, even in quotes. An apostrophe prevents that.
    if isinstance(value, str) and value.lstrip().startswith(_STARTS_A_FORMULA):
        return f"'{value}"
    return value
