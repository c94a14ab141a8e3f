"""Estimates the overlap and θ without knowing the teacher v, from the top value and its vector x.

The top value is the largest eigenvalue of A + Aᵀ, or singular value of the K × N weights A. A mode
is an eigenvector of the inputs' covariance, and a block is a set of modes with equal eigenvalues.
Along mode i the student has learned a fraction fᵢ of the teacher, so it has learned w = f ∘ v.
The i-th diagonal entry of the noise's resolvent is gᵢ.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, ndtri

from theory.dyson.edge import above_edge, top_edge
from theory.dyson.profile import Profile
from theory.errors import Floats
from theory.finite.noise_top import noise_bar
from theory.setup.definition import Filters, Setup

_FAINTEST = 1e-6  # noise below this share of the top value is treated as rounding
_RARE = 5e-4  # the chance that pure noise fails each test in `misfit`
_SURE = 0.1  # singular values give θ only if the relative error of θ² is below this
_ROUGH = 1.5  # noise stays below this multiple of the edge, even with few modes


class Estimates(NamedTuple):
    overlap: Floats  # 0 where there is no solution
    theta: Floats  # NaN where it is unknown
    right_overlap: Floats  # NaN where it is unknown, and always for eigenvalues


class BlindEstimator(ABC):
    """An estimator for inputs with these `singular_values`, one for each entry of x.

    `singular_values` may have a row for each realization. The methods' index `at` then counts
    through all the times of the first realization, then those of the second, and so on.
    """

    side: int  # 0 if it reads the eigenvector, and 1 if the right singular vector

    def __init__(self, model: Setup, singular_values: Floats, samples: int, times: Floats) -> None:
        n, rows = singular_values.shape[-1], np.atleast_2d(singular_values)
        # Two modes are in one block only if their singular values tie in every realization.
        self._order = np.lexsort(rows)
        ordered = rows[:, self._order]
        begins = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
        self._starts, self._block = np.flatnonzero(begins), np.empty(n, np.intp)
        self._block[self._order] = begins.cumsum() - 1
        self._sizes = np.diff(self._starts, append=n)
        filters = model.filters(ordered[:, None, begins], times)
        filters = Filters(*(each.reshape(-1, self._sizes.size) for each in filters))
        shares = np.broadcast_to(self._sizes / n, filters.d.shape)
        self._rows, self._symmetry = model.shape(n).rows, model.start_symmetry
        ratios = samples / n, self._rows / n
        self._profile = profile = Profile.build(model, shares, shares, filters, *ratios)
        self._fold = top_edge(profile)
        # A top value must exceed this level. Nearer the edge, the estimate is noisy and too high.
        self._bar = noise_bar(model, profile, self._fold, filters, self._sizes, samples)

    def detects(self, tops: Floats) -> NDArray[np.bool_]:
        """Returns whether the top value stands clear of the edge at each time."""
        return (tops > self._bar * self._profile.unit) & (self._profile.learned > 0)

    @abstractmethod
    def misfit(self, at: int, weights: Floats) -> str:
        """Returns why the model cannot have produced `weights` at time index `at`; "" if it can.

        `weights` is the matrix A in the basis of the modes.
        """

    def estimate(self, at: NDArray[np.intp], tops: Floats, vectors: Floats) -> Estimates:
        """Returns the estimates at the time indices `at`, whose `tops` must pass `detects`."""
        if not at.size:
            return Estimates(*np.empty((3, 0)))
        profile, fold = self._profile[at], self._fold[at]
        unit = np.maximum(profile.unit, _FAINTEST * tops)
        g, _ = above_edge(profile, fold, np.sqrt(tops / unit - fold.position))
        squares = np.add.reduceat(vectors[:, self._order] ** 2, self._starts, axis=1)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            overlap, theta, right = self._from_squares(profile, g, squares)
        return Estimates(overlap, theta * unit / profile.learned, right)

    @abstractmethod
    def _from_squares(self, profile: Profile, g: Floats, squares: Floats) -> Estimates:
        """Returns the estimates in the profile's units. `squares` is Σ xᵢ² over each block."""


