"""The symmetric matrix that the Dyson equation is solved for, which we call the embedding.

For the K × N weights A, it is A + Aᵀ for eigenvalues, and [[0, A], [Aᵀ, 0]] for singular values.
The bulk of either matrix is symmetric about 0. The spike is the part of A due to the teacher.

A mode is an eigenvector of the inputs' covariance. In the modes' basis, the variance of the
embedding's entry (k, l) is proportional to σₖₗ = bₖᵀ C bₗ. Each bₖ has three entries, and C is the
3 × 3 matrix `coupling`.

The equation gives gₖ, the diagonal entry for mode k of the resolvent at z. We write x for Re z.
All modes have 1/gₖ = bₖ·y with the same vector y, so there are only three unknowns.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats

E0 = np.array([1.0, 0, 0])


class Entries(NamedTuple):
    """The modes' data for the Dyson equation. `dyson.profile.Profile` gives the arrays' shapes."""

    fractions: Floats  # each mode's share of the matrix
    masses: Floats  # the teacher's squared length in each mode
    basis: Floats  # the vectors bₖ
    f: Floats  # each mode's scaled coefficient of the teacher
    mirror: Floats  # sets any correlation of Aᵢⱼ with Aⱼᵢ that σ leaves out
    unit: Floats  # the factor from the equation's scaled eigenvalues to the true ones
    width: Floats  # the matrix's size divided by N


class Embedding(ABC):
    coupling: Floats
    copies: int  # 2 if an eigenvector is a left singular vector stacked on a right one, else 1
    signs: tuple[int, ...]  # the signs that observed values can have

    # On the real axis the Dyson equation is y = z s − D Σ αₖ bₖ gₖ. Here s is `source`, D is
    # `axis_coupling`, and αₖ is mode k's share of the embedding.
    source: Floats
    axis_coupling: Floats
    near_zero: float  # the least |x| at which the equation is solved, in units of `Entries.unit`
    density_floor: float  # the |x| below which the density is taken as constant
    # Newton's method can update log y₀ and log y₂ in place of y₀ and y₂. If true, it does so
    # whenever the step is small.
    always_curved: bool
    leading: slice  # the modes whose gₖ is used to tell the bulk from a gap

    @abstractmethod
    def second(self, d: Floats) -> Floats:
        """Returns the middle entry of bₖ for each mode.

        `d` is each mode's coefficient of the initial weights. It is 0 unless they are symmetric.
        """

    @abstractmethod
    def embed(self, entries: Entries, aspect: Floats) -> Entries:
        """Returns the embedding's `Entries`, given those of A's columns. `aspect` is K/N.

        For singular values, this appends one mode that stands for all of A's rows.
        """

    @abstractmethod
    def on_v(self, count: int) -> Floats:
        """Returns a mask over `count` modes that is 1 where the spike's left vector lies."""

    @abstractmethod
    def on_w(self, count: int) -> Floats:
        """Returns a mask over `count` modes that is 1 where the spike's right vector lies."""

    def probed(self, count: int) -> Floats:
        """Returns a mask that picks the part of an eigenvector to compare with the teacher.

        For singular values, that part is the left or the right singular vector.
        """
        return self.on_v(count)

    @abstractmethod
    def axis_basis(self, basis: Floats) -> Floats:
        """Returns the vectors bₖ in the coordinates that `axis_coupling` and `source` use."""

    @abstractmethod
    def poles(self, x: Floats, silent: Floats) -> NDArray[np.bool_]:
        """Returns for each x whether the density is infinite there.

        `silent` is the share of the modes that have no noise.
        """

    @abstractmethod
    def atom(self, silent: Floats, fractions: Floats) -> Floats:
        """Returns the share of the embedding's eigenvalues that are exactly 0.

        `silent` is the share of the modes that have no noise.
        """

    @abstractmethod
    def density(self, x: Floats, even: Floats, fractions: Floats) -> Floats:
        """Returns the observed values' density at x, given the embedding's density `even`."""

    @abstractmethod
    def cdf(self, even: Floats, fractions: Floats) -> Floats:
        """Returns the observed values' CDF, given the embedding's CDF `even`."""

    def observed_share(self, fractions: Floats) -> float:
        """Returns the share of the embedding's eigenvalues that come from observed values.

        The rest are the zeros that a rectangular A adds. `fractions` holds each mode's share of the
        embedding, at a single time.
        """
        return 1.0

    @abstractmethod
    def ends_below(self, positive: list[float]) -> list[float]:
        """Returns the end points of the bulk's intervals at x ≤ 0, given those at x > 0."""


