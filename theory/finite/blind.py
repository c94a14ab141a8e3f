"""The overlap and θ from the top eigenpair (z, x) alone, whatever the teacher's masses.

Above the edge, xᵢ/gᵢ is θ vᵢ (w·x + fᵢ v·x) plus Gaussian noise of a known variance τᵢ². So
eᵢ = xᵢ²/gᵢ² − τᵢ² estimates θ² q vᵢ² (r + fᵢ)², with q the overlap and r = w·x / v·x. That r must
be consistent with itself, and Σ vᵢ² is 1, which gives q and θ.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, ndtri

from theory.dyson.edge import above_edge, top_edge
from theory.dyson.profile import Profile
from theory.errors import Floats
from theory.setup.definition import Definition

# Tracy–Widom's quantile at 0.99. Nearer to the edge, the estimate is noisy and biased upwards.
GATE = 2.02345
_FAINTEST = 1e-6  # of the eigenvalue: fainter noise changes nothing
_RARE = 5e-4  # the chance that noise alone passes each limit of `misfit`
_ROUGH = 1.5  # few modes make the edge's law rough, but the noise stays below this many edges


class BlindEstimator:
    """The estimator for N modes that are in the order of a vector's entries.

    If `singular_values` has a row for each of some realizations, the times are numbered on through
    all of them.
    """

    def __init__(
        self, model: Definition, singular_values: Floats, samples: int, times: Floats
    ) -> None:
        n, rows = singular_values.shape[-1], np.atleast_2d(singular_values)
        # Modes that are equal in every realization form a block.
        self._order = np.lexsort(rows)
        ordered = rows[:, self._order]
        begins = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
        self._starts, self._block = np.flatnonzero(begins), np.empty(n, np.intp)
        self._block[self._order] = begins.cumsum() - 1
        self._sizes = np.diff(self._starts, append=n)
        filters = model.filters(ordered[:, None, begins], times)
        d, f, c = (each.reshape(-1, self._sizes.size) for each in filters)
        shares = np.broadcast_to(self._sizes / n, d.shape)
        embedding = model.observed.embedding
        self._profile = Profile.build(shares, shares, d, f, c * np.sqrt(n / samples), embedding)
        self._fold = top_edge(self._profile)
        kappa = np.vecdot(shares, self._fold.expansion(self._profile)[1])
        self._bar = self._fold.position + GATE / np.cbrt(kappa * n) ** 2

    def detects(self, tops: Floats) -> NDArray[np.bool_]:
        """Returns whether the top eigenvalue stands clear of the edge at each time."""
        return (tops > self._bar * self._profile.unit) & (self._profile.learned > 0)

    def misfit(self, at: int, symmetric: Floats) -> str:
        """Returns why A + Aᵀ, in the modes at the time numbered `at`, cannot be the model's.

        The text is empty if it can be. A teacher adds at most one eigenvalue on each side of 0, so
        the rest of the spectrum must have the sum and the sum of squares of the noise that is left
        without those two eigenvectors.
        """
        values, vectors = np.linalg.eigh(symmetric)
        profile, n = self._profile, len(values)
        unit = max(profile.unit[at], _FAINTEST * np.abs(values).max()) or 1
        values, noise = values / unit, profile.unit[at] / unit
        rounding = _FAINTEST * np.abs(values).max()
        edge = self._bar[at] * noise + rounding
        ends = [i for i, sign in ((0, -1), (n - 1, 1)) if sign * values[i] > 0]
        rest, taken = np.delete(values, ends), np.minimum(np.sum(vectors[:, ends] ** 2, axis=1), 1)
        basis = profile.basis[at][:, self._block]
        variances = basis.T @ profile.coupling @ basis * (noise**2 / n)

        # The ends of the noise's own spectrum may be what was taken out, which moves the sum.
        chance = -ndtri(_RARE) * np.sqrt(2 * np.trace(variances)) + n * rounding
        if not -edge - chance <= rest.sum() <= np.clip(-values[0], 0, edge) + chance:
            return "the other eigenvalues are not centred on 0, as if many directions were learned"
        # An eigenvector that sits on one loud mode is made of its noise, and leaves much behind.
        if rest @ rest > _squares(variances, 1 - taken * (1 - taken), _RARE) + n * rounding**2:
            return "the other eigenvalues spread more widely than the noise would"
        if rest @ rest < _squares(variances, 1 - taken, 1 - _RARE) - edge**2:
            return "the other eigenvalues spread less widely than the noise would"
        if -values[0] > _ROUGH * edge + _lopsidedness(profile.f[at]) * (abs(values[-1]) + edge):
            return "the lowest eigenvalue is lower than a teacher would make it"
        return ""

    def estimate(
        self, at: NDArray[np.intp], tops: Floats, vectors: Floats
    ) -> tuple[Floats, Floats]:
        """Returns the overlap and θ of eigenpairs that it `detects` at the times numbered `at`.

        Where they have no solution, they are 0 and NaN.
        """
        if not at.size:
            return np.empty(0), np.empty(0)
        profile, fold, n = self._profile[at], self._fold[at], self._block.size
        unit = np.maximum(profile.unit, _FAINTEST * tops)
        g, _ = above_edge(profile, fold, np.sqrt(tops / unit - fold.position))
        squares = np.add.reduceat(vectors[:, self._order] ** 2, self._starts, axis=1)
        variances = profile.per_mode(np.vecdot(profile.basis, squares[:, None]) @ profile.coupling)
        excess = squares / g**2 - self._sizes * variances / n
        r = _ratio(g * excess, profile.f)
        inverse = _reciprocal(profile.f, r)
        a, b = np.vecdot(g * excess, inverse), np.vecdot(excess, inverse**2)
        with np.errstate(divide="ignore", invalid="ignore"):
            found = (a > 0) & (b > 0)
            overlap, theta = np.minimum(a * a / b, 1), b / a * unit / profile.learned
        return np.where(found, overlap, 0), np.where(found, theta, np.nan)


def _squares(variances: Floats, shares: Floats, chance: float) -> float:
    """Returns the sum of squares that noise passes by this chance, if modes keep these `shares`.

    It is a quantile of the scaled χ² law with the same mean and variance.
    """
    left = variances * np.outer(shares, shares)
    mean = left.sum() + left.trace()  # a diagonal entry has twice the variance
    if not (variance := 4 * (np.sum(left * variances) + 2 * np.diag(left) @ np.diag(variances))):
        return 0
    freedom = max(2 * mean**2 / variance, 1)
    return chdtri(freedom, chance) * mean / freedom


def _lopsidedness(f: Floats) -> float:
    """Returns the most that a teacher's negative eigenvalue can be, over its positive one.

    They are v·w ∓ |w| with w = f ∘ v, and Kantorovich's inequality bounds the angle of v and w.
    """
    if f.min() <= 0:
        return 1 if f.min() == 0 else 1 / _FAINTEST  # momentum can turn the teacher over
    low, high = np.sqrt([f.min(), f.max()])
    return ((high - low) / (high + low)) ** 2


def _reciprocal(f: Floats, r: Floats) -> Floats:
    """Returns 1/(f + r), faded out where momentum takes f near −r and a mode tells nothing."""
    total = f + r[:, None]
    return total / (total**2 + (f < 0) * (r[:, None] / 10) ** 2)


def _ratio(weights: Floats, f: Floats) -> Floats:
    """Returns the root of Σ weights (f − r)/(f + r) in the range of |f|, or the nearest end.

    Noise takes it there for a teacher in one block. It is NaN if that end is 0.
    """
    least = np.maximum(np.abs(f).min(axis=1), 1e-12)
    low, high = least, np.ones_like(least)
    for _ in range(45):
        r = np.sqrt(low * high)
        below = np.vecdot(weights, (f - r[:, None]) * _reciprocal(f, r)) > 0
        low, high = np.where(below, r, low), np.where(below, high, r)
    return np.where(low > 1e-12, low, np.nan)
