"""Rectangles, an iid start and sampled inputs: against `svd`, and against explicit X, Y and A₀."""

import shutil
from dataclasses import replace

import literal
import numpy as np
import pytest
from helpers import FIXTURES, assert_eigenpairs, peak_bytes, prefer, same_law
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
import theory
from mcflow.learners.closed_form import FromTheDraws
from mcflow.learners.grams import ColumnGrams, RowGrams
from mcflow.methods import plan_for
from mcflow.study.building import new_study
from theory import InputError, Model, Spectrum
from theory.setup import shape

POPULATION = Spectrum.two_block(0.5, 0.3)
SAMPLED = Spectrum.gaussian(POPULATION)
LAYERS = {
    "wide": Model(aspect=0.4),
    "tall, null modes": Model(aspect=2.3, gamma=0.6, teacher="random"),
    "one output": Model(aspect=0.012),
    "GOE": Model(observable="singular"),
    "wide, three directions": Model(aspect=0.7, strengths=[1, 0.7, 0.4]),
    "tall, three directions": Model(aspect=1.6, strengths=[1, 0.7, 0.4]),
    "tall, six directions": Model(aspect=1.6, strengths=np.linspace(1, 0.5, 6)),
    "wide, ten directions": Model(aspect=0.7, strengths=np.linspace(1, 0.5, 10)),
    "momentum, a noise law": Model(aspect=1.5, step_size=1, momentum=0.6, noise_law="laplace"),
    "sampled": Model(SAMPLED, 0.7, [[0.8, 0.2], [0.3, 0.7]], strengths=[1, 2], aspect=0.5),
    "faint noise": Model(aspect=1.5, noise=1e-7, init_scale=1e-7),
}


def both_teachers(model, n, v):
    left = v if model.setup.shape(n).turning_rows else model.output_teacher(n)
    return left.reshape(len(left), -1), v.reshape(n, -1)


def assert_equals_svd(ds, model, tolerance=1e-6):
    for r, i, j in np.ndindex(ds.eigenvalues.shape[:3]):
        a, v = mcflow.replay(ds, realization=r, theta=ds.theta.item(i), time=ds.time.item(j))
        left, exact, right = np.linalg.svd(a, full_matrices=False)
        teachers = both_teachers(model, a.shape[1], v)
        for name, vectors, teacher in zip(
            ("overlaps", "right_overlaps"), (left.T, right), teachers, strict=True
        ):
            found = ds[name].values[r, i, j].reshape(ds.sizes["index"], -1)
            for own, true in zip(found.T, (vectors @ teacher).T ** 2, strict=True):
                assert_eigenpairs(
                    ds.eigenvalues.values[r, i, j], own, exact, true, (1e-8, tolerance)
                )


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("method", "keep"), [("dense", "all"), ("dense", 1), ("lanczos", 3)])
def test_both_sides_are_those_of_the_replayed_weights(name, method, keep):
    model = LAYERS[name]
    keep = 1 if model.setup.shape(83).rows == 1 else keep
    job = {"n": 83, "theta": [0, 5], "times": [0, 3, np.inf], "realizations": 1, "seed": 1}
    assert_equals_svd(mcflow.simulate(model, method=method, keep=keep, **job), model)


@pytest.mark.parametrize("method", ["dense", "lanczos"])
def test_only_the_shape_says_that_outputs_are_features(method, monkeypatch):
    model = Model(aspect=1, noise_law="laplace")
    job = {"n": 40, "times": [3], "realizations": 1, "seed": 1, "keep": 2, "method": method}
    tied = mcflow.simulate(model, **job)
    monkeypatch.setattr(shape, "Square", shape.Shape)
    assert_equals_svd(untied := mcflow.simulate(model, **job), model)
    assert not np.allclose(untied.eigenvalues, tied.eigenvalues)


@pytest.mark.parametrize("name", ["wide", "tall, null modes", "GOE", "tall, three directions"])
def test_products_from_the_draws(name, monkeypatch):
    prefer(monkeypatch, FromTheDraws)
    job = {"n": 61, "times": np.geomspace(1, 30, 9), "realizations": 1, "seed": 1, "keep": 2}
    assert_equals_svd(mcflow.simulate(LAYERS[name], method="lanczos", **job), LAYERS[name])


