"""The kernels at every size near a block's. `scripts/dev.py builds` also runs these."""

import json

import numpy as np
import pytest
from helpers import FIXTURES, assert_matches_replay, assert_same_bits, prefer

import mcflow
from mcflow.kernels.layout import aligned, triangle_size
from mcflow.kernels.vectors import triangles
from mcflow.learners.closed_form import FromTheDraws
from theory import Model, Spectrum


@pytest.mark.parametrize("keep", ["all", 1])
def test_every_size(keep):
    sizes = [*range(1, 71), 125, 126, 127, 525, 526, 527, 543]
    for n in sizes:
        model = Model(Spectrum.power_law(1, 0.2), teacher="random")
        job = {"theta": [0, 3], "times": 2, "realizations": 1, "seed": 1, "method": "dense"}
        assert_matches_replay(mcflow.simulate(model, n=n, keep=keep, **job))


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_a_matrix_and_its_transpose_are_added_to_a_triangle(precision):
    rng = np.random.default_rng(0)
    for n in range(1, 50):
        first, second = rng.standard_normal((2, 1, n, n))
        found, expected = aligned(2, 1, triangle_size(n, precision), precision=precision)
        triangles.pack(found, first, True)
        # The factor and the entries are both outside the range of single precision.
        triangles.add_sums(found, 1e-60 * second, np.array([0]), np.array([3e60]))
        triangles.pack(expected, first + 3 * second, True)
        np.testing.assert_allclose(found, expected, rtol=0, atol=40 * np.finfo(precision).eps)


@pytest.mark.parametrize("keep", ["all", 1])
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_scaled_entries(scale, keep):
    job = {"theta": [0, 1, 6 * scale], "times": [0, 5, np.inf], "realizations": 1, "seed": 1}
    assert_matches_replay(
        mcflow.simulate(
            Model(init_scale=scale, noise=scale), n=50, keep=keep, method="dense", **job
        )
    )


@pytest.mark.parametrize("keep", ["all", 1, 2])
@pytest.mark.parametrize("model", [Model(), Model(gamma=0.3, init_scale=0)])
def test_bits_do_not_depend_on_the_batch(model, keep):
    job = {"n": 55, "keep": keep, "seed": 1, "workers": 1, "method": "dense"}
    theta, times = np.linspace(0, 9, 19), np.r_[0, np.geomspace(0.1, 1e3, 140)]
    together = mcflow.simulate(model, theta=theta, times=times, realizations=2, **job)
    for i, j in ((0, 0), (18, 7), (5, 64), (7, 140)):
        alone = mcflow.simulate(model, theta=theta[i], times=times[j], realizations=2, **job)
        assert_same_bits(alone, together.isel(theta=[i], time=[j]))


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
def test_the_product_kernel(observable, monkeypatch):
    prefer(monkeypatch, FromTheDraws)
    job = {"n": 531, "times": np.geomspace(1, 30, 9), "realizations": 1, "seed": 1, "keep": 1}
    dense, lanczos = (
        mcflow.simulate(Model(observable=observable), **job, method=method).eigenvalues
        for method in ("dense", "lanczos")
    )
    np.testing.assert_allclose(lanczos, dense, rtol=1e-9)


def test_the_implicit_kernel_gives_the_draws_of_the_stored_fixture():
    stored = mcflow.load(FIXTURES / "format-2.zarr")
    job = {"w": stored.w, "times": stored.time, "keep": 2, "seed": 1, "method": "implicit"}
    again = mcflow.simulate(n=[6, 8], realizations=[3, 2], **job)
    np.testing.assert_allclose(again.eigenvalues, stored.eigenvalues, rtol=1e-9)
    now, then = (json.loads(ds.attrs["stream"]) for ds in (again, stored))
    assert now.items() >= then.items()
    grown = mcflow.simulate(Model(gamma=0.5), n=3000, realizations=1, **job)
    assert np.isfinite(grown.overlaps).all()
