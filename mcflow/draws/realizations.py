"""What a realization draws: its start W, its noise Γ, its teacher and its inputs' spectrum.

They come from the stream in that order, each when it is first asked for. W and Γ stay packed as
`kernels/closed_form` describes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcflow.batching import lazy, slices
from mcflow.draws.frames import random_frame
from mcflow.draws.noise_law import RotatedNoise
from mcflow.draws.stream import DIRECTIONS, UNFITTED_NOISE, Streams
from mcflow.kernels.layout import WIDE, aligned
from theory.errors import Floats
from theory.results.case import Case
from theory.setup.teacher import Randomness


def normal_count(n: int) -> int:
    return 3 * n * (n + 1) // 2


class Source:
    """What the realizations of a case share, and room for the normals of `capacity` of them.

    If they are `streamed`, the normals are used as they are drawn wherever that can be.
    """

    def __init__(self, case: Case, capacity: int, streamed: bool = False) -> None:
        values, sizes, _, self.samples = case.model.layout(case.n)
        self.case, self.capacity, self.streamed, self.block_sizes = case, capacity, streamed, sizes
        self.singular_values = np.repeat(values, sizes)[None]
        self.placement = case.model.placement(case.n)
        self.noise = None if case.model.law.rotation_invariant else RotatedNoise(case, capacity)
        self.holding: range | None = None  # the realizations whose normals are in the room

    @lazy
    def room(self) -> NDArray[Any]:
        return np.empty((self.capacity, normal_count(self.case.n)), self.case.dtype)


class Draws:
    """The draws of some realizations. An array has a row for each, or one if they share it.

    `rest` is their streams after W and Γ. The implicit method, which draws those later, gives it.
    """

    def __init__(self, source: Source, realizations: range, rest: Streams | None = None) -> None:
        self.source, self.realizations, self._rest = source, realizations, rest
        self._case, self.samples = source.case, source.samples

    @property
    def normals(self) -> NDArray[Any]:
        """W and Γ. They are drawn again if other realizations have taken their room."""
        normals = self.source.room[: len(self.realizations)]
        if self.source.holding != self.realizations:
            self.stream_through(lambda streams: streams.fill(normals))
            if noise := self.source.noise:
                self._unfitted = noise.replace_gamma(self.realizations, normals)
            self.source.holding = self.realizations
        return normals

    def stream_through(self, use: Callable[[Streams], object], rows: slice = slice(None)) -> None:
        """Calls `use` with these rows' fresh streams, from which it must draw just the normals."""
        use(streams := Streams(self._case, self.realizations[rows]))
        if self.realizations[rows] == self.realizations:
            self._rest = self._rest or streams

    def _skip(self, streams: Streams) -> None:
        for part in slices(normal_count(self._case.n), 2**16):
            streams.normals(part.stop - part.start)

    @lazy
    def _teacher_normals(self) -> Floats:
        """The N normals that follow W and Γ in each realization's stream."""
        if self._rest is None and not self.source.streamed:
            _ = self.normals
        elif self._rest is None:
            self.stream_through(self._skip)
        assert self._rest
        return self._rest.normals(self._case.n)

    @lazy
    def singular_values(self) -> Floats:
        """The singular values of X, over (realization, mode)."""
        if not self._case.model.spectrum.drawn:
            return self.source.singular_values
        _ = self._teacher_normals  # they come first in the stream, even if no teacher uses them
        assert self._rest
        return _gaussian_singular_values(self._rest, self._case.n, self.samples)

    @lazy
    def _direction_streams(self) -> Streams:
        return Streams(self._case, self.realizations, [DIRECTIONS])

    @lazy
    def directions(self) -> Floats:
        """The teacher's directions, over (realization, direction, mode)."""
        randomness = Randomness(
            len(self.realizations),
            lambda: self._teacher_normals,
            lambda rows, columns: random_frame(self._direction_streams, rows, columns),
        )
        return self._case.model.taught.directions(self.source.placement, randomness)

    @property
    def unfitted_noise(self) -> Floats:
        """Each square of Z outside the span of X, for entries of variance 1."""
        if self.source.noise:
            _ = self.normals
            return self._unfitted
        count = self._case.n * (self.samples - np.count_nonzero(self.singular_values[0]))
        streams = Streams(self._case, self.realizations, [UNFITTED_NOISE])
        return streams.chisquares(np.full(1, float(count)))[:, 0]


def _gaussian_singular_values(streams: Streams, n: int, samples: int) -> Floats:
    """Returns them largest first, from X's bidiagonal form, whose entries are χ variables."""
    from mcflow.kernels.random import bidiagonal

    rank, longer = min(n, samples), max(n, samples)
    down = np.arange(rank, dtype=float)
    freedoms = np.column_stack([longer - down, rank - 1 - down]).ravel()[:-1]
    squares, out = streams.chisquares(freedoms) / longer, np.zeros((len(streams.states), n))
    work = np.empty((bidiagonal.WORK_ROWS, rank + 1)), np.empty(rank, np.intp), aligned(3, WIDE)
    bidiagonal.squared_singular_values(squares, np.sqrt(rank / longer), *work, out)
    return np.sqrt(out * (longer / samples))
