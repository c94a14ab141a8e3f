"""The errors that `mcflow` and `theory` raise, and checks of the numbers that users give."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# The largest scale that a user may give, such as θ. Its square is still well within float64.
LARGEST_SCALE = 1e120


class InputError(ValueError):
    """The user's request is not valid. The message is one line and names the cause."""


class ConvergenceError(ArithmeticError):
    """An iteration did not converge, so there is no number to return."""


class MeasureError(RuntimeError):
    """A user's function failed on a realization, which the message names."""


class StoreError(OSError):
    """A store is damaged or cannot be written."""


def checked_number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name} is {value!r}, but must be a number")
    if low <= (number := float(value) + 0.0) <= high:
        return number
    return float(checked_array(name, number, low, high))  # raises the range error


def checked_array(
    name: str, values: ArrayLike, low: float = -math.inf, high: float = math.inf
) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind != "c":
            array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} is {values!r}, but must be numbers") from None
    if array.dtype.kind == "c" or np.ma.is_masked(values):
        raise InputError(f"{name} has complex or masked entries, but must be real numbers")
    outside = ~((array >= low) & (array <= high))
    if outside.any():
        raise InputError(
            f"{name} is {array[outside][0]:.12g}, but must be from {low:g} to {high:g}"
        )
    return np.asarray(array + 0.0)  # turns -0.0 into 0.0, so both seed the same random numbers


def checked_times(t: ArrayLike) -> Floats:
    return checked_array("a time", t, 0, np.inf)


def checked_shares(name: str, values: ArrayLike) -> tuple[float, ...]:
    shares = checked_array(name, values, 0, 1)
    if shares.ndim != 1:
        raise InputError(f"{name} must be a list of numbers")
    if abs(shares.sum() - 1) > 1e-9:
        raise InputError(f"{name} sum to {shares.sum():.12g}, but must sum to 1")
    return tuple(shares.tolist())


def checked_count(name: str, value: Any, low: int = 1) -> int:
    whole = isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0
    if not whole or value < low:
        raise InputError(f"{name} is {value!r}, but must be a whole number, {low} or more")
    return int(value)
