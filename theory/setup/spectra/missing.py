"""Leaves out rows with missing values, and spots numbers such as -999 that may stand for one."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from theory.errors import Floats, InputError
from theory.setup.spectra.tables import as_array, labels_of, names_of

_NINES = [float(f"{'9' * a}.{'9' * b}") for a in range(2, 10) for b in range(5)]
_USUAL_CODES = [*_NINES, *(-code for code in _NINES), -9.99, -9.999, -999.25, -32768, 1e20, -1e20]


@dataclass(frozen=True)
class Missing:
    """The parsed option `missing`. A code is a value, such as -999, that marks a missing cell.

    By default no row is left out, and a number that looks like a code raises an error.
    """

    leaves_out: bool = False
    codes: tuple[float, ...] = ()
    words: tuple[str, ...] = ()  # codes that are text, such as NA, which only files can hold
    asks: bool = True

    @staticmethod
    def parse(given: Any) -> "Missing":
        """Returns the `Missing` for a code, a list of codes, or codes separated by commas."""
        if given is None or isinstance(given, Missing):
            return given or Missing()
        if isinstance(given, str):
            given = given.split(",")
        items = list(given) if np.iterable(given) else [given]
        if any(isinstance(item, bool) or not isinstance(item, str | Real) for item in items):
            raise InputError(f"missing is {given!r}, but must be codes like -99.99, empty or none")
        texts = [str(item).strip().replace("−", "-") for item in items]
        codes, words = [], []
        for text in texts:
            try:
                codes.append(float(text))
            except ValueError:
                words += [] if text in ("empty", "none") else [text]
        return Missing(texts != ["none"], tuple(codes), tuple(words), "none" not in texts)

    def cells(self, numbers: np.ndarray) -> np.ndarray:
        """Returns a mask of the cells with NaN or a code. It is all False unless `leaves_out`."""
        if not self.leaves_out:
            return np.zeros(numbers.shape, bool)
        return np.isnan(numbers) | np.isin(numbers, _as_stored(self.codes, numbers.dtype))

    def ask(self, numbers: np.ndarray, names: Sequence[Any], spelling: str) -> None:
        """Raises InputError if a number looks like a code for a missing value.

        `spelling` shows how to write the option in the error message, such as "--missing {}".
        """
        if not self.asks or not (found := suspected_codes(numbers)):
            return
        code, (column, count) = next(iter(found.items()))
        settled = [*(f"{code:.15g}" for code in self.codes), *self.words]
        listed = ",".join([*settled, *found])
        as_data = ",".join([*(settled or ["empty"] * self.leaves_out), "none"])
        raise InputError(
            f"column {names[column]} has {code} in {count} of {len(numbers)} rows, far from its "
            f"other values, so it may be a code for a missing value; give "
            f"{spelling.format(listed)} to leave such rows out, or {spelling.format(as_data)} if "
            "it is data"
        )


def without_missing_rows(tables: Mapping[str, Any], given: Any) -> list[Any]:
    """Returns the tables without the rows that have a missing cell in any of them.

    The tables must have equally many rows. `given` is the user's `missing` option.
    """
    missing = Missing.parse(given)
    for word in missing.words:
        raise InputError(f"missing has {word!r}, but must be numbers, empty or none")
    arrays = {name: as_array(name, table) for name, table in tables.items()}
    if any(a.ndim != 2 or not a.size or a.dtype.kind not in "biuf" for a in arrays.values()):
        return list(tables.values())  # `checked_numbers` says what is wrong with them
    kept = ~np.any([missing.cells(array).any(axis=1) for array in arrays.values()], axis=0)
    if not kept.any():
        raise InputError("every row has a missing value")
    for name, array in arrays.items():
        names = names_of(tables[name], 1) or range(1, array.shape[1] + 1)
        try:
            missing.ask(array if kept.all() else array[kept], [*map(repr, names)], 'missing="{}"')
        except InputError as error:
            raise InputError(f"in {name}, {error}") from None
    if kept.all():
        return list(tables.values())
    logging.getLogger(__name__).info("%s", rows_left_out(int((~kept).sum())))
    return [
        (arrays[name] if labels_of(table, 1) is None else table)[kept]
        for name, table in tables.items()
    ]


def rows_left_out(count: int) -> str:
    return f"left out {count} row{'s' * (count != 1)} with missing values"


def suspected_codes(numbers: np.ndarray) -> dict[str, tuple[int, int]]:
    """Returns the numbers that look like codes for a missing value.

    Each key is a number as text. Its value is the first column in which the number is suspect,
    and how often it occurs there.
    """
    usual = _as_stored(_USUAL_CODES, np.dtype(float))
    low, high = (end.astype(float) for end in (numbers.min(axis=0), numbers.max(axis=0)))
    round_low = np.isfinite(low) & (low <= -9) & (low == np.floor(low))

    @cache
    def has_neighbours(code: float) -> bool:
        """Returns whether other whole numbers lie near `code`. If so, it may be real data."""
        start, end = np.sort([0.85 * code, 1.15 * code])
        near = numbers[(numbers > start) & (numbers < end)]
        return bool(((near != code) & (near % 1 == 0)).any())

    found: dict[str, tuple[int, int]] = {}
    for i in np.flatnonzero(np.isin(low, usual) | np.isin(high, usual) | round_low):
        values, counts = np.unique(numbers[:, i].astype(float), return_counts=True)
        is_usual = np.isin(values, usual)
        for code, count in zip(values[is_usual], counts[is_usual], strict=True):
            if _stands_apart(code, count, values[~is_usual], len(numbers), has_neighbours):
                found.setdefault(_written(code), (int(i), int(count)))
        # A negative whole number that is not a usual code, such as -200, is suspect only if it is
        # repeated and lies far below the rest of its column.
        repeated = round_low[i] and counts[0] >= 3 and values.size > 5
        if repeated and values[1] - values[0] > 3 * (values[-1] - values[1]):
            found.setdefault(_written(values[0]), (int(i), int(counts[0])))
    return found


def _stands_apart(
    code: float, count: int, others: Floats, rows: int, has_neighbours: Callable[[float], bool]
) -> bool:
    """Returns whether `code` is so far from its column's other values that it is suspect.

    `others` holds those values, distinct and sorted. `count` is how often `code` occurs.
    """
    if not others.size:
        return code < 0
    gap = max(others[0] - code, code - others[-1])
    if gap <= max(np.ptp(np.quantile(others, [0.1, 0.9])), 0.2 * abs(code)):
        return False
    if count == 1 and code % 1 == 0 and gap < 10 * np.ptp(others) and has_neighbours(code):
        return False
    if code < 0:
        return True
    like_prices = np.mean([_written(value).endswith("9") for value in others[-100:]]) > 0.5
    return not like_prices and (count > 1 or (rows > 4 and gap > 3 * np.ptp(others)))


def _as_stored(codes: Sequence[float], dtype: np.dtype) -> Floats:
    """Returns each code three times: as given, rounded to float32, and rounded to `dtype`.

    So a code still matches after the data was rounded. An integer `dtype` rounds nothing.
    """
    types = (float, np.float32, dtype if dtype.kind == "f" else float)
    with np.errstate(over="ignore"):
        return np.concatenate([np.array(codes, each) for each in types], dtype=float)


def _written(number: float) -> str:
    """Returns the shortest text for `number`, at float32 precision if that loses nothing."""
    single = np.float32(number) if abs(number) < 1e30 else number
    return str(single if float(single) == number else number).removesuffix(".0")
