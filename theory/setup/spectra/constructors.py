"""`Spectrum`, by which users make each kind of spectrum."""

from abc import ABC
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from theory.errors import InputError, checked_array, checked_number, checked_shares
from theory.setup.spectra import measured
from theory.setup.spectra.blocks import Blocks, TwoBlock
from theory.setup.spectra.gaussian import Gaussian
from theory.setup.spectra.law import LARGEST_VALUE, SMALLEST_VALUE, SpectrumLaw
from theory.setup.spectra.measured import Measured
from theory.setup.spectra.power_law import PowerLaw

# At the edge, powers of g in a block this small are about to leave float64.
SMALLEST_FRACTION = 1e-150


class Spectrum(ABC):  # noqa: B024  abstract only so that what it makes can count as one
    """The law of the nonzero singular values λ of X. Null modes come from `Model.gamma` < 1."""

    @staticmethod
    def two_block(alpha: float = 0.5, lambda_minus: float = 0.1) -> SpectrumLaw:
        """A fraction `alpha` of the modes at 1, and the rest at `lambda_minus`."""
        return TwoBlock(_checked_fraction("alpha", alpha), _checked_lambda_minus(lambda_minus))

    @staticmethod
    def blocks(singular_values: ArrayLike, fractions: ArrayLike) -> SpectrumLaw:
        """Any number of blocks, with fractions that sum to 1."""
        values = checked_array(
            "a singular value of blocks", singular_values, SMALLEST_VALUE, LARGEST_VALUE
        )
        shares = checked_shares("the fractions of blocks", fractions)
        if values.shape != (len(shares),):
            raise InputError(f"blocks has {values.size} values but {len(shares)} fractions")
        _checked_fraction("a fraction of blocks", min(share for share in shares if share))
        return Blocks(tuple(values.tolist()), shares)

    @staticmethod
    def power_law(exponent: float, lambda_minus: float = 0.1) -> SpectrumLaw:
        """s = λ² has a density proportional to s^(−exponent) on [lambda_minus², 1]."""
        return PowerLaw(
            checked_number("the power_law exponent", exponent, -10, 10),
            checked_number("lambda_minus", lambda_minus, 1e-8, 1),
        )

    @staticmethod
    def gaussian() -> SpectrumLaw:
        """X has iid N(0, 1/M) entries, drawn in each realization. The limit is Marchenko–Pastur."""
        return Gaussian()

    @staticmethod
    def from_data(table: ArrayLike, *, center: bool = False, normalize: bool = False) -> Measured:
        """X = tableᵀ/√M for M samples in rows, which fixes N and γ.

        `center` subtracts each feature's mean, and `normalize` scales the top singular value to 1.
        """
        return measured.from_data(table, center, normalize)

    @staticmethod
    def from_covariance(matrix: ArrayLike, *, normalize: bool = False) -> Measured:
        """XXᵀ = matrix, which fixes N."""
        return measured.from_covariance(matrix, normalize)

    @staticmethod
    def from_singular_values(values: ArrayLike, *, normalize: bool = False) -> Measured:
        """All N of them, with a zero for each null mode."""
        return measured.from_singular_values(values, normalize)

    @staticmethod
    def from_options(options: Mapping[str, Any]) -> SpectrumLaw:
        """The inverse of `options`."""
        if options.get("measured") is not None:
            return Measured(tuple(options["measured"]), options["samples"])
        if options.get("gaussian"):
            return Spectrum.gaussian()
        if options.get("blocks") is not None:
            return Spectrum.blocks(*zip(*options["blocks"], strict=True))
        if options.get("power_law") is not None:
            return Spectrum.power_law(options["power_law"], options["lambda_minus"])
        return Spectrum.two_block(options["alpha"], options["lambda_minus"])


Spectrum.register(SpectrumLaw)  # type: ignore[type-abstract]


def _checked_lambda_minus(value: float) -> float:
    return checked_number("lambda_minus", value, SMALLEST_VALUE, 1)


def _checked_fraction(name: str, value: float) -> float:
    if 0 < (value := checked_number(name, value, 0, 1)) < SMALLEST_FRACTION:
        raise InputError(f"{name} is {value:g}, but must be 0 or at least {SMALLEST_FRACTION:g}")
    return value
