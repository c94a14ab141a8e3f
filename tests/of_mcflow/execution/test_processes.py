"""Long local runs move to real processes, and nothing but their speed shows it."""

import importlib
import logging
import os
import signal
import struct
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
from helpers import ROOT, done_count, python, unix_only, wait_until
from threadpoolctl import threadpool_info

import mcflow
from mcflow.execution.local import forecast, pool, scheduler
from mcflow.execution.local.forecast import Forecast
from mcflow.execution.local.pool import SPARE, Pool
from mcflow.execution.resources import INTERPRETER_BYTES, Resources
from mcflow.execution.stopping import StopRequest
from mcflow.execution.tasks import Job, Task, TaskResult, Work
from mcflow.study.building import new_study
from theory import MeasureError

JOB = {"n": 12, "times": [1, 10, 100], "keep": 2, "realizations": 40, "seed": 3}
DRIVER = os.getpid()
# Makes a fresh interpreter move as `moves` does.
EAGER = """
from mcflow.execution.local import forecast, scheduler
forecast.Forecast.seconds_saved = lambda *_: float("inf")
scheduler._PAUSE_SECONDS = 600
"""


@pytest.fixture(scope="module", autouse=True)
def no_pool_is_left():
    yield
    SPARE.close()


@pytest.fixture
def moves(monkeypatch):
    """Runs move after their first task. Returns the tasks that workers have computed."""
    monkeypatch.setattr(scheduler, "START_SECONDS", 1.5)
    monkeypatch.setattr(Forecast, "seconds_saved", lambda *_: float("inf"))
    monkeypatch.setattr(scheduler, "_PAUSE_SECONDS", 600)
    monkeypatch.setattr(pool, "_inheritance", tuple)  # pytest puts each test's name in a variable
    from_the_pool, tasks = scheduler._Move._from_the_pool, []

    def spy(move, task):
        if result := from_the_pool(move, task):
            tasks.append(task)
        return result

    monkeypatch.setattr(scheduler._Move, "_from_the_pool", spy)
    return tasks


def assert_as_with_one_worker(**job):
    job = JOB | job
    xr.testing.assert_identical(
        mcflow.simulate(**job, workers=2), mcflow.simulate(**job, workers=1)
    )


def away():
    return os.getpid() != DRIVER


def drawn_once_in(snapshot, count):
    return snapshot.rng.integers(count) == 0


@pytest.mark.parametrize(
    "job",
    [
        {"n": [30, 120], "theta": [0, 6], "measure": ["losses", "blind"], "realizations": 400},
        {"n": 200, "method": "lanczos", "keep": 1, "realizations": 400},
        {"n": 500, "method": "implicit", "keep": 1, "realizations": 1500},
    ],
)
def test_the_bits_stay(job, moves, caplog):
    assert_as_with_one_worker(**job)
    assert moves
    assert "threads" not in caplog.text


def test_a_closure_runs_in_workers_with_one_blas_thread_and_no_port(moves):
    weights = np.arange(12.0)

    def weighted(snapshot):
        if drawn_once_in(snapshot, 20):
            assert {each["num_threads"] for each in threadpool_info()} == {1}
        return weights @ snapshot.eigenvectors**2

    assert_as_with_one_worker(measure=[weighted])
    assert moves
    assert not any(child.net_connections("inet") for child in psutil.Process().children())


