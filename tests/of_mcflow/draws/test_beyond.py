"""Teachers of higher rank and noise that is not Gaussian, against explicit X, Y and A₀."""

import json
from dataclasses import replace
from pathlib import Path

import literal
import numpy as np
import pytest
import xarray as xr
from helpers import assert_eigenpairs, assert_same_bits, same_law
from numpy.testing import assert_allclose

import mcflow
from mcflow.draws.frames import Projection
from theory import InputError, Model, Spectrum

BLOCKS, TIMES, DRAWS = Spectrum.two_block(0.5, 0.3), (1, 30), 1200
THREE = Model(strengths=[1, 0.6, 2], teacher=[[0.9, 0.1], [0.5, 0.5], [0, 1]])
TABLE = np.random.default_rng(3).standard_normal((9, 6)) * np.geomspace(1, 0.2, 6)
LAWS = {
    "rademacher": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "student:3": lambda rng, shape: rng.standard_t(3, shape) / 3**0.5,
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
}


def explicit(model, n, directions, x=None):
    """`directions` gives the teacher's columns from the generator and U."""
    layout, rng, rows = model.setup.layout(n), np.random.default_rng(2), []
    for _ in range(DRAWS):
        values = np.repeat(layout.singular_values, layout.sizes)
        p = literal.draw_problem(rng, values, layout.samples, 0)
        if x is not None:
            p["x"] = x @ literal.orthonormal(rng, layout.samples, layout.samples)
        v = directions(rng, p["u"])
        z = LAWS[model.noise_law](rng, p["x"].shape) / np.sqrt(layout.samples)
        p["y"] = 2 * (v * model.strengths) @ v.T @ p["x"] + z
        row = []
        for a in (literal.exponentiate(p, t) for t in TIMES):
            values, vectors = np.linalg.eigh(a + a.T)
            train = np.sum((p["y"] - a @ p["x"]) ** 2) / (2 * n)
            row += [values[-1], values[-2], values[0], train, *(vectors[:, -1] @ v) ** 2]
        rows.append(row)
    return np.array(rows)


def simulated(model, n):
    job = {"n": n, "theta": 2, "times": TIMES, "realizations": DRAWS, "seed": 1, "workers": 1}
    ds = mcflow.simulate(model, **job, measure="losses").squeeze("theta")
    overlaps = ds.overlaps.values[:, :, 0].reshape(DRAWS, len(TIMES), -1)
    parts = ds.eigenvalues.values[..., [0, 1, -1]], ds.train_loss.values[..., None], overlaps
    return np.concatenate(parts, axis=2).reshape(DRAWS, -1)


@pytest.mark.parametrize(
    ("n", "gamma", "masses"),
    [
        (8, 1, [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]),
        (9, 2 / 3, [[0.6, 0.1, 0.3], [0.3, 0.3, 0.4], [0.1, 0.8, 0.1]]),
    ],
)
def test_rank_three_has_the_law_of_the_explicit_flow_and_a_twin_has_not(n, gamma, masses):
    model = Model(BLOCKS, gamma, masses, strengths=[1, 0.6, 2])
    sizes = model.setup.layout(n).sizes

    def directions(rng, u):
        frames = [literal.orthonormal(rng, size, 3) for size in sizes]
        return u @ np.vstack(
            [f * np.sqrt(m) for f, m in zip(frames, np.transpose(masses), strict=True)]
        )

    exact = explicit(model, n, directions)
    assert same_law(simulated(model, n), exact)
    assert not same_law(simulated(replace(model, teacher=masses[::-1]), n), exact)


@pytest.mark.parametrize("gamma", [1.5, 4 / 6])
@pytest.mark.parametrize("law", list(LAWS)[:-1])
def test_a_noise_law_has_the_law_of_the_explicit_flow(law, gamma):
    model = Model(BLOCKS, gamma, noise_law=law)
    exact = explicit(model, 6, lambda _, u: u @ np.full((6, 1), 6**-0.5))
    assert same_law(simulated(model, 6), exact)
    if (law, gamma) == ("student:3", 1.5):
        assert not same_law(simulated(Model(BLOCKS, gamma), 6), exact)


