"""Reads the numbers and labels of users' arrays and DataFrames, and pairs them up by label."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from theory.errors import InputError

MAX_FEATURES, MAX_VALUES = 30_000, 200_000
# Matches a trailing 00:00 after a date, or .0 after a whole number. Only some containers print
# these, so they are removed before labels are compared.
_PADDING = re.compile(r"(?<=\d)([ T]00:00(:00(\.0+)?)?|\.0)$")


def as_array(name: str, values: Any) -> np.ndarray:
    """Returns `values` as a NumPy array without losing precision. Masked entries become NaN."""
    if np.ma.is_masked(values):
        return np.where(values.mask, np.nan, values.data)
    if hasattr(values, "toarray"):  # sparse
        require_few(name, values.shape)
        return values.toarray()
    if is_frame(values):
        for column, dtype in values.dtypes.items():
            if dtype.kind not in "biuf":
                raise InputError(f"{name} has the column {column!r} of type {dtype}; drop it")
        return values.to_numpy(common_type(float_types(values.dtypes)), na_value=np.nan)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths") from None


def require_few(name: str, shape: tuple[int, ...]) -> None:
    if shape[-1] > (limit := MAX_VALUES if len(shape) == 1 else MAX_FEATURES):
        raise InputError(f"{name} has {shape[-1]} features, but at most {limit} are allowed")


def is_frame(values: Any) -> bool:
    return hasattr(values, "columns") and hasattr(values, "iloc")


def float_types(dtypes: Any) -> list[str]:
    """Returns each column's float type, or float64 for a column that does not hold floats."""
    return [f"f{min(getattr(t, 'itemsize', 8), 8) if t.kind == 'f' else 8}" for t in dtypes]


def common_type(types: Sequence[str]) -> str:
    """Returns the widest of these float types, such as "f8" for "f4" and "f8"."""
    return max(types, default="f8")


def labels_of(values: Any, axis: int) -> Any:
    """Returns the pandas index along an axis of a DataFrame, Series or DataArray, or else None."""
    if hasattr(values, "iloc"):
        return values.axes[axis]
    return values.indexes.get(values.dims[axis]) if hasattr(values, "indexes") else None


def names_of(values: Any, axis: int) -> tuple[str, ...] | None:
    """Returns the labels along an axis as text, or None if there are none."""
    labels = labels_of(values, axis)
    return None if labels is None else tuple(map(as_name, labels))


def as_name(label: Any) -> str:
    """Returns a label as text, spelled the same whichever kind of table it came from."""
    if isinstance(label, tuple):
        return " ".join(map(as_name, label))
    return _PADDING.sub("", str(label).strip())


def only_numbered(names: Sequence[str]) -> bool:
    return all(map(str.isdecimal, names))


def matching_order(
    names: Sequence[str] | None, others: Sequence[str] | None, noun: str, other_noun: str
) -> list[int] | slice:
    """Returns the index that puts `others` in the order of `names`.

    Lists with the same names are matched by name, and any others keep their order. In the second
    case, InputError is raised if a shared name changes position, unless one list is all numbers.
    """
    if names is None or others is None or names == others or len(names) != len(others):
        return slice(None)
    places = {name: i for i, name in enumerate(others)}
    if len(places) == len(others) and places.keys() == set(names):
        return [places[name] for name in names]
    if only_numbered(names) or only_numbered(others):
        return slice(None)
    for i, name in enumerate(names):
        if name in places and others[i] != name:
            raise InputError(
                f"{name!r} is {noun} {i + 1} but {other_noun} {places[name] + 1}, and the other "
                "names do not pair off; give both the same names, or the same order"
            )
    _log_pairing("the names differ, so they are paired in order", names, others)
    return slice(None)


def require_rows_in_step(inputs: Sequence[str], targets: Sequence[str], advice: str) -> None:
    """Raises InputError if the row labels show that inputs and targets are misaligned.

    Unrelated labels are accepted, and so are shifted ones, such as tomorrow's dates against
    today's. `advice` is added to the end of the error message.
    """
    differing = [i for i, (a, b) in enumerate(zip(inputs, targets, strict=True)) if a != b]
    if not differing:
        return
    places = {name: i for i, name in enumerate(targets)}
    shared = [places[name] for name in inputs if name in places]
    related = len(places) == len(targets) and len(shared) > max(len(inputs) / 2, 2)
    if set(inputs) == places.keys() or (related and shared == sorted(shared, reverse=True)):
        fault = "have the same rows in different orders"
    elif not related or _counts_rows(inputs) or _counts_rows(targets):
        return
    elif len(differing) < len(inputs) and any(inputs[i] in places for i in differing):
        fault = "each lack rows that the other has"
    else:
        _log_pairing("the rows' labels differ, so rows are paired in order", inputs, targets)
        return
    first = differing[0]
    raise InputError(
        f"the inputs and the targets {fault}: row {first + 1} is {inputs[first][:40]!r} in one and "
        f"{targets[first][:40]!r} in the other; {advice}"
    )


def _counts_rows(names: Sequence[str]) -> bool:
    return any(all(name == str(i) for i, name in enumerate(names, start)) for start in (0, 1))


def _log_pairing(what: str, names: Sequence[str], others: Sequence[str]) -> None:
    ends = (each[end][:40] for end in (0, -1) for each in (names, others))
    logging.getLogger(__name__).info("%s, from %r with %r to %r with %r", what, *ends)