@pytest.mark.parametrize(("method", "times"), [("dense", 1), ("dense", 9), ("lanczos", 9)])
def test_the_sum_from_an_iid_start(method, times, monkeypatch):
    prefer(monkeypatch, FromTheDraws)
    job = {"n": 61, "times": np.geomspace(1, 30, times), "realizations": 2, "seed": 1, "keep": 2}
    ds = mcflow.simulate(Model(init="iid"), method=method, **job)
    a, v = mcflow.replay(ds, realization=1, theta=6, time=1)
    point = ds.isel(realization=1, theta=0, time=0)
    assert_eigenpairs(
        point.eigenvalues, point.overlaps.values, *literal.eigenpairs(a, v), (1e-8, 1e-6)
    )
    start = mcflow.replay(ds, realization=1, theta=6, time=0)[0]
    assert abs(np.sum(start * start.T)) < 0.1 * np.sum(start**2)


def residuals(snapshot):
    left, right, a = snapshot.eigenvectors, snapshot.right_vectors, snapshot.weights
    return [
        np.abs(a @ right - left * snapshot.eigenvalues).max(),
        (snapshot.output_teacher @ left[:, 0]) ** 2,
        (snapshot.teacher @ right[:, 0]) ** 2,
    ]


@pytest.mark.parametrize("name", ["wide", "tall, null modes"])
@pytest.mark.parametrize(("method", "keep"), [("dense", "all"), ("lanczos", 2)])
def test_a_snapshot_has_both_sides(name, method, keep):
    job = {"n": 40, "times": [1, 9], "realizations": 2, "seed": 1, "method": method, "keep": keep}
    ds = mcflow.simulate(LAYERS[name], measure=residuals, **job)
    assert ds.residuals[..., 0].max() < 1e-6
    assert_allclose(ds.residuals[..., 1], ds.overlaps[..., 0], atol=1e-9)
    assert_allclose(ds.residuals[..., 2], ds.right_overlaps[..., 0], atol=1e-9)
    assert_array_equal(mcflow.simulate(LAYERS[name], **job).right_overlaps, ds.right_overlaps)


def explicit(model, n, theta, time, count):
    """The top value, its overlaps and the losses of a plain script, over (draw, quantity)."""
    rng, rows, found = np.random.default_rng(3), model.setup.shape(n).rows, []
    samples, fixed = round(model.gamma * n), model.setup.population or model.setup
    values, sizes, masses = fixed.placement(n)
    values, v = np.repeat(values, sizes), np.repeat(np.sqrt(masses[0] / sizes), sizes)
    rank = np.count_nonzero(values)
    for _ in range(count):
        if model.setup.population:
            x = values[:, None] * rng.standard_normal((n, samples)) / np.sqrt(samples)
        else:
            x = np.eye(n, rank) * values[:rank] @ literal.orthonormal(rng, samples, rank).T
        left = v if rows == n else literal.orthonormal(rng, rows, 1)[:, 0]
        teacher, start = theta * np.outer(left, v), rng.standard_normal((rows, n)) / np.sqrt(n)
        start = (start + start.T) / np.sqrt(2) if model.init == "goe" else start
        y = teacher @ x + rng.standard_normal((rows, samples)) / np.sqrt(samples)
        a = literal.exponentiate({"x": x, "y": y, "a0": start}, time)
        if model.observable == "singular":
            u, tops, w = np.linalg.svd(a)
            top = [tops[0], (u[:, 0] @ left) ** 2, (w[0] @ v) ** 2]
        else:
            top = [each[0] for each in literal.eigenpairs(a, v)]
        losses = np.sum((y - a @ x) ** 2), np.sum(((a - teacher) * values) ** 2) + rows
        found.append([*top, *np.divide(losses, 2 * n)])
    return np.array(found)


def simulated(model, method, **job):
    losses = ["train_loss", "test_loss"] * (method != "implicit")
    ds = mcflow.simulate(
        model, method=method, keep=1, measure=["losses"][: len(losses)], seed=2, **job
    )
    names = [name for name in ("eigenvalues", "overlaps", "right_overlaps") if name in ds]
    return np.column_stack([ds[name].values.ravel() for name in names + losses])


POWER_LAW = Spectrum.power_law(0.5, 0.2)


