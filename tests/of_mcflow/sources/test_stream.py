"""The kernels' generator against NumPy's."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mcflow.sources.stream import Streams
from mcflow.study.building import new_study


@pytest.mark.parametrize("seed", [0, 7, 2**32, 2**128 - 1])
@pytest.mark.parametrize("times", [(), (0.0, np.inf)])
def test_it_is_the_documented_stream(seed, times):
    (case,) = new_study({"n": 9, "power_law": 1, "seed": seed}).cases
    streams, freedoms = Streams(case, range(5, 7), times), np.array([1, 2, 3, 40, 1e12])
    found = streams.normals(50_000), streams.chisquares(freedoms), streams.dirichlet(freedoms / 2)
    keys = [(r, time) for r in (5, 6) for time in times] if times else [(5,), (6,)]
    for row, key in enumerate(keys):
        packed = struct.pack(f"<Q3dQ{len(key) - 1}d", 9, 1, -1, 0.1, *key)
        sequence = np.random.SeedSequence(seed, spawn_key=np.frombuffer(packed, "<u4").tolist())
        rng = np.random.Generator(np.random.PCG64DXSM(sequence))
        # The rare draws that go through a logarithm may differ in their last digit.
        assert_allclose(found[0][row], rng.standard_normal(50_000), rtol=1e-15)
        assert_allclose(found[1][row], rng.chisquare(freedoms), rtol=1e-14)
        assert_allclose(found[2][row], rng.dirichlet(freedoms / 2), rtol=1e-14)


def test_single_precision_rounds_the_same_draws():
    (case,) = new_study({"seed": 1}).cases
    single = Streams(case, range(2)).fill(np.empty((2, 9000), np.float32))
    assert_array_equal(single, Streams(case, range(2)).normals(9000).astype(np.float32))
