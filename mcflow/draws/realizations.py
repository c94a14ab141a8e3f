"""What a realization draws: its start W, its noise Γ, its teacher and its inputs' spectrum.

They come from the stream in that order, each when it is first asked for. W and Γ stay packed as
their `Start` holds them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcflow.batching import lazy, slices
from mcflow.draws.frames import orthonormal_rows, random_frame
from mcflow.draws.inputs import Sample, isotropic_values
from mcflow.draws.noise_law import RotatedNoise
from mcflow.draws.starts import start_of
from mcflow.draws.stream import DIRECTIONS, SAMPLES, UNFITTED_NOISE, Streams
from theory.errors import Floats
from theory.results.case import Case
from theory.setup.parameters import OWN_SCALARS
from theory.setup.teacher import Randomness

# These scalars say what the learner does with the draws. A `Source` never sees their values, so
# cases that differ only in them can share one.
OF_THE_LEARNER = frozenset(
    {"noise", "init_scale", "weight_decay", "step_size", "momentum", "temperature", "batch_size"}
)


def _as_drawn(case: Case) -> Case:
    """Returns the case with the learner's scalars at their defaults."""
    defaults: dict[str, Any] = {name: OWN_SCALARS[name].default for name in OF_THE_LEARNER}
    parameters = {k: v for k, v in case.parameters.items() if k not in OF_THE_LEARNER}
    usual = all(getattr(case.model, name) == value for name, value in defaults.items())
    model = case.model if usual else replace(case.model, **defaults)
    return replace(case, parameters=parameters, model=model)


class _Room:
    """Room for the normals of some realizations."""

    def __init__(self, capacity: int, count: int, precision: np.dtype[Any]) -> None:
        self.normals = np.empty((capacity, count), precision)
        self.holding: range | None = None


class Source:
    """What the realizations of a case share, and room for the normals of `capacity` of them.

    If they are `streamed`, the normals are used as they are drawn wherever that can be. If they
    are `retained`, each batch has a room of its own, so that none is drawn twice.
    """

    def __init__(
        self, case: Case, capacity: int, streamed: bool = False, retained: bool = False
    ) -> None:
        self.case = case = _as_drawn(case)
        self.capacity, self.streamed, self._retained = capacity, streamed, retained
        self.start = start_of(case)
        population, self.samples = case.setup.population, case.samples
        # These describe the population where there is one, and else the inputs themselves.
        self.teacher = (population or case.setup).taught
        values, sizes, _ = self.placement = (population or case.setup).placement(case.n)
        self.singular_values = np.repeat(values, sizes)[None]
        self.block_sizes = np.ones(case.n, int) if population else sizes
        self.noise = None if case.model.law.rotation_invariant else RotatedNoise(case, capacity)
        self._room: _Room | None = None

    def room(self) -> _Room:
        """Returns the room for the next batch."""
        if self._retained or not self._room:
            self._room = _Room(self.capacity, self.start.count, self.case.dtype)
        return self._room


