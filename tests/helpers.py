import itertools
import os
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import literal
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.stats import ks_2samp

import mcflow
from mcflow.execution.tasks import Backlog, Missing
from mcflow.methods import plan_for
from mcflow.methods.matrices import DenseMethod, LanczosMethod
from mcflow.store.media import Disk
from theory import StoreError
from theory.results.description import intact, stored_attributes
from theory.results.location import folder_at

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests/fixtures"
MCFLOW = [sys.executable, "-m", "mcflow"]
LONG = ["--n=200", "--realizations=120", "--seed=7"]  # a few seconds, in several tasks
unix_only = pytest.mark.skipif(os.name != "posix", reason="it needs Unix's signals or limits")


@contextmanager
def renames_fail_after(allowed):
    """Lets so many files be renamed, as every write ends. Yields a list of the renames tried."""
    rename, tried = Path.replace, []

    def failing(source, target):
        tried.append(source)
        if len(tried) > allowed:
            raise OSError(28, "No space left on device")
        return rename(source, target)

    with patch.object(Path, "replace", failing), suppress(StoreError):
        yield tried


def read_description(store):
    """Returns the description as it is stored."""
    return intact(stored_attributes(folder_at(store))[0])


def write_description(store, description):
    Disk(store).describe(description)


@cache
def long_run():
    return mcflow.simulate(n=200, realizations=120, seed=7)


def assert_eigenpairs(values, overlaps, exact_values, exact_overlaps, tolerance=(1e-10, 1e-10)):
    """Overlaps depend on the basis among close eigenvalues, so they are summed there."""
    kept, norm = len(values), np.abs(exact_values).max()
    assert np.abs(values - exact_values[:kept]).max() <= tolerance[0] * norm
    starts = np.flatnonzero(np.r_[True, -np.diff(exact_values) > 1e-5 * norm])
    for start, stop in itertools.pairwise([*starts, len(exact_values)]):
        excess = overlaps[start:stop].sum() - exact_overlaps[start:stop].sum()
        # A cluster that `keep` cuts through can only fall short.
        assert (abs(excess) if stop <= kept else excess) <= tolerance[1]


def assert_matches_replay(ds, **case):
    own = ds.sel(case).compute()
    own = own.isel(index=slice(0, int(own.n)))
    grid = itertools.product(own.realization.values, own.theta.values, own.time.values)
    for realization, theta, t in grid:
        a, v = mcflow.replay(ds, realization=realization, theta=theta, time=t, **case)
        point = own.sel(realization=realization, theta=theta, time=t)
        assert_eigenpairs(
            point.eigenvalues.values, point.overlaps.values, *literal.eigenpairs(a, v)
        )


def assert_same_bits(left, right):
    for name in ("eigenvalues", "overlaps", "done"):
        assert left[name].shape == right[name].shape
        assert left[name].values.tobytes() == right[name].values.tobytes()


def same_law(left, right, level=1e-3):
    """Two-sample tests on every column, at a joint `level`."""
    return ks_2samp(left, right, method="asymp").pvalue.min() > level / left.shape[1]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([*MCFLOW, *map(str, arguments)], **pipes, **options)


def python(code, folder=None, **variables):
    """Returns the outcome of `code` in a fresh interpreter."""
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, encoding="utf-8")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def done_count(store):
    return int(mcflow.load(store).done.sum()) if (store / "zarr.json").exists() else 0


def loopback_cluster(**options):
    from distributed import LocalCluster

    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )


def assert_singular_accuracy(ds, model=None):
    """The first realization keeps the promise of the docs. A rectangle needs its model."""
    for i, j in np.ndindex(ds.eigenvalues.shape[1:3]):
        a, v = mcflow.replay(ds, realization=0, theta=ds.theta.item(i), time=ds.time.item(j))
        left, exact, right = np.linalg.svd(a, full_matrices=False)
        found, kept = ds.isel(realization=0, theta=i, time=j), slice(ds.sizes["index"])
        allowed = np.maximum(1e-6 * exact[kept], 1e-13 * exact[0])
        assert (abs(found.eigenvalues.values - exact[kept]) <= allowed).all()
        gaps = -np.diff(exact, append=0)
        apart = (gaps > np.maximum(1e-3 * exact, 1e-9 * exact[0]))[kept]
        teacher = v if len(a) == len(v) else model.output_teacher(len(v))
        for own, true in (found.overlaps, left.T @ teacher), (found.right_overlaps, right @ v):
            assert np.isfinite(own).all()
            assert (abs(np.cumsum(own.values - true[kept] ** 2, axis=0))[apart] <= 1e-6).all()
        if len(a) == len(v) == ds.sizes["index"]:  # however small the last value is
            assert (abs(found.overlaps.values.sum(axis=0) - 1) <= 1e-6).all()


def powers_of_ten(low, high):
    return st.integers(4 * low, 4 * high).map(lambda quarters: 10 ** (quarters / 4))


def prefer(monkeypatch, *learners):
    """Makes plans take one of these learners, wherever one of them can compute the case."""
    for method in (DenseMethod, LanczosMethod):

        def ways(own, case, all_ways=method.ways):
            found = all_ways(own, case)
            return [way for way in found if way[0] in learners] or found

        monkeypatch.setattr(method, "ways", ways)


def share_draws(monkeypatch, always=True):
    monkeypatch.setattr("mcflow.methods.matrix_plan.SHARED_FROM", 0 if always else 2)


def backlog_of(cases, realizations):
    return Backlog([Missing(plan_for(case), np.ones(realizations, bool)) for case in cases])


def peak_bytes(plan, realizations):
    plan.solve(range(1), slice(-1, None))  # which loads the kernels
    tracemalloc.start()
    plan.solve(range(realizations))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