class OfEigenvalues(BlindEstimator):
    """The estimator for A + Aᵀ.

    Above the edge, xᵢ/gᵢ is θ vᵢ (w·x + fᵢ v·x) plus Gaussian noise of a known variance τᵢ². So
    eᵢ = xᵢ²/gᵢ² − τᵢ² estimates θ² q vᵢ² (r + fᵢ)², where q is the overlap and r = w·x / v·x. First
    r is solved for self-consistently. Then Σ vᵢ² = 1 gives q and θ.
    """

    side = 0

    def misfit(self, at: int, weights: Floats) -> str:
        """Returns why the eigenvalues do not fit the model, or "" if they do.

        A teacher adds at most one outlier at each end, so the two extreme eigenvalues are removed.
        The rest must match the noise in sum and in sum of squares, once the two extreme
        eigenvectors are projected out of the noise.
        """
        values, vectors = np.linalg.eigh(weights + weights.T)
        profile, n = self._profile, len(values)
        unit = max(profile.unit[at], _FAINTEST * np.abs(values).max()) or 1
        values, noise = values / unit, profile.unit[at] / unit
        rounding = _FAINTEST * np.abs(values).max()
        edge = self._bar[at] * noise + rounding
        ends = [i for i, sign in ((0, -1), (n - 1, 1)) if sign * values[i] > 0]
        rest, taken = np.delete(values, ends), np.minimum(np.sum(vectors[:, ends] ** 2, axis=1), 1)
        basis = profile.basis[at][:, self._block]
        variances = basis.T @ profile.coupling @ basis * (noise**2 / n)

        # Allow for the removed ends being noise themselves, which would shift the sum of the rest.
        chance = -ndtri(_RARE) * np.sqrt(2 * np.trace(variances)) + n * rounding
        if not -edge - chance <= rest.sum() <= np.clip(-values[0], 0, edge) + chance:
            return "the other eigenvalues are not centred on 0, as if many directions were learned"
        # `taken` is the removed eigenvectors' weight on each mode. An eigenvector on a single mode
        # is itself noise, so this upper bound removes only taken × (1 − taken) of the variance.
        if rest @ rest > _squares(variances, 1 - taken * (1 - taken), _RARE) + n * rounding**2:
            return "the other eigenvalues spread more widely than the noise would"
        if rest @ rest < _squares(variances, 1 - taken, 1 - _RARE) - edge**2:
            return "the other eigenvalues spread less widely than the noise would"
        if -values[0] > _ROUGH * edge + _lopsidedness(profile.f[at]) * (abs(values[-1]) + edge):
            return "the lowest eigenvalue is lower than a teacher would make it"
        return ""

    def _from_squares(self, profile: Profile, g: Floats, squares: Floats) -> Estimates:
        variances = profile.per_mode(np.vecdot(profile.basis, squares[:, None]) @ profile.coupling)
        excess = squares / g**2 - self._sizes * variances / self._block.size
        inverse = _reciprocal(profile.f, _ratio(g * excess, profile.f))
        a, b = np.vecdot(g * excess, inverse), np.vecdot(excess, inverse**2)
        found = (a > 0) & (b > 0)
        overlap = np.where(found, np.minimum(a * a / b, 1), 0)
        return Estimates(overlap, np.where(found, b / a, np.nan), np.full(a.size, np.nan))


