"""Turns arrays into records (a dict per row), a few at a time, as they take 10 times the memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcflow.reports.report import Record

AT_ONCE = 1000


def records_of(columns: Mapping[str, ArrayLike], keep: ArrayLike = True) -> Iterator[Record]:
    """Yields a record for each point that the columns broadcast to, where `keep` is true."""
    kept, *arrays = np.broadcast_arrays(keep, *columns.values())
    for start in range(0, kept.size, AT_ONCE):
        places = start + np.flatnonzero(kept.flat[start : start + AT_ONCE])
        where = np.unravel_index(places, kept.shape)
        for row in zip(*(array[where].tolist() for array in arrays), strict=True):
            yield dict(zip(columns, row, strict=True))


def records_in(dataset: Any, keep: str | None = None) -> Iterator[Record]:
    """Yields a record for each point of a dataset, or for those where the variable `keep` is not 0.

    The dimensions come first.
    """
    names = dict.fromkeys([*dataset.sizes, *dataset.variables])
    columns = {name: dataset[name].variable.set_dims(dataset.sizes).to_numpy() for name in names}
    return records_of(columns, columns[keep] if keep else True)


def grouped(records: Iterable[Record], names: Iterable[str]) -> list[tuple[Record, list[Record]]]:
    """Groups the records by whichever of `names` they have, as (values, records) pairs."""
    groups: dict[tuple[tuple[str, Any], ...], list[Record]] = {}
    names = list(names)
    for record in records:
        point = tuple((name, record[name]) for name in names if name in record)
        groups.setdefault(point, []).append(record)
    return [(dict(point), own) for point, own in groups.items()]
