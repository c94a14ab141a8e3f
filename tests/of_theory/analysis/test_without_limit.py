"""`scaling` fits nothing where N = ∞ has no limit, and says why."""

import json

import numpy as np
import pytest

import mcflow
import theory
from theory import Model, Spectrum

JOB = {"n": [8, 12, 16], "theta": [0, 8], "keep": 1, "realizations": 8, "seed": 1, "workers": 1}


def fitted(model, times, **more):
    results = mcflow.simulate(model, **JOB, times=times, **more)
    return results, theory.scaling(results, resamples=10)


def least_squares(problem):
    for _ in problem.times:
        yield problem.targets @ np.linalg.pinv(problem.inputs)


@pytest.mark.parametrize(
    ("model", "times", "reason"),
    [
        (Model(gamma=2, step_size=0.02, batch_size=4), [0, 20], "fixed batch size"),
        (Model(noise_law="student:4"), [0, 5], "no fourth moment"),
        (Model(Spectrum.gaussian()), [5, np.inf], "no finite edge"),
        (Model(Spectrum.gaussian(), noise=0, temperature=0.1), [5, np.inf], "no finite edge"),
    ],
)
def test_only_the_time_with_a_limit_is_fitted(model, times, reason):
    _, table = fitted(model, times)
    first, last = table.isel(time=0), table.isel(time=1)
    assert (first.no_limit == "").all()
    assert first.limit.notnull().all()
    assert last.drop_vars(["no_limit", "crossover"]).to_array().isnull().all()
    assert not last.crossover.any()
    assert reason in last.no_limit[0].item()
    assert reason in table.left_out[0]


def test_heavy_tails_that_are_switched_off_have_a_limit():
    _, table = fitted(Model(noise=0, noise_law="student:3"), 5)
    assert table.limit.notnull().all()


@pytest.mark.parametrize(("law", "lawless"), [("student:5", True), ("student:8", False)])
def test_rare_large_entries_spoil_the_exponents(law, lawless):
    _, table = fitted(Model(noise_law=law), 5)
    assert table.sel(theta=0).fluctuation_exponent_theory.isnull().item() == lawless


def test_a_users_learner_is_fitted_only_on_the_users_word():
    results, table = fitted(Model(gamma=2), 1, learner=least_squares)
    assert table.limit.isnull().all()
    assert "assume_limit" in table.left_out[0]
    assert theory.scaling(results, resamples=10, assume_limit=True).limit.notnull().all()


def test_every_format_and_the_collapse_say_why(cli, tmp_path):
    model, reason = Model(noise_law="student:3"), "no fourth moment, so its largest entries"
    mcflow.simulate(model, **JOB, times=[0, 5], store="s")
    for form in ("table", "latex"):
        text = cli(f"scaling s --times 5 --assume-limit --format {form}").out
        assert reason in text
        assert "exponent" not in text
    assert reason in cli("scaling s --format csv").out
    rows = json.loads(cli("scaling s --json").out)
    assert all((row["limit"] is None) == (reason in row["no_limit"]) for row in rows)
    assert not [*tmp_path.glob("*.png")]
    figure = theory.plots.collapse_figure(theory.collapse("s"))
    assert "6 with no limit" in figure.axes[0].get_title()


def test_a_batch_fraction_is_fitted_as_a_learner_with_a_limit():
    _, table = fitted(Model(gamma=2, step_size=0.1, batch_fraction=0.25), 20)
    assert (table.no_limit == "").all()
    assert table[["limit", "fluctuation_exponent", "overlap_exponent"]].to_array().notnull().all()
    assert table.shift_exponent.isnull().all()
    assert not table.left_out


def test_batches_that_rounding_makes_uneven_are_named():
    _, table = fitted(Model(gamma=2, step_size=0.1, batch_fraction=0.1875), 20)
    assert table.left_out[0].startswith("At n = 12, whole batches miss batch_fraction = 0.1875")


def test_online_sgd_is_refused_even_on_the_users_word():
    results, _ = fitted(Model(step_size=0.02, batch_size=4, online=True), 20)
    table = theory.scaling(results, resamples=10, assume_limit=True)
    assert table.limit.isnull().all()
    assert "--batch-fraction" in table.left_out[0]
