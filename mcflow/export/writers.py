"""The file writers. Each takes a path, pieces of rows and attributes, and returns the row count."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from mcflow.export.rows import Column, Piece
from mcflow.reports.for_programs import csv_line

Attributes = Mapping[str, Any]


def _write_csv(opener: Any, path: Path, pieces: Iterator[Piece], _: Attributes) -> int:
    count = 0
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        for piece in pieces:
            if not count:
                file.write(csv_line(piece) + "\n")
            columns = list(piece.values())
            point = list(piece).index("index")
            lines = _lines([_starts(columns[:point]), *map(_texts, columns[point:])])
            file.write("\n".join(lines) + "\n")
            count += len(lines)
    return count


def _lines(columns: Iterable[list[str]]) -> list[str]:
    return list(map(",".join, zip(*columns, strict=True)))


def _starts(columns: list[Column]) -> list[str]:
    """Returns each row's CSV text for these columns. A run of equal rows is formatted only once."""
    changes = np.any([np.diff(places, prepend=-1) != 0 for _, places in columns], axis=0)
    texts = _lines(_texts(Column(values, places[changes])) for values, places in columns)
    return np.array(texts, object)[changes.cumsum() - 1].tolist()


def _texts(column: Column) -> list[str]:
    """Returns each number as the shortest text that reads back exactly. `repr` is far slower."""
    values = np.ascontiguousarray(column.values)
    listed = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    texts = np.array(listed[1:-1].split(","), object)
    texts[np.isnan(values)], texts[values == np.inf], texts[values == -np.inf] = "", "inf", "-inf"
    return texts[column.places].tolist()


def _write_parquet(path: Path, pieces: Iterator[Piece], attributes: Attributes) -> int:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    metadata = {f"mcflow.{name}": str(value) for name, value in attributes.items()}
    tables = (
        pyarrow.table({name: values[places] for name, (values, places) in piece.items()})
        for piece in pieces
    )
    first, count = next(tables), 0
    with path.open("wb") as file, ParquetWriter(file, first.schema.with_metadata(metadata)) as out:
        for table in chain([first], tables):
            out.write_table(table)
            count += len(table)
    return count


WRITERS: dict[str, Callable[[Path, Iterator[Piece], Attributes], int]] = {
    ".csv": partial(_write_csv, open),
    # Higher gzip levels are several times slower, and make a file of numbers hardly any smaller.
    ".csv.gz": partial(_write_csv, partial(gzip.open, compresslevel=1)),
    ".parquet": _write_parquet,
}
