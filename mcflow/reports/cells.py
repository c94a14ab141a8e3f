"""What a table's cell holds: text, a name, a rounded number, or a value with its error."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Number:
    value: float
    digits: int = 5
    mark: str = ""

    def __str__(self) -> str:
        return self.mark + ("-" if math.isnan(self.value) else f"{self.value:.{self.digits}g}")


@dataclass(frozen=True)
class WithError:
    value: float
    error: float  # above 0, or NaN where it is unknown
    mark: str = ""

    def __str__(self) -> str:
        """Returns "value ± error", with both rounded at the error's second significant digit."""
        if math.isnan(self.error):
            return f"{self.mark}{self.value:.3g} ± ?"
        decimals = 1 - math.floor(math.log10(self.error))
        if not 0 <= decimals <= 12:
            return f"{self.mark}{self.value:.6g} ± {self.error:.2g}"
        return f"{self.mark}{self.value:.{decimals}f} ± {self.error:.{decimals}f}"


@dataclass(frozen=True)
class Name:
    """The name of a quantity, which a format may print as its symbol."""

    word: str

    def __str__(self) -> str:
        return self.word


Cell = str | Name | Number | WithError


def with_error(mean: float, error: float, mark: str = "") -> Cell:
    """Returns a cell for mean ± error, or for the mean alone if the error is NaN or negligible."""
    if not error > 1e-12 * abs(mean):
        return Number(mean, mark=mark)
    return WithError(mean, error if math.isfinite(error) else math.nan, mark)


def with_uncertainty(value: float, uncertainty: float) -> Cell:
    """Returns a cell for a prediction. An unknown uncertainty shows as "± ?"."""
    if math.isnan(uncertainty) and not math.isnan(value):
        return WithError(value, uncertainty)
    return with_error(value, uncertainty)


def time_cell(t: float, digits: int = 5) -> Number:
    """Returns a cell for a time. A whole number, such as a count of steps, is not rounded."""
    return Number(t, 15 if t % 1 == 0 and t < 1e15 else digits)
