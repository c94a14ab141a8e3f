"""JSON and CSV, whose numbers read back exactly."""

import csv
import io
import json
import math
from collections.abc import Iterable
from typing import Any

from mcflow.reports.report import Report

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def as_json(report: Report) -> str:
    value = report.records if report.document is None else report.document
    return json.dumps(_strict(value), indent=2, allow_nan=False)


def _strict(value: Any) -> Any:
    """JSON has neither NaN nor infinity: they become null and "inf"."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def as_csv(report: Report) -> str:
    names = list(dict.fromkeys(name for record in report.records for name in record))
    rows = (map(record.get, names) for record in report.records)
    return "\n".join(map(csv_line, (names, *rows)))


def csv_line(values: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_field, values))
    return line.getvalue().removesuffix("\r\n")


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value))
    # A spreadsheet runs such text, even in quotes, unless an apostrophe comes first.
    if isinstance(value, str) and value.lstrip().startswith(_STARTS_A_FORMULA):
        return f"'{value}"
    return value
