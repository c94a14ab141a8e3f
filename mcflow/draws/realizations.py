"""What a realization draws: its start W, its noise Γ, its teacher and its inputs' spectrum.

The start is the initial weights. The four are drawn in that order, each when first needed. The
normals of W and Γ are held in the order of drawing, and a `Start` maps them to matrix entries.

X is the inputs, with N features and M samples, and Z is the label noise. Γ is Z in the basis of
X's singular vectors. A mode is an eigenvector of the inputs' covariance.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcflow.batching import lazy, slices
from mcflow.costs import Cost
from mcflow.draws.frames import orthonormal_rows, random_frame
from mcflow.draws.inputs import Sample, inputs_cost, inputs_memory, isotropic_values
from mcflow.draws.key import DrawKey
from mcflow.draws.noise_law import RotatedNoise, rotated_noise_cost, rotated_noise_memory
from mcflow.draws.starts import start_of
from mcflow.draws.stream import DIRECTIONS, SAMPLES, UNFITTED_NOISE, Streams
from theory.errors import Floats
from theory.setup.teacher import Randomness


class Source:
    """Holds the data that all realizations with this key share, and a buffer for their normals.

    The buffer holds the start W and the noise Γ of `capacity` realizations. `with_basis` also finds
    the modes of sampled inputs, which are needed to compute the test loss or to work in features.
    """

    def __init__(self, key: DrawKey, capacity: int, with_basis: bool = False) -> None:
        self.key, self.start, self.with_basis = key, start_of(key), with_basis
        self._capacity, population = capacity, key.setup.population
        # If the inputs are sampled from a population, the teacher and spectrum here are the
        # population's.
        self.teacher = (population or key.setup).taught
        values, sizes, _ = self.placement = (population or key.setup).placement(key.n)
        self.singular_values = np.repeat(values, sizes)[None]
        self.block_sizes = np.ones(key.n, int) if population else sizes
        self.noise = None if key.setup.law.rotation_invariant else RotatedNoise(key, capacity)
        self.holding: range | None = None  # the realizations whose normals are in the buffer

    @lazy
    def room(self) -> NDArray[Any]:
        return np.empty((self._capacity, self.start.count), self.key.dtype)


def draws_cost(key: DrawKey) -> Cost:
    """Returns the cost of one realization's draws."""
    return Cost(normals=start_of(key).count, calls=1) + inputs_cost(key) + rotated_noise_cost(key)


def normals_bytes(key: DrawKey) -> int:
    """Returns the bytes that one realization's initial weights W and noise Γ take."""
    return start_of(key).count * key.dtype.itemsize


def draws_memory(key: DrawKey, realizations: int, bases: int = 0) -> int:
    """Returns the bytes that the draws of `realizations` realizations take, apart from W and Γ.

    `bases` is how many realizations keep the basis of their sampled inputs.
    """
    return rotated_noise_memory(key, realizations) + inputs_memory(key, realizations, bases)


