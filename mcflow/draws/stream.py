"""The random streams of realizations. Increase `VERSION` whenever their numbers change."""

import hashlib
import struct
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory.errors import Floats
from theory.results.case import Case
from theory.results.study import KEYED

VERSION = 1
# Each kind of draw gets a separate stream by appending one of these tags to the seed. Some streams
# append a training time instead, so the tags are negative to differ from every time.
UNFITTED_NOISE, DIRECTIONS, NOISE_LAW, USERS, IID_START = -1.0, -2.0, -3.0, -4.0, -5.0
HEAT, SAMPLES, BATCHES, USERS_LEARNER = -6.0, -7.0, -8.0, -9.0
FEATURES, FRESH_SAMPLES = -10.0, -11.0


class Seed(NamedTuple):
    """The study's seed, and the parameters that give each point of a sweep its own streams."""

    entropy: int
    parameters: bytes

    @staticmethod
    def of(case: Case) -> "Seed":
        return Seed.at(case.seed, case.parameters)

    @staticmethod
    def at(entropy: int, parameters: Mapping[str, float]) -> "Seed":
        # Each value takes 64 bits, since keys of different lengths could give the same stream.
        return Seed(entropy, struct.pack("<Q3d", *(parameters.get(name, -1.0) for name in KEYED)))


def users_generator(seed: Seed, realization: int, *point: float) -> np.random.Generator:
    """Returns the NumPy generator that a user's function draws from in one realization.

    `point` selects the stream: a tag such as `USERS`, then any numbers that tell calls apart.
    """
    key = seed.parameters + struct.pack(f"<Q{len(point)}d", realization, *point)
    seeds = np.random.SeedSequence(seed.entropy, spawn_key=np.frombuffer(key, "<u4").tolist())
    return np.random.Generator(np.random.PCG64DXSM(seeds))


class Streams:
    """The random streams of some realizations. Each draw returns one row from each stream.

    With `times` there is a stream for each realization and time, as the implicit method needs.
    A tag such as `DIRECTIONS` in place of a time selects the stream for that kind of draw.
    """

    def __init__(self, seed: Seed, realizations: range, times: Sequence[float] = ()) -> None:
        from mcflow.kernels.random import generator

        self._kernels = generator
        shared = seed.entropy.to_bytes(16, "little") + seed.parameters
        keys = np.empty((len(realizations), max(len(times), 1), 8), np.uint64)
        keys[..., :6] = np.frombuffer(shared, "<u8")
        keys[..., 6] = np.arange(realizations.start, realizations.stop)[:, None]
        if len(times):
            keys[..., 7] = np.array(times, float).view(np.uint64)
        self.states = np.empty((keys.size // 8, generator.GENERATOR_WORDS), np.uint64)
        generator.seed_all(self.states, keys.reshape(-1, 8), 8 if len(times) else 7)

    def fill(self, out: NDArray[Any]) -> NDArray[Any]:
        """Returns `out`, filled with standard normals that are rounded to its precision."""
        self._kernels.draw_normals(out, self.states)
        return out

    def normals(self, count: int) -> Floats:
        return self.fill(np.empty((len(self.states), count)))

    def lanes(self) -> NDArray[np.uint64]:
        """Returns states for the generators of `kernels.random.lanes`, seeded from the streams."""
        from mcflow.kernels.random.lanes import STATE_WORDS, seed_lanes

        seed_lanes(states := np.empty((len(self.states), STATE_WORDS), np.uint64), self.states)
        return states

    def chisquares(self, freedoms: Floats) -> Floats:
        out = np.empty((len(self.states), freedoms.size))
        self._kernels.draw_chisquares(out, self.states, freedoms)
        return out

    def dirichlet(self, shapes: Floats) -> Floats:
        gammas = self.chisquares(2 * shapes) / 2
        return gammas * (1 / gammas.cumsum(axis=1)[:, -1:])


@cache
def probes() -> dict[str, str]:
    """Returns a checksum of fixed draws from each distribution, by name.

    The checksums reveal whether another version of a library changes the random numbers.
    """
    seed = Seed.at(1, {"n": 3, "gamma": 1.0})
    freedoms = np.tile([1, 2, 3, 50, 1e12], 1000)  # χ² is drawn differently below, at and above 2
    draws = {
        "probe": Streams(seed, range(1)).normals(20_000),
        "chisquare": Streams(seed, range(1)).chisquares(freedoms),
        "dirichlet": Streams(seed, range(1000)).dirichlet(freedoms[:4] / 2),
    }
    return {name: checksum(values) for name, values in draws.items()}


def checksum(values: Floats) -> str:
    # Round to float32, since some draws use a logarithm whose last bits depend on the platform.
    return hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:16]
