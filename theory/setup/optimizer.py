"""How each mode forgets A₀: under the flow, or by steps of gradient descent or heavy ball.

A mode with s = λ² relaxes at the rate s + ρ. Its decay e(t) is all that tells optimizers apart.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from theory.errors import Floats, InputError, checked_times

_DEAD = 35  # e-folds after which an oscillation is below rounding


class Optimizer(ABC):
    time_noun: str

    @abstractmethod
    def decay(self, rates: Floats, t: Floats) -> tuple[Floats, Floats]:
        """Returns the decay e at each rate and time, and 1 − e with no cancellation."""

    @abstractmethod
    def checked_times(self, t: ArrayLike) -> Floats: ...

    @abstractmethod
    def require_stable(self, fastest: float, reason: str = "") -> None: ...

    @abstractmethod
    def times_per_flow_time(self) -> float: ...

    @abstractmethod
    def span(self, first: float, last: float) -> tuple[float, float]:
        """Returns this optimizer's times that match a first and a last time of the flow."""

    @abstractmethod
    def log_times(self, first: float, last: float, count: int) -> Floats:
        """Returns at most `count` valid times, evenly spaced in log t."""

    @abstractmethod
    def valid(self, t: Floats, rounding: np.ufunc) -> Floats:
        """Returns times at which this optimizer can stop, using `rounding` where it must."""


def optimizer_of(step_size: float | None, momentum: float) -> Optimizer:
    if step_size is not None:
        return Steps(step_size, momentum)
    if np.any(momentum):
        raise InputError("momentum needs a step_size")
    return GradientFlow()


@dataclass(frozen=True)
class GradientFlow(Optimizer):
    time_noun = "time"

    def decay(self, rates: Floats, t: Floats) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            exponent = np.where(rates > 0, t, 0) * rates
        return np.exp(-exponent), -np.expm1(-exponent)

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
    time_noun = "step"

    def checked_times(self, t: ArrayLike) -> Floats:
        times = checked_times(t)
        if (broken := times[times != np.round(times)]).size:
            raise InputError(f"a time is {broken[0]:.12g}, but with a step size times count steps")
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
        """Returns e and 1 − e, which are continued smoothly between whole steps."""
        slow, gap, fast = self._roots(rates)
        steps = np.where(rates > 0, np.minimum(t, 1e300), 0)
        with np.errstate(all="ignore"):
            exponent = steps * special.log1p(-gap)
            alive = (exponent.real > -750) & (steps > 0)
            exponent = np.where(alive, exponent, 0)
            # eₖ = μ₊ᵏ + μ₋ (1 − μ₊)(μ₊ᵏ − μ₋ᵏ)/(μ₊ − μ₋), in a form that holds as the roots meet.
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

    def _roots(self, rates: Floats) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns μ₊, 1 − μ₊ and μ₋, where μ² − (1 + β − ηs) μ + β = 0 and |μ₊| ≥ |μ₋|."""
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
