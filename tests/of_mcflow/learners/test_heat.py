"""A temperature: against sums of kicks, and against plainly stepped Langevin dynamics."""

from dataclasses import replace
from functools import cache

import literal
import numpy as np
import pytest
from helpers import assert_matches_replay, assert_same_bits, same_law
from numpy.testing import assert_allclose

import mcflow
import theory
from mcflow.kernels.paths import draw_heat
from mcflow.kernels.random.lanes import LANES
from mcflow.learners.heat import Heated
from theory import InputError, Model, Spectrum
from theory.setup.optimizer import GradientFlow, Optimizer, Steps

N, VALUES, COUNT = 8, np.repeat([1, 0.5], 4), 2500
SPECTRUM = Spectrum.two_block(0.5, 0.5)
# A model, its times, and the size of a plain step, which for the flow is Euler's.
STEPPED = {
    "flow": (Model(SPECTRUM, 2, temperature=2), [0.5, 0.7, 2], 0.01),
    "steps": (Model(SPECTRUM, 2, temperature=2, step_size=0.3, weight_decay=0.1), [3, 4, 9], 0.3),
    "momentum": (Model(SPECTRUM, 2, temperature=1, step_size=0.2, momentum=0.8), [2, 3, 9], 0.2),
}


@pytest.mark.parametrize("beta", [0, 0.25, 0.9, 0.9999])
def test_the_heat_is_the_sum_of_the_squared_responses(beta):
    meeting = (1 - np.sqrt(beta)) ** 2, (1 + np.sqrt(beta)) ** 2  # where the two roots are one
    rates = np.array([0, 1e-30, 1e-9, 0.01, 1, 1 + beta, *meeting, meeting[0] * (1 + 1e-9), 1.9])
    steps, powers = Steps(1, beta), [np.broadcast_to(np.eye(2), (rates.size, 2, 2))]
    step = np.array([[[1 + beta - rate, -beta], [1, 0]] for rate in rates])
    for _ in range(300):
        powers.append(step @ powers[-1])
    kicks = np.array(powers)[..., :1]
    spans = np.array([1, 2, 7, 300])
    sums = 2 * np.cumsum(kicks @ kicks.mT, axis=0)[spans - 1]
    assert_allclose(steps.heat(rates, spans[:, None]), sums[..., 0, 0], rtol=1e-6)
    assert not steps.heat(rates, np.zeros(1)).any()
    carried, fresh = steps.heat_step(rates, spans[:, None] + 0.0)
    own = (..., *[slice(carried.shape[-1])] * 2)
    assert_allclose(carried, np.array(powers)[spans][own], rtol=1e-6, atol=1e-7)
    assert_allclose(
        fresh @ fresh.mT / sums[..., :1, :1], (sums / sums[..., :1, :1])[own], atol=1e-6
    )


def statistics(tops, overlaps):
    """Returns each time's values, and how the top changes between times."""
    return np.column_stack([tops, overlaps, np.diff(tops)])


@cache
def plainly_stepped(name):
    (model, times, eta), rng = STEPPED[name], np.random.default_rng(0)
    problems = [
        literal.draw_problem(rng, VALUES, 2 * N, 4, np.full(N, N**-0.5)) for _ in range(COUNT)
    ]
    x, y, a, v = (np.array([own[key] for own in problems]) for key in ("x", "y", "a0", "v"))
    due, before, found = np.rint(np.divide(times, 1 if model.step_size else eta)), a, []
    xx, yx = x @ x.mT + model.weight_decay * np.eye(N), y @ x.mT
    for step in range(1, int(due[-1]) + 1):
        kick = np.sqrt(2 * model.temperature * eta / N) * rng.standard_normal(a.shape)
        a, before = a + eta * (yx - a @ xx) + model.momentum * (a - before) + kick, a
        if step in due:
            values, vectors = np.linalg.eigh(a + a.mT)
            found.append([values[:, -1], np.vecdot(vectors[..., -1], v) ** 2])
    return statistics(*np.transpose(found, (1, 2, 0)))


