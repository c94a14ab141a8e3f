"""The kernels' generator against NumPy's."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
from mcflow.draws.stream import Seed, Streams
from mcflow.study.building import new_study
from theory import Model


@pytest.mark.parametrize("seed", [0, 7, 2**32, 2**128 - 1])
@pytest.mark.parametrize("times", [(), (0.0, np.inf)])
def test_it_is_the_documented_stream(seed, times):
    (case,) = new_study({"n": 9, "power_law": 1, "seed": seed}).cases
    streams, freedoms = Streams(Seed.of(case), range(5, 7), times), np.array([1, 2, 3, 40, 1e12])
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
    single = Streams(Seed.of(case), range(2)).fill(np.empty((2, 9000), np.float32))
    assert_array_equal(single, Streams(Seed.of(case), range(2)).normals(9000).astype(np.float32))


@pytest.mark.parametrize("precision", ["double", "single"])
def test_replay_gives_the_weights_that_the_stream_is_documented_to_hold(precision):
    n, theta, t, model = 70, 3, 2.0, Model(gamma=2, teacher="random")
    (case,) = new_study(model.options() | {"n": n, "seed": 1}).cases
    stream, (goe, gamma) = Streams(Seed.of(case), range(1)), np.empty((2, n, n))
    for j in range(n):
        runs = stream.normals(3 * (n - j)).reshape(3, -1).astype(precision)
        goe[j:, j] = goe[j, j:] = runs[0]
        gamma[j, j:], gamma[j:, j] = runs[2], runs[1]
        goe[j, j] *= np.sqrt(2)
    v = stream.normals(n)[0]
    v /= np.linalg.norm(v)
    d, f, c, _ = model.setup.filters(np.repeat([1, 0.1], n // 2), t)
    exact = goe * d / np.sqrt(n) + gamma * c / np.sqrt(2 * n) + theta * np.outer(v, f * v)
    ds = mcflow.simulate(model, n=n, times=1, realizations=1, seed=1, precision=precision)
    a, teacher = mcflow.replay(ds, realization=0, theta=theta, time=t)
    np.testing.assert_allclose(a, exact, atol=1e-15)
    np.testing.assert_allclose(teacher, v, atol=1e-15)
