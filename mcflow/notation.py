"""Parsers for the lists, grids, sizes and durations that users give in flags, TOML or Python."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from numbers import Real
from typing import Any

import numpy as np

MAX_GRID = 100_000
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SLURM_FORMS = {"#:#": "ms", "#:#:#": "hms", "#-#": "dh", "#-#:#": "dhm", "#-#:#:#": "dhms"}


def number(value: Any) -> float:
    if isinstance(value, bool | np.bool_ | np.complexfloating):
        raise ValueError(f"{value} is not a number")
    try:
        return float(value) + 0.0
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{value!r} is not a number") from None


def whole(value: Any) -> int:
    """Parses a whole number exactly, however long it is. `1e6` is allowed."""
    try:
        exact = Decimal(str(value))
        if exact.is_finite() and exact.adjusted() < 100 and exact == int(exact):
            return int(exact)
    except InvalidOperation:
        pass
    raise ValueError(f"{value!r} is not a whole number")


def items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    if isinstance(value, Mapping | bytes):  # these would iterate as keys or single bytes
        raise ValueError("it must be a value or a list")
    return list(value) if is_list(value) else [value]


def is_list(value: Any) -> bool:
    if isinstance(value, str):
        return "," in value or ":" in value
    return np.iterable(value)


def grid(value: Any) -> tuple[float, ...]:
    """Returns the points of a grid, which is a list of numbers and ranges, such as `1,10,inf`.

    A range is kind:start:stop:count, as in `lin:0:10:21`, `log:0.1:2000:50` or `steps:1:1000:20`.
    """
    points: list[float] = []
    for item in items(value):
        points += _range(item) if isinstance(item, str) and ":" in item else [number(item)]
        if len(points) > MAX_GRID:
            raise ValueError(f"a grid has at most {MAX_GRID} points")
    if not points:
        raise ValueError("at least one value is needed")
    distinct, counts = np.unique(points, return_counts=True, equal_nan=False)
    if counts.max() > 1:
        raise ValueError(f"{distinct[counts.argmax()]:.12g} is there twice")
    return tuple(points)


def _range(text: str) -> list[float]:
    kind, *parts = (part.strip() for part in text.split(":"))
    if kind not in ("lin", "log", "steps") or len(parts) != 3:
        raise ValueError(
            "a grid is like 1,10,inf or lin:0:10:21 or log:0.1:2000:50 or steps:1:99:9"
        )
    start, stop, count = number(parts[0]), number(parts[1]), whole(parts[2])
    if not 2 <= count <= MAX_GRID:
        raise ValueError(f"a range has from 2 to {MAX_GRID} points")
    if not math.isfinite(stop - start) or (kind != "lin" and min(start, stop) <= 0):
        raise ValueError("the ends of a range must be finite, and above 0 for log and steps")
    points = (np.linspace if kind == "lin" else np.geomspace)(start, stop, count)
    # Round the points, so that `sel(time=10)` finds 10 and every machine gets the same grid.
    rounded = [float(f"{point:.12g}") for point in points]
    return [*dict.fromkeys(np.rint(rounded).tolist())] if kind == "steps" else rounded


def blocks(value: Any) -> tuple[tuple[float, float], ...]:
    """Returns (singular value, fraction) pairs, from a list, a dict or text like `1:0.3,2:0.7`."""
    entries = value.items() if isinstance(value, Mapping) else items(value)
    pairs = [item.split(":") if isinstance(item, str) else items(item) for item in entries]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise ValueError("blocks are value:fraction pairs, like 1:0.3,0.2:0.7")
    return tuple((number(singular), number(fraction)) for singular, fraction in pairs)


def byte_size(value: Any) -> int:
    """Returns a number of bytes, from a number or from text like `8GB` or `500MiB`."""
    from dask.utils import parse_bytes

    with suppress(ValueError, OverflowError):
        if re.match(r"\s*\.?\d", str(value)) and (size := parse_bytes(str(value))) >= 1:
            return size
    raise ValueError("a size is like 8GB or 500MiB")


def duration(value: Any) -> float:
    """Returns seconds, from a number, text like `90s` or `11.5h`, or a SLURM time like `1-12`."""
    seconds = number(value) if isinstance(value, Real) else _written_seconds(str(value))
    if not seconds > 0:
        raise ValueError("a duration is above 0, and like 90s, 45m, 11.5h, 2d, 11:30:00 or 1-12")
    return seconds


def _written_seconds(text: str) -> float:
    text = text.strip().lower()
    if plain := re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+)\s*([smhd]?)", text):
        digits, unit = plain.groups()
        if not unit:
            raise ValueError(f"a duration needs a unit, like {digits}m or {digits}s")
        return float(digits) * _SECONDS[unit]
    for form, units in _SLURM_FORMS.items():
        if clock := re.fullmatch(form.replace("#", r"(\d+)"), text):
            fields = zip(clock.groups(), units, strict=True)
            return sum(float(digits) * _SECONDS[unit] for digits, unit in fields)
    return 0


def format_seconds(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds >= 2 * _SECONDS[unit]), "s")
    return f"{float(f'{seconds / _SECONDS[unit]:.2g}'):g} {'min' if unit == 'm' else unit}"


def format_bytes(size: float) -> str:
    from dask import utils

    return str(utils.format_bytes(int(size)))
