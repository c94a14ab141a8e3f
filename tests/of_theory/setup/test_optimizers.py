"""The theory of gradient descent, heavy ball and weight decay, and of Gaussian inputs."""

import json

import numpy as np
import pytest
from helpers import assert_matches_replay
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model, Spectrum

MODELS = {
    "descent": Model(step_size=0.1),
    "oscillating descent": Model(step_size=1.9),
    "heavy ball": Model(step_size=0.5, momentum=0.9),
    "oscillating heavy ball": Model(step_size=3.3, momentum=0.7, weight_decay=0.002, gamma=0.8),
    "slow heavy ball": Model(Spectrum.two_block(0.5, 0.2), step_size=0.01, momentum=0.5),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("theta", [1, 2.5, 6, 12])
def test_windows_and_t_opt_are_those_of_a_scan_of_every_step(name, theta):
    model, steps = MODELS[name], np.arange(6000)
    overlap = model.overlap(theta, steps)
    ends = np.flatnonzero(np.diff(overlap > 0, prepend=False, append=False)).reshape(-1, 2)
    assert model.windows(theta) == [(a, b - 1 if b < steps.size else np.inf) for a, b in ends]
    assert model.best_stop(theta).overlap == pytest.approx(overlap.max(), abs=1e-6)
    if overlap.any():
        assert model.t_opt(theta) == (np.inf if overlap[-1] == overlap.max() else overlap.argmax())


@pytest.mark.parametrize("method", ["dense", "lanczos", "implicit"])
@pytest.mark.parametrize("name", ["descent", "oscillating descent", "oscillating heavy ball"])
def test_simulation_meets_the_theory_and_not_the_flows(name, method):
    model, times = MODELS[name], [0, 1, 2, 3, 10, 11, 200, np.inf]
    ds = mcflow.simulate(
        model, n=200, theta=[0, 6], times=times, realizations=8, seed=1, method=method
    )
    assert not theory.compare(ds).flagged.any()
    assert theory.compare(ds, Model(gamma=model.gamma)).flagged.any()


def test_replay_plot_and_predict_count_steps(cli):
    options = "--step-size 0.5 --momentum 0.9 --weight-decay 0.001"
    assert cli(f"run s --n 20 --realizations 1 {options}").status == cli("plot s").status == 0
    ds = mcflow.load("s")
    assert (ds.time % 1 == 0).all()
    assert_matches_replay(ds.isel(time=[0, 5, -1]))
    (row,) = json.loads(cli(f"predict {options} --json").out)
    assert not (np.r_[row["t_opt"], np.array(row["windows"], float)[:-1].ravel()] % 1).any()
    assert cli(f"phase {options} --against time --theta 2,6").status == 0


def test_a_store_of_steps_is_not_resumed_as_the_flow(tmp_path):
    mcflow.simulate(Model(step_size=0.1), n=4, realizations=1, store=tmp_path / "s")
    with pytest.raises(InputError, match="step_size is"):
        mcflow.simulate(Model(), store=tmp_path / "s")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--step-size 2", "just below 2"),
        ("--step-size 2.5 --momentum 0.5 --weight-decay 0.5", "just below 2"),
        ("--gaussian --step-size 0.49 --n 100", "room for the draws"),
        ("--momentum 0.5", "needs a step_size"),
        ("--step-size 0.1 --momentum 1", "momentum is 1"),
        ("--step-size 0.1 --times 1.5", "count steps"),
    ],
)
def test_refusals(cli, tmp_path, options, named):
    outcome = cli(f"run s {options}")
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert named in outcome.err


def test_the_decay_that_replaces_early_stopping(cli):
    decays = np.geomspace(1e-3, 10, 200)
    overlaps = [Model(weight_decay=decay).overlap(6, np.inf) for decay in decays]
    best = theory.best_weight_decay(Model(), 6)
    assert best.weight_decay == pytest.approx(decays[np.argmax(overlaps)], rel=0.03)
    assert 0 <= best.overlap - max(overlaps) < 1e-4
    diagram = theory.phase_diagram(Model(), [6], weight_decay=[0, 0.1])
    assert diagram.regime.tolist() == [["transient", "strong"]]
    assert diagram.final[1] == pytest.approx(Model(weight_decay=0.1).theta_c(np.inf))
    assert (
        "best decay" in cli("phase --against weight-decay --weight-decay 0.01,0.1 --theta 1,6").out
    )
    assert not theory.compare(
        mcflow.simulate(Model(weight_decay=0.1), n=100, times=[1, np.inf], seed=1)
    ).flagged.any()


@pytest.mark.parametrize("gamma", [0.3, 1, 1.02, 4])
def test_marchenko_pastur_has_its_moments(gamma):
    values, fractions, _ = Model(Spectrum.gaussian(), gamma).setup.modes
    c = 1 / gamma
    assert_allclose(
        [fractions @ values**k for k in (2, 4, 6)], [1, 1 + c, 1 + 3 * c + c * c], rtol=2e-6
    )
    if gamma > 1:
        assert fractions @ values**-2 == pytest.approx(1 / (1 - c), rel=1e-7)


def test_gaussian_inputs_meet_the_theory_or_say_that_it_has_no_edge(cli):
    job = "--gaussian --n 150 --gamma 0.5,1,3 --times 0,1,10,1000,inf --seed 1"
    assert cli(f"run s {job}").status == cli("plot s --gamma 1").status == 0
    assert "no finite edge" in cli("compare s").out
    assert not theory.compare("s").flagged.any()
    assert "no finite edge" in cli("predict --gaussian").out
    model = Model(Spectrum.gaussian())
    assert (model.edge(np.inf), model.overlap(6, np.inf), model.regime(6)) == (
        np.inf,
        0,
        "transient",
    )
    assert np.isfinite(Model(Spectrum.gaussian(), weight_decay=0.01).edge(np.inf))
    with pytest.raises(InputError, match="no finite edge"):
        model.edge(1e12)
