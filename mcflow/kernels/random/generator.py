"""NumPy's `Generator(PCG64DXSM(SeedSequence(...)))`, seeded and drawn from inside a kernel.

A generator is four 64-bit words: the high and low halves of the state, and of the increment.
Numba's ports of NumPy's samplers draw from it. The algorithms are O'Neill's (pcg-random.org).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.extending import overload
from numba.np.random import distributions, generator_core
from numba.np.random._constants import ki_double, wi_double

from mcflow.kernels.jit import (
    Matrix,
    RealMatrix,
    RealVector,
    Vector,
    WordMatrix,
    Words,
    inline,
    inner,
    kernel,
)
from mcflow.kernels.vectors.packs import intrinsic

# The length of a generator's array: its four words, and four more that are scratch for seeding.
GENERATOR_WORDS = 8

Word = np.uint64
Pair = tuple[Word, Word]  # the high and low halves of 128 bits

_MULTIPLIER = uint64(0xDA942042E4DD58B5)
_SEEDING = uint64(0x2360ED051FC65DA4), uint64(0x4385DF649FCCF645)
_LOW = uint64(0xFFFFFFFF)
_SIGNED_WIDTHS = np.concatenate([wi_double, -wi_double])  # the ziggurat's layer widths, with sign

normal, chisquare = distributions.random_standard_normal, distributions.random_chisquare


@intrinsic
def _multiply_add(_: Any, x: Any, factor: Any, addend: Any) -> Any:
    """Returns x · factor + addend modulo 2¹²⁸. Each number is a pair (high, low)."""
    pair = types.UniTuple(types.uint64, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)

        def joined(halves: Any) -> Any:
            high, low = (builder.zext(builder.extract_value(halves, i), wide) for i in (0, 1))
            return builder.or_(builder.shl(high, wide(64)), low)

        a, b, c = map(joined, values)
        result = builder.add(builder.mul(a, b), c)
        halves = builder.trunc(builder.lshr(result, wide(64)), word), builder.trunc(result, word)
        return context.make_tuple(builder, pair, halves)

    return pair(pair, pair, pair), emit


@inner
def _output(high: Word, low: Word) -> Word:
    high = (high ^ (high >> uint64(32))) * _MULTIPLIER
    return (high ^ (high >> uint64(48))) * (low | uint64(1))


def _next_word(rng: Any) -> Any:
    high, low = rng[0], rng[1]
    rng[0], rng[1] = _multiply_add((high, low), (uint64(0), _MULTIPLIER), (rng[2], rng[3]))
    return _output(high, low)


def _next_fraction(rng: Any) -> Any:
    return (generator_core.next_uint64(rng) >> uint64(11)) * 2.0**-53


@overload(generator_core.next_uint64)
def _next_uint64(rng: Any) -> Any:
    return _next_word if isinstance(rng, types.Array) else None


@overload(generator_core.next_double)
def _next_double(rng: Any) -> Any:
    return _next_fraction if isinstance(rng, types.Array) else None


@inner
def _hashed(value: Word, constant: Word, multiplier: Word) -> tuple[Word, Word]:
    """Returns SeedSequence's 32-bit hash of `value`, and the `constant` for the next call."""
    following = (constant * multiplier) & _LOW
    value = ((value ^ constant) * following) & _LOW
    return value ^ (value >> uint64(16)), following


@inner
def _mixed(x: Word, y: Word) -> Word:
    value = (uint64(0xCA01F9DD) * x - uint64(0x4973F715) * y) & _LOW
    return value ^ (value >> uint64(16))


@inner
def _seed(rng: Words, key: Words) -> None:
    """Seeds `rng` as SeedSequence would. `key` has the 128-bit entropy and then the spawn key.

    Each entry of `key` holds two 32-bit words, with the low one first.
    """
    pool, constant, multiplier = rng[4:], uint64(0x43B0D7E5), uint64(0x931E8875)
    for i in range(4):
        word = (key[i // 2] >> uint64(32 * (i % 2))) & _LOW
        pool[i], constant = _hashed(word, constant, multiplier)
    for i in range(2 * key.size):
        for j in range(4):
            if i != j:
                word = pool[i] if i < 4 else (key[i // 2] >> uint64(32 * (i % 2))) & _LOW
                word, constant = _hashed(word, constant, multiplier)
                pool[j] = _mixed(pool[j], word)
    constant, multiplier = uint64(0x8B51F9DD), uint64(0x58F38DED)
    for i in range(4):
        low, constant = _hashed(pool[2 * i % 4], constant, multiplier)
        high, constant = _hashed(pool[(2 * i + 1) % 4], constant, multiplier)
        rng[i] = low | (high << uint64(32))
    zero, one = uint64(0), uint64(1)
    increment = _multiply_add((rng[2], rng[3]), (zero, uint64(2)), (zero, one))
    start = _multiply_add(increment, (zero, one), (rng[0], rng[1]))
    rng[0], rng[1] = _multiply_add(start, _SEEDING, increment)
    rng[2], rng[3] = increment


# The next three functions keep a generator's state in registers. Each takes a state and returns the
# new one. The caller must write the final state back to the generator's array.


@inline
def _advanced(state: Pair, increment: Pair) -> Any:
    return _multiply_add(state, (uint64(0), _MULTIPLIER), increment)


@inline
def _next_normal(rng: Words, state: Pair, increment: Pair) -> tuple[float, Pair]:
    """Returns a standard normal, exactly as `normal(rng)` would, and the generator's new state.

    The array `rng` is touched only in the ziggurat's rare slow path.
    """
    word = _output(state[0], state[1])
    size = (word >> uint64(9)) & uint64(2**52 - 1)
    if size < ki_double[word & uint64(255)]:
        return int64(size) * _SIGNED_WIDTHS[word & uint64(511)], _advanced(state, increment)
    rng[0], rng[1] = state
    value = normal(rng)
    return value, (rng[0], rng[1])


@inline
def next_chisquare(rng: Words, state: Pair, increment: Pair, freedom: float) -> tuple[float, Pair]:
    """Returns the value of `chisquare(rng, freedom)` for `freedom` above 2, and the new state.

    It uses Marsaglia and Tsang's method.
    """
    b = freedom / 2 - 1 / 3
    c = 1 / np.sqrt(9 * b)
    while True:
        x, state = _next_normal(rng, state, increment)
        v = 1 + c * x
        if v > 0:
            v, u = v * v * v, int64(_output(state[0], state[1]) >> uint64(11)) * 2.0**-53
            state = _advanced(state, increment)
            if u < 1 - 0.0331 * (x * x) * (x * x):
                break
            if np.log(u) < 0.5 * x * x + b * (1 - v + np.log(v)):
                break
    return 2 * (b * v), state


@inner
def fill_normals(rng: Words, out: RealVector) -> None:
    """Fills `out` with the standard normals that repeated calls of `normal(rng)` would give."""
    state, increment = (rng[0], rng[1]), (rng[2], rng[3])
    for i in range(out.size):
        out[i], state = _next_normal(rng, state, increment)
    rng[0], rng[1] = state


@kernel
def seed_all(states: WordMatrix, keys: WordMatrix, length: int) -> None:
    for i in range(len(states)):
        _seed(states[i], keys[i, :length])


@kernel
def draw_normals(out: RealMatrix, states: WordMatrix) -> None:
    for i in range(len(states)):
        fill_normals(states[i], out[i])


@kernel
def draw_chisquares(out: Matrix, states: WordMatrix, freedoms: Vector) -> None:
    for i in range(len(states)):
        for j in range(freedoms.size):
            out[i, j] = chisquare(states[i], freedoms[j])
