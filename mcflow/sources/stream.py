"""The random stream of a realization. Any change to its numbers needs a new `VERSION`."""

import hashlib
import struct
from functools import cache

import numpy as np

from theory import Model
from theory.errors import Floats
from theory.results.case import Case
from theory.results.study import KEYED

VERSION = 1


def generator(case: Case, realization: int, *time: float) -> np.random.Generator:
    """`time` is for the implicit method, whose times are independent."""
    # Keys of differing lengths can collide, so every value takes exactly two words.
    values = (case.parameters.get(name, -1.0) for name in KEYED)
    packed = struct.pack(f"<Q3dQ{len(time)}d", *values, realization, *time)
    key = struct.unpack(f"<{len(packed) // 4}I", packed)
    return np.random.Generator(
        np.random.PCG64DXSM(np.random.SeedSequence(case.seed, spawn_key=key))
    )


@cache
def probes() -> dict[str, str]:
    """NumPy does not promise stable streams, so a fixed draw from each law is checksummed."""
    case = Case({"n": 3, "gamma": 1.0}, Model(), 1, 1, 1, np.zeros(1), (0.0,))
    freedoms = np.tile([1, 2, 3, 50, 1e12], 1000)  # the algorithms differ below, at and above 2
    draws = {
        "probe": generator(case, 0).standard_normal(20_000),
        "chisquare": generator(case, 0).chisquare(freedoms),
        "dirichlet": generator(case, 0).dirichlet(freedoms[:4] / 2, 1000),
    }
    return {name: checksum(values) for name, values in draws.items()}


def checksum(values: Floats) -> str:
    # Rounded, since some draws go through the platform's logarithm.
    return hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:16]
