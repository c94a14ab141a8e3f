"""SGD: against full-batch steps, against its own batches stepped plainly, and against a script."""

import re
import signal
import time
from dataclasses import replace

import literal
import numpy as np
import pytest
import xarray as xr
from helpers import assert_matches_replay, assert_same_bits, same_law, start, wait_until
from numpy.testing import assert_allclose

import mcflow
import theory
from mcflow.draws.stream import BATCHES, Seed, Streams
from mcflow.kernels.paths import take_batches
from mcflow.learners.sgd import Sgd
from mcflow.study.building import new_study
from theory import ConvergenceError, InputError, Model, Spectrum

SGD = Model(gamma=2, step_size=0.05, batch_size=3)
JOB = {"n": 12, "theta": [0, 5], "times": [0, 1, 21, 22, 50], "realizations": 2, "seed": 1}
TABLE = np.random.default_rng(0).standard_normal((30, 12))
MODELS = {
    "plain": Model(gamma=2, step_size=0.3),
    "null modes, momentum": Model(gamma=0.5, step_size=0.3, momentum=0.5, weight_decay=0.05),
    "a rectangle, a noise law": Model(gamma=4, step_size=0.3, aspect=1.5, noise_law="laplace"),
    "a noise law": Model(gamma=1.5, step_size=0.3, noise_law="uniform", teacher="random"),
    "data": Model(Spectrum.from_data(TABLE), step_size=0.2, noise_law="student:5"),
    "Gaussian": Model(Spectrum.gaussian(), 2, step_size=0.05, init="iid"),
    "sampled": Model(
        Spectrum.gaussian(Spectrum.two_block()), 0.75, step_size=0.03, strengths=[1, 2]
    ),
}


def stepping(model, batches=None):
    """Returns plain descent as a learner. It takes these batches, or else all samples."""

    def descent(problem):
        a = before = problem.start
        for step in range(int(problem.times[-1]) + 1):
            if step in problem.times:
                yield a
            own = slice(None) if batches is None else batches[step]
            x, y = problem.inputs[:, own], problem.targets[:, own]
            gradient = (a @ x - y) @ x.T * (problem.inputs.shape[1] / x.shape[1])
            gradient += model.weight_decay * a
            a, before = a - model.step_size * gradient + model.momentum * (a - before), a

    return descent


def assert_close(found, expected):
    for name in ("eigenvalues", "train_loss", "test_loss"):
        assert_allclose(found[name], expected[name], rtol=1e-9, atol=1e-10, err_msg=name)
    for name in {"overlaps", "right_overlaps"} & {*expected}:
        assert_allclose(found[name][:, :, :, 0], expected[name][:, :, :, 0], atol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_a_full_batch_and_a_learner_give_the_numbers_of_the_closed_form(name):
    model, job = MODELS[name], JOB | {"measure": "losses"}
    exact = mcflow.simulate(model, **job)
    assert_close(mcflow.simulate(replace(model, batch_size=round(12 * model.gamma)), **job), exact)
    assert_close(mcflow.simulate(model, learner=stepping(model), **job), exact)


@pytest.mark.parametrize("size", [1, 3, 24])
@pytest.mark.parametrize(
    "more", [{}, {"weight_decay": 0.3}, {"momentum": 0.6, "weight_decay": 0.1}]
)
def test_blocked_steps_equal_plain_ones(size, more):
    model = replace(SGD, batch_size=size, gamma=3, **more)
    job = JOB | {
        "realizations": 1,
        "measure": "losses",
        "times": [0, 1, 21, 22, 24, 25, 64, 72, 73, 130],
    }
    (case,) = new_study(model.options() | job).cases
    numbers, taken = np.arange(36.0)[:, None], np.empty((131 * size, 1))
    stream = Streams(Seed.of(case), range(1), [BATCHES]).states[0]
    take_batches(stream, np.arange(36), size, numbers, numbers, taken, taken)
    batches = taken.reshape(-1, size).astype(int)
    assert all(len({*batch}) == size for batch in batches)
    plain = mcflow.simulate(
        replace(model, batch_size=None), learner=stepping(model, batches), **job
    )
    assert_close(mcflow.simulate(model, **job), plain)


def test_the_law_is_that_of_a_plain_script_and_a_twin_is_rejected():
    n, count, times, rng = 8, 1500, [5, 6, 40], np.random.default_rng(0)
    values, v = np.repeat([1, 0.1], 4), np.full(n, n**-0.5)
    problems = [literal.draw_problem(rng, values, 16, 4, v) for _ in range(count)]
    x, y, a, v = (np.array([own[key] for own in problems]) for key in ("x", "y", "a0", "v"))
    found = []
    for step in range(1, 41):
        batch = rng.random((count, 1, 16)).argsort()[..., :2]
        xb, yb = (np.take_along_axis(each, batch, axis=2) for each in (x, y))
        a = a + 0.3 * 8 * (yb - a @ xb) @ xb.mT
        if step in times:
            tops, vectors = np.linalg.eigh(a + a.mT)
            found.append([tops[:, -1], np.vecdot(vectors[..., -1], v) ** 2])

    def statistics(tops, overlaps):
        return np.column_stack([tops, overlaps, np.diff(tops)])

    def ours(size):
        model = Model(gamma=2, step_size=0.3, batch_size=size)
        ds = mcflow.simulate(model, n=n, theta=4, times=times, keep=1, realizations=count, seed=1)
        return statistics(ds.eigenvalues.squeeze().values, ds.overlaps.squeeze().values)

    plain = statistics(*np.transpose(found, (1, 2, 0)))
    assert same_law(ours(2), plain)
    assert not same_law(ours(4), plain)


def test_a_study_grows_to_the_same_path_and_replays_it(tmp_path):
    mcflow.simulate(SGD, **JOB | {"times": [50, 1], "theta": 5}, store=tmp_path)
    grown = mcflow.simulate(**JOB, store=tmp_path)
    assert_same_bits(grown, mcflow.simulate(SGD, **JOB))
    assert_matches_replay(grown)
    found = mcflow.simulate(SGD, **JOB, method="lanczos", keep=2)
    xr.testing.assert_allclose(found.eigenvalues, grown.eigenvalues[..., :2], atol=1e-7)


@pytest.mark.parametrize("momentum", [0, 0.7])
def test_divergence_names_the_step_and_a_safe_step_size(momentum, tmp_path, monkeypatch):
    monkeypatch.setattr(Sgd, "require_convergence", lambda _: None)
    model = Model(step_size=1, batch_size=1, momentum=momentum)
    job = {"n": 30, "realizations": 1, "seed": 1}
    with pytest.raises(ConvergenceError, match="in realization 0") as caught:
        mcflow.simulate(model, times=[1, 5000], store=tmp_path, **job)
    assert not mcflow.load(tmp_path).done.any()
    step, safe = re.search(r"by step (\d+) .* of (\S+) is safe", str(caught.value)).groups()
    assert mcflow.simulate(model, times=int(step), **job).eigenvalues.max() > 100
    late = mcflow.simulate(replace(model, step_size=float(safe)), times=5000, **job)
    assert late.eigenvalues.max() < 50


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--batch-size 2", "needs a step_size"),
        ("--step-size 0.1 --batch-size 2.5", "whole number"),
        ("--step-size 0.1 --batch-size 11", "has 10 samples"),
        ("--step-size 0.1 --batch-size 2 --times inf", "takes each step"),
        ("--step-size 0.1 --batch-size 2 --temperature 1", "different learners"),
        ("--step-size 0.1 --batch-size 2 --method implicit", "closed form"),
        ("--step-size 0.1 --batch-size 2 --measure blind", "rests on the theory"),
        ("--step-size 0.1 --batch-size 2 --w 0", "rests on the theory"),
    ],
)
def test_refusals(options, cause, cli, tmp_path):
    outcome = cli(f"run s --n 10 {options}")
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert cause in outcome.err