class Symmetric(Embedding):
    """The embedding A + Aᵀ, which is used for eigenvalues.

    It has bₖ = (1, dₖ, Pₖ). Here dₖ is mode k's coefficient of the initial weights, or 0 if the
    initial weights are iid. The noise power Pₖ is N times the variance of A's entries in mode k.
    """

    coupling = axis_coupling = np.array([[0.0, 0, 1], [0, 2, 0], [1, 0, 0]])
    copies = 1
    signs = (1, -1)
    source = E0
    near_zero = 1e-12
    density_floor = 0.0
    always_curved = False
    leading = slice(None)

    def second(self, d: Floats) -> Floats:
        return d

    def embed(self, entries: Entries, aspect: Floats) -> Entries:
        # Here σ already includes the correlation of Aᵢⱼ with Aⱼᵢ.
        return entries._replace(mirror=0 * entries.mirror)

    def on_v(self, count: int) -> Floats:
        return np.ones(count)

    def on_w(self, count: int) -> Floats:
        return np.ones(count)

    def axis_basis(self, basis: Floats) -> Floats:
        return basis

    def poles(self, x: Floats, silent: Floats) -> NDArray[np.bool_]:
        return (x == 0) & (silent == 0.5)

    def atom(self, silent: Floats, fractions: Floats) -> Floats:
        return np.maximum(2 * silent - 1, 0)

    def density(self, x: Floats, even: Floats, fractions: Floats) -> Floats:
        return even

    def cdf(self, even: Floats, fractions: Floats) -> Floats:
        return even

    def ends_below(self, positive: list[float]) -> list[float]:
        return [0.0 - end for end in reversed(positive)]


class Bipartite(Embedding):
    """The embedding [[0, A], [Aᵀ, 0]], whose eigenvalues are ± the singular values of A.

    A's columns have bₖ = (1, 1, (1 + K/N) Pₖ), where Pₖ is N times the variance of their entries.
    A's rows count as one extra mode, the last, with b = (1, 0, 0) and the share K/(K + N). That
    mode holds the teacher's left direction.
    """

    coupling = np.array([[0.0, 0, 1], [0, 0, -1], [1, -1, 0]])
    copies = 2
    signs = (1,)
    source = np.array([1.0, 1, 0])
    axis_coupling = np.fliplr(np.diag([1.0, 0, 1]))
    near_zero = density_floor = 1e-7
    always_curved = True
    # Only the mode of A's rows tells the bulk from a gap. For columns with little noise, g is
    # nearly real in both.
    leading = slice(-1, None)

    def second(self, d: Floats) -> Floats:
        return np.ones_like(d)

    def embed(self, entries: Entries, aspect: Floats) -> Entries:
        width = entries.width + aspect
        return Entries(
            _one_more(entries.fractions / width[:, None], aspect / width),
            _one_more(entries.masses, 1),
            _one_more(entries.basis, E0),
            _one_more(entries.f, 0),
            _one_more(entries.mirror, 0),
            np.sqrt(width) * entries.unit,
            width,
        )

    def on_v(self, count: int) -> Floats:
        return np.eye(1, count, count - 1)[0]

    def on_w(self, count: int) -> Floats:
        return 1 - self.on_v(count)

    def axis_basis(self, basis: Floats) -> Floats:
        """Returns bₖ in coordinates where only A's rows use y₀, and only A's columns use y₁.

        The separation matters near x = 0, where y₀ and y₁ differ.
        """
        ones, second, power = basis
        return np.array([ones - second, second, power])

    def poles(self, x: Floats, silent: Floats) -> NDArray[np.bool_]:
        return np.zeros(x.shape, bool)

    def atom(self, silent: Floats, fractions: Floats) -> Floats:
        return np.maximum(2 * silent - 1, 1 - 2 * fractions[:, -1:])

    def density(self, x: Floats, even: Floats, fractions: Floats) -> Floats:
        return np.where(x < 0, 0, even / _shorter_side(fractions))

    def cdf(self, even: Floats, fractions: Floats) -> Floats:
        return np.maximum(1 - (1 - even) / _shorter_side(fractions), 0)

    def observed_share(self, fractions: Floats) -> float:
        return 2 * _shorter_side(fractions).item()

    def ends_below(self, positive: list[float]) -> list[float]:
        return [0.0]


class BipartiteColumns(Bipartite):
    """Like `Bipartite`, but the right singular vectors are compared with the teacher."""

    def probed(self, count: int) -> Floats:
        return self.on_w(count)


def _shorter_side(fractions: Floats) -> Floats:
    """Returns min(K, N)/(K + N): the number of singular values over the embedding's size."""
    return np.minimum(fractions[:, -1:], 1 - fractions[:, -1:])


def _one_more(array: Floats, value: Any) -> Floats:
    return np.concatenate([array, np.broadcast_to(value, array.shape[:-1])[..., None]], axis=-1)
