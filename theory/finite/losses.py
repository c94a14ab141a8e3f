"""The mean training and test loss at size N, and a bound on their spread over realizations.

A mode is an eigenvector of XXᵀ, where X holds M inputs of dimension N. 2N times a loss is a sum
over the modes of ‖a W + b Γ + θ e T‖², plus label noise that no weights can fit. W, Γ and T are the
mode's columns of the initial weights (with any thermal noise), the label noise and the teacher. The
factors a, b and e depend on the mode and the time.

The means are exact for every noise law, unless the inputs are sampled from a population with a
given covariance. Then the means are exact only at t = 0 and for the final least-squares fit. At
other times the mean at N = ∞ is used, and `bias` bounds its error.
"""

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats
from theory.finite import wishart
from theory.setup.definition import Setup
from theory.setup.spectra.sampled import Sampled
from theory.setup.teacher import InSample

_VALUES_AT_ONCE = 2**18
_NUDGE = 1e-5  # the relative step of a finite difference in λ
_NEARLY_EXACT = 1e-4  # `known_mean` is NaN if the bias exceeds this share of the mean


class Loss(NamedTuple):
    mean: Floats
    spread: Floats  # bounds the standard deviation over realizations; NaN if that is infinite
    bias: Floats  # how far `mean` may be from the true mean

    @property
    def known_mean(self) -> Floats:
        """The mean, or NaN where its bias can matter."""
        return np.where(self.bias > _NEARLY_EXACT * self.mean, np.nan, self.mean)


class _Sized(NamedTuple):
    """A model at size `n`, with its modes grouped by their singular value of X."""

    model: Setup
    n: int
    rows: int
    samples: int
    values: Floats
    counts: Floats  # the mean number of modes in each group
    masses: Floats  # (direction, group): the teacher's squared norm in each group
    fresh: Floats  # a test input's standard deviation along each group's modes
    of_limit: bool = False  # True if inputs come from a population; the groups are then at N = ∞


def loss(model: Setup, theta: Floats, times: Floats, n: int, *, tested: bool) -> Loss:
    """Returns the test loss if `tested`, or else the training loss.

    `theta` is shaped like `times`.
    """
    found = _summed(_at_size(model, n), theta, times, tested)
    if not model.population:
        return found
    # At t = 0 the weights are independent of the inputs, so the mean is the population's test loss.
    start = _summed(_at_size(model.population, n), theta, np.zeros(times.shape), tested=True)
    found = _where(times == 0, Loss(start.mean, found.spread, start.bias), found)
    live = model.population.spectrum.rank_at(n, 1)
    least_squares = np.isinf(times).any() and not (model.weight_decay or model.temperature)
    if least_squares and (live <= model.samples(n) or not tested):
        # In these cases the final loss does not depend on the covariance, so use isotropic inputs.
        ended = _summed(_isotropic(model, n, live), theta, np.full(times.shape, np.inf), tested)
        found = _where(np.isinf(times), ended, found)
    return found


def _where(condition: NDArray[np.bool_], chosen: Loss, other: Loss) -> Loss:
    return Loss(*np.where(condition, chosen, other))


