"""The nonzero singular values of the input matrix X, in the limit and at a finite rank.

A block is a group of modes with the same singular value. An atom is one singular value with its
share of the modes. It stands for a block, or for a quadrature node of a continuous law. A panel is
one interval of that quadrature.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats, InputError

SMALLEST_VALUE, LARGEST_VALUE = 1e-30, 1e30
_MOST_UNPOOLED = 200_000
# Above `_MOST_UNPOOLED` modes, neighbours are merged into groups. A group's size is this share of
# the number of modes between it and the nearer end of the spectrum.
_POOL_SHARE = 0.002


class Atoms(NamedTuple):
    """Singular values, each with its share of the modes and the index of its block."""

    values: Floats
    shares: Floats
    block: NDArray[np.intp]


class SpectrumLaw(ABC):
    """The law of the nonzero singular values λ of X. Null modes come from `Model.gamma` < 1."""

    drawn = False  # whether each realization draws its own singular values
    # The latest training time that the theory can predict if the singular values reach 0.
    last_time = np.inf

    @property
    def reaches_zero(self) -> bool:
        return False

    def largest_plausible(self, n: int, samples: int) -> float:
        """Returns a singular value that no realization of this size is likely to exceed."""
        return self.extremes()[1]

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """Returns the spectrum's options, named as on the command line and in the store."""

    @abstractmethod
    def block_fractions(self) -> Floats:
        """Returns each block's share of the nonzero modes. A continuum counts as one block."""

    @abstractmethod
    def extremes(self) -> tuple[float, float]:
        """Returns the smallest and the largest singular value."""

    @abstractmethod
    def atoms(self) -> Atoms:
        """Returns the blocks, or for a continuous law the nodes and weights of a quadrature.

        Shares are positive and sum to 1.
        """

    @abstractmethod
    def atoms_at_rank(self, rank: int) -> Atoms:
        """Returns the law made discrete for an X of this rank, with multiplicities as `shares`."""

    def pools_at_rank(self, rank: int) -> Atoms:
        """Returns the same as `atoms_at_rank`, but may merge close values to shorten the list."""
        return self.atoms_at_rank(rank)

    def cells(self) -> tuple[Atoms, Floats] | None:
        """Returns narrow bins of singular values, or None if the law is not continuous.

        The result is an atom at each bin's centre, and the bins' lower and upper ends as two rows.
        """
        return None

    def with_null(self, atoms: Atoms, null_fraction: float) -> Atoms:
        """Returns `atoms` plus a last atom at 0 for any null modes, with shares that sum to 1."""
        values, shares, block = atoms
        shares = shares / shares.sum() * (1 - null_fraction)
        if null_fraction <= 0:
            return Atoms(values, shares, block)
        last = 0, null_fraction, self.block_fractions().size
        return Atoms(*map(np.append, (values, shares, block), last))

    def checked_gamma(self, gamma: float | None) -> float:
        return gamma or 1.0

    def at_gamma(self, gamma: float) -> "SpectrumLaw":
        return self

    def null_fraction(self, gamma: float) -> float:
        return max(1 - gamma, 0)

    def rank_at(self, n: int, gamma: float) -> int:
        samples = round(gamma * n)
        if samples == 0 or (gamma < 1 and samples == n and not self.drawn):
            missing = "the null block no modes" if samples else "no samples"
            raise InputError(f"gamma {gamma:g} at n {n} leaves {missing}; raise n")
        return min(samples, n)


class Continuum(SpectrumLaw):
    """A law with a density. At rank r, the i-th smallest value is the quantile at (i − ½)/r."""

    @abstractmethod
    def quantiles(self, levels: Floats) -> Floats: ...

    def block_fractions(self) -> Floats:
        return np.ones(1)

    def atoms_at_rank(self, rank: int) -> Atoms:
        return self._between(np.arange(rank, -1, -1.0))

    def pools_at_rank(self, rank: int) -> Atoms:
        if rank <= _MOST_UNPOOLED:
            return self.atoms_at_rank(rank)
        # The modes near either end are not merged, since a few of them can set the bulk's edge.
        count = int(np.log(rank) / _POOL_SHARE)
        half = np.append(0, np.geomspace(1, rank // 2, count).round())
        return self._between(np.union1d(half, rank - half)[::-1])

    def _between(self, ends: Floats) -> Atoms:
        levels = (ends[:-1] + ends[1:]) / 2 / ends[0]
        return Atoms(self.quantiles(levels), -np.diff(ends), np.zeros(levels.size, np.intp))


def panel_rule(ends: Floats) -> tuple[Floats, Floats]:
    """Returns Gauss–Legendre nodes and relative weights, a row for each panel between `ends`."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    widths = np.diff(ends)[:, None]
    return ends[:-1, None] + widths * (nodes + 1) / 2, widths * weights
