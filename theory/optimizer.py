"""How each mode forgets A₀ under the flow, gradient descent or heavy ball, with weight decay.

A mode with s = λ² relaxes at the rate s + ρ. Its decay e(t) is all that tells optimizers apart.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from theory.errors import Floats, InputError, checked_times

_DEAD = 35  # e-folds after which an oscillation is below rounding


@dataclass(frozen=True)
class Optimizer:
    step_size: float | None
    momentum: float

    def checked_times(self, t: ArrayLike) -> Floats:
        times = checked_times(t)
        if self.step_size and (broken := times[times != np.round(times)]).size:
            raise InputError(f"a time is {broken[0]:.12g}, but with a step size times count steps")
        return times

    def require_stable(self, fastest: float, reason: str = "") -> None:
        limit = 2 * (1 + self.momentum) / fastest
        if self.step_size and self.step_size >= limit:
            raise InputError(
                f"step_size is {self.step_size:.12g}, which diverges; the largest stable step is "
                f"just below {limit:.12g}{reason}"
            )

    def decay(self, rates: Floats, t: Floats) -> tuple[Floats, Floats]:
        """e, and 1 − e with no cancellation. Between whole steps, e is continued smoothly."""
        if self.step_size is None:
            with np.errstate(over="ignore"):
                exponent = np.where(rates > 0, t, 0) * rates
            return np.exp(-exponent), -np.expm1(-exponent)
        slow, gap, fast = self._roots(rates)
        steps = np.where(rates > 0, np.minimum(t, 1e300), 0)
        with np.errstate(all="ignore"):
            exponent = steps * special.log1p(-gap)
            alive = (exponent.real > -750) & (steps > 0)
            exponent = np.where(alive, exponent, 0)
            # eₖ = μ₊ᵏ + μ₋ (1 − μ₊)(μ₊ᵏ − μ₋ᵏ)/(μ₊ − μ₋), in a form that holds as the roots meet.
            ratio, extra = fast / slow, np.zeros(())
            if self.momentum:
                angle = np.log(ratio)
                turned = np.where((steps * angle).real > -750, special.expm1(steps * angle), -1)
                series = np.where(angle == 0, steps, turned / special.expm1(angle))
                extra = np.where(alive, ratio * gap * np.exp(exponent) * series, 0)
        e, rest = (np.exp(exponent) + extra).real, -(special.expm1(exponent) + extra).real
        gone = ~alive & (steps > 0)
        return np.where(gone, 0, e), np.where(gone, 1, rest + 0.0)

    def _roots(self, rates: Floats) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """μ₊, 1 − μ₊ and μ₋, for μ² − (1 + β − ηs) μ + β = 0 and |μ₊| ≥ |μ₋|."""
        a, beta = (self.step_size or 0) * rates, self.momentum
        root = np.sqrt(((1 - beta) ** 2 - a * (2 + 2 * beta - a)).astype(complex))
        sum_of_gaps = 1 - beta + a + root
        gap = np.where(a <= 1 + beta, 2 * a / sum_of_gaps, sum_of_gaps / 2) if beta else a + 0j
        slow = 1 - gap
        return slow, gap, beta / slow if beta else np.zeros(1)

    def oscillating_steps(self, rates: Floats) -> float:
        """After so many steps every mode moves one way only."""
        slow, _, _ = self._roots(rates)
        moduli = np.abs(slow[(slow.imag != 0) | (slow.real < 0)])
        return float(_DEAD / -np.log(moduli.max())) if moduli.size else 0.0

    def times_per_flow_time(self) -> float:
        return (1 - self.momentum) / self.step_size if self.step_size else 1.0