class Draws:
    """The draws of some realizations. An array has a row per realization, or one shared row.

    `rest` holds the streams that draw the teacher and the inputs. By default, the streams of W and
    Γ are continued. Only the implicit method passes `rest`, since it draws W and Γ in its own way.
    """

    holds_normals = True

    def __init__(self, source: Source, realizations: range, rest: Streams | None = None) -> None:
        self.source, self.realizations, self._rest = source, realizations, rest
        self.key, self.samples = source.key, source.key.samples

    @property
    def normals(self) -> NDArray[Any]:
        """The normals of W and Γ. They are redrawn if other realizations overwrote the buffer."""
        normals = self.source.room[: len(self.realizations)]
        if self.source.holding != self.realizations:
            self.stream_through(lambda streams: streams.fill(normals))
            if noise := self.source.noise:
                self._unfitted = noise.replace_gamma(self.realizations, normals)
            self.source.holding = self.realizations
        return normals

    def stream_through(self, use: Callable[[Streams], object], rows: slice = slice(None)) -> None:
        """Lets the function `use` draw W and Γ from new streams, for the realizations in `rows`.

        `use` must draw all of W and Γ and no more, since the teacher and the inputs are drawn next
        from the same streams.
        """
        use(streams := Streams(self.key.seed, self.realizations[rows], self.source.start.stream))
        if self.realizations[rows] == self.realizations:
            self._rest = self._rest or streams

    def _pass_the_normals(self) -> None:
        _ = self.normals

    @lazy
    def _teacher_normals(self) -> Floats:
        """The N normals for a random teacher. They follow W and Γ in each realization's stream."""
        if self._rest is None:
            self._pass_the_normals()
        assert self._rest
        return self._rest.normals(self.key.n)

    def _input_streams(self) -> Streams:
        _ = self._teacher_normals  # the teacher's normals precede the inputs, even if unused
        assert self._rest
        return self._rest

    @lazy
    def sample(self) -> Sample | None:
        """The inputs, if they are sampled from a population."""
        if not self.key.setup.population:
            return None
        population, with_basis = self.source.singular_values[0], self.source.with_basis
        return Sample(self._input_streams(), population, self.samples, self._given, with_basis)

    @lazy
    def singular_values(self) -> Floats:
        """The singular values of X, over (realization, mode)."""
        if self.sample:
            return self.sample.values
        if self.key.setup.spectrum.drawn:
            return isotropic_values(self._input_streams(), self.key.n, self.samples)
        return self.source.singular_values

    @lazy
    def _direction_streams(self) -> Streams:
        return Streams(self.key.seed, self.realizations, [DIRECTIONS])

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
        """The teacher's directions on the output side. For square weights, same as `directions`."""
        return self.key.shape.left_directions(self.directions)

    @property
    def unfitted_noise(self) -> Floats:
        """The noise that no weights can fit, for each realization.

        It is the squared norm of the part of Z outside the row space of X, at unit noise variance.
        """
        if self.source.noise:
            _ = self.normals
            return self._unfitted
        count = self.key.shape.rows * (self.samples - np.count_nonzero(self.singular_values[0]))
        streams = Streams(self.key.seed, self.realizations, [UNFITTED_NOISE])
        return streams.chisquares(np.full(1, float(count)))[:, 0]

    def columns(self, row: int) -> Floats:
        """Returns one realization's start Wᵀ and noise Γᵀ, with entries of variance 1."""
        return self._filled(np.full(2, row), *np.eye(2))

    def gammas(self) -> Floats:
        """Returns each realization's transposed noise Γᵀ, with entries of variance 1."""
        count = len(self.realizations)
        return self._filled(np.arange(count), np.zeros(count), np.ones(count))

    def _filled(self, rows: NDArray[np.intp], d: Floats, c: Floats) -> Floats:
        """Returns a stack of matrices: the m-th is d[m] Wᵀ + c[m] Γᵀ of realization rows[m]."""
        out = np.empty((rows.size, *self.key.shape[::-1]))
        filters = (each[:, None].repeat(self.key.n, axis=1) for each in (d, c))
        self.source.start.fill_columns(out, self.normals, rows, *filters)
        return out

    def teacher(self, row: int) -> tuple[Floats, Floats]:
        """Returns the teacher's left and right directions in one realization, as rows."""
        left, right = self.left_directions, self.directions
        return left[row % len(left)], right[row % len(right)]

    def written_out(
        self, row: int, init_scale: float, noise: float
    ) -> tuple[Floats, Floats, Floats]:
        """Returns one realization's initial weights A₀, inputs X and label noise Z as matrices.

        `init_scale` scales A₀, and `noise` scales Z. Running gradient flow from A₀ on X and Z gives
        the same weights as evaluating its closed-form solution with W and Γ. X is diag(λ) Vᵀ, for
        its singular values λ and a uniformly random V. Z is Γ Vᵀ plus a part orthogonal to V.
        """
        key, own, (start, gamma) = self.key, self.realizations[row : row + 1], self.columns(row)
        values = self.singular_values[row % len(self.singular_values)]
        live, samples = int(np.count_nonzero(values)), self.samples
        if self.source.noise:
            z, frame = self.source.noise.whole(own)
        else:
            streams = Streams(key.seed, own, [SAMPLES])
            frame = orthonormal_rows(streams.normals(live * samples).reshape(live, samples))
            z = gamma[:live].T @ frame
            if live < samples:
                rest = streams.normals(z.size).reshape(z.shape)
                rest -= rest @ frame.T @ frame
                z += rest * (np.sqrt(self.unfitted_noise[row]) / np.linalg.norm(rest))
        x = np.zeros((key.n, samples))
        x[:live] = values[:live, None] * frame[:live]
        return init_scale / np.sqrt(key.n) * start.T, x, noise / np.sqrt(samples) * z


class StreamedDraws(Draws):
    """Draws whose start W and noise Γ are used as they are generated, and are never stored."""

    holds_normals = False

    def _pass_the_normals(self) -> None:
        def skip(streams: Streams) -> None:
            for part in slices(self.source.start.count, 2**16):
                streams.normals(part.stop - part.start)

        self.stream_through(skip)


def written_out_memory(key: DrawKey) -> int:
    """Returns the bytes needed to form one realization's initial weights, inputs and noise."""
    return 8 * sum(key.shape) * (4 * key.samples + 3 * key.n)


def written_out_cost(key: DrawKey) -> Cost:
    entries = sum(key.shape) * key.samples
    return Cost(matrix_flops=8 * entries * min(key.n, key.samples), normals=entries, calls=100)
