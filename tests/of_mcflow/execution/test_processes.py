"""Which workers a local run takes, and that processes run the driver's own code or are refused."""

import importlib
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
from helpers import MCFLOW, ROOT, backlog_of, done_count, python, unix_only, wait_until
from threadpoolctl import threadpool_info

import mcflow
from mcflow.execution import engine, threads
from mcflow.execution.resources import INTERPRETER_BYTES, Resources
from mcflow.execution.tasks import TaskResult
from mcflow.study.building import new_study
from theory import InputError, MeasureError

JOB = {"n": 12, "times": [1, 10, 100], "keep": 2, "realizations": 40, "seed": 3}
PROCESSES = {"scheduler": "processes", "workers": 1}
DRIVER = os.getpid()


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    """Returns a call that writes a module of the user's, and imports it."""
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def write(name, text):
        names.append(name)
        (tmp_path / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    yield write
    for name in names:
        sys.modules.pop(name, None)


def last_top():
    return mcflow.simulate(**JOB).eigenvalues.values[-1, 0, -1, 0]


def test_closures_and_modules_are_taken_as_they_are_now_with_one_blas_thread(own_module):
    settings = own_module("own_settings", "TAU = 1.0")
    module = own_module(
        "own_measures",
        "import functools, own_settings\n"
        "@functools.cache\n"
        "def decay(t): return t / own_settings.TAU\n"
        "def scaled(s): return decay(s.time)\n",
    )
    settings.TAU, weights = 5.0, np.arange(12.0)
    Path(module.__file__).write_text("raise ImportError('edited since')")

    def weighted(snapshot):
        if os.getpid() != DRIVER and snapshot.rng.integers(20) == 0:
            assert {each["num_threads"] for each in threadpool_info()} == {1}
            assert not psutil.Process().net_connections("inet")
        return weights @ snapshot.eigenvectors**2

    job = JOB | {"measure": [module.scaled, weighted]}
    found = mcflow.simulate(**job, scheduler="processes", workers=2)
    assert (found.scaled == found.time / 5).all()
    xr.testing.assert_identical(found, mcflow.simulate(**job, workers=1))


def test_by_default_a_function_runs_in_the_users_own_process(capsys):
    seen = set()

    def noting(snapshot):
        seen.add((os.getpid(), snapshot.eigenvalues[0]))
        print("printed")
        return 0.0

    ds = mcflow.simulate(**JOB, measure=[noting], workers=8)
    assert seen == {(DRIVER, top) for top in ds.eigenvalues.values[..., 0].flat}
    assert capsys.readouterr().out.count("printed") >= len(seen)


def test_functions_that_cannot_be_sent_are_refused_before_a_store_is_made(own_module, tmp_path):
    lock = threading.Lock()

    def locked(snapshot):
        with lock:
            return 0.0

    own_module("own_helper", "VALUE = 1")
    late = own_module(
        "own_late", "def late(s):\n    import own_helper\n    return own_helper.VALUE"
    )
    for function, cause in (locked, "lock"), (late.late, "imports your module own_helper"):
        with pytest.raises(InputError, match=f"cannot be sent .*{cause}.* on threads"):
            mcflow.simulate(**JOB, measure=[function], **PROCESSES, store=tmp_path / "s")
    assert not (tmp_path / "s").exists()


def test_a_function_with_other_values_in_a_process_is_refused(tmp_path):
    def where(snapshot):
        return float(os.getpid() != DRIVER)

    with pytest.raises(InputError, match="process gives other values of where than the driver"):
        mcflow.simulate(**JOB, measure=[where], **PROCESSES, store=tmp_path / "s")
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_an_exit_in_a_function_ends_the_run_and_keeps_what_was_finished(scheduler, tmp_path):
    last = last_top()

    def exiting(snapshot):
        return sys.exit("bad input") if snapshot.eigenvalues[0] == last else 0.0

    with pytest.raises(SystemExit, match="bad input"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("mcflow.execution.tasks.SHORTEST_SECONDS", 1e-9)
        mcflow.simulate(**JOB, measure=[exiting], scheduler=scheduler, workers=1, store=tmp_path)
    assert 0 < done_count(tmp_path) < 40


def test_an_error_in_a_process_keeps_its_message_and_its_traceback():
    last = last_top()

    class OwnError(Exception):
        def __init__(self, *, code):  # which pickle cannot call
            super().__init__(f"code {code}")

    def failing(snapshot):
        if snapshot.eigenvalues[0] == last:
            raise OwnError(code=5)
        return 0.0

    with pytest.raises(MeasureError, match=r"realization 39 .* OwnError: code 5") as raised:
        mcflow.simulate(**JOB, measure=[failing], **PROCESSES)
    assert "in failing" in raised.value.__notes__[0]


def test_a_process_that_dies_ends_the_run_and_a_resume_finishes_it(tmp_path):
    last = last_top()

    def fatal(snapshot):
        if os.getpid() != DRIVER and snapshot.eigenvalues[0] == last:
            os._exit(9)
        return snapshot.eigenvalues[1]

    with pytest.raises(ChildProcessError, match="has died"):
        mcflow.simulate(**JOB, measure=[fatal], **PROCESSES, store=tmp_path)
    resumed = mcflow.simulate(measure=[fatal], store=tmp_path)
    xr.testing.assert_equal(resumed, mcflow.simulate(**JOB, measure=[fatal]))


def test_max_time_holds_while_a_function_is_tried():
    released = threading.Event()

    def hanging(snapshot):
        return float(released.wait(60))

    ds = mcflow.simulate(**JOB, measure=[hanging], max_time=0.3)
    released.set()
    assert not ds.done.any()


@pytest.mark.parametrize(("busy", "hints"), [(1.0, 1), (1.9, 0), (0.1, 0)])
def test_one_hint_if_the_lock_leaves_cores_idle(busy, hints, monkeypatch, caplog):
    def slow(snapshot):
        time.sleep(0.005)
        return 0.0

    monkeypatch.setattr(threads, "WATCHED_SECONDS", 0.1)
    monkeypatch.setattr(time, "process_time", lambda: busy * time.monotonic())
    monkeypatch.setattr("dask.system.cpu_count", lambda: 2)
    mcflow.simulate(**JOB, measure=[slow], workers=2)
    assert caplog.text.count("--scheduler processes") == hints


def top(snapshot):
    return snapshot.eigenvalues[0]


LONG_RUN = {"n": 100, "realizations": 10**6}


@pytest.mark.parametrize(
    ("options", "workers", "interpreters", "scheduler", "chosen"),
    [
        (LONG_RUN, 8, 20, None, ("processes", 8)),
        (LONG_RUN, 2, 20, None, ("threads", 2)),
        (LONG_RUN, 8, 5, None, ("threads", 8)),
        (LONG_RUN, 8, 20, "threads", ("threads", 8)),
        (LONG_RUN | {"measure": [top]}, 8, 20, None, ("threads", 8)),
        ({"n": 100, "realizations": 100}, 8, 20, None, ("threads", 8)),
        ({"n": 30}, 8, 4.5, "processes", ("processes", 3)),
    ],
)
def test_the_choice_of_workers(options, workers, interpreters, scheduler, chosen, tmp_path):
    resources = Resources(workers, int(interpreters * INTERPRETER_BYTES), scheduler=scheduler)
    estimate = engine.dry_run(options, tmp_path / "s", resources)
    assert (estimate.scheduler, estimate.cores) == chosen


def test_the_dry_run_shows_the_choice(cli):
    assert "threads" in cli("run s --dry-run").out
    assert "processes" in cli("run s --dry-run --scheduler processes").out


def test_more_than_60_processes_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr("mcflow.execution.choice.sys", type("Windows", (), {"platform": "win32"}))
    many = {"workers": 64, "memory": 2**40}
    assert engine.dry_run(LONG_RUN, tmp_path / "s", Resources(**many)).scheduler == "threads"
    with pytest.raises(InputError, match="Windows allows 60 processes"):
        engine.dry_run(LONG_RUN, tmp_path / "s", Resources(**many, scheduler="processes"))


def test_numba_without_its_compiler_is_refused(tmp_path):
    code = "from mcflow.cli import main; raise SystemExit(main(['run', 's', '--n=10']))"
    outcome = python(code, tmp_path, NUMBA_DISABLE_JIT="1")
    assert outcome.returncode == 2
    assert "NUMBA_DISABLE_JIT" in outcome.stderr
    assert "Traceback" not in outcome.stderr


def test_tasks_are_sized_by_what_a_function_really_costs():
    (case,) = new_study({"n": 12, "times": [1, 2, 3, 4], "measure": [top]}).cases
    backlog, seconds = backlog_of([case], 100), []
    for task in backlog.tasks(workers=2):
        seconds.append(0.05 * len(task.realizations) * len(task.times))
        backlog.note_pace(task, TaskResult([{}], {}, seconds[-1]))
    assert sum(seconds) == pytest.approx(20)
    assert max(seconds) < 1.01
    assert max(seconds[0], *seconds[-2:]) < 0.21


def test_processes_import_nothing_from_the_working_folder(tmp_path):
    for name in ("signal", "pickle", "queue"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    command = [sys.executable, "-P", *MCFLOW[1:], "run", "s", "--n=10", "--scheduler=processes"]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([*command, "--workers=1"], cwd=tmp_path, env=variables, check=True)
    assert not (tmp_path / "ran").exists()


# It has no `__main__` guard. Once told to, its function marks each worker and hangs.
SCRIPT = """
import os, pathlib, signal, time, mcflow
signal.signal(signal.SIGINT, signal.default_int_handler)
print("began", flush=True)
driver = os.getpid()
def hanging(snapshot):
    if os.getpid() != driver and os.path.exists("hang"):
        pathlib.Path(f"{os.getpid()}.worker").touch()
        time.sleep(600)
    return 0.0
try:
    job = {"n": 12, "realizations": 99999, "seed": 1, "measure": [hanging], "store": "s"}
    mcflow.simulate(**job, scheduler="processes", workers=2)
except KeyboardInterrupt:
    os._exit(130)  # as the command line does
"""


def start_script(folder):
    Path(folder, "script.py").write_text(SCRIPT)
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "text": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "script.py"], **options, **pipes)


@unix_only
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_script_ends_at_once_and_leaves_no_process(name, status, tmp_path):
    with start_script(tmp_path) as run:
        try:
            wait_until(lambda: done_count(tmp_path / "s") > 10)
            (tmp_path / "hang").touch()
            wait_until(lambda: len(list(tmp_path.glob("*.worker"))) == 2, 60)
        finally:
            children = psutil.Process(run.pid).children(recursive=True)
            for each in [run] if name == "SIGKILL" else [*children, run]:  # as a terminal does
                each.send_signal(getattr(signal, name))
        out, err = run.communicate(timeout=30)  # the children hold these pipes while they live
    assert (run.returncode, out) == (status, "began\n")
    assert name == "SIGKILL" or not err
    assert done_count(tmp_path / "s") > 10


@unix_only
@pytest.mark.parametrize("seed", range(int(os.environ.get("SIGNALS", 1))))
def test_signals_at_random_moments_leave_no_process(seed, tmp_path):
    """Set SIGNALS for more draws."""
    chance = random.Random(seed)
    with start_script(tmp_path) as run:
        driver = psutil.Process(run.pid)
        wait_until(lambda: len(driver.children()) > 2)  # so the workers are starting
        time.sleep(chance.uniform(0, 4) * chance.random())
        children = driver.children(recursive=True)
        signals = signal.SIGINT, signal.SIGTERM, signal.SIGKILL
        for each in [*chance.sample(children, chance.randint(0, 2)), driver]:
            with suppress(psutil.NoSuchProcess):
                each.send_signal(chance.choice(signals))
            time.sleep(chance.uniform(0, 0.2))
        run.communicate(timeout=60)  # the children hold these pipes while they live
    assert run.returncode != 0