def simulated(name, method="dense", **changes):
    model, times, _ = STEPPED[name]
    job = {"n": N, "theta": 4, "times": times, "keep": 1, "realizations": COUNT, "seed": 1}
    ds = mcflow.simulate(replace(model, **changes), method=method, **job).squeeze()
    return statistics(ds.eigenvalues.values, ds.overlaps.values)


@pytest.mark.parametrize("name", STEPPED)
def test_the_path_has_the_law_of_plain_steps(name):
    assert same_law(simulated(name), plainly_stepped(name))
    assert same_law(simulated(name, "implicit")[:, :6], plainly_stepped(name)[:, :6])
    assert not same_law(
        simulated(name, "implicit", temperature=0)[:, :6], plainly_stepped(name)[:, :6]
    )


@pytest.mark.parametrize("name", STEPPED)
def test_a_twin_that_draws_the_heat_afresh_is_rejected(name, monkeypatch):
    def afresh(self, rates, spans):
        fresh = np.sqrt(self.heat(rates, spans.cumsum(axis=0)))[..., None, None]
        shape = np.diag([1.0, 0])[: (size := 1 + bool(getattr(self, "momentum", 0))), :size]
        return 0 * fresh * shape, fresh * shape

    for kind in (Optimizer, GradientFlow, Steps):
        monkeypatch.setattr(kind, "heat_step", afresh)
    twin = simulated(name)
    assert same_law(twin[:, :6], plainly_stepped(name)[:, :6])  # each time alone is right
    assert not same_law(twin, plainly_stepped(name))


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (Model(), "lanczos"),
        (Model(gamma=0.5, step_size=0.5, momentum=0.5, weight_decay=0.01), "dense"),
        (Model(Spectrum.gaussian(), 3, aspect=0.5), "dense"),
        (Model(Spectrum.gaussian(SPECTRUM), 2, strengths=[1, 2]), "lanczos"),
        (Model(Spectrum.power_law(1.5), init_scale=0, noise=0), "implicit"),
    ],
)
def test_the_theory_holds_and_the_cold_one_does_not(model, method):
    job = {
        "n": 80,
        "theta": [0, 6],
        "times": [0, 1, 10, 100, np.inf],
        "realizations": 40,
        "seed": 1,
    }
    job |= {"measure": None if method == "implicit" else "losses", "keep": model.rank}
    ds = mcflow.simulate(replace(model, temperature=0.5), method=method, **job)
    assert not theory.compare(ds).flagged.any()
    cold = theory.compare(ds, model)
    assert cold.top_flagged.any()
    assert method == "implicit" or cold.test_loss_flagged.any()


def test_replay_and_growth_keep_the_path(tmp_path):
    model, job = Model(temperature=0.3), {"n": 12, "theta": [0, 6], "realizations": 2, "seed": 1}
    assert_matches_replay(mcflow.simulate(model, times=[5, 1], store=tmp_path, **job))
    with pytest.raises(InputError, match="adding 3 would change the stored path"):
        mcflow.simulate(store=tmp_path, times=[1, 3, 5])
    with pytest.raises(InputError, match="only the stored times"):
        mcflow.replay(tmp_path, realization=0, theta=6, time=3)
    grown = mcflow.simulate(store=tmp_path, times=[0, 1, 5, 9])
    assert_same_bits(grown, mcflow.simulate(model, times=[0, 1, 5, 9], **job))


@pytest.mark.parametrize("method", ["dense", "lanczos"])
@pytest.mark.parametrize(("precision", "error"), [("double", 1e-12), ("single", 1e-5)])
@pytest.mark.parametrize(
    "model",
    [
        Model(temperature=0.3, step_size=0.3, momentum=0.5),
        Model(Spectrum.gaussian(), 2, temperature=0.3, strengths=[1, 0.5], init="iid"),
        Model(temperature=0.3, aspect=2, noise=0, init_scale=0),
    ],
)
def test_each_way_of_writing_the_heat_out_gives_the_replayed_matrix(
    model, precision, error, method
):
    job = {"n": 50, "times": [0, 7, 2], "theta": 5, "keep": 2, "realizations": 3, "seed": 1}
    ds = mcflow.simulate(model, method=method, precision=precision, **job)
    for time in job["times"]:
        a, _ = mcflow.replay(ds, realization=2, theta=5, time=time)
        exact = np.linalg.svdvals(a) if model.aspect else np.linalg.eigvalsh(a + a.T)[::-1]
        found = ds.eigenvalues.sel(realization=2, theta=5, time=time)
        assert_allclose(found, exact[:2], rtol=0, atol=error)


