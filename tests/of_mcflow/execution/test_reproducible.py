"""The same study gives the same bits, however it is run."""

import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
from helpers import assert_same_bits, backlog_of, loopback_cluster, share_draws

import mcflow
from mcflow.execution.driver import drive
from mcflow.execution.stopping import StopRequest
from mcflow.execution.tasks import Task
from mcflow.execution.threads import Threads
from mcflow.study.building import new_study
from theory import Model, Spectrum

STUDY = {"n": [30, 220], "theta": [0, 6], "times": "log:0.1:100:11", "realizations": 5, "seed": 7}


@pytest.fixture(scope="module")
def unbroken():
    return mcflow.simulate(**STUDY, workers=1)


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_workers(workers, unbroken, tmp_path):
    assert_same_bits(mcflow.simulate(**STUDY, workers=workers, store=tmp_path / "s"), unbroken)


def test_processes(unbroken, tmp_path):
    ds = mcflow.simulate(**STUDY, workers=2, scheduler="processes", store=tmp_path / "s")
    assert_same_bits(ds, unbroken)


def test_distributed_cluster(unbroken, tmp_path):
    with loopback_cluster(n_workers=2, threads_per_worker=1) as cluster:
        ds = mcflow.simulate(**STUDY, scheduler=cluster.scheduler_address, store=tmp_path / "s")
    assert_same_bits(ds, unbroken)


def test_extended(unbroken, tmp_path):
    mcflow.simulate(**STUDY | {"realizations": 2}, store=tmp_path / "s")
    assert_same_bits(mcflow.simulate(realizations=5, store=tmp_path / "s"), unbroken)


def test_a_realization_does_not_depend_on_grids_or_other_cases(unbroken):
    alone = mcflow.simulate(n=220, theta=6, times=[100, 0.1], realizations=3, seed=7)
    part = unbroken.sel(n=220, theta=[6], time=[100, 0.1], realization=[0, 1, 2])
    assert_same_bits(alone, part)


def test_cases_realizations_and_seeds_are_independent():
    # At t = 0 the matrix is W alone, so a shared stream would show as equal values.
    sweep = {"gamma": [1, 2], "alpha": [0.25, 0.5], "lambda_minus": [0.1, 0.2]}
    tops = [
        mcflow.simulate(n=4, sweep=sweep, times=0, keep=1, realizations=3, seed=seed).eigenvalues
        for seed in (0, 1, 2**32)
    ]
    assert np.unique(tops).size == 3 * 8 * 3


def test_a_swept_value_equals_the_same_value_in_the_model():
    options = {"n": 8, "times": 1, "realizations": 2, "seed": 1}
    swept = mcflow.simulate(sweep={"lambda_minus": [0.1, 0.2]}, **options)
    alone = mcflow.simulate(Model(Spectrum.two_block(0.5, 0.2)), **options)
    assert_same_bits(swept.sel(lambda_minus=0.2), alone)


@pytest.mark.parametrize("method", ["dense", "lanczos"])
@pytest.mark.parametrize("model", [Model(noise_law="student:5"), Model(Spectrum.gaussian())])
def test_cases_that_share_their_draws_get_the_bits_of_each_alone(method, model, monkeypatch):
    options = {"n": 40, "theta": [1, 6], "times": [1, 30], "realizations": 3, "seed": 1, "keep": 2}
    options |= {"method": method, "measure": ["blind", "losses"], "workers": 1}
    sweep = {"gamma": [1, 2], "noise": [0.5, 1], "init_scale": [0, 1], "weight_decay": [0, 0.1]}
    sharing, run = [], Task.__call__
    monkeypatch.setattr(Task, "__call__", lambda t: sharing.append(len(t.plans)) or run(t))
    share_draws(monkeypatch)
    together = mcflow.simulate(model, sweep=sweep, **options)
    assert set(sharing) == {8}
    share_draws(monkeypatch, False)
    assert_same_bits(together, mcflow.simulate(model, sweep=sweep, **options))
    assert set(sharing) == {1, 8}


@pytest.mark.parametrize(("law", "tasks"), [("laplace", [1, 4, 8]), ("gaussian", [8, 8, 8])])
def test_only_costly_draws_are_shared_and_they_leave_no_worker_idle(law, tasks):
    options = {"n": 50, "noise": list(range(1, 9)), "times": [1, 2], "realizations": 1, "seed": 1}
    cases = new_study(options | {"noise_law": law, "gamma": 4}).cases
    backlog = backlog_of(cases, 1)
    assert [len(list(backlog.tasks(workers))) for workers in (1, 2, 8)] == tasks


def test_one_realization_is_spread_over_the_workers():
    study = new_study({"n": 1000, "realizations": 1})
    tasks = list(backlog_of(study.cases, 1).tasks(workers=4))
    assert len(tasks) >= 4
    assert sorted(np.concatenate([task.times for task in tasks])) == list(range(50))


def test_tasks_run_in_order_and_delivered_results_are_let_go(monkeypatch):
    seen, references = [], []

    def deliver(task, result):
        seen.extend(task.realizations)
        references.append(weakref.ref(result.outcomes[0]["eigenvalues"]))
        assert sum(reference() is not None for reference in references) <= 4

    monkeypatch.setattr("mcflow.execution.tasks.TASK_BYTES", 1)
    (case,) = new_study({"n": 4, "times": 1}).cases
    drive(backlog_of([case], 300), Threads(1, 1), deliver, StopRequest())
    assert seen == list(range(300))


def test_fresh_and_cached_kernels_give_the_same_bits(tmp_path):
    code = """if True:
        import mcflow
        for method, keep in ("dense", "all"), ("dense", 1), ("lanczos", 2), ("implicit", 2):
            ds = mcflow.simulate(n=70, times=[1, 99], seed=1, method=method, keep=keep)
            print(ds.eigenvalues.values.tobytes(), ds.overlaps.values.tobytes())
    """
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (
        subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, check=True)
        for _ in range(2)
    )
    assert (b"compiling" in fresh.stderr, b"compiling" in cached.stderr) == (True, False)
    assert fresh.stdout == cached.stdout
