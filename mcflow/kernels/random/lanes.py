"""Standard normals from 32 generators in parallel SIMD lanes, which is faster than `generator.py`.

Each generator is NumPy's `SFC64`, by Doty-Humphrey. Two of its outputs give two normals by the
Box–Muller method. The logarithm and the sine are Taylor series, exact to rounding. So there is no
branch, table or call, and LLVM keeps the lanes in vector registers.
"""

import math

import numpy as np
from numba import uint64
from numba.np.random import generator_core

from mcflow.kernels.jit import Vector, WordMatrix, Words, inline, inner, kernel
from mcflow.kernels.layout import NARROW
from mcflow.kernels.random.generator import Word
from mcflow.kernels.vectors.packs import Packs, local, narrow_vector, sqrt

LANES = 32
STATE_WORDS, BLOCK, _DRAWN = 4 * LANES, 2 * LANES, 3 * LANES

_ONE, _ROOT_OF_HALF = np.array([1, 0.5**0.5]).view(np.int64).tolist()
# Taylor coefficients in x² of artanh(x)/x, sin(x)/x and cos(x), with the highest power first.
_ARTANH = tuple(1 / (2 * k + 1) for k in reversed(range(10)))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(9)))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(9)))


@inline
def _series(coefficients: tuple[float, ...], x: Packs) -> Packs:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * (x * x) + coefficient
    return total


@inline
def _next_fraction(state: Words, lane: int) -> float:
    """Advances this lane's generator, and returns a uniform multiple of 2⁻⁵² in [0, 1)."""
    a, b, c = state[lane], state[LANES + lane], state[2 * LANES + lane]
    word: Word = a + b + state[3 * LANES + lane]
    state[lane], state[LANES + lane] = b ^ (b >> uint64(11)), c + (c << uint64(3))
    state[2 * LANES + lane] = (c << uint64(24) | c >> uint64(40)) + word
    state[3 * LANES + lane] += uint64(1)
    return np.uint64(word >> uint64(12) | uint64(_ONE)).view(np.float64) - 1


@inline
def _draw(state: Words, out: Vector) -> None:
    """Draws two uniform numbers in each lane, for the Box–Muller method.

    The first is split as m · 2ᵉ, ready for its logarithm. `out` gets every lane's m, then every
    lane's e, and then every lane's second number.
    """
    for lane in range(LANES):
        bits = np.float64(1 - _next_fraction(state, lane)).view(np.int64)
        exponent = (bits - _ROOT_OF_HALF) >> 52
        out[lane] = np.int64(bits - (exponent << 52)).view(np.float64)  # m is in [√½, √2)
        out[LANES + lane], out[2 * LANES + lane] = np.int32(exponent), _next_fraction(state, lane)


@inner
def fill_blocks(state: Words, out: Vector, count: int) -> None:
    """Rounds `count` up to a multiple of BLOCK, and fills out[:count] with standard normals."""
    drawn = local(out, _DRAWN)
    given, normals, packs = narrow_vector(drawn), narrow_vector(out), LANES // NARROW
    for first in range(0, count, BLOCK):
        _draw(state, drawn)
        own = normals[np.uintp(first // NARROW) :]
        for k in range(packs):
            ratio = (given[k] - 1) / (given[k] + 1)
            logarithm = 2 * ratio * _series(_ARTANH, ratio) + given[packs + k] * math.log(2)
            radius, quarter = sqrt(-2 * logarithm), (given[2 * packs + k] - 0.5) * (np.pi / 2)
            sine, cosine = quarter * _series(_SINE, quarter), _series(_COSINE, quarter)
            for _ in range(2):
                sine, cosine = 2 * sine * cosine, 1 - 2 * sine * sine
            own[k], own[packs + k] = radius * cosine, radius * sine


@kernel
def seed_lanes(states: WordMatrix, rngs: WordMatrix) -> None:
    """Seeds the lanes' generators in states[i] with the next outputs of the generator rngs[i]."""
    for i in range(len(states)):
        for k in range(STATE_WORDS):
            states[i, k] = generator_core.next_uint64(rngs[i])