class OfSingularValues(BlindEstimator):
    """The estimator for A itself, from its top right vector.

    Let Pᵢ/N be the noise variance in column i, and let g₀ be the resolvent's diagonal entry for any
    row of A. The left overlap is q = 1 − (K/N) g₀² Σ Pᵢ xᵢ². Also, eᵢ = xᵢ²/gᵢ² − Pᵢ/N estimates
    θ² q fᵢ² vᵢ², which gives θ and the right overlap. Both are NaN unless Σ eᵢ/fᵢ² has a small
    variance, since a barely learned mode hides its share of v.
    """

    side = 1

    def misfit(self, at: int, weights: Floats) -> str:
        """Returns why the singular values do not fit the model, or "" if they do.

        The values below the top interlace the singular values of K − 1 rows of noise, so the two
        sets are compared.
        """
        values, profile = np.linalg.svd(weights, compute_uv=False), self._profile
        unit = max(profile.unit[at], _FAINTEST * values[0]) or 1
        values, noise, n = values / unit, profile.unit[at] / unit, self._block.size
        rest, rounding = values[1:], _FAINTEST * values[0]
        edge = self._bar[at] * noise + rounding
        entries = profile.basis[at, 2, self._block] * noise**2 / (profile.width[at] * n)
        mean = (self._rows - 1) * float(entries.sum())
        variance = 2 * (1 + self._symmetry) * (self._rows - 1) * float(np.sum(entries**2))
        most = _quantile(mean + self._symmetry * float(entries.mean()) * n, variance, _RARE)
        if rest @ rest > most + n * rounding**2:
            return "the other singular values are larger than the noise would make them"
        if rest @ rest < _quantile(mean, variance, 1 - _RARE) - edge**2:
            return "the other singular values are smaller than the noise would make them"
        if rest.max(initial=0) > _ROUGH * edge:
            return "a second singular value stands out, as if more directions were learned"
        return ""

    def _from_squares(self, profile: Profile, g: Floats, squares: Floats) -> Estimates:
        power, f = profile.basis[:, 2, :-1], profile.f[:, :-1]
        left = 1 - profile.fractions[:, -1] * g[:, -1] ** 2 * np.vecdot(power, squares)
        g, noise = g[:, :-1], power / (profile.width[:, None] * self._block.size)
        excess = squares / g**2 - self._sizes * noise
        total = np.vecdot(excess, f**-2)
        variance = np.vecdot(2 * noise * (self._sizes * noise + 2 * excess.clip(0)), f**-4)
        known = (left > 0) & (np.sqrt(variance) < _SURE * total)
        right = np.minimum(np.vecdot(g * excess, 1 / f) ** 2 / total, 1)
        return Estimates(left.clip(0), *np.where(known, [np.sqrt(total / left), right], np.nan))


def blind_estimator(
    model: Setup, singular_values: Floats, samples: int, times: Floats
) -> BlindEstimator:
    model.require_theory("the blind estimate")
    kind = OfEigenvalues if model.observed.is_signed else OfSingularValues
    return kind(model, singular_values, samples, times)


def _quantile(mean: float, variance: float, chance: float) -> float:
    """Returns what a scaled χ² with this mean and variance exceeds with probability `chance`."""
    if not variance:
        return 0
    freedom = max(2 * mean**2 / variance, 1)
    return chdtri(freedom, chance) * mean / freedom


def _squares(variances: Floats, shares: Floats, chance: float) -> float:
    """Returns the sum of squares that the noise exceeds with probability `chance`.

    Each entry's variance is first scaled by the `shares` of its row and its column.
    """
    left = variances * np.outer(shares, shares)
    mean = float(left.sum() + left.trace())  # a diagonal entry has twice the variance
    variance = 4 * float(np.sum(left * variances) + 2 * np.diag(left) @ np.diag(variances))
    return _quantile(mean, variance, chance)


def _lopsidedness(f: Floats) -> float:
    """Returns a bound on |λ₋/λ₊|, where λ± = v·w ± |w| are the eigenvalues of v wᵀ + w vᵀ.

    It holds for every v, since Kantorovich's inequality bounds the angle between v and w.
    """
    if f.min() <= 0:
        return 1 if f.min() == 0 else 1 / _FAINTEST  # momentum can make f negative
    low, high = np.sqrt([f.min(), f.max()])
    return ((high - low) / (high + low)) ** 2


def _reciprocal(f: Floats, r: Floats) -> Floats:
    """Returns 1/(f + r), smoothed at its pole f = −r, which momentum can reach by making f < 0."""
    total = f + r[:, None]
    return total / (total**2 + (f < 0) * (r[:, None] / 10) ** 2)


def _ratio(weights: Floats, f: Floats) -> Floats:
    """Returns the r between min |f| and max |f| that solves Σ weights (f − r)/(f + r) = 0.

    Noise can push the root outside that range if the teacher lies in one block. The result is then
    the nearer end, or NaN if that end is 0.
    """
    least = np.maximum(np.abs(f).min(axis=1), 1e-12)
    low, high = least, np.ones_like(least)
    for _ in range(45):
        r = np.sqrt(low * high)
        below = np.vecdot(weights, (f - r[:, None]) * _reciprocal(f, r)) > 0
        low, high = np.where(below, r, low), np.where(below, high, r)
    return np.where(low > 1e-12, low, np.nan)
