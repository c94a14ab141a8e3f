"""`Spectrum`, the public constructors of every kind of spectrum."""

from __future__ import annotations

from abc import ABC
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from theory.errors import InputError, checked_array, checked_number, checked_shares
from theory.setup.spectra import measured
from theory.setup.spectra.blocks import Blocks, TwoBlock
from theory.setup.spectra.gaussian import Gaussian
from theory.setup.spectra.law import LARGEST_VALUE, SMALLEST_VALUE, SpectrumLaw
from theory.setup.spectra.measured import Measured
from theory.setup.spectra.missing import without_missing_rows
from theory.setup.spectra.power_law import PowerLaw
from theory.setup.spectra.sampled import SMALLEST_SHARE, Sampled

# If a block had a smaller share of the modes, solving for the bulk's edge would overflow.
SMALLEST_FRACTION = 1e-150
SHAPES = ("alpha", "lambda_minus", "power_law")  # the scalars that shape a spectrum


class Spectrum(ABC):  # noqa: B024  an ABC only so that isinstance accepts every SpectrumLaw
    """The distribution of the nonzero singular values λ of the N × M inputs X.

    A mode is an eigenvector of XXᵀ. A `Model` with `gamma` = M/N < 1 adds null modes, with λ = 0.
    """

    @staticmethod
    def two_block(alpha: float = 0.5, lambda_minus: float = 0.1) -> SpectrumLaw:
        """Returns a spectrum with a share `alpha` of the modes at 1, the rest at `lambda_minus`.

        Args:
            alpha: From 0 to 1.
            lambda_minus: The singular value of the remaining modes, at most 1.

        Returns:
            A spectrum for `Model`.

        >>> Spectrum.two_block(alpha=0.3, lambda_minus=0.2).extremes()
        (0.2, 1.0)
        """
        return TwoBlock(_checked_fraction("alpha", alpha), _checked_lambda_minus(lambda_minus))

    @staticmethod
    def blocks(singular_values: ArrayLike, fractions: ArrayLike) -> SpectrumLaw:
        """Returns a spectrum of any number of blocks, whose fractions sum to 1.

        Args:
            singular_values: A positive value for each block, (blocks,).
            fractions: Each block's share of the nonzero modes, (blocks,).

        Returns:
            A spectrum for `Model`.

        >>> Spectrum.blocks([2, 1, 0.1], [0.2, 0.3, 0.5]).extremes()
        (0.1, 2.0)
        """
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
        """Returns a spectrum whose s = λ² has the density s^(−exponent) on [lambda_minus², 1].

        Args:
            exponent: From −10 to 10.
            lambda_minus: The smallest singular value, from 1e-8 to 1.

        Returns:
            A spectrum for `Model`.

        >>> Spectrum.power_law(1.5, lambda_minus=0.01).extremes()
        (0.01, 1.0)
        """
        return PowerLaw(
            checked_number("the power_law exponent", exponent, -10, 10),
            checked_number("lambda_minus", lambda_minus, 1e-8, 1),
        )

    @staticmethod
    def gaussian(population: SpectrumLaw | None = None) -> SpectrumLaw:
        """Returns the spectrum of M Gaussian samples, which each realization draws anew.

        Args:
            population: Any other spectrum. Its squared values are the eigenvalues of the true
                covariance. The model's `teacher` then refers to the population's blocks or
                features. The default is the identity covariance (the Marchenko–Pastur law).

        Returns:
            A spectrum for `Model`. The model's `gamma` sets the spectrum's shape.

        >>> from theory import Model
        >>> Model(Spectrum.gaussian(), gamma=4).spectrum.extremes()
        (0.5, 1.5)
        """
        if population is None:
            return Gaussian()
        if not isinstance(population, SpectrumLaw) or population.drawn:
            raise InputError(f"population is {population!r}, but must be a fixed theory.Spectrum")
        fractions, gamma = population.block_fractions(), population.checked_gamma(None)
        if (least := fractions[fractions > 0].min()) < SMALLEST_SHARE:
            raise InputError(
                f"a block of the population has the share {least:g}, but needs {SMALLEST_SHARE:g}"
            )
        if isinstance(population, Measured):  # the data's sample count is only the default for M
            population = replace(population, samples=None)
        return Sampled(population, gamma)

    @staticmethod
    def from_data(
        table: ArrayLike,
        *,
        center: bool = False,
        normalize: bool = False,
        missing: ArrayLike | None = None,
    ) -> Measured:
        """Returns the spectrum of X = tableᵀ/√M. The table's shape fixes N and γ.

        Args:
            table: M samples in rows, (M, N): an array, DataFrame, DataArray or sparse matrix.
            center: Whether to subtract each feature's mean.
            normalize: Whether to scale the top singular value to 1.
            missing: Codes for a missing value, such as -99.99. Rows with a code or NaN are left
                out. "empty" leaves out only rows with NaN. "none" treats every number as data.

        Returns:
            A spectrum for `Model`. The spectrum includes any null modes and the features' basis.

        >>> Spectrum.from_data([[1, 0, 2], [0, 1, 2], [1, 1, 2], [3, 0, 2]], center=True).rank
        2
        """
        (complete,) = without_missing_rows({"the data": table}, missing)
        return measured.from_data(complete, center, normalize)

    @staticmethod
    def from_covariance(matrix: ArrayLike, *, normalize: bool = False) -> Measured:
        """Returns the spectrum of an X with XXᵀ = matrix, which fixes N.

        Args:
            matrix: (N, N), symmetric and positive semi-definite.
            normalize: Whether to scale the top singular value to 1.

        Returns:
            A spectrum for `Model`. The spectrum includes any null modes and the features' basis.

        >>> Spectrum.from_covariance([[1, 0], [0, 4]]).values
        (2.0, 1.0)
        """
        return measured.from_covariance(matrix, normalize)

    @staticmethod
    def from_singular_values(values: ArrayLike, *, normalize: bool = False) -> Measured:
        """Returns the spectrum with these N singular values. Include any that are zero.

        Args:
            values: (N,), one for each feature, in any order.
            normalize: Whether to scale the top singular value to 1.

        Returns:
            A spectrum for `Model`. The spectrum includes any null modes and the features' basis.

        >>> Spectrum.from_singular_values([1, 0, 4], normalize=True).values
        (1.0, 0.25, 0.0)
        """
        return measured.from_singular_values(values, normalize)

    @staticmethod
    def from_options(options: Mapping[str, Any]) -> SpectrumLaw:
        """Returns the spectrum that `options` describes. It is the inverse of `options()`."""
        if options.get("gaussian"):
            given = any(options.get(name) is not None for name in ("measured", "blocks", *SHAPES))
            fixed = {**options, "gaussian": None}
            return Spectrum.gaussian(Spectrum.from_options(fixed) if given else None)
        if options.get("measured") is not None:
            return Measured(
                tuple(options["measured"]), options["samples"], None, options.get("rotation")
            )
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
