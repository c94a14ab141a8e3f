"""The nonzero singular values of X, in the limit and at a finite rank."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from theory.errors import Floats, InputError, checked_array, checked_number, checked_shares

if TYPE_CHECKING:
    from theory.measured import Measured

SMALLEST_VALUE, LARGEST_VALUE = 1e-30, 1e30
# At the edge, powers of g in a block this small are about to leave float64.
SMALLEST_FRACTION = 1e-150


class Atoms(NamedTuple):
    """Singular values, each with its share of the modes and the number of its block."""

    values: Floats
    shares: Floats
    block: NDArray[np.intp]


class Spectrum(ABC):
    """The law of the nonzero singular values λ of X. Null modes come from `Model.gamma` < 1."""

    drawn = False  # anew in each realization

    @property
    def reaches_zero(self) -> bool:
        return False

    @staticmethod
    def two_block(alpha: float = 0.5, lambda_minus: float = 0.1) -> "Spectrum":
        """A fraction `alpha` of the modes at 1, and the rest at `lambda_minus`."""
        return TwoBlock(_checked_fraction("alpha", alpha), _checked_lambda_minus(lambda_minus))

    @staticmethod
    def blocks(singular_values: ArrayLike, fractions: ArrayLike) -> "Spectrum":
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
    def power_law(exponent: float, lambda_minus: float = 0.1) -> "Spectrum":
        """s = λ² has a density proportional to s^(−exponent) on [lambda_minus², 1]."""
        return PowerLaw(
            checked_number("the power_law exponent", exponent, -10, 10),
            checked_number("lambda_minus", lambda_minus, 1e-8, 1),
        )

    @staticmethod
    def gaussian() -> "Spectrum":
        """X has iid N(0, 1/M) entries, drawn in each realization. The limit is Marchenko–Pastur."""
        from theory.gaussian import Gaussian

        return Gaussian()

    @staticmethod
    def from_data(table: ArrayLike, *, center: bool = False, normalize: bool = False) -> "Measured":
        """X = tableᵀ/√M for M samples in rows, which fixes N and γ.

        `center` subtracts each feature's mean, and `normalize` scales the top singular value to 1.
        """
        from theory import measured

        return measured.from_data(table, center, normalize)

    @staticmethod
    def from_covariance(matrix: ArrayLike, *, normalize: bool = False) -> "Measured":
        """XXᵀ = matrix, which fixes N."""
        from theory import measured

        return measured.from_covariance(matrix, normalize)

    @staticmethod
    def from_singular_values(values: ArrayLike, *, normalize: bool = False) -> "Measured":
        """All N of them, with a zero for each null mode."""
        from theory import measured

        return measured.from_singular_values(values, normalize)

    @staticmethod
    def from_options(options: Mapping[str, Any]) -> "Spectrum":
        """The inverse of `options`."""
        if options.get("measured") is not None:
            from theory.measured import Measured

            return Measured(tuple(options["measured"]), options["samples"])
        if options.get("gaussian"):
            return Spectrum.gaussian()
        if options.get("blocks") is not None:
            return Spectrum.blocks(*zip(*options["blocks"], strict=True))
        if options.get("power_law") is not None:
            return Spectrum.power_law(options["power_law"], options["lambda_minus"])
        return Spectrum.two_block(options["alpha"], options["lambda_minus"])

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """This spectrum under the names that the command line and the store use."""

    @abstractmethod
    def block_fractions(self) -> Floats:
        """One fraction for each block that a teacher can give a mass. A continuum is one block."""

    @abstractmethod
    def extremes(self) -> tuple[float, float]:
        """The smallest and the largest singular value."""

    @abstractmethod
    def atoms(self) -> Atoms:
        """The blocks, or a quadrature rule for a continuum. Shares are positive and sum to 1."""

    @abstractmethod
    def atoms_at_rank(self, rank: int) -> Atoms:
        """The values that `rank` modes take, with whole numbers of modes as shares."""

    def cells(self) -> tuple[Atoms, Floats] | None:
        """A continuum cut into thin cells: their centres, and their ends as two rows."""
        return None

    def checked_gamma(self, gamma: float | None) -> float:
        return gamma or 1.0

    def at_gamma(self, gamma: float) -> "Spectrum":
        return self

    def null_fraction(self, gamma: float) -> float:
        return max(1 - gamma, 0)

    def rank_at(self, n: int, gamma: float) -> int:
        samples = round(gamma * n)
        if samples == 0 or (gamma < 1 and samples == n and not self.drawn):
            missing = "the null block no modes" if samples else "no samples"
            raise InputError(f"gamma {gamma:g} at n {n} leaves {missing}; raise n")
        return min(samples, n)


def panel_rule(ends: Floats) -> tuple[Floats, Floats]:
    """Gauss–Legendre nodes and relative weights, with a row for each panel between `ends`."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    widths = np.diff(ends)[:, None]
    return ends[:-1, None] + widths * (nodes + 1) / 2, widths * weights


def _checked_lambda_minus(value: float) -> float:
    return checked_number("lambda_minus", value, SMALLEST_VALUE, 1)


