"""How the weights relax under gradient flow, gradient descent or descent with momentum.

Each mode of the inputs relaxes at its own rate s, which is its squared singular value plus the
weight decay. Optimizers differ only in a mode's decay and heat. The decay e(t) is the share of the
initial weights that is left. The heat is the random part that a temperature adds. In the formulas,
η is the step size and β is the momentum.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from theory.errors import Floats, InputError, checked_times

_DEAD = 35  # an oscillation is below rounding once it has decayed by exp(−35)
# `_log_roots` separates close roots in proportion to this, which causes an error of about 1e-8.
_APART = 1e-4


class HeatStep(NamedTuple):
    """Over a span of time, a mode's heat h becomes `carried` @ h + `fresh` @ ξ.

    Here ξ is standard normal and the temperature is 1. Both arrays have the shape
    (spans, modes, k, k). k is 1, or 2 with momentum, where h also holds the previous step's heat.
    """

    carried: Floats
    fresh: Floats


class Optimizer(ABC):
    noun: str
    time_noun: str
    before_time: str  # what a message prints before a time

    @abstractmethod
    def decay(self, rates: Floats, t: Floats) -> tuple[Floats, Floats]:
        """Returns the decay e and 1 − e at each rate and time. 1 − e is accurate even if tiny."""

    @abstractmethod
    def heat(self, rates: Floats, t: Floats) -> Floats:
        """Returns N times a weight's thermal variance at time `t`, for a temperature of 1."""

    def heat_step(self, rates: Floats, spans: Floats) -> HeatStep:
        carried, fresh = self.decay(rates, spans)[0], np.sqrt(self.heat(rates, spans))
        return HeatStep(carried[..., None, None], fresh[..., None, None])

    @abstractmethod
    def checked_times(self, t: ArrayLike) -> Floats: ...

    @abstractmethod
    def require_stable(self, fastest: float, reason: str = "") -> None: ...

    @abstractmethod
    def times_per_flow_time(self) -> float: ...

    @abstractmethod
    def span(self, first: float, last: float) -> tuple[float, float]:
        """Returns a range of this optimizer's times that covers a range of gradient-flow times."""

    @abstractmethod
    def log_times(self, first: float, last: float, count: int) -> Floats:
        """Returns at most `count` valid times, evenly spaced in log t."""

    @abstractmethod
    def valid(self, t: Floats, rounding: np.ufunc) -> Floats:
        """Returns `t`, rounded to whole steps by `rounding` if this optimizer takes steps."""


def optimizer_of(step_size: float | None, momentum: float) -> Optimizer:
    if step_size is not None:
        return Steps(step_size, momentum)
    if np.any(momentum):
        raise InputError("momentum needs a step_size")
    return GradientFlow()


@dataclass(frozen=True)
class GradientFlow(Optimizer):
    noun, time_noun, before_time = "the flow", "time", "t = "

    def decay(self, rates: Floats, t: Floats) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            exponent = np.where(rates > 0, t, 0) * rates
        return np.exp(-exponent), -np.expm1(-exponent)

    def heat(self, rates: Floats, t: Floats) -> Floats:
        fitted = self.decay(2 * rates, t)[1]
        return np.where(rates > 0, fitted / np.where(rates > 0, rates, 1), 2 * t)

    def checked_times(self, t: ArrayLike) -> Floats:
        return checked_times(t)

    def require_stable(self, fastest: float, reason: str = "") -> None:
        """Does nothing, since the flow is always stable."""

    def times_per_flow_time(self) -> float:
        return 1.0

    def span(self, first: float, last: float) -> tuple[float, float]:
        return first, last

    def log_times(self, first: float, last: float, count: int) -> Floats:
        # Rounding lets `sel(time=10)` find 10, and gives every machine the same grid.
        return np.array([float(f"{t:.12g}") for t in np.geomspace(first, last, count)])

    def valid(self, t: Floats, rounding: np.ufunc) -> Floats:
        return t


