"""The types of a study's options. Each takes what a flag, a TOML file or Python would give."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainValidator

from mcflow import notation
from theory.errors import checked_array, checked_times
from theory.model import checked_theta

MAX_N = 10**15
MAX_PARTS = 100_000


def _sweep(value: Any) -> float | tuple[float, ...]:
    return notation.grid(value) if notation.is_list(value) else notation.number(value)


def _sizes(value: Any) -> int | tuple[int, ...]:
    sizes = _sweep(value)
    checked_array("n", sizes, 1, MAX_N)
    return tuple(map(notation.whole, sizes)) if isinstance(sizes, tuple) else notation.whole(sizes)


def _counts(value: Any) -> int | tuple[int, ...]:
    counts = tuple(map(notation.whole, notation.items(value)))
    if min(counts, default=0) < 1:
        raise ValueError("it must be 1 or more")
    return counts if len(counts) > 1 else counts[0]


def _theta(value: Any) -> tuple[float, ...]:
    return tuple(checked_theta(notation.grid(value)).tolist())


def _w(value: Any) -> tuple[float, ...]:
    return tuple(checked_array("w", notation.grid(value), high=1e6).tolist())


def _times(value: Any) -> tuple[float, ...]:
    return tuple(checked_times(notation.grid(value)).tolist())


def _teacher(value: Any) -> str | tuple[float, ...]:
    if isinstance(value, str) and value in ("even", "random"):
        return value
    try:
        return tuple(map(notation.number, notation.items(value)))
    except ValueError:
        raise ValueError(
            "it must be even, random, block masses like 0.05,0.95, or a file that exists"
        ) from None


def _values(value: Any) -> tuple[float, ...]:
    return tuple(checked_array("a singular value", value, 0, 1e30).tolist())


def _keep(value: Any) -> int | str:
    if str(value) == "all":
        return "all"
    if (count := notation.whole(value)) < 1:
        raise ValueError("it must be all, or 1 or more")
    return count


def _part(value: Any) -> tuple[int, ...]:
    items = value.split("/") if isinstance(value, str) else notation.items(value)
    numbers = tuple(map(notation.whole, items))
    if len(numbers) != 2 or not 1 <= numbers[0] <= numbers[1] <= MAX_PARTS:
        raise ValueError(f"a part is like 3/16, counted from 1, of at most {MAX_PARTS}")
    return numbers


Number = Annotated[float, BeforeValidator(notation.number)]
Whole = Annotated[int, BeforeValidator(notation.whole)]
Sweep = Annotated[float | tuple[float, ...], PlainValidator(_sweep)]
Sizes = Annotated[int | tuple[int, ...], PlainValidator(_sizes)]
Counts = Annotated[int | tuple[int, ...], PlainValidator(_counts)]
Blocks = Annotated[tuple[tuple[float, float], ...], PlainValidator(notation.blocks)]
Teacher = Annotated[str | tuple[float, ...], PlainValidator(_teacher)]
Values = Annotated[tuple[float, ...], PlainValidator(_values)]
Thetas = Annotated[tuple[float, ...], PlainValidator(_theta)]
Ws = Annotated[tuple[float, ...], PlainValidator(_w)]
Times = Annotated[tuple[float, ...], PlainValidator(_times)]
Keep = Annotated[int | Literal["all"], PlainValidator(_keep)]
Part = Annotated[tuple[int, int], PlainValidator(_part)]
