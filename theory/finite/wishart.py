"""Quadrature rules for the mean density of nonzero singular values of an N × M Gaussian matrix.

Its entries are iid N(0, 1/M).
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre
from scipy.special import gammaln

from theory.errors import Floats
from theory.setup.spectra.law import panel_rule

MOST_EXACT = 2000  # up to this many modes the density is exact, at a cost quadratic in their number
# The grid extends this far past the bulk, for entries of variance 1. A singular value lies outside
# the grid with a probability below 1e-10.
_MARGIN = 7
_FEWEST_PANELS = 256  # enough quadrature intervals for integrands that oscillate
_SECOND_ORDER = 1e-4


@lru_cache(maxsize=16)
def mean_counts(n: int, samples: int) -> tuple[Floats, Floats]:
    """Returns a quadrature rule: singular values, and the mean number of modes at each."""
    rank, larger = sorted((n, samples))
    values, counts = (_laguerre if rank <= MOST_EXACT else _expansion)(rank, larger)
    return values / np.sqrt(samples), counts * (rank / counts.sum())


def longest_resolved(n: int, samples: int) -> float:
    """Returns the latest time of the flow at which `mean_counts` is accurate.

    The relative error of `_expansion` is of the order of the smaller of t/N² and 1/(M − N)².
    """
    if min(n, samples) <= MOST_EXACT or (n - samples) ** 2 * _SECOND_ORDER >= 1:
        return np.inf
    return _SECOND_ORDER * n**2


def _panel_ends(low: float, high: float, count: int) -> Floats:
    """Returns the ends of quadrature intervals. They narrow towards `low`, to suit late times."""
    ends = np.linspace(low, high, max(count, _FEWEST_PANELS) + 1)
    return np.concatenate([[low], low + (ends[1] - low) * 2.0 ** np.arange(-40, 0), ends[1:]])


def _laguerre(rank: int, larger: int) -> tuple[Floats, Floats]:
    """Returns singular values y, and the exact mean count at each, for entries of variance 1.

    Let p be the rank, φₖ the orthonormal Laguerre functions and uₖ = φₖ/√x. The density of x = y²
    is that of the real Laguerre ensemble:

        Σ_{k<p−1} φₖ² − ¼ √((p − 1)(larger − 1)) u_{p−1} ∫ sign(x − x′) u_{p−2}(x′) dx′.

    For an odd p, u_{p−1}/∫u_{p−1} is added.
    """
    centre, reach = np.sqrt(larger), np.sqrt(rank) + _MARGIN
    low, high = max(centre - reach, 0), centre + reach
    y, widths = panel_rule(_panel_ends(low, high, int((high - low) * np.sqrt(rank))))
    widths = widths / 2
    squares, before, last = _laguerre_functions(y * y, rank - 1, larger - rank)
    signed = 2 * _integral_up_to(2 * before, widths) - np.sum(2 * before * widths)
    density = 2 * y * squares - np.sqrt((rank - 1) * (larger - 1)) / 2 * last * signed
    if rank % 2:
        density += last / np.sum(last * widths)
    return y.ravel(), (density * widths).ravel()


def _laguerre_functions(x: Floats, degree: int, excess: int) -> tuple[Floats, Floats, Floats]:
    """Returns Σ φₖ² over k < d, φ_{d−1} and φ_d, for Laguerre functions φₖ and d = `degree`."""
    # φ₀ can underflow where φₖ does not, so a factor common to all φₖ is kept as its logarithm.
    scale = (excess * np.log(x) - x - gammaln(excess + 1)) / 2
    squares, before, last = np.zeros_like(x), np.zeros_like(x), np.ones_like(x)
    steps = np.sqrt(np.arange(degree + 1.0) * (np.arange(degree + 1.0) + excess))
    for k in range(degree):
        squares += last * last
        before, last = last, ((2 * k + excess + 1 - x) * last - steps[k] * before) / steps[k + 1]
        if k % 16 == 15:
            size = np.sqrt(squares)
            squares, before, last = np.ones_like(x), before / size, last / size
            scale += np.log(size)
    return squares * np.exp(2 * scale), before * np.exp(scale), last * np.exp(scale)


def _integral_up_to(values: Floats, widths: Floats) -> Floats:
    """Returns the integral of `values` up to each node of a `panel_rule`."""
    nodes, weights = legendre.leggauss(values.shape[1])
    through_nodes = np.linalg.inv(legendre.legvander(nodes, nodes.size - 1))
    partial = legendre.legval(nodes, legendre.legint(through_nodes, lbnd=-1)) / weights[:, None]
    parts = values * widths
    totals = parts.sum(axis=1, keepdims=True)
    return totals.cumsum(axis=0) - totals + parts @ partial


def _expansion(rank: int, larger: int) -> tuple[Floats, Floats]:
    """Returns a quadrature rule for the Marchenko–Pastur law and its correction in 1/N.

    The correction adds ¼ of a mode at each edge, and subtracts ½ a mode spread as the arcsine law.
    """
    angles, widths = (part.ravel() for part in panel_rule(_panel_ends(0, np.pi, 0)))
    low, span = (np.sqrt(larger) - np.sqrt(rank)) ** 2, 4 * np.sqrt(float(rank) * larger)
    x = low + span * np.sin(angles / 2) ** 2
    counts = ((span * np.sin(angles) / 2) ** 2 / x - 1) * widths / (4 * np.pi)
    # If the lower edge is 0, keep its node slightly positive, so it is not taken for a null mode.
    return np.sqrt(np.append(x, [max(low, 1e-40), low + span])), np.append(counts, [0.25, 0.25])
