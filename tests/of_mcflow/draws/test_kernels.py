"""The fast draws against NumPy's and SciPy's plain ones, on the same streams."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import svdvals
from scipy.special import erf

from mcflow.draws.frames import random_frame
from mcflow.draws.key import DrawKey
from mcflow.draws.noise_law import RotatedNoise, rotated_noise_memory
from mcflow.draws.realizations import Draws, Source
from mcflow.draws.stream import NOISE_LAW, Seed, Streams
from mcflow.kernels.random import laws
from mcflow.study.building import new_study
from theory import Model, Spectrum

PLAIN_LAWS = {
    "rademacher": lambda g, _: np.sign(g),
    "uniform": lambda g, _: np.sqrt(3) * erf(g / np.sqrt(2)),
    "laplace": lambda g, chisquares: g * np.sqrt(chisquares(2.0) / 2),
    "student:2.1": lambda g, chisquares: g * np.sqrt((2.1 - 2) / chisquares(2.1)),
    "student:5": lambda g, chisquares: g * np.sqrt(3 / chisquares(5.0)),
}


def case_of(model, n):
    return new_study(model.options() | {"n": n, "seed": 1}).cases[0]


def plain_entries(law, streams, count):
    return PLAIN_LAWS[law](streams.normals(count), lambda k: streams.chisquares(np.full(count, k)))


def plain_frame(streams, rows, columns):
    q, r = np.linalg.qr(streams.normals(rows * columns).reshape(-1, columns, rows).mT)
    return q * np.sign(r.diagonal(axis1=1, axis2=2))[:, None]


def unpacked_gamma(normals, n):
    gamma, start = np.empty((len(normals), n, n)), 0
    for j in range(n):
        runs = normals[:, start : (start := start + 3 * (n - j))].reshape(len(normals), 3, -1)
        gamma[:, j, j:], gamma[:, j:, j] = runs[:, 2], runs[:, 1]
    return gamma


def data(samples, n):
    return Spectrum.from_data(np.random.default_rng(0).standard_normal((samples, n)))


@pytest.mark.parametrize("law", PLAIN_LAWS)
def test_a_law_gives_the_plain_entries_and_leaves_the_stream_at_the_same_place(law):
    case = case_of(Model(noise_law=law), 4)
    ours, plain = Streams(Seed.of(case), range(2)), Streams(Seed.of(case), range(2))
    z = ours.normals(100_000)
    laws.BY_FAMILY[case.model.law.family](z, ours.states, case.model.law.tail_index)
    assert_allclose(z, plain_entries(law, plain, 100_000), rtol=2e-15)
    assert_array_equal(ours.states, plain.states)


def test_the_uniform_law_is_right_far_into_the_normals_tails():
    g = np.linspace(-14, 14, 10_001)[None]
    laws.uniform(z := g.copy(), np.zeros((1, 8), np.uint64), np.inf)
    assert_allclose(z, PLAIN_LAWS["uniform"](g, None), rtol=2e-15)


ROTATED = [
    *((Model(gamma=gamma, noise_law="student:5"), n) for n in (4, 16, 33, 150) for gamma in (1, 9)),
    *((Model(gamma=gamma, noise_law="laplace"), 100) for gamma in (0.02, 0.5, 1.65, 1.66)),
    *((Model(data(samples, 40), noise_law="uniform"), 40) for samples in (25, 40, 200)),
    (Model(Spectrum.from_singular_values([0] * 60 + [1] * 10), noise_law="rademacher"), 70),
]


@pytest.mark.parametrize(("model", "n"), ROTATED)
def test_gamma_is_the_plainly_rotated_noise_in_any_batch(model, n):
    case, (values, sizes, _, samples) = case_of(model, n), model.setup.layout(n)
    streams, rank = Streams(Seed.of(case), range(2, 7), [NOISE_LAW]), sizes[values > 0].sum()
    z = plain_entries(model.noise_law, streams, n * samples).reshape(-1, n, samples)
    left = (
        plain_frame(streams, n, n)
        if model.setup.own_rotation() is None
        else model.setup.own_rotation()
    )
    exact = left.mT @ z @ plain_frame(streams, samples, rank)
    together, alone = (
        Draws(Source(DrawKey.of(case), 5), range(2, 7)),
        Draws(Source(DrawKey.of(case), 1), range(5, 6)),
    )
    found = unpacked_gamma(together.normals, n)
    assert_allclose(found, np.pad(exact, [(0, 0), (0, 0), (0, n - rank)]), rtol=0, atol=1e-12)
    unfitted = np.sum(z**2, axis=(1, 2)) - np.sum(exact**2, axis=(1, 2))
    assert_allclose(together.unfitted_noise, unfitted, atol=1e-14 * n * samples)
    assert_array_equal(alone.normals[0], together.normals[3])
    assert alone.unfitted_noise[0] == together.unfitted_noise[3]


@pytest.mark.parametrize(("n", "gamma"), [(20, 1), (200, 0.1), (200, 1), (200, 1.55), (200, 8)])
def test_the_memory_of_rotated_noise_is_as_declared(n, gamma):
    case = case_of(Model(gamma=gamma, noise_law="student:5"), n)
    normals = np.empty((case.realizations, 3 * n * (n + 1) // 2))

    def draw():
        RotatedNoise(DrawKey.of(case), len(normals)).replace_gamma(range(len(normals)), normals)

    draw()  # which loads the kernels
    tracemalloc.start()
    draw()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= rotated_noise_memory(DrawKey.of(case), len(normals)) <= 2 * peak


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 3), (16, 16), (500, 4)])
def test_a_frame_of_directions_is_the_plain_one(rows, columns):
    case = case_of(Model(), 4)
    found = random_frame(Streams(Seed.of(case), range(100)), rows, columns)
    assert_allclose(
        found, plain_frame(Streams(Seed.of(case), range(100)), rows, columns), atol=1e-12, rtol=0
    )
    assert_allclose(found.mT @ found - np.eye(columns), 0, atol=3e-15)


@pytest.mark.parametrize(
    ("n", "gamma", "count"),
    [
        (2, 0.5, 9),
        (2, 1, 300),
        (17, 1, 300),
        (40, 0.3, 30),
        (60, 1e12, 9),
        (400, 1, 2),
        (300, 2, 2),
    ],
)
def test_gaussian_inputs_have_the_singular_values_of_their_bidiagonal_form(n, gamma, count):
    case, samples = case_of(Model(Spectrum.gaussian(), gamma), n), round(gamma * n)
    streams, rank = Streams(Seed.of(case), range(count)), min(n, samples)
    streams.normals(3 * n * (n + 1) // 2 + n)
    freedoms = [k for i in range(rank) for k in (max(n, samples) - i, rank - 1 - i)][:-1]
    entries = np.sqrt(streams.chisquares(np.array(freedoms, float)) / samples)
    exact = [svdvals(np.diag(each[::2]) + np.diag(each[1::2], 1)) for each in entries]
    found = Draws(Source(DrawKey.of(case), count), range(count)).singular_values
    assert_allclose(found, np.pad(exact, [(0, 0), (0, n - rank)]), rtol=1e-13)
    assert_array_equal(Draws(Source(DrawKey.of(case), 1), range(1, 2)).singular_values[0], found[1])