def test_the_default_times_can_be_reached_and_the_dry_run_knows_their_cost(cli):
    def seconds(options):
        line = f"run s --n 300 --batch-size 1 --realizations 1 --workers 1 {options} --dry-run"
        return float(re.search(r'"seconds": ([\d.e]+)', cli(f"{line} --json").out)[1])

    assert seconds("--step-size 1e-6") < 15
    assert seconds("--step-size 1e-6 --times 1e9") > 1000


def test_the_theory_is_only_a_reference(cli):
    job = "--n 12,24,48 --theta 0,8 --times 1,30,100,1000 --step-size 0.03 --batch-size 2 --seed 1"
    assert cli(f"run s {job} --measure losses --keep 1").status == 0
    for verb in ("compare", "stopping", "trajectories", "scaling"):
        assert "only as a reference" in cli(f"{verb} s").out, verb
    assert cli("plot s --n 12").status == 0
    table, stops, fits = theory.compare("s"), theory.stopping("s"), theory.scaling("s")
    verdicts = [name for name in table if name.endswith("verdict")]
    assert (table[verdicts].to_array() == "inconclusive").all()
    assert stops.time.sel(rule=["gap", "blind"]).isnull().all()
    assert stops.time.sel(rule=["oracle", "test_loss"]).notnull().all()
    assert fits.limit.isnull().all()
    seen = theory.trajectories("s").detected.sel(n=48).mean("realization")
    assert seen.values.round().tolist() == [0, 1]
    with pytest.raises(InputError, match="rests on the theory"):
        theory.collapse("s")


def test_ctrl_c_ends_a_long_realization(tmp_path):
    mcflow.simulate(SGD, **JOB)  # so that its kernels are cached
    job = "--n 100 --step-size 0.001 --batch-size 1 --times 1e11 --workers 1"
    with start("run", tmp_path / "s", *job.split()) as run:
        try:
            wait_until((tmp_path / "s" / "zarr.json").exists)
            time.sleep(1.5)
            run.send_signal(signal.SIGINT)
            assert run.wait(timeout=60) == 130
        finally:
            run.kill()


@pytest.mark.parametrize(("noisiness", "overlap"), [(0.32, 0.848), (0.95, 0.806), (1.26, 0.751)])
def test_overlaps_from_an_independent_script(noisiness, overlap):
    """The noisiness is η tr(XXᵀ)/b, and the script's overlaps are good to 0.007."""
    model = Model(gamma=2, step_size=(eta := noisiness * 8 / 101), batch_size=8)
    ds = mcflow.simulate(model, n=200, theta=5, times=round(10 / eta), keep=1, seed=1)
    error = np.hypot(0.007, ds.overlaps.std() / np.sqrt(ds.overlaps.size))
    assert abs(ds.overlaps.mean() - overlap) < 2 * error


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"momentum": 0.6, "weight_decay": 0.1},
        {"step_size": 1e-9, "weight_decay": 1.0},  # steps that rounded weights would lose
        {"noise": 1e-60, "init_scale": 1e-60},
    ],
)
def test_single_precision_follows_the_same_path(more):
    model, job = replace(SGD, **more), JOB | {"times": [0, 7, 30_000]}
    exact, found = (mcflow.simulate(model, **job, precision=p) for p in ("double", "single"))
    norms = abs(exact.eigenvalues).max("index")
    assert 0 < (abs(found.eigenvalues - exact.eigenvalues) / norms).max() < 1e-5