class Draws:
    """The draws of some realizations. An array has a row for each, or one if they share it.

    `rest` is their streams after W and Γ. The implicit method, which draws those later, gives it.
    """

    def __init__(self, source: Source, realizations: range, rest: Streams | None = None) -> None:
        self.source, self.realizations, self._rest = source, realizations, rest
        self._case, self.samples = source.case, source.samples

    @lazy
    def _room(self) -> _Room:
        return self.source.room()

    @property
    def normals(self) -> NDArray[Any]:
        """W and Γ. They are drawn again if other realizations have taken their room."""
        normals = self._room.normals[: len(self.realizations)]
        if self._room.holding != self.realizations:
            self.stream_through(lambda streams: streams.fill(normals))
            if noise := self.source.noise:
                self._unfitted = noise.replace_gamma(self.realizations, normals)
            self._room.holding = self.realizations
        return normals

    def stream_through(self, use: Callable[[Streams], object], rows: slice = slice(None)) -> None:
        """Calls `use` with these rows' fresh streams, from which it must draw just the normals."""
        use(streams := Streams(self._case, self.realizations[rows], self.source.start.key))
        if self.realizations[rows] == self.realizations:
            self._rest = self._rest or streams

    def _skip(self, streams: Streams) -> None:
        for part in slices(self.source.start.count, 2**16):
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

    def _input_streams(self) -> Streams:
        _ = self._teacher_normals  # they come first in the stream, even if no teacher uses them
        assert self._rest
        return self._rest

    @lazy
    def sample(self) -> Sample | None:
        """The inputs, if they are sampled from a population."""
        if not self._case.setup.population:
            return None
        population, tested = self.source.singular_values[0], "losses" in self._case.measures
        return Sample(self._input_streams(), population, self.samples, self._given, tested)

    @lazy
    def singular_values(self) -> Floats:
        """The singular values of X, over (realization, mode)."""
        if self.sample:
            return self.sample.values
        if self._case.model.spectrum.drawn:
            return isotropic_values(self._input_streams(), self._case.n, self.samples)
        return self.source.singular_values

    @lazy
    def _direction_streams(self) -> Streams:
        return Streams(self._case, self.realizations, [DIRECTIONS])

    @lazy
    def _given(self) -> Floats:
        randomness = Randomness(
            len(self.realizations),
            lambda: self._teacher_normals,
            lambda rows, columns: random_frame(self._direction_streams, rows, columns),
        )
        return self.source.teacher.directions(self.source.placement, randomness)

    @property
    def directions(self) -> Floats:
        """The teacher's directions v, over (realization, direction, mode)."""
        return self.sample.directions if self.sample else self._given

    @lazy
    def left_directions(self) -> Floats:
        """Its directions among the outputs. For square weights they are the v."""
        return self._case.shape.left_directions(self.directions)

    @property
    def unfitted_noise(self) -> Floats:
        """Each square of Z outside the span of X, for entries of variance 1."""
        if self.source.noise:
            _ = self.normals
            return self._unfitted
        count = self._case.shape.rows * (self.samples - np.count_nonzero(self.singular_values[0]))
        streams = Streams(self._case, self.realizations, [UNFITTED_NOISE])
        return streams.chisquares(np.full(1, float(count)))[:, 0]

    def columns(self, row: int) -> Floats:
        """Returns one realization's Wᵀ and Γᵀ, with entries of variance 1."""
        return self._filled(np.full(2, row), *np.eye(2))

    def gammas(self) -> Floats:
        """Returns each realization's Γᵀ, with entries of variance 1."""
        count = len(self.realizations)
        return self._filled(np.arange(count), np.zeros(count), np.ones(count))

    def _filled(self, rows: NDArray[np.intp], d: Floats, c: Floats) -> Floats:
        """Returns d Wᵀ + c Γᵀ for each of these rows, with its own numbers d and c."""
        out = np.empty((rows.size, *self._case.shape[::-1]))
        filters = (each[:, None].repeat(self._case.n, axis=1) for each in (d, c))
        self.source.start.fill_columns(out, self.normals, rows, *filters)
        return out

    def teacher(self, row: int) -> tuple[Floats, Floats]:
        """Returns one realization's left and right directions, in rows."""
        left, right = self.left_directions, self.directions
        return left[row % len(left)], right[row % len(right)]

    def written_out(
        self, row: int, init_scale: float, noise: float
    ) -> tuple[Floats, Floats, Floats]:
        """Returns the A₀, X and Z of one realization, whose closed form is that of its W and Γ.

        X is diag(λ) Vᵀ for a uniformly random V, and Z is Γ Vᵀ plus a part orthogonal to V.
        """
        case, own, (start, gamma) = self._case, self.realizations[row : row + 1], self.columns(row)
        values = self.singular_values[row % len(self.singular_values)]
        live, samples = int(np.count_nonzero(values)), self.samples
        if self.source.noise:
            z, frame = self.source.noise.whole(own)
        else:
            streams = Streams(case, own, [SAMPLES])
            frame = orthonormal_rows(streams.normals(live * samples).reshape(live, samples))
            z = gamma[:live].T @ frame
            if live < samples:
                rest = streams.normals(z.size).reshape(z.shape)
                rest -= rest @ frame.T @ frame
                z += rest * (np.sqrt(self.unfitted_noise[row]) / np.linalg.norm(rest))
        x = np.zeros((case.n, samples))
        x[:live] = values[:live, None] * frame[:live]
        return init_scale / np.sqrt(case.n) * start.T, x, noise / np.sqrt(samples) * z


def written_out_memory(case: Case) -> int:
    """Returns the bytes that `Draws.written_out` takes, with its results."""
    return 8 * sum(case.shape) * (4 * case.samples + 3 * case.n)


def written_out_seconds(case: Case) -> float:
    return 1e-4 + sum(case.shape) * case.samples * (1e-8 + 8e-11 * min(case.n, case.samples))