@dataclass(frozen=True)
class Steps(Optimizer):
    step_size: float
    momentum: float
    noun, time_noun, before_time = "full-batch steps", "step", "step "

    def checked_times(self, t: ArrayLike) -> Floats:
        times = checked_times(t)
        if (broken := times[times != np.round(times)]).size:
            raise InputError(
                f"a time is {broken[0]:.12g}, but with a step size times count steps; a grid like "
                "steps:1:1000:20 has whole ones"
            )
        return times

    def require_stable(self, fastest: float, reason: str = "") -> None:
        if self.step_size >= (limit := 2 * (1 + self.momentum) / fastest):
            raise InputError(
                f"step_size is {self.step_size:.12g}, which diverges; the largest stable step is "
                f"just below {limit:.12g}{reason}"
            )

    def times_per_flow_time(self) -> float:
        return (1 - self.momentum) / self.step_size

    def span(self, first: float, last: float) -> tuple[float, float]:
        scale = self.times_per_flow_time()
        return max(first * scale, 1), max(last * scale, 20 / (1 - self.momentum))

    def log_times(self, first: float, last: float, count: int) -> Floats:
        return np.unique(np.geomspace(first, last, count).round())

    def valid(self, t: Floats, rounding: np.ufunc) -> Floats:
        return rounding(t)

    def decay(self, rates: Floats, t: Floats) -> tuple[Floats, Floats]:
        """Returns the decay e and 1 − e. Both are interpolated smoothly between whole steps."""
        slow, gap, fast = self._roots(rates)
        steps = np.where(rates > 0, np.minimum(t, 1e300), 0)
        with np.errstate(all="ignore"):
            exponent = steps * special.log1p(-gap)
            alive = (exponent.real > -750) & (steps > 0)
            exponent = np.where(alive, exponent, 0)
            # After k steps, e = μ₊ᵏ + μ₋ (1 − μ₊)(μ₊ᵏ − μ₋ᵏ)/(μ₊ − μ₋), where μ₊ is `slow` and μ₋
            # is `fast`. The form below stays accurate when the two are nearly equal.
            ratio, extra = fast / slow, np.zeros(())
            if np.any(self.momentum):
                angle = np.log(ratio)
                turned = np.where((steps * angle).real > -750, special.expm1(steps * angle), -1)
                series = np.where(angle == 0, steps, turned / special.expm1(angle))
                heavy = alive & (self.momentum > 0)
                extra = np.where(heavy, ratio * gap * np.exp(exponent) * series, 0)
        e, rest = (np.exp(exponent) + extra).real, -(special.expm1(exponent) + extra).real
        gone = ~alive & (steps > 0)
        return np.where(gone, 0, e), np.where(gone, 1, rest + 0.0)

    def heat(self, rates: Floats, t: Floats) -> Floats:
        """Returns N times a weight's thermal variance after `t` steps, for a temperature of 1.

        That is 2η Σ Gⱼ² over j < t, where Gⱼ is the mode's response to a unit impulse j steps ago.
        """
        with np.errstate(all="ignore"):
            slow, fast, apart = self._log_roots(rates, t)
            # If μ₊ has a negative real part, both roots are negated. That leaves Gⱼ² unchanged.
            turn = 1j * np.pi * np.round(slow.imag / np.pi)
            slow, fast = slow - turn, fast + turn
            total = _geometric(2 * slow, t)
            if np.any(self.momentum):
                terms = (2 * slow, 1), (slow + fast, -2), (2 * fast, 1)
                heavy = sum(k * np.exp(log) * _geometric(log, t) for log, k in terms) / apart**2
                total = np.where(self.momentum > 0, heavy, total)
        endless = np.isinf(t) & (rates == 0)
        return np.where(endless, np.inf, 2 * self.step_size * total.real.clip(0))

    def heat_step(self, rates: Floats, spans: Floats) -> HeatStep:
        if not (beta := self.momentum):
            return super().heat_step(rates, spans)
        with np.errstate(all="ignore"):
            slow, fast, apart = self._log_roots(rates, spans)
            g0, g1, g2 = (
                ((_power(slow, spans + k) - _power(fast, spans + k)) / apart).real
                for k in (1, 0, -1)
            )
        now, before = self.heat(rates, spans), self.heat(rates, spans - 1)
        # `both` is the covariance of the heat at the last two steps. To derive it, multiply
        # Gⱼ₊₁ + β Gⱼ₋₁ = (1 + β − ηs) Gⱼ by Gⱼ and sum over j. Gⱼ is defined in `heat`.
        eta = self.step_size
        both = ((1 + beta - eta * rates) * now - 2 * eta * g0 * g1) / (1 + beta)
        own = np.sqrt((before - both**2 / now).clip(0))
        carried = np.array([[g0, -beta * g1], [g1, -beta * g2]])
        fresh = np.array([[np.sqrt(now), 0 * own], [both / np.sqrt(now), own]])
        return HeatStep(*(np.moveaxis(each, (0, 1), (-2, -1)) for each in (carried, fresh)))

    def _log_roots(self, rates: Floats, t: Floats) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns log μ₊, log μ₋ and μ₊ − μ₋ for the roots μ₊ and μ₋ from `_roots`.

        Nearly equal roots are first moved apart, since callers divide by their difference.
        """
        first, gap, second = self._roots(rates)
        slow = special.log1p(-gap)
        slow = slow.real.clip(-400) + 1j * slow.imag
        least = _APART * np.maximum(1 / np.maximum(t, 1), 1 - np.sqrt(self.momentum))
        slow = slow + least * ((abs(first - second) < least * abs(first)) & (rates > 0))
        fast = np.log(self.momentum) - slow
        return slow, fast, np.exp(slow) - np.exp(fast)

    def _roots(self, rates: Floats) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns μ₊, 1 − μ₊ and μ₋, which give a mode's slow and fast factors of decay per step.

        μ₊ and μ₋ are the roots of μ² − (1 + β − ηs) μ + β = 0, with |μ₊| ≥ |μ₋|.
        """
        a, beta = self.step_size * rates, self.momentum
        if not np.any(beta):
            return 1 - (a + 0j), a + 0j, np.zeros(1)
        root = np.sqrt(((1 - beta) ** 2 - a * (2 + 2 * beta - a)).astype(complex))
        sum_of_gaps = 1 - beta + a + root
        gap = np.where(a <= 1 + beta, 2 * a / sum_of_gaps, sum_of_gaps / 2)
        gap = np.where(beta > 0, gap, a)
        return 1 - gap, gap, beta / np.where(beta > 0, 1 - gap, 1)

    def oscillating_steps(self, rates: Floats) -> float:
        """Returns the number of steps after which no mode oscillates any more."""
        slow, _, _ = self._roots(rates)
        moduli = np.abs(slow[(slow.imag != 0) | (slow.real < 0)])
        return float(_DEAD / -np.log(moduli.max())) if moduli.size else 0.0


def _exponent(log: np.ndarray, t: Floats) -> np.ndarray:
    exponent = np.minimum(t, 1e300) * log
    return np.where(exponent.real > -750, exponent, -750)


def _power(log: np.ndarray, t: Floats) -> np.ndarray:
    return np.exp(_exponent(log, t))


def _geometric(log: np.ndarray, t: Floats) -> np.ndarray:
    """Returns 1 + r + … + r^(t − 1), where r = exp(log)."""
    return np.where(log == 0, t, special.expm1(_exponent(log, t)) / special.expm1(log))
