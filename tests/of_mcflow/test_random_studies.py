"""The quick draw of random studies. `python scripts/check.py studies` is the long one."""

from dataclasses import replace

import pytest
import random_studies
from distributed import Client
from helpers import loopback_cluster, share_draws

from mcflow.draws.key import DrawKey
from mcflow.learners.heat import Heated
from mcflow.options import Option, one_of
from mcflow.study.building import new_study
from mcflow.study.table import STUDY_OPTIONS
from theory import Model


@pytest.fixture(scope="module")
def client():
    with (
        loopback_cluster(n_workers=1, threads_per_worker=2) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("name", random_studies.OPTIONS)
def test_a_study_that_sets(name, client, tmp_path):
    # Other processes take seconds to load their kernels, so the long draw gives them the rest.
    is_sent = name in ("learner", "measure", "measured", "noise")
    random_studies.check(0, name, tmp_path, [client, "processes"] if is_sent else [])


@pytest.mark.parametrize("name", ["noise", "init_scale"])
@pytest.mark.parametrize(
    "learner", [{"step_size": 0.02, "batch_size": 4}, {"learner": random_studies.noisy_descent}]
)
def test_stepped_learners_that_share_draws_scale_them_each_for_itself(name, learner, monkeypatch):
    share_draws(monkeypatch)
    study = {"n": 12, "times": [3, 9], "realizations": 2, "seed": 1, name: [0.5, 2]} | learner
    study["measure"] = ["losses"]
    random_studies.a_sweep_equals_its_separate_runs(study, random_studies.simulate(study))


def test_draws_cannot_see_a_learners_scalars():
    sgd = {"step_size": 0.02, "batch_size": 4, "momentum": 0.5, "weight_decay": 0.1}
    (case,) = new_study(sgd | {"n": 8, "noise": 2, "init_scale": 3}).cases
    assert DrawKey.of(case).setup == Model().setup


def test_an_option_that_is_ignored_is_caught(tmp_path, monkeypatch):
    begin = Heated.__init__

    def at_one_temperature(learner, case, source):
        begin(learner, replace(case, model=replace(case.model, temperature=1)), source)

    monkeypatch.setattr(Heated, "__init__", at_one_temperature)
    study = {"n": 8, "times": [5], "seed": 1, "temperature": [0.1, 2]}
    with pytest.raises(AssertionError, match="temperature is ignored"):
        random_studies.the_option_changes_the_result(
            study, random_studies.simulate(study), "temperature", None
        )


def test_a_new_option_is_drawn_or_asks_for_values(monkeypatch):
    monkeypatch.setitem(STUDY_OPTIONS, "basis", Option("basis", one_of("a", "b"), "", ""))
    monkeypatch.setitem(STUDY_OPTIONS, "label", Option("label", str, "", ""))
    assert random_studies.values_of("basis") == ["a", "b"]
    with pytest.raises(AttributeError):
        random_studies.values_of("label")