@pytest.mark.parametrize(
    "model",
    [
        Model(POPULATION, aspect=0.5, gamma=0.75),
        Model(POPULATION, aspect=2, teacher=[0.8, 0.2]),
        Model(POWER_LAW, aspect=0.5, gamma=2),
        Model(POWER_LAW, aspect=1.5, gamma=0.75),
        Model(POWER_LAW, observable="singular"),
        Model(POPULATION, init="iid"),
        Model(POWER_LAW, init="iid"),
        Model(SAMPLED, 2, [0.8, 0.2]),
        Model(SAMPLED, 0.5, [0.8, 0.2], aspect=1.5),
    ],
)
def test_each_method_has_the_law_of_the_explicit_flow_and_twins_do_not(model):
    job = {"n": 12, "theta": 3, "times": 2, "realizations": 600}
    wanted = explicit(model, 12, 3, 2, 1000)
    for method in ("implicit", "lanczos", "dense"):
        found = simulated(model, method, **job)
        assert same_law(found, wanted[:, : found.shape[1]]), method
    if model.observable == "singular":
        assert not same_law(found[:, [2, 1]], wanted[:, 1:3])
    elif model.init == "iid":
        assert not same_law(simulated(replace(model, init="goe"), "dense", **job), wanted)
    if model.setup.population:
        twin = replace(model, spectrum=POPULATION, gamma=max(model.gamma, 1))
        assert not same_law(simulated(twin, "dense", **job)[:, :2], wanted[:, :2])


@pytest.mark.parametrize("theta", [6, [6, 9]])
def test_few_blocks_reach_a_huge_rectangle_with_the_predicted_spread(theta):
    model, job = Model(aspect=4, gamma=0.7), {"method": "implicit", "realizations": 300, "seed": 1}
    ds = mcflow.simulate(model, n=10**12, theta=theta, times=10, **job).sel(theta=6)
    left, right = (side.prediction(6, 10, 1e12) for side in model.sides)
    for scores in (
        (ds.eigenvalues - left.top) / left.top_spread,
        (ds.overlaps - left.overlap) / left.overlap_spread,
        (ds.right_overlaps - right.overlap) / right.overlap_spread,
    ):
        assert_allclose([scores.mean(), scores.std()], [0, 1], atol=0.2)


@pytest.mark.parametrize(
    "model",
    [
        Model(aspect=0.5, gamma=0.6),
        Model(aspect=3, strengths=[1, 0.5]),
        Model(init="iid"),
        Model(SAMPLED, 2, [0.8, 0.2]),
        Model(SAMPLED, 0.6, [0.8, 0.2], aspect=2),
    ],
)
def test_compare_agrees_and_rejects_another_theta(model):
    job = {"n": 150, "theta": [0, 6], "times": [0, 1, 10, 100], "realizations": 12, "seed": 1}
    ds = mcflow.simulate(model, measure="losses", **job)
    table = theory.compare(ds)
    assert not table.flagged.any()
    assert (table.overlap_verdict.sel(theta=6, time=10) == "agrees").any()
    assert theory.compare(ds.assign_coords(theta=[0, 5])).flagged.any()
    if "right_overlaps" in ds:
        assert theory.compare(ds.assign(right_overlaps=ds.overlaps)).right_overlap_flagged.any()


def test_the_blind_estimate_gives_theta_only_once_all_modes_are_learned():
    job = {"n": 300, "times": [1, 10], "keep": 1, "realizations": 4, "seed": 1, "measure": "blind"}
    ds = mcflow.simulate(Model(Spectrum.two_block(0.5, 0.3), aspect=0.5), **job).isel(theta=0)
    assert_allclose(ds.estimated_overlap, ds.overlaps[..., 0], atol=0.03)
    assert ds.estimated_theta.sel(time=1).isnull().all()
    late = ds.sel(time=10, index=0)
    assert_allclose(late.estimated_theta, 6, rtol=0.1)
    assert_allclose(late.estimated_right_overlap, late.right_overlaps, atol=0.05)


@pytest.mark.parametrize("aspect", [0.5, 2])
def test_spectra_and_the_blind_estimate_take_replayed_rectangles(aspect):
    model = Model(aspect=aspect)
    ds = mcflow.simulate(model, n=60, times=5, realizations=1, seed=1, measure="blind")
    a, v = mcflow.replay(ds, realization=0, theta=6, time=5)
    teachers = {"teacher": v, "output_teacher": model.output_teacher(60)}
    given = mcflow.spectra({5: a}, **teachers, model=model, theta=6, basis="modes", measure="blind")
    for name in ("eigenvalues", "overlaps", "right_overlaps", "estimated_overlap"):
        assert_allclose(given[name], ds[name], atol=1e-8)
    assert not theory.compare(given).flagged.any()
    assert "overlaps" not in mcflow.spectra(a, teacher=v)
    found = theory.blind_estimate(model, a, 5, basis="modes")
    assert_allclose(found.overlap, ds.estimated_overlap.item())
    assert_allclose((found.direction @ v) ** 2, ds.right_overlaps[0, 0, 0, 0])
    with pytest.warns(UserWarning, match="larger than the noise"):
        assert np.isnan(theory.blind_estimate(model, 1.3 * a, 5, basis="modes").overlap)


