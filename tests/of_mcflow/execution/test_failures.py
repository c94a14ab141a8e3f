"""Real processes that are killed, stopped, starved or doubled, and then resumed."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
import xarray as xr
from helpers import (
    LONG,
    ROOT,
    assert_same_bits,
    done_count,
    flip_a_bit,
    long_run,
    start,
    unix_only,
    wait_until,
)

import mcflow


def test_sigkill_while_creating_filling_and_growing():
    subprocess.run([sys.executable, ROOT / "scripts/soak.py", "3"], check=True)


@unix_only
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_signals(tmp_path, number, status):
    store = tmp_path / "s"

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with start("run", store, *LONG, "--workers=1", preexec_fn=as_in_a_terminal) as run:
        wait_until(lambda: done_count(store) > 0)
        assert not psutil.Process(run.pid).net_connections("inet")
        run.send_signal(number)
        assert "To go on:" in run.stderr.read()
    assert run.returncode == status
    assert 0 < done_count(store) < 120
    assert_same_bits(mcflow.simulate(store=store), long_run())


def test_max_time_does_not_wait_for_a_long_task(tmp_path):
    with start("run", tmp_path / "s", "--n=4000", "--workers=1", "--max-time=1s") as run:
        assert "max_time" in run.communicate(timeout=25)[1]
    assert run.returncode == 3


def test_max_time_from_python_returns_what_is_done(tmp_path):
    job = {"n": 30, "seed": 1, "store": tmp_path / "s"}
    mcflow.simulate(**job, realizations=2)
    ds = mcflow.simulate(**job, realizations=5000, max_time=0.3, workers=1)
    assert 2 <= ds.done.sum() < 5000


@unix_only
def test_a_full_disk(tmp_path):
    import resource

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    expected = long_run()  # first, so that the kernels are cached
    with start("run", tmp_path / "s", *LONG, "--quiet", preexec_fn=no_room) as run:
        (message,) = run.stderr.readlines()
    assert run.returncode == 1
    assert "cannot be written" in message
    assert_same_bits(mcflow.simulate(store=tmp_path / "s"), expected)


def test_a_flipped_bit_and_a_deleted_chunk(tmp_path):
    job = {"n": 20, "w": [0, 1], "times": [1, 10], "seed": 1}
    mcflow.simulate(**job, store=(store := tmp_path / "s"))
    flip_a_bit(next(store.glob("*/theta/c.*")))
    next(store.glob("*/overlaps/c.*")).unlink()
    with start("compare", store) as reader:
        assert "theta/c.0.0.0 cannot be read" in reader.communicate()[1]
    with start("run", store) as run:
        run.communicate()
    assert (reader.returncode, run.returncode) == (1, 0)
    xr.testing.assert_identical(mcflow.load(store), mcflow.simulate(**job))


@unix_only
def test_two_runs_on_one_store_and_readers_during_a_run(cli, tmp_path):
    with start("run", tmp_path / "s", *LONG, "--workers=1") as run:
        wait_until(lambda: done_count(tmp_path / "s") > 0)
        run.send_signal(signal.SIGSTOP)
        second, status, compare = cli("run s"), cli("status s"), cli("compare s")
        run.send_signal(signal.SIGCONT)
        run.communicate()
    assert (second.status, status.status, compare.status, run.returncode) == (2, 0, 0, 0)
    assert "another run is writing" in second.err
    assert "Not complete" in status.out
    assert_same_bits(mcflow.load(tmp_path / "s"), long_run())


def test_jobs_that_start_together_on_an_empty_cache(tmp_path):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    job = ["--n=30", "--seed=1", "--realizations=6"]
    runs = [
        start("run", tmp_path / f"{i}", *job, f"--part={i}/3", env=variables) for i in (1, 2, 3)
    ]
    assert [run.communicate() and run.returncode for run in runs] == [0, 0, 0]
    merged = mcflow.merge(tmp_path / "all", *(tmp_path / i for i in "123"))
    assert_same_bits(merged, mcflow.simulate(n=30, seed=1, realizations=6))


CALLEE = """
from mcflow.kernels.jit import inner
@inner
def answer(): return 1
"""
CALLER = """
from mcflow.kernels.callee import answer
from mcflow.kernels.jit import kernel
@kernel
def ask(): return answer()
"""


def test_the_cache_follows_the_code_and_may_be_unwritable(tmp_path):
    kernels = shutil.copytree(ROOT / "mcflow", tmp_path / "mcflow") / "kernels"
    (kernels / "callee.py").write_text(CALLEE)
    (kernels / "caller.py").write_text(CALLER)
    command = [sys.executable, "-c", "from mcflow.kernels.caller import ask; print(ask())"]

    def answer(cache):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache)}
        return int(subprocess.check_output(command, cwd=tmp_path, env=variables))

    assert answer("cache") == answer("mcflow/run.py/cannot-be-made") == 1
    (kernels / "callee.py").write_text(CALLEE.replace("1", "22"))
    assert answer("cache") == 22
