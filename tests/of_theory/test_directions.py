"""The theory of several directions, of one strength other than 1, and of heavy tails."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcflow
import theory
from theory import InputError, Model, Spectrum
from theory.model import decoupled_directions, realized_prediction

TWO = Model(strengths=[3, 7], teacher=[[0.9, 0.1], [0.1, 0.9]])
FLAGS = "--theta 1 --strengths 3,7 --teacher 0.9,0.1/0.1,0.9"
# Over (time 3 and 30, direction).
OUTLIERS, OVERLAPS = [[5.657, 3.783], [6.845, 7.089]], [[0.905, 0.521], [0.646, 0.580]]


def predicted(model, name):
    return np.transpose([getattr(each, name)(1, [3, 30]) for each in decoupled_directions(model)])


def test_each_direction_has_the_reference_values():
    windows = [each.windows(1) for each in decoupled_directions(TWO)]
    assert_allclose(windows, [[(0.4919, 38.43)], [(1.0269, np.inf)]], rtol=1e-4)
    assert_allclose(TWO.common_windows(1), [(1.0269, 38.43)], rtol=1e-4)
    assert_allclose(predicted(TWO, "outlier"), OUTLIERS, atol=5e-4)
    assert_allclose(predicted(TWO, "overlap"), OVERLAPS, atol=6e-4)


def test_a_simulation_has_them_too_and_not_those_of_a_twin():
    job = {"n": 1200, "theta": 1, "times": [3, 30], "realizations": 12, "seed": 1, "workers": 1}
    ds = mcflow.simulate(TWO, **job, method="lanczos", keep=2).squeeze("theta")
    twin = replace(TWO, strengths=[3.2, 7.4])
    # The outliers cross near t = 30, where they repel, so there only their sum is compared.
    found = np.c_[ds.eigenvalues[:, 0], ds.eigenvalues[:, 1].sum("index")]
    found = np.c_[found, ds.overlaps.sum("index").values.reshape(-1, 4)]
    errors = found.std(axis=0, ddof=1) / np.sqrt(len(found))

    def scores(model):
        early, late = predicted(model, "outlier")
        wanted = [*early, late.sum(), *predicted(model, "overlap").ravel()]
        return abs(found.mean(axis=0) - wanted) / errors

    assert scores(TWO).max() < 4 < scores(twin).max()


@pytest.mark.parametrize(
    "model",
    [
        Model(strengths=[1, 0.6], teacher=[[0.05, 0.95], [0.9, 0.1]], step_size=0.5),
        Model(Spectrum.two_block(0.98, 0.01), 1.5, [[0.05, 0.95], [0, 1]], strengths=[1, 1.2]),
        Model(strengths=[1, 0.01]),
    ],
)
def test_common_windows_hold_the_times_with_every_outlier(model):
    times, windows = model.setup.optimizer.log_times(1, 1e5, 300), model.common_windows(3.6)
    every = np.all([each.theta_c(times) < 3.6 for each in decoupled_directions(model)], axis=0)
    assert [any(start <= t <= end for start, end in windows) for t in times] == every.tolist()


def test_one_strength_multiplies_theta_everywhere():
    plain, scaled, t = Model(teacher=[0.3, 0.7]), Model(teacher=[0.3, 0.7], strengths=4), 10
    for name, rest in {
        **dict.fromkeys(["outlier", "overlap", "outliers"], (t,)),
        **dict.fromkeys(["windows", "common_windows", "best_stop"], ()),
        **dict.fromkeys(["w", "prediction", "train_loss", "test_loss"], (t, 100)),
    }.items():
        assert_allclose(getattr(scaled, name)(1.5, *rest), getattr(plain, name)(6, *rest), 1e-6)
    assert_allclose(4 * scaled.theta_at_w(1, t, 100), plain.theta_at_w(1, t, 100))
    assert_allclose(theory.best_weight_decay(scaled, 1.5), theory.best_weight_decay(plain, 6))
    found = []
    for model, theta in ((scaled, 1.5), (plain, 6)):
        job = {"n": 60, "theta": theta, "times": t, "realizations": 2, "seed": 1, "workers": 1}
        ds = mcflow.simulate(model, **job, measure="blind")
        a, _ = mcflow.replay(ds, realization=0, theta=theta, time=t)
        own = theory.blind_estimate(model, a, t, basis="modes").theta
        assert own == pytest.approx(ds.estimated_theta.values.flat[0])
        collapse = theory.collapse(ds)
        found.append([own / theta, collapse.q.item(), collapse.scaling_variable.item()])
    assert_allclose(*found)


@pytest.mark.parametrize(
    "model", [TWO, Model(Spectrum.from_covariance(np.diag([4, 2, 1])), strengths=[1, 2])]
)
def test_the_bulk_is_that_of_any_teacher(model):
    plain = Model(model.spectrum)
    assert_allclose(model.edge([0, 10]), plain.edge([0, 10]))
    assert_allclose(model.support(10), plain.support(10))
    assert_allclose(model.density(1, 10), plain.density(1, 10))
    assert_allclose(model.cdf(1, 10), plain.cdf(1, 10))


def test_what_assumes_one_direction_says_so():
    ds = mcflow.simulate(TWO, n=[8, 10, 12], times=[1, 2, 3], realizations=2, seed=1, workers=1)
    calls = [
        *((f, 1) for f in (TWO.theta_c, TWO.edge_scales, TWO.windows, TWO.regime, TWO.t_opt)),
        *((f, 1, 1) for f in (TWO.outlier, TWO.overlap, TWO.outliers)),
        *((f, 1, 1, 50) for f in (TWO.w, TWO.theta_at_w, TWO.expected)),
        (realized_prediction, TWO, 1, 1, 50),
        *((f, ds) for f in (theory.scaling, theory.collapse, theory.trajectories, theory.stopping)),
        (theory.phase_diagram, TWO, 1, 0.5),
        (theory.time_diagram, TWO, 1, 1),
        (theory.best_weight_decay, TWO, 1),
        (theory.critical_lambda_minus, TWO),
        (lambda: theory.blind_estimate(TWO, np.eye(8), 1, basis="modes"),),
    ]
    for function, *arguments in calls:
        with pytest.raises(InputError, match="assumes one direction"):
            function(*arguments)


def test_given_directions_decouple_if_orthogonal_in_each_eigenspace():
    spectrum = Spectrum.from_covariance(np.diag([4, 4, 1, 1]))
    apart = Model(spectrum, strengths=[3, 5], teacher=[[1, 1], [1, -1], [1, 1], [1, -1]])
    coupled = Model(spectrum, strengths=[3, 5], teacher=[[1, 1], [1, 1], [1, -1], [1, -1]])
    assert apart.directions_decouple
    assert apart.common_windows(1)
    assert not coupled.directions_decouple
    with pytest.raises(InputError, match="feel each other"):
        coupled.common_windows(1)


@pytest.mark.parametrize("form", ["table", "latex", "csv", "json"])
def test_predict_says_whether_one_time_shows_all(cli, form):
    shown = cli(f"predict {FLAGS} --format {form}").out
    assert "One time shows both directions: any t from 1.0269 to 38.427." in shown
    assert "No one time shows all 3" in cli(f"predict --strengths 1,2,0.01 --format {form}").out


def test_predict_has_a_record_for_each_direction(cli):
    entries = json.loads(cli(f"predict {FLAGS} --times 3,30 --n 100 --format json").out)
    assert [(each["direction"], each["regime"]) for each in entries] == [
        (0, "transient"),
        (1, "strong"),
    ]
    outliers = [[row["outlier"] for row in each["times"]] for each in entries]
    assert_allclose(np.transpose(outliers), OUTLIERS, atol=5e-4)
    assert entries[1]["times"][0]["test_loss"] == pytest.approx(TWO.test_loss(1, 3, 100))


def test_with_no_fourth_moment_the_theory_is_only_a_reference(cli):
    assert Model(noise_law="student:4.5").law.caveat is None
    heavy = Model(noise_law="student:4")
    assert np.isnan(heavy.prediction(6, 10, 100).top_uncertainty)
    law = "--noise-law student:4"
    cli(f"run s {law} --n 8,10,12 --times 1,2,3 --realizations 3 --seed 1 --workers 1")
    assert heavy.law.caveat in cli(f"predict {law}").out
    assert heavy.law.caveat in cli(f"predict {law} --format json").out
    for line in (
        f"phase --against time --theta 6 {law}",
        "scaling s",
        "stopping s",
        "trajectories s",
    ):
        assert heavy.law.caveat in cli(f"{line} --format csv").err
