"""`learner=`: it is stored, resumed, merged and checked. `test_sgd.py` has its numbers."""

import threading
from concurrent.futures import CancelledError
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import assert_same_bits, backlog_of, loopback_cluster
from numpy.testing import assert_allclose, assert_array_equal

import mcflow
from mcflow import batching
from mcflow.execution.progress import Progress
from mcflow.study.building import new_study
from theory import InputError, MeasureError, Model

JOB = {"n": 10, "theta": [0, 5], "times": [2, 1, 4], "realizations": 3, "seed": 1}


def noisy(rate=0.3):
    def learn(problem):
        a = problem.start  # which it changes in place
        for _ in problem.times:
            a += rate * (problem.targets - a @ problem.inputs) @ problem.inputs.T
            a += 0.1 * problem.rng.standard_normal(a.shape)
            yield a

    return learn


def test_a_resume_needs_the_same_function(tmp_path, cli):
    store = tmp_path / "s"
    mcflow.simulate(**JOB | {"realizations": 1, "theta": 5}, learner=noisy(), store=store)
    assert "learner=learn" in cli("run s").err
    with pytest.raises(InputError, match="the learner does not give the values"):
        mcflow.simulate(store=store, learner=noisy(0.31))
    with pytest.raises(InputError, match="new times change its path"):
        mcflow.simulate(store=store, learner=noisy(), times=[1, 2, 3, 4])
    with pytest.raises(InputError, match="learner is learn there and <lambda> here"):
        mcflow.simulate(store=store, learner=lambda problem: [])
    job = JOB | {"times": [1, 2, 4, 8]}
    grown = mcflow.simulate(**job, store=store, learner=noisy())
    assert_same_bits(grown, mcflow.simulate(**job, learner=noisy()))


def test_parts_merge_unless_the_function_was_edited(tmp_path):
    for name, part, rate in ("a", "1/2", 0.3), ("b", "2/2", 0.3), ("c", "2/2", 0.4):
        mcflow.simulate(**JOB, learner=noisy(rate), part=part, store=tmp_path / name)
    merged = mcflow.merge(tmp_path / "ab", tmp_path / "a", tmp_path / "b")
    assert_same_bits(merged, mcflow.simulate(**JOB, learner=noisy()))
    with pytest.raises(InputError, match="the learner gives other values"):
        mcflow.merge(tmp_path / "ac", tmp_path / "a", tmp_path / "c")


def test_a_cluster_gives_the_same_bits():
    with loopback_cluster(n_workers=1) as cluster:
        found = mcflow.simulate(**JOB, learner=noisy(), scheduler=cluster.scheduler_address)
    assert_same_bits(found, mcflow.simulate(**JOB, learner=noisy()))


@pytest.mark.parametrize("method", [None, "lanczos"])
def test_measures_and_replay_see_its_own_weights(method):
    def own(snapshot):
        return [snapshot.weights[0, 1], snapshot.teacher[0], snapshot.theta]

    model, point = Model(teacher="random", aspect=2), {"realization": 2, "theta": 5, "time": 2}
    ds = mcflow.simulate(model, **JOB, learner=noisy(), measure=[own], method=method, keep=2)
    a, v = mcflow.replay(ds, learner=noisy(), **point)
    assert_allclose(ds.own.sel(point), [a[0, 1], v[0], 5])
    _, values, right = np.linalg.svd(a)
    assert_allclose(ds.eigenvalues.sel(point), values[:2])
    assert_allclose(ds.right_overlaps.sel(point), (right[:2] @ v) ** 2, atol=1e-6)
    with pytest.raises(InputError, match="holds no code"):
        mcflow.replay(ds, **point)
    with pytest.raises(InputError, match="does not give the values"):
        mcflow.replay(ds, learner=noisy(0.2), **point)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda good: [a[1:] for a in good], r"shape \(10, 10\), not \(9, 10\)"),
        (lambda good: good[:2], "only 2 matrices for 3 times"),
        (lambda good: [good[0], *good], "more matrices than there are times"),
        (lambda good: [a * np.nan for a in good], "NaN or inf"),
        (lambda good: [np.ma.masked_less(a, 0) for a in good], "NaN or inf"),
        (lambda good: [a + 1j for a in good], "real numbers"),
        (lambda good: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_fault_names_the_realization_and_loses_nothing(spoil, fault, tmp_path):
    known = []

    def learn(problem):
        good, mark = [problem.start] * 3, problem.start[0, 0]
        known[:] = known or [mark]
        return good if mark == known[0] else spoil(good)

    job = JOB | {"learner": learn, "store": tmp_path, "workers": 1}
    before = mcflow.simulate(**job | {"realizations": 1}).eigenvalues.values
    with pytest.raises(MeasureError, match=f"the learner learn, at realization 1 .*{fault}"):
        mcflow.simulate(**job)
    assert_array_equal(mcflow.load(tmp_path).eigenvalues[:1], before)


def test_an_abandoned_thread_ends_at_its_next_check():
    abandoned = threading.Event()
    batching.watch(abandoned.is_set)
    batching.require_wanted()
    abandoned.set()
    with pytest.raises(CancelledError):
        batching.require_wanted()
    abandoned.clear()


def test_the_bar_moves_within_a_long_realization(monkeypatch, capsys):
    (case,) = new_study({"n": 500, "step_size": 1e-3, "batch_size": 1, "times": 1e7}).cases
    clock = Mock(**{"monotonic.side_effect": [0, 30]})
    monkeypatch.setattr("mcflow.execution.progress.time", clock)
    with Progress(backlog_of([case], 1), 0, show=True) as progress:
        progress.tick()
    bar = capsys.readouterr().err.split("|")[-2]
    assert 0.1 <= bar.count("█") / len(bar) < 0.5