def _summed(sized: _Sized, theta: Floats, times: Floats, tested: bool) -> Loss:
    model, n = sized.model, sized.n
    distinct, where = np.unique(times, return_inverse=True)
    step = max(_VALUES_AT_ONCE // sized.values.size, 1)
    parts = [
        _by_powers(sized, distinct[j : j + step], tested) for j in range(0, distinct.size, step)
    ]
    (m0, m2, v0, v2, v4, b0, b2), square = np.hstack(parts)[:, where], theta**2
    mean, variance = m0 + square * m2, np.maximum(v0 + square * (v2 + square * v4), 0)
    if model.spectrum.drawn and not model.weight_decay:
        live = round(n * (1 - model.spectrum.null_fraction(np.inf)))
        if not sized.of_limit:
            last = wishart.longest_resolved(live, sized.samples)
            mean = np.where(times > last * model.optimizer.times_per_flow_time(), np.nan, mean)
        if tested and (model.noise or model.temperature) and abs(live - sized.samples) <= 1:
            # The fitted noise adds Σ 1/λ² over X's singular values λ, and that sum has no mean.
            mean = np.where(np.isinf(times), np.inf, mean)
        if tested and model.temperature and sized.samples < live:
            mean = np.where(np.isinf(times), np.inf, mean)  # thermal noise grows without bound
    return Loss(*(part / (2 * n) for part in (mean, np.sqrt(variance), b0 + square * b2)))


def _at_size(model: Setup, n: int) -> _Sized:
    if model.spectrum.drawn and not model.population:
        model.layout(n)  # raises InputError if the model cannot have this size
        return _isotropic(model, n, n)
    sizes = n, model.shape(n).rows, model.samples(n)
    realized = [model.direction(a).limit_at(n) for a in range(model.rank)]
    values, fractions, _ = realized[0].modes
    masses, fresh = np.array([each.modes.masses for each in realized]), values
    if isinstance(spectrum := realized[0].spectrum, Sampled):
        fresh = np.sqrt(spectrum.variances()[: values.size] / fractions)
    return _Sized(model, *sizes, values, fractions * n, masses, fresh, bool(model.population))


def _isotropic(model: Setup, n: int, live: int) -> _Sized:
    """Returns the modes of Gaussian inputs that are isotropic in `live` of the `n` dimensions."""
    samples = model.samples(n)
    values, counts = wishart.mean_counts(live, samples)
    values, counts = np.append(values, 0), np.append(counts, max(live - samples, 0))
    masses = np.tile(counts / live, (model.rank, 1))
    sizes = n, model.shape(n).rows, samples
    return _Sized(model, *sizes, values, counts, masses, np.ones(values.size))


def _squares(sized: _Sized, values: Floats, times: Floats, tested: bool) -> Floats:
    """Returns the means of ‖a W‖², ‖b Γ‖² and ‖e T‖² for one mode at each of the `values`.

    The shape is (3, time, value), and ‖T‖ is taken as 1.
    """
    model = sized.model
    d, f, c, h = model.filters(values, times)
    scale, rows = sized.fresh if tested else values, sized.rows
    noise = c * scale if tested else c * values - model.noise * (values > 0)
    start = (d * scale) ** 2 * (rows + model.start_symmetry) / sized.n
    start += (np.where(np.isinf(h), 0, h) * scale) ** 2 * (rows / sized.n)
    return np.array([start, noise**2 * (rows / sized.samples), ((1 - f) * scale) ** 2])


def _by_powers(sized: _Sized, times: Floats, tested: bool) -> Floats:
    """Returns the mean, variance and bias of 2N × the loss, as coefficients of powers of θ.

    The shape is (7, time). The rows multiply 1 and θ² in the mean, then 1, θ² and θ⁴ in the
    variance, then 1 and θ² in the bias.
    """
    model, n, rows, samples, values, counts, masses, *_ = sized
    start, noise, unlearned = squares = _squares(sized, values, times, tested)
    unfitted = samples - round(counts[values > 0].sum())
    m0 = (start + noise) @ counts + model.noise**2 * rows * (1 if tested else unfitted / samples)
    powers = np.square(model.strengths)
    taught_masses = powers @ masses  # ‖T‖² in each group; the directions are orthonormal
    m2 = unlearned @ taught_masses
    # Bound a GOE start's contribution by treating its entries as independent at twice the variance.
    entry = ((1 + model.start_symmetry) * start + noise) / rows
    v0 = 2 * rows * (entry**2 @ counts + (not tested) * unfitted * model.noise**4 / samples**2)
    v0 += _from_kurtosis(sized, noise, 0 if tested else unfitted)
    v2, v4 = 4 * (unlearned * entry) @ taught_masses, np.zeros_like(m2)
    if model.taught.scatters:
        drawn_in = n if model.random_teacher else samples - unfitted
        scatter = (unlearned - m2[:, None] / powers.sum()) ** 2
        v4 += 2 / (drawn_in + 2) * scatter @ (powers**2 @ masses)
    if model.spectrum.drawn:
        # Add the variance due to X's random singular values λ. By Poincaré's inequality,
        # Var Σ h(λ) ≤ E Σ h′(λ)²/M for any function h.
        change = squares - _squares(sized, values * (1 - _NUDGE), times, tested)
        slopes = change / (_NUDGE * np.where(values > 0, values, 1) * np.sqrt(samples))
        plain, taught = slopes[0] + slopes[1], slopes[2] * powers.sum() / n
        v0, v2, v4 = (
            v0 + plain**2 @ counts,
            v2 + 2 * (plain * taught) @ counts,
            v4 + taught**2 @ counts,
        )
    terms = np.array([m0, m2, v0, v2, v4, 0 * m0, 0 * m0])
    return terms + _from_population(sized, times, squares, tested) if sized.of_limit else terms


def _from_population(sized: _Sized, times: Floats, squares: Floats, tested: bool) -> Floats:
    """Returns the terms to add to `_by_powers` if the inputs are sampled from a population.

    The population's covariance is not diagonal in the sample's eigenbasis. That changes the
    teacher's part of the test loss, and widens the spread. The bias allows for the spectrum at
    N = ∞ being off by about one mode at size N.
    """
    model, (start, noise, unlearned) = sized.model, squares
    powers, terms = np.square(model.strengths), np.zeros((7, times.size))
    if tested:
        realized = [model.direction(a).limit_at(sized.n) for a in range(model.rank)]
        left = 1 - model.filters(np.append(realized[0].spectrum.atoms().values, 0), times).f
        for own, power, masses in zip(realized, powers, sized.masses, strict=True):
            taught = cast(InSample, own.taught)
            whole = taught.spectrum.mean_square(taught.in_population, left)
            terms[1] += power * (whole - unlearned @ masses)
        largest = taught.spectrum.groups.values.max()
        gain = (largest / np.where(sized.fresh > 0, sized.fresh, largest)) ** 2
        terms[2] = 2 / sized.rows * (2 * start + noise) ** 2 @ (gain * sized.counts)
        unlearned = (largest * left[:, : sized.values.size]) ** 2
    else:
        # Late training loss comes from rare modes below the lower edge at N = ∞. Include a few.
        rare = sized.values[0] * np.geomspace(1e-2, 1, 20)
        start, noise, unlearned = np.dstack([squares, _squares(sized, rare, times, tested)])
    worst, fewest = unlearned.max(axis=1) * powers.sum(), min(sized.n, sized.samples)
    terms[4:] = 8 * worst**2 / fewest, 2 * (start + noise).max(axis=1), 2 * worst / fewest
    return terms


def _from_kurtosis(sized: _Sized, noise: Floats, unfitted: int) -> Floats:
    """Returns what heavy tails in the label noise Z add to the variance of the loss.

    The loss contains a quadratic form tr Z Q Zᵀ. Each row of Z adds Σ Qᵢᵢ² × the excess kurtosis to
    its variance. Q has uniformly random eigenvectors, and an eigenvalue for each mode and each
    unfitted sample.
    """
    excess, rest = sized.model.law.excess_kurtosis, sized.model.noise**2 / sized.samples
    entry = noise / sized.rows
    trace, square = (entry**k @ sized.counts + unfitted * rest**k for k in (1, 2))
    diagonal = (trace**2 + 2 * square) / (sized.samples + 2)
    if np.isinf(excess):
        return np.where(diagonal > 0, np.nan, 0)
    return sized.rows * max(excess, 0) * diagonal