def test_a_users_module_is_taken_as_it_is_now(moves, tmp_path, monkeypatch):
    (tmp_path / "own_settings.py").write_text("SCALE = 1")
    (tmp_path / "own_measures.py").write_text(
        "import own_settings\ndef scaled(s): return own_settings.SCALE * s.eigenvalues[0]"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("own_measures")
    for module.own_settings.SCALE in (2, 3):
        moves.clear()
        assert_as_with_one_worker(measure=[module.scaled])
        assert moves


def test_what_a_function_prints_logs_and_warns_of_reaches_the_caller(moves, capsys, caplog):
    def noisy(snapshot):
        if away() and snapshot.time == 1:
            print("printed")
            logging.getLogger("own").warning("logged %d", 7)
            logging.getLogger("own").info("below the caller's level")
            warnings.warn("warned", UserWarning, stacklevel=1)
        return 0.0

    with pytest.warns(UserWarning, match="warned"):
        mcflow.simulate(**JOB, measure=[noisy], workers=2)
    count = sum(len(task.realizations) for task in moves if 0 in task.times)
    assert capsys.readouterr().out == "printed\n" * count
    assert caplog.messages == ["logged 7"] * count


@pytest.mark.skipif(Resources().cores() < 2, reason="one core gains nothing")
def test_a_long_run_moves_of_its_own_accord(monkeypatch):
    def moved(*_):
        raise RuntimeError("moved")

    def slow(snapshot):
        time.sleep(0.01)
        return 0.0

    monkeypatch.setattr(scheduler, "START_SECONDS", 1.5)
    monkeypatch.setattr(scheduler._Move, "_start", moved)
    monkeypatch.setattr(scheduler._Move, "_give_up", moved)
    with pytest.raises(RuntimeError, match="moved"):
        mcflow.simulate(**JOB | {"realizations": 10**5}, measure=[slow], workers=2, max_time=60)


def test_a_function_that_cannot_be_pickled_stays_on_threads(moves, caplog):
    lock = threading.Lock()

    def locked(snapshot):
        with lock:
            return snapshot.eigenvalues[0]

    assert_as_with_one_worker(measure=[locked])
    assert not moves
    assert caplog.text.count("goes on with threads") == 1


def test_a_rare_side_effect_is_not_lost(moves, caplog):
    last, seen = mcflow.simulate(**JOB).eigenvalues.values[-1, 0, -1, 0], []

    def noting(snapshot):
        if snapshot.eigenvalues[0] == last:
            seen.append(snapshot.time)
        return 0.0

    mcflow.simulate(**JOB, measure=[noting], workers=2)
    assert seen == [100]
    assert "changes variables outside itself" in caplog.text


def test_a_function_with_other_values_in_a_worker_stays_on_threads(moves, caplog):
    def where(snapshot):
        return float(away())

    assert_as_with_one_worker(measure=[where])
    assert "where has other values there" in caplog.text


def test_an_error_keeps_its_message_and_its_cause(moves, caplog):
    last = mcflow.simulate(**JOB).eigenvalues.values[-1, 0, -1, 0]

    class OwnError(Exception):
        def __init__(self, *, code):  # which pickle cannot call
            super().__init__(f"code {code}")

    def failing(snapshot):
        if snapshot.eigenvalues[0] == last:
            raise OwnError(code=5)
        return 0.0

    with pytest.raises(MeasureError, match=r"realization 39 .* OwnError: code 5") as raised:
        mcflow.simulate(**JOB, measure=[failing], workers=2)
    assert isinstance(raised.value.__cause__, OwnError)
    assert not caplog.text


def test_a_worker_that_dies_loses_nothing(moves, caplog):
    last = mcflow.simulate(**JOB).eigenvalues.values[-1, 0, -1, 0]

    def fatal(snapshot):
        if away() and snapshot.eigenvalues[0] == last:
            os._exit(9)
        return snapshot.eigenvalues[1]

    assert_as_with_one_worker(measure=[fatal])
    assert "one of them died" in caplog.text


@unix_only
def test_a_worker_that_dies_halfway_through_its_answer_is_noticed():
    def half_an_answer():
        frame = sys._getframe()
        while "result_queue" not in frame.f_locals:
            frame = frame.f_back
        os.write(frame.f_locals["result_queue"]._writer.fileno(), struct.pack("!i", 99) + b"half")
        time.sleep(0.2)
        os._exit(9)

    threads, own = set(threading.enumerate()), Pool(1)
    with pytest.raises(BrokenExecutor):
        own.call(half_an_answer)
    own.close()
    wait_until(lambda: set(threading.enumerate()) <= threads, 20)


def test_processes_that_cannot_start_leave_the_run_on_threads(moves, monkeypatch, caplog):
    def refused(*_, **__):
        raise BlockingIOError(11, "Resource temporarily unavailable")

    SPARE.close()
    monkeypatch.setattr("loky.backend.process.LokyProcess.start", refused)
    assert_as_with_one_worker(realizations=20_000)
    assert "Resource temporarily unavailable" in caplog.text


def work_of(count, **options):
    return Work([Job(new_study(options).cases[0], 0, np.ones(count, bool))])


@pytest.mark.parametrize(
    ("options", "count", "workers", "interpreters", "sizes"),
    [
        ({"n": 30}, 2000, 4, 4.1, [4]),
        ({"n": 30}, 2000, 4, 3.9, [3]),
        ({"n": 30}, 2000, 4, 1.9, []),
        ({"n": 30}, 2000, 1, 9, []),
        ({"n": 1600, "method": "lanczos", "times": 1}, 2, 4, 9, []),  # threads share these draws
    ],
)
def test_how_many_processes_start(options, count, workers, interpreters, sizes, moves, monkeypatch):
    asked, need = [], 10**9
    monkeypatch.setattr(scheduler, "Pool", asked.append)
    monkeypatch.setattr(Task, "__call__", lambda _: TaskResult([{}], {}, 1.0))
    budget = workers * need + int(interpreters * INTERPRETER_BYTES)
    SPARE.close()
    own = scheduler.Processes(workers, budget, need)
    own.run(work_of(count, **options), lambda *_: None, StopRequest())
    assert asked == sizes


@pytest.mark.parametrize(
    ("workers", "busy", "others", "seconds_left", "pays"),
    [
        (2, 1, 0, 2, False),  # a short run
        (2, 1, 0, 4, True),  # a function that holds the lock
        (2, 2, 0, 40, False),
        (2, 2, 0, 60, True),
        (64, 15, 0, 3, True),  # more workers than the lock can feed
        (64, 15, 49, 40, False),  # other programs have the cores
        (500, 64, 0, 1000, False),  # more workers than cores
    ],
)
def test_when_a_move_pays(workers, busy, others, seconds_left, pays, monkeypatch):
    clocks = iter([forecast._Clocks(-9, 0, 0), forecast._Clocks(-8, busy, busy + others)])
    monkeypatch.setattr(forecast._Clocks, "now", lambda: next(clocks))
    monkeypatch.setattr("dask.system.cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "cpu_count", lambda: 64)
    own = Forecast(work := work_of(10, n=30), workers)
    own.note(0, seconds_left * workers / work.seconds)
    for _ in range(workers):
        assert own.seconds_saved(workers) == 0
        own.note(0, 1e12)  # these tasks waited for the compiler
    assert (own.seconds_saved(workers) > 1.5) == pays


def test_tasks_are_sized_by_what_a_function_really_costs():
    work, seconds = work_of(100, n=12, times=[1, 2, 3, 4], measure=[drawn_once_in]), []
    for task in work.tasks(workers=2):
        seconds.append(0.05 * len(task.realizations) * len(task.times))
        work.note_pace(task, TaskResult([{}], {}, seconds[-1]))
    assert sum(seconds) == pytest.approx(20)
    assert max(seconds) < 1.01
    assert max(seconds[0], *seconds[-2:]) < 0.21


def test_a_spare_pool_is_not_used_after_the_surroundings_change(tmp_path, monkeypatch):
    monkeypatch.setattr(Pool, "is_whole", lambda _: True)
    SPARE.keep(own := Pool(2))
    assert SPARE.take(2) is own
    for change in (lambda: monkeypatch.chdir(tmp_path), lambda: monkeypatch.setenv("OWN", "1")):
        SPARE.keep(Pool(2))
        change()
        assert SPARE.take(2) is None


def test_a_spare_pool_is_not_used_without_its_processes():
    SPARE.keep(Pool(2))
    assert SPARE.take(2) is None


def test_workers_leave_the_compiling_to_the_driver(tmp_path):
    code = """if True:
        from mcflow.execution.local import pool, worker
        from mcflow.study.building import new_study
        cases = worker.pickled(new_study({"n": 12}).cases)
        print(pool.Pool(1).call(worker.compute, worker.Order("", [0], range(1), range(1), cases)))
    """
    outcome = python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert (outcome.stdout, outcome.stderr) == ("Lacks.KERNEL\n", "")
    assert not list(tmp_path.rglob("*.nb?"))


# It has no `__main__` guard. Once told to, its function marks each worker and hangs.
SCRIPT = f"""{EAGER}
import os, pathlib, signal, time, mcflow
signal.signal(signal.SIGINT, signal.default_int_handler)
print("began", flush=True)
driver = os.getpid()
def hanging(snapshot):
    if os.getpid() != driver and os.path.exists("hang"):
        pathlib.Path(f"{{os.getpid()}}.worker").touch()
        time.sleep(600)
    return 0.0
try:
    mcflow.simulate(n=12, realizations=99999, seed=1, measure=[hanging], workers=2, store="s")
except KeyboardInterrupt:
    os._exit(130)  # as the command line does
"""


@unix_only
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_script_ends_at_once_and_leaves_no_process(name, status, tmp_path):
    Path(tmp_path, "script.py").write_text(SCRIPT)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "text": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "script.py"], **options, **pipes) as run:
        try:
            wait_until(lambda: done_count(tmp_path / "s") > 100)
            (tmp_path / "hang").touch()
            wait_until(lambda: len(list(tmp_path.glob("*.worker"))) == 2, 60)
        finally:
            children = psutil.Process(run.pid).children(recursive=True)
            for each in [run] if name == "SIGKILL" else [*children, run]:  # as a terminal does
                each.send_signal(getattr(signal, name))
        out, err = run.communicate(timeout=30)  # the children hold these pipes while they live
    assert (run.returncode, out) == (status, "began\n")
    assert name == "SIGKILL" or not err
    assert done_count(tmp_path / "s") > 100
