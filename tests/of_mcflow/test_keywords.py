"""No keyword of a model, a sweep or a config is accepted and then ignored or changed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcflow
from theory import InputError, Model, Spectrum

JOB = {"n": 3, "times": 1, "realizations": 1, "seed": 1, "workers": 1}
WHERE = r"mcflow.simulate\(model, learner=f\)"
TABLE, OTHER = np.random.default_rng(0).standard_normal((2, 20, 3))
DATA = Spectrum.from_data(pd.DataFrame(TABLE, columns=list("abc")))
TEACHERS = [([1, 2, 3], 1), ([[1], [2], [3]], 1), (np.eye(3)[:, :2], [1, 2])]


def still(problem):
    for _ in problem.times:
        yield np.eye(3)


@pytest.mark.parametrize("learner", [still, False, ""])
def test_a_model_says_where_a_learner_goes(learner):
    with pytest.raises(InputError, match=WHERE):
        Model(learner=learner)
    with pytest.raises(InputError, match=WHERE):
        replace(Model(), learner=learner)


def test_a_model_that_names_a_learner_does_not_run_the_flow():
    named = Model(DATA, learner="still")
    with pytest.raises(InputError, match=WHERE):
        mcflow.simulate(named, **JOB)
    np.testing.assert_allclose(mcflow.simulate(named, learner=still, **JOB).eigenvalues, 2)


@pytest.mark.parametrize(
    "keywords",
    [
        {"strengths": True},
        {"strengths": np.array([1 + 2j])},
        {"teacher": np.ma.array([0.3, 0.7], mask=[True, False])},
    ],
)
def test_a_model_takes_only_real_numbers(keywords):
    with pytest.raises(InputError, match=r"must be .* numbers"):
        Model(**keywords)


@pytest.mark.parametrize(("teacher", "strengths"), TEACHERS)
def test_a_teacher_does_not_keep_the_modes_of_other_data(teacher, strengths):
    model, other = Model(DATA, teacher=teacher, strengths=strengths), Spectrum.from_data(OTHER)
    for spectrum in (other, Spectrum.gaussian(other)):
        with pytest.raises(InputError, match="another spectrum"):
            replace(replace(model, noise=2), spectrum=spectrum)
    fresh = Model(other, teacher=teacher, strengths=strengths)
    assert replace(model, spectrum=other, teacher=teacher) == fresh
    assert replace(model, spectrum=Spectrum.from_data(TABLE)) == model


@pytest.mark.parametrize(("teacher", "strengths"), TEACHERS)
def test_a_teachers_labels_count_in_every_shape(teacher, strengths):
    labelled = (pd.Series if np.ndim(teacher) == 1 else pd.DataFrame)(teacher, list("abc"))
    given = Model(DATA, teacher=labelled.loc[list("cab")], strengths=strengths)
    assert given == Model(DATA, teacher=teacher, strengths=strengths)


@pytest.mark.parametrize(
    ("model", "sweep", "message"),
    [
        (Model(noise=2), {"noise": None}, "noise is None"),
        (Model(), {"noise": {1: 2}}, "a value or a list"),
        (Model(), {"noise": b"12"}, "a value or a list"),
        (Model(), {"noise": np.array([1 + 2j])}, "not a number"),
        (Model(), ["noise"], "must be a dict"),
        (Model(Spectrum.gaussian()), {"alpha": [0.3, 0.6]}, "no parameter of the model's spectrum"),
        (Model(DATA), {"gamma": [6.6, 6.7]}, "cannot be swept"),
    ],
)
def test_sweeps_that_would_be_changed_are_refused(model, sweep, message):
    with pytest.raises(InputError, match=message):
        mcflow.simulate(model, sweep=sweep, **JOB)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('learner = "still"', "mcflow.simulate(model, learner=f)"),
        ("noise = {1 = 2}", "a value or a list"),
        ("times = {1 = 2}", "a value or a list"),
    ],
)
@pytest.mark.parametrize("verb", ["run s --dry-run", "predict"])
def test_configs_that_would_be_changed_are_refused(cli, verb, line, message):
    Path("study.toml").write_text(line)
    outcome = cli(f"{verb} --config study.toml")
    assert outcome.status == 2 and message in outcome.err
