"""Turns arrays into records, which are one dict per row.

Records take 10 times the memory of arrays, so they are made a few at a time.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcflow.reports.report import Record

AT_ONCE = 1000


def records_of(columns: Mapping[str, ArrayLike], keep: ArrayLike = True) -> Iterator[Record]:
    """Broadcasts the columns together, and yields a record for each entry where `keep` is true."""
    kept, *arrays = np.broadcast_arrays(keep, *columns.values())
    for start in range(0, kept.size, AT_ONCE):
        places = start + np.flatnonzero(kept.flat[start : start + AT_ONCE])
        where = np.unravel_index(places, kept.shape)
        for row in zip(*(array[where].tolist() for array in arrays), strict=True):
            yield dict(zip(columns, row, strict=True))


def records_in(dataset: Any, keep: str | None = None) -> Iterator[Record]:
    """Yields a record for each point of an xarray dataset, with its dimensions as the first keys.

    If `keep` names a variable, the points where that variable is 0 are skipped.
    """
    names = dict.fromkeys([*dataset.sizes, *dataset.variables])
    columns = {name: dataset[name].variable.set_dims(dataset.sizes).to_numpy() for name in names}
    return records_of(columns, columns[keep] if keep else True)


def grouped(records: Iterable[Record], names: Iterable[str]) -> list[tuple[Record, list[Record]]]:
    """Groups records by their values for `names`. Returns (shared values, records) pairs."""
    groups: dict[tuple[tuple[str, Any], ...], list[Record]] = {}
    names = list(names)
    for record in records:
        point = tuple((name, record[name]) for name in names if name in record)
        groups.setdefault(point, []).append(record)
    return [(dict(point), own) for point, own in groups.items()]
