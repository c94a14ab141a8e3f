"""One point of a sweep, with all that a worker needs to compute its realizations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from theory import InputError, Model
from theory.errors import Floats


class Cost(NamedTuple):
    """Rough seconds on one core. They size tasks and estimates, and change no result."""

    draw: float
    each_time: float


@dataclass(frozen=True, eq=False)
class Case:
    parameters: dict[str, Any]
    model: Model
    seed: int
    keep: int
    realizations: int
    times: Floats
    grid: tuple[float, ...]  # of θ, or of the scaling variable
    by_w: bool = False

    @property
    def n(self) -> int:
        return self.parameters["n"]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.realizations, len(self.grid), self.times.size, self.keep

    @property
    def realization_bytes(self) -> int:
        return 16 * len(self.grid) * self.times.size * self.keep

    @property
    def theta(self) -> Floats:
        """Over (grid, time)."""
        if self.by_w:
            return self._theta_at_w
        return np.broadcast_to(np.array(self.grid)[:, None], self.shape[1:3])

    @cached_property
    def _theta_at_w(self) -> Floats:
        w = np.array(self.grid)[:, None]
        theta = np.where(
            w == -np.inf, 0, self.model.at_size(self.n).theta_at_w(w, self.times, self.n)
        )
        for i, j in np.argwhere(~np.isfinite(theta))[:1]:
            raise InputError(
                f"no theta gives w = {self.grid[i]:g} at n = {self.n} and time {self.times[j]:g}; "
                "lower w, raise n, or leave that time out"
            )
        return theta