def test_a_twin_that_draws_gamma_from_the_law_is_rejected(monkeypatch):
    model = Model(Spectrum.two_block(0.75, 0.3), noise_law="rademacher", init_scale=0)
    exact = []
    for _ in range(DRAWS):
        rng = np.random.default_rng(len(exact))
        p = literal.draw_problem(rng, np.array([1, 1, 1, 0.3]), 4, 0, init_scale=0)
        a = LAWS["rademacher"](rng, (4, 4)) / 2 @ np.linalg.inv(p["x"])
        exact.append(np.linalg.eigvalsh(a + a.T)[::-1])

    def agrees():
        ds = mcflow.simulate(model, n=4, theta=0, times=np.inf, realizations=DRAWS, seed=1)
        return same_law(ds.eigenvalues.values[:, 0, 0], np.array(exact))

    assert agrees()
    monkeypatch.setattr(Projection, "coordinates", lambda _, normals, vectors: vectors.mT)
    assert not agrees()


def test_with_data_the_rotation_is_its_own_and_a_resume_needs_no_file(cli):
    teacher = np.array([1, 0, 0, 0, 2, -2]) / 3
    model = Model(Spectrum.from_data(TABLE), teacher=teacher, noise_law="rademacher")
    assert same_law(
        simulated(model, 6), explicit(model, 6, lambda *_: teacher[:, None], TABLE.T / 3)
    )
    np.save("x.npy", TABLE[:6]), np.save("v.npy", teacher)
    job = "--noise-law rademacher --theta 0 --times inf --realizations 1 --seed 1"
    assert cli(f"run s --data x.npy --teacher v.npy {job}").status == 0
    assert cli("run s --data x.npy --teacher v.npy --noise-law rademacher").status == 0
    Path("x.npy").unlink()
    assert cli("run s --realizations 2").status == 0
    model = Model(Spectrum.from_data(TABLE[:6]), teacher=teacher, noise_law="rademacher")
    a, _ = model.to_features(*mcflow.replay("s", realization=1, theta=0, time=np.inf))
    # AX is Z turned from the right, so in the features' basis each row keeps its length.
    assert_allclose(np.sum((a @ TABLE[:6].T) ** 2, axis=1), 6)


SEVERAL = {
    "three": THREE,
    "equal, no noise": Model(strengths=[1, 1, 1], noise=0, init_scale=0),
    "null modes": Model(gamma=0.6, strengths=[1, 0.5], noise_law="laplace"),
    "power law": Model(Spectrum.power_law(1.5), 0.8, [0.7, 0.3], strengths=[1, 2]),
    "gaussian": Model(Spectrum.gaussian(), 2, strengths=[1, 2], step_size=0.3, momentum=0.5),
    "sixteen": Model(strengths=np.linspace(0.5, 2, 16), teacher="random"),
    "singular": replace(THREE, observable="singular"),
    "one, with a law": Model(strengths=2, noise_law="student:5"),
}


@pytest.mark.parametrize(("method", "n", "keep"), [("dense", 40, "all"), ("lanczos", 150, 3)])
@pytest.mark.parametrize("name", SEVERAL)
def test_every_overlap_is_that_of_the_replayed_weights(name, method, n, keep):
    model, job = SEVERAL[name], {"theta": [0, 6, 1e6], "times": [0, 3, np.inf], "seed": 1}
    ds = mcflow.simulate(model, **job, n=n, keep=keep, method=method, realizations=1)
    assert ("direction" in ds.dims) == (model.rank > 1)
    for i, j in np.ndindex(3, 3):
        a, v = mcflow.replay(ds, realization=0, theta=job["theta"][i], time=job["times"][j])
        v = v.reshape(n, -1)
        assert_allclose(v.T @ v, np.eye(model.rank), atol=1e-14)
        values, vectors = (x[..., ::-1] for x in np.linalg.eigh(a + a.T))
        if name == "singular":
            vectors, values, _ = np.linalg.svd(a)
        overlaps = ds.overlaps.values[0, i, j].reshape(-1, model.rank)
        for own, direction in zip(overlaps.T, v.T, strict=True):
            found, exact = (
                (ds.eigenvalues.values[0, i, j], own),
                (values, (direction @ vectors) ** 2),
            )
            assert_eigenpairs(*found, *exact, (1e-10, 1e-10) if method == "dense" else (1e-8, 1e-6))