def test_every_verb_takes_a_sweep_of_the_aspect(cli):
    job = "--aspect 0.5,2 --n 20,30,40 --times 1,4,16,64 --realizations 3 --measure blind --seed 1"
    assert cli(f"run s {job}").status == 0
    for verb in (
        "compare s --format csv",
        "stopping s --json",
        "predict --aspect 2 --times 1 --n 9 --json",
    ):
        assert "right_overlap" in cli(verb).out
    assert "right_t_opt" in cli("trajectories s --n 40 --aspect 2").out
    for verb in ("scaling s --json", "plot s --n 20 --aspect 2", "phase --against aspect --json"):
        assert cli(verb).status == 0
    assert cli("export s s.csv").status == 0
    table = np.genfromtxt("s.csv", delimiter=",", names=True)
    assert table.size == 3 * 4 * (45 + 90)
    assert np.isfinite(table["right_overlaps"]).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--aspect 2 --observable symmetric", "needs square weights"),
        ("--aspect 2 --init goe", "GOE start is square"),
        ("--aspect 0.001 --n 100", "no output"),
        ("--aspect 0.02 --n 100 --strengths 1,1,1", "2 outputs for 3 directions"),
        ("--aspect 0.1 --n 100 --keep 11", "10 outputs"),
        ("--gaussian --teacher 0.5,0.5", "isotropic"),
    ],
)
def test_refusals(options, reason, cli):
    outcome = cli(f"run s {options}")
    assert outcome.status == 2
    assert reason in outcome.err


def test_a_store_tells_a_population_from_its_spectrum(tmp_path):
    job = {"n": 10, "times": 1, "realizations": 1, "store": tmp_path / "s"}
    mcflow.simulate(Model(SAMPLED), **job)
    for other in (POPULATION, Spectrum.gaussian()):
        with pytest.raises(InputError, match="another study"):
            mcflow.simulate(Model(other), **job)


def test_a_population_from_a_file(cli):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((90, 30)) * np.geomspace(1, 0.2, 30)
    np.savetxt("x.txt", np.column_stack([data, data[:, 0]]))
    np.savetxt("v.txt", rng.standard_normal(31))
    job = "--data x.txt --teacher v.txt --gaussian --times 1,10 --measure losses --seed 1"
    for store, more, gamma in (("s", "", 90 / 31), ("t", "--gamma 0.5", 0.5)):
        assert cli(f"run {store} {job} {more}").status == 0
        assert mcflow.load(store).gamma == gamma
        assert not theory.compare(store).flagged.any()
    assert "eigenvectors" in cli(f"run u {job} --noise-law laplace").err


def test_an_older_singular_store_grows_without_right_overlaps(tmp_path):
    store = shutil.copytree(FIXTURES / "format-4-singular.zarr", tmp_path / "s")
    before = mcflow.load(store).compute()
    grown = mcflow.simulate(store=store, realizations=4, measure="blind")
    assert "right_overlaps" not in grown
    assert_array_equal(grown.overlaps[:2], before.overlaps)
    job = {"n": 6, "times": [1, 10], "realizations": 4, "seed": 1}
    assert_allclose(grown.overlaps, mcflow.simulate(Model(observable="singular"), **job).overlaps)
    assert "right_overlap" not in theory.compare(grown)


@pytest.mark.parametrize(
    ("options", "shared"),
    [
        ({"aspect": 4, "power_law": 1.5}, True),
        ({"aspect": 0.25}, True),
        ({"aspect": 1, "power_law": 1.5}, True),
        ({"aspect": 0.25, "power_law": 1.5}, False),
        ({"aspect": 4, "times": [1, 2]}, False),
        ({"aspect": 4, "temperature": 0.1}, False),
        ({"aspect": 4, "n": 5000}, False),
    ],
)
def test_gram_matrices_are_shared_only_where_that_pays(options, shared):
    (case,) = new_study({"n": 800, "keep": 1, "method": "lanczos"} | options).cases
    assert (plan_for(case).learner in (ColumnGrams, RowGrams)) == shared


def test_a_second_solve_of_a_long_rectangle_forms_no_square_matrix():
    job = {"n": 12, "aspect": 300, "theta": 1e8, "times": 1, "keep": 3, "method": "lanczos"}
    (case,) = new_study(job).cases
    peak = peak_bytes(plan_for(case), 1)
    assert peak < 4 * sum(case.shape) ** 2  # the bytes of a triangle of [[0, A], [Aᵀ, 0]]