@pytest.mark.parametrize("spectrum", [SPECTRUM, Spectrum.gaussian(SPECTRUM)])
def test_batches_change_no_bit(monkeypatch, spectrum):
    job = {"n": 20, "times": [9, 1, 3, 0], "realizations": 3, "seed": 1, "measure": "losses"}
    whole = mcflow.simulate(Model(spectrum, temperature=1), **job)
    monkeypatch.setattr("mcflow.batching.BATCH_BYTES", 30_000)
    assert whole.equals(mcflow.simulate(Model(spectrum, temperature=1), **job))


def test_null_modes_have_no_limit(cli):
    model = Model(gamma=0.5, temperature=0.1)
    assert np.isinf([model.edge(np.inf), model.theta_c(np.inf)]).all()
    assert model.regime(1000) == "transient"
    assert model.theta_c(model.windows(1000)[0][1]) == pytest.approx(1000)
    assert np.isfinite(replace(model, weight_decay=0.1).edge(np.inf))
    assert "heat up for ever" in cli("predict --gamma 0.5 --temperature 0.1").out
    assert "no limit" in cli("run s --gamma 0.5 --temperature 0.1 --n 10 --times 1,inf").err


def heat_of_one_span(lanes, columns, rows):
    out, steps = np.empty((1, 1, columns, rows)), np.ones((1, 1, columns, 1))
    draw_heat(
        out, np.zeros_like(out), lanes, 0 * steps, steps, 0, np.ones(1, np.intp), np.empty(4096)
    )
    return out.ravel()


def test_the_normals_are_box_mullers_of_numpys_generators():
    lanes = np.random.default_rng(0).integers(2**64, size=(1, 4 * LANES), dtype=np.uint64)
    words = []
    for state in lanes.reshape(4, LANES).T:
        bits = np.random.SFC64()
        bits.state = bits.state | {"state": {"state": state.copy()}}
        words.append(bits.random_raw(2 * 16_000))
    first, second = ((np.transpose(words) >> 12) * 2.0**-52).reshape(-1, 2, LANES).swapaxes(0, 1)
    radius, angle = np.sqrt(-2 * np.log(1 - first)), 2 * np.pi * (second - 0.5)
    expected = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).ravel()
    assert_allclose(heat_of_one_span(lanes, 2000, 512), expected, rtol=0, atol=2e-14)


def test_no_normal_serves_two_entries():
    lanes = np.random.default_rng(0).integers(2**64, size=(1, 4 * LANES), dtype=np.uint64)
    heat = np.concatenate([heat_of_one_span(lanes, 50, rows) for rows in (1, 77, 1500)])
    assert np.unique(heat).size == heat.size


@pytest.mark.parametrize("probes", [{}, {"heat": "another"}])
def test_heat_from_another_stream_is_never_mixed_in(tmp_path, monkeypatch, probes):
    with monkeypatch.context() as patch:
        patch.setattr(Heated, "probes", lambda: probes)
        mcflow.simulate(Model(temperature=1), n=6, times=1, realizations=1, store=tmp_path)
    with pytest.raises(InputError, match=r"another random stream .*\(heat\)"):
        mcflow.simulate(store=tmp_path, realizations=2)
    assert mcflow.load(tmp_path).done.all()


@pytest.mark.parametrize("observable", ["symmetric", "singular"])
@pytest.mark.parametrize(
    "job", [{}, {"method": "lanczos"}, {"precision": "single"}, {"method": "implicit"}]
)
def test_null_modes_heat_as_the_root_of_any_time(job, observable):
    model = Model(gamma=0.5, temperature=0.1, observable=observable)
    times = np.array([1e20, 1e58, 1e60, 1e70, 1e300])
    ds = mcflow.simulate(model, n=20, times=times, keep=1, realizations=40, seed=1, **job)
    scaled = ds.eigenvalues.mean("realization").squeeze() / np.sqrt(times)
    assert_allclose(scaled, scaled[0].item(), rtol=0.1)
