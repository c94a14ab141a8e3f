"""How coarsely numbers were rounded, and which modes are nonzero only because of rounding."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from theory.errors import Floats

_SAMPLE = 5000
# Rounding gives null modes tiny values. Small values count as null only after a drop by this
# factor, so a spectrum that decays smoothly to the level of rounding keeps all its modes.
_GAP = 30


@dataclass(frozen=True)
class Precision:
    bits: int  # the width of the floating-point type that held the numbers
    decimals: int  # the most digits that any number has after its decimal point
    digits: int  # the largest count of significant digits in any number

    @staticmethod
    def of(numbers: np.ndarray) -> "Precision":
        """Returns the precision inferred from the numbers' digits. Whole numbers are ignored."""
        sample = numbers[numbers % 1 != 0]
        if sample.size > _SAMPLE:
            sample = sample[np.random.default_rng(0).integers(sample.size, size=_SAMPLE)]
        sample = sample.astype(float)
        written = [Decimal(repr(x)).normalize().as_tuple() for x in sample.tolist()]
        decimals = max((-int(number.exponent) for number in written), default=0)
        digits = max((len(number.digits) for number in written), default=1)
        if numbers.dtype.kind == "f" and numbers.itemsize < 8:
            return Precision(8 * numbers.itemsize, decimals, digits)
        single = decimals > 0 and digits > 7 and _was_single(sample)
        return Precision(32 if single else 64, decimals, digits)

    def errors(self, numbers: Floats) -> Floats:
        """Returns each number's rms rounding error. Whole numbers have no decimal rounding."""
        if self.decimals <= 0:
            return np.zeros_like(numbers)
        size = np.abs(numbers)
        last_digit = 10 ** (np.floor(np.log10(size + 1e-300)) + 1 - self.digits)
        written = np.maximum(last_digit, 10.0**-self.decimals) * (numbers % 1 != 0)
        last_bit = size * float(np.finfo(f"f{self.bits // 8}").eps)
        return np.maximum(written, last_bit) / np.sqrt(12)


def _was_single(sample: Floats) -> bool:
    """Returns whether the numbers seem to be float32 values that were widened or printed."""
    with np.errstate(over="ignore"):
        single = sample.astype(np.float32)
    # Numbers with few binary digits, such as 0.5, are exact in any type, so they are no evidence.
    widened = (single == sample).all() and (np.frexp(sample)[0] * 2**16 % 1).any()
    printed = sample.size > 3 and (single.astype(str).astype(float) == sample).all()
    return bool(widened or printed)


def rank_above(values: Floats, floor: Callable[[int], Floats | float]) -> int:
    """Returns how many of `values`, sorted largest first, are more than rounding error.

    `floor(rank)` is the most that `values[rank:]` can be if they are only rounding error.
    """
    for rank in np.flatnonzero(values[:-1] > _GAP * np.abs(values[1:])) + 1:
        if (values[rank:] <= floor(int(rank))).all():
            return int(rank)
    return values.size