def _checked_fraction(name: str, value: float) -> float:
    if 0 < (value := checked_number(name, value, 0, 1)) < SMALLEST_FRACTION:
        raise InputError(f"{name} is {value:g}, but must be 0 or at least {SMALLEST_FRACTION:g}")
    return value


class Discrete(Spectrum):
    @abstractmethod
    def block_values(self) -> Floats: ...

    def extremes(self) -> tuple[float, float]:
        values = self.atoms().values
        return float(values.min()), float(values.max())

    def atoms(self) -> Atoms:
        fractions = self.block_fractions()
        filled = np.flatnonzero(fractions)
        return Atoms(self.block_values()[filled], fractions[filled] / fractions.sum(), filled)

    def atoms_at_rank(self, rank: int) -> Atoms:
        values, shares, block = self.atoms()
        # Rounded, so that a tie in decimals is a tie in binary too.
        quotas = np.round(shares * rank, 7)
        sizes = np.floor(quotas)
        by_remainder = np.lexsort((-values, np.round(sizes - quotas, 7)))
        sizes[by_remainder[: rank - int(sizes.sum())]] += 1
        if not sizes.all():
            empty = sizes.argmin()
            raise InputError(
                f"the block at singular value {values[empty]:g} has a fraction {shares[empty]:g} "
                f"of {rank} modes, which rounds to no modes; raise n or the fraction"
            )
        return Atoms(values, sizes, block)


@dataclass(frozen=True)
class TwoBlock(Discrete):
    alpha: float
    lambda_minus: float

    def options(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "lambda_minus": self.lambda_minus}

    def block_values(self) -> Floats:
        return np.array([1, self.lambda_minus])

    def block_fractions(self) -> Floats:
        return np.array([self.alpha, 1 - self.alpha])


@dataclass(frozen=True)
class Blocks(Discrete):
    singular_values: tuple[float, ...]
    fractions: tuple[float, ...]

    def options(self) -> dict[str, Any]:
        return {"blocks": tuple(zip(self.singular_values, self.fractions, strict=True))}

    def block_values(self) -> Floats:
        return np.array(self.singular_values)

    def block_fractions(self) -> Floats:
        return np.array(self.fractions)


@dataclass(frozen=True)
class PowerLaw(Spectrum):
    """Its rules are laid out in x, which runs from 0 to 1 as log s runs from log λ₋² to 0."""

    exponent: float
    lambda_minus: float

    def options(self) -> dict[str, Any]:
        return {"power_law": self.exponent, "lambda_minus": self.lambda_minus}

    def block_fractions(self) -> Floats:
        return np.ones(1)

    def extremes(self) -> tuple[float, float]:
        return self.lambda_minus, 1.0

    def atoms(self) -> Atoms:
        x, weights = panel_rule(self._panel_ends())
        return self._atoms(x.ravel(), (weights * self._density(x)).ravel())

    def atoms_at_rank(self, rank: int) -> Atoms:
        quantiles = (np.arange(rank, 0, -1) - 0.5) / rank
        x = quantiles
        if self._growth:
            x = np.log1p(quantiles * np.expm1(self._growth)) / self._growth
        return Atoms(self._value(x), np.ones(rank), np.zeros(rank, np.intp))

    def cells(self) -> tuple[Atoms, Floats]:
        ends = np.linspace(0, 1, 64 + int(120 * self._log_range))
        centres = (ends[1:] + ends[:-1]) / 2
        atoms = self._atoms(centres, self._density(centres))
        return atoms, self._value(np.stack([ends[:-1], ends[1:]]))

    @property
    def _log_range(self) -> float:
        return float(-2 * np.log(self.lambda_minus))

    @property
    def _growth(self) -> float:
        return (1 - self.exponent) * self._log_range

    def _value(self, x: Floats) -> Floats:
        return self.lambda_minus ** (1 - x)

    def _density(self, x: ArrayLike) -> Floats:
        at_zero = self._growth / np.expm1(self._growth) if self._growth else 1.0
        return at_zero * np.exp(self._growth * np.asarray(x))

    def _atoms(self, x: Floats, weights: Floats) -> Atoms:
        return Atoms(self._value(x), weights / weights.sum(), np.zeros(x.size, np.intp))

    def _panel_ends(self) -> Floats:
        # At the edge of the bulk the integrand peaks at the noisiest mode. With a share m of the
        # modes per unit of log s there, the peak is m^(1/3) wide, or m wide at an end of the range.
        span = max(self._log_range, 1.0)
        ends = [0.0]
        while ends[-1] < 1:
            share = float(self._density(ends[-1])) / span
            ends.append(ends[-1] + max(share ** (1 / 3), 0.02) / span)
        inner = np.array(ends[1:-1]) / ends[-1]
        graded = []
        for end, width in ((0.0, ends[1] / ends[-1]), (1.0, ends[-2] / ends[-1] - 1)):
            share = max(float(self._density(end)) / span, 1e-9)
            steps = max(int(np.log(abs(width) * span / share) / np.log(3)) + 2, 1)
            graded.append(end + width / 3.0 ** np.arange(1, steps + 1))
        return np.unique(np.concatenate([[0, 1], inner, *graded]))
