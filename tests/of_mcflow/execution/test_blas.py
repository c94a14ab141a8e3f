"""The limit on BLAS holds in every thread that computes, and the user's setting comes back."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client
from helpers import assert_same_bits, loopback_cluster, python
from threadpoolctl import threadpool_info, threadpool_limits

import mcflow
from mcflow import blas
from mcflow.detection.flow import Flow
from mcflow.execution.tasks import Task

JOB = {"n": 300, "times": [1, 10], "realizations": 2, "seed": 1, "keep": 1, "method": "lanczos"}


def limits():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def in_another_thread(function, *arguments, **options):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


@pytest.fixture
def users_limit():
    """The main thread sets a limit, after which threadpoolctl 3.8 ignores every other thread."""
    with threadpool_limits(3):
        if limits() != {3}:
            pytest.skip("this BLAS cannot be set to three threads")
        yield
        assert limits() == {3}


def limits_seen_by(owner, method, monkeypatch):
    """Returns a set that gathers the limits under which the method is called."""
    original, seen = getattr(owner, method), set()

    def spy(*arguments):
        seen.update(limits())
        return original(*arguments)

    monkeypatch.setattr(owner, method, spy)
    return seen


def test_a_run_from_any_thread_is_limited_and_has_the_same_bits(users_limit, monkeypatch):
    seen = limits_seen_by(Task, "__call__", monkeypatch)
    assert_same_bits(in_another_thread(mcflow.simulate, **JOB), mcflow.simulate(**JOB))
    assert seen == {1}


def test_detect_from_another_thread_is_limited(users_limit, monkeypatch):
    seen = limits_seen_by(Flow, "coupling", monkeypatch)
    x, y = np.random.default_rng(0).standard_normal((2, 200, 10))
    in_another_thread(mcflow.detect, x, y, seed=1, workers=2)
    assert seen == {1}


def test_dask_workers_are_limited_while_they_compute(users_limit, monkeypatch):
    seen = limits_seen_by(Task, "__call__", monkeypatch)
    cluster = loopback_cluster(n_workers=1, threads_per_worker=2, processes=False, protocol="tcp")
    with cluster, Client(cluster, set_as_default=False) as client:
        mcflow.simulate(**JOB, scheduler=client)
    assert seen == {1}


def overlapping_blocks(read):
    """Returns what `read` gives in a block that outlasts an earlier one, and after both."""
    entered, first_left = threading.Event(), threading.Event()

    def second():
        with blas.one_thread():
            entered.set()
            first_left.wait()
            return read()

    with ThreadPoolExecutor(1) as pool:
        with blas.one_thread():
            inside = pool.submit(second)
            entered.wait()
        first_left.set()
        return inside.result(), read()


def test_the_limit_stays_until_the_last_block_ends(users_limit):
    assert overlapping_blocks(limits) == ({1}, {3})


def test_the_setting_comes_back_after_an_error_and_survives_a_late_initializer(users_limit):
    with pytest.raises(ZeroDivisionError), blas.one_thread():
        raise ZeroDivisionError
    in_another_thread(blas.one_thread)  # as in a task that goes on after its run was stopped
    assert limits() == {3}


def test_mkl_is_limited_for_each_thread_and_then_follows_its_global_setting(monkeypatch):
    class Mkl(threading.local):
        internal_api, prefix, limit = "mkl", "libmkl_rt", 0

        def __init__(self):
            self.dynlib = SimpleNamespace(MKL_Set_Num_Threads_Local=self.exchange)

        def exchange(self, limit):
            before, self.limit = self.limit, limit
            return before

    mkl = Mkl()
    monkeypatch.setattr(blas, "loaded_libraries", lambda: [mkl])
    assert overlapping_blocks(lambda: mkl.limit) == (1, 0)


@pytest.mark.parametrize(("has_own_count", "calls"), [(0, []), (1, [1, 4])])
def test_an_openmp_build_gets_a_count_only_if_it_has_one(monkeypatch, has_own_count, calls):
    counts = [4]

    class OpenBlas:
        internal_api, threading_layer, dynlib = "openblas", "openmp", None
        get_num_threads, set_num_threads = staticmethod(lambda: counts[-1]), counts.append

    monkeypatch.setattr(blas, "loaded_libraries", lambda: [OpenBlas])
    monkeypatch.setattr(ctypes, "c_int", SimpleNamespace(in_dll=lambda *_: has_own_count))
    with blas.one_thread():
        pass
    assert counts[1:] == calls


def test_a_limit_that_is_kept_for_each_thread_holds_in_the_workers():
    # scikit-learn brings an OpenMP runtime, as some builds of OpenBLAS do.
    code = """if True:
        import sklearn.utils._openmp_helpers, threadpoolctl
        import mcflow
        def most(snapshot):
            return max(library["num_threads"] for library in threadpoolctl.threadpool_info())
        ds = mcflow.simulate(n=4, times=1, realizations=4, measure=[most], workers=2)
        print(*ds.most.values.astype(int).flat, most(None))
    """
    assert python(code, OMP_NUM_THREADS="3").stdout.split() == ["1", "1", "1", "1", "3"]