@pytest.mark.parametrize("method", ["dense", "lanczos", "implicit"])
def test_one_strength_gives_the_bits_of_the_rank_one_model(method):
    job = {"n": 30, "times": [1, 10], "realizations": 2, "seed": 1, "method": method}
    plain = mcflow.simulate(**job)
    xr.testing.assert_identical(mcflow.simulate(Model(strengths=[1]), **job), plain)
    assert_same_bits(mcflow.simulate(Model(strengths=[2]), **job, theta=3), plain)
    assert Model(strengths=[2]).overlap(3, 10) == Model().overlap(6, 10)


@pytest.mark.parametrize("method", ["dense", "lanczos"])
def test_several_directions_in_single_precision(method):
    job = {"n": 150, "times": [1, 30], "keep": 3, "realizations": 1, "seed": 1, "method": method}
    exact, found = (mcflow.simulate(THREE, **job, precision=p) for p in ("double", "single"))
    assert (
        abs(found.eigenvalues - exact.eigenvalues) < 1e-5 * exact.eigenvalues.max("index")
    ).all()
    assert_allclose(found.overlaps, exact.overlaps, atol=1e-3)


def test_a_teacher_file_has_a_direction_in_each_column(cli):
    columns = literal.orthonormal(np.random.default_rng(1), 6, 2)
    (
        np.save("x.npy", TABLE[:4]),
        np.savetxt("v.csv", 5 * columns, "%.6f", ",", header="a,b", comments=""),
    )
    job = "--times 3 --realizations 1 --seed 1"
    assert cli(f"run s --data x.npy --teacher v.csv --strengths 1,2 {job}").status == 0
    assert cli("run s --realizations 2").status == 0
    model = Model(Spectrum.from_data(TABLE[:4]), teacher=columns, strengths=[1, 2])
    _, v = model.to_features(*mcflow.replay("s", realization=1, theta=6, time=3))
    assert_allclose(v, columns, atol=1e-6)


def test_several_directions_in_a_store_with_measures_and_a_target_error(cli):
    def along(snapshot):
        return (snapshot.eigenvectors[:, 0] @ snapshot.teacher) ** 2

    job = "--strengths 1,0.6,2 --teacher 0.9,0.1/0.5,0.5/0,1 --n 100 --keep 2 --times 3 --seed 1"
    assert cli(f"run s {job} --target-error 0.1").status == 0
    assert json.loads(cli("status s --json").out)["cases"][0]["done"] == 32
    ds = mcflow.simulate(THREE, times=[3, 9], measure=[along], store="s").isel(realization=[0, 31])
    assert_allclose(ds.along, ds.overlaps.sel(index=0), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--strengths 1,0", "must be positive"),
        ("--strengths 1,-2", "must be positive"),
        ("--strengths " + ",".join(17 * "1"), "1 to 16"),
        ("--strengths 1,1,1 --n 4", "do not fit in block 1"),
        ("--strengths 1,1,1 --teacher 1,0/0,1", "for 2 directions"),
        ("--strengths 1,1 --method implicit", "one direction"),
        ("--strengths 1,1 --w 0", "one direction"),
        ("--strengths 1,1 --measure blind", "one direction"),
        ("--strengths 1,1 --data x.npy --teacher x.npy", "a column each"),
        ("--strengths 1,1 --data x.npy --teacher skew.npy", "must be orthogonal"),
        ("--noise-law student:2", "above 2"),
        ("--noise-law student", "like student:5"),
        ("--noise-law cauchy", "rademacher"),
        ("--noise-law uniform --method implicit", "invariant"),
    ],
)
def test_refusals(cli, options, named):
    np.save("x.npy", TABLE), np.save("skew.npy", TABLE[:6, :2])
    outcome = cli(f"run s {options}")
    assert (outcome.status, Path("s").exists()) == (2, False)
    assert named in outcome.err


def test_a_direction_must_exist():
    with pytest.raises(InputError, match="the last is 2"):
        THREE.direction(3)
