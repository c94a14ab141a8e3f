"""The noise of one time as the Lanczos steps ask for it, from matrices that are drawn on demand.

An image is right along its own Lanczos vector and outside all earlier ones, which is all that a
step with full reorthogonalization uses.
"""

from abc import ABC, abstractmethod

import numpy as np

from mcflow.kernels.layout import aligned
from mcflow.sources.dice import SquareDie, SymmetricDie, Team
from mcflow.sources.stream import Streams
from theory.errors import Floats


class Operator(ABC):
    def __init__(self, team: Team, room: int) -> None:
        self._n = team.n
        self._d, self._c, self._x, self._y = (aligned(team.size) for _ in range(4))
        # W may be asked twice a step. What is not used takes no memory.
        self._w, self._gamma = SymmetricDie(team, 2 * room), SquareDie(team, room)

    def restart(self, stream: Streams, d: Floats, c: Floats, w: Floats) -> Floats:
        """For new draws. Returns what spans the spike with v."""
        self._w.restart(stream)
        self._gamma.restart(stream)
        self._d[: self._n], self._c[: self._n] = d, c
        self._initial = bool(d.any())
        return w

    @abstractmethod
    def apply(self, q: Floats, image: Floats) -> None: ...

    def _set_diagonal(self, q: Floats, image: Floats, value: float) -> None:
        image += np.multiply(q, value - q @ image, out=self._x)


class Sum(Operator):
    """B + Bᵀ. Where d has one sign, √2 D^½ W D^½ + Γ U^½ + U^½ Γᵀ has its law and asks W once."""

    def restart(self, stream: Streams, d: Floats, c: Floats, w: Floats) -> Floats:
        self._one_sign = d.min() >= 0 or d.max() <= 0
        if self._one_sign:
            d, c = np.sqrt(np.sqrt(2) * np.abs(d)), np.hypot(d, c)
        return super().restart(stream, d, c, w)

    def apply(self, q: Floats, image: Floats) -> None:
        d, c, x, y = self._d, self._c, self._x, self._y
        if not self._initial:
            image[:] = 0
        elif self._one_sign:
            self._w.times(np.multiply(d, q, out=x), image)
            image *= d
        else:
            self._w.times(np.multiply(d, q, out=x), image)
            image += np.multiply(d, self._w.times(q, x), out=x)
        diagonal = float(q @ image)
        self._gamma.ask(q, np.multiply(c, q, out=x), y, image)
        diagonal += 2 * float(y @ x)
        image += np.multiply(c, y, out=y)
        self._set_diagonal(q, image, diagonal)


class Gram(Operator):
    """B Bᵀ."""

    def restart(self, stream: Streams, d: Floats, c: Floats, w: Floats) -> Floats:
        super().restart(stream, d, c, w)
        start, image = aligned(2, self._x.size)
        start[: self._n] = w
        self._times_b(start, image)
        return image[: self._n]

    def apply(self, q: Floats, image: Floats) -> None:
        half = np.zeros_like(q)
        self._gamma.ask(q, np.zeros_like(q), half, image)
        half *= self._c
        if self._initial:
            half += self._d * self._w.times(q, self._x)
        self._times_b(half, image)
        self._set_diagonal(q, image, float(half @ half))

    def _times_b(self, x: Floats, out: Floats) -> None:
        self._w.times(self._d * x, out)
        self._gamma.ask(x, self._c * x, self._y, out)  # the first answer is not used


OPERATORS: dict[str, type[Operator]] = {"symmetric": Sum, "singular": Gram}
