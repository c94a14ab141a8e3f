"""A real scheduler and real workers on loopback, which join late, differ, freeze and die."""

import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import dask
import pytest
from distributed import Client
from helpers import (
    LONG,
    assert_same_bits,
    done_count,
    long_run,
    loopback_cluster,
    start,
    unix_only,
    wait_until,
)

import mcflow
from mcflow.execution.cluster.connection import ClusterError
from mcflow.execution.estimate import task_bytes
from mcflow.study.building import new_study
from theory import InputError, Model

ROOT = Path(mcflow.__file__).parents[1]
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
SMALL = {"n": 30, "times": [1, 2], "realizations": 3, "seed": 1}
LARGE = {"n": 16_000, "times": 1, "keep": 1, "method": "lanczos", "realizations": 1}


class Site:
    """A scheduler and its workers. Each has a folder of its own, which comes first on its path."""

    def __init__(self, folder):
        self.folder, self.file, self.processes = folder, folder / "scheduler.json", []
        without_mcflow(folder / "scheduler")
        self.scheduler = self._launch("scheduler", "scheduler", "--port=0")
        wait_until(lambda: self.file.exists() and self.file.read_text().endswith("}"))

    def _launch(self, role, name, *options):
        (folder := self.folder / name).mkdir(exist_ok=True)
        command = [sys.executable, "-m", "dask", role, *LOOPBACK, f"--scheduler-file={self.file}"]
        variables = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}
        self.processes.append(
            subprocess.Popen(
                [*command, *options], cwd=folder, env=variables, stderr=subprocess.DEVNULL
            )
        )
        return self.processes[-1]

    def add_worker(self, name, *options):
        return self._launch(
            "worker", name, f"--name={name}", "--no-nanny", "--nthreads=1", *options
        )

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


def without_mcflow(folder):
    folder.mkdir()
    for name in ("mcflow", "theory"):
        (folder / f"{name}.py").write_text(f"raise ModuleNotFoundError('No module named {name}')")


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.fixture
def empty(tmp_path):
    site = Site(tmp_path)
    yield site
    site.close()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """With one worker, of which the task LARGE would fill 90%."""
    site = Site(tmp_path_factory.mktemp("site"))
    try:
        need = task_bytes(new_study(LARGE).cases[0])
        site.worker = site.add_worker("node1", f"--memory-limit={int(need / 0.9)}")
        with Client(scheduler_file=str(site.file), set_as_default=False) as site.client:
            site.client.wait_for_workers(1)
            yield site
    finally:
        site.close()


def test_waiting_joining_late_a_worker_killed_and_the_scheduler_killed(empty, tmp_path):
    store = tmp_path / "s"
    with start("run", store, *LONG, "--quiet", "--scheduler", empty.file) as run:
        # Dask complains if the worker dies while a result is being fetched from it.
        lines = (line for line in run.stderr if not re.search("Couldn't gather|compiling", line))
        assert "waiting" in next(lines)
        worker = empty.add_worker("first")
        wait_until(lambda: done_count(store) > 0)
        worker.kill()
        assert "waiting" in next(lines)
        before = done_count(store)
        empty.add_worker("second")
        wait_until(lambda: done_count(store) > before)
        empty.scheduler.kill()
        run.wait(timeout=60)
        message, *others = lines
    assert not others, (message, others)
    assert "scheduler was lost" in message
    assert run.returncode == 1
    assert_same_bits(mcflow.simulate(store=store), long_run())


def test_workers_with_no_mcflow_or_other_kernels_are_refused_by_name(empty, tmp_path):
    without_mcflow(tmp_path / "node16")
    with start("run", tmp_path / "s", "--n=10", "--quiet", "--scheduler", empty.file) as run:
        assert "waiting" in run.stderr.readline()
        bare = empty.add_worker("node16")
        (message,) = run.communicate(timeout=60)[1].splitlines()
    assert "worker node16 lacks this release of mcflow" in message
    assert (run.returncode, bare.poll()) == (1, None)
    bare.kill()

    shutil.copytree(ROOT / "mcflow", tmp_path / "node17/mcflow")
    with (tmp_path / "node17/mcflow/kernels/jit.py").open("a") as source:
        source.write("# changed\n")
    empty.add_worker("node17")
    with pytest.raises((InputError, ClusterError), match="worker node17 has kernels"):
        mcflow.simulate(n=10, scheduler=empty.file, store=tmp_path / "s")
    assert done_count(tmp_path / "s") == 0


def test_a_worker_runs_the_drivers_module_and_never_its_own_copy(site, tmp_path, monkeypatch):
    (site.folder / "node1/own_score.py").write_text("def score(s): return 0.0")
    site.client.run(exec, "import own_score", {})
    monkeypatch.syspath_prepend(tmp_path)
    for value in (1.0, 22.0):  # The second finds a worker that served the first.
        (tmp_path / "own_score.py").write_text(f"def score(s): return {value}")
        importlib.invalidate_caches()
        score = importlib.import_module("own_score").score
        try:
            ds = mcflow.simulate(**SMALL, measure=[score], scheduler=site.client)
        finally:
            del sys.modules["own_score"]
        assert (ds.score == value).all()


def test_a_library_that_a_worker_lacks_is_named(site, tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "drivers_library.py").write_text("def score(s): return 1.0")
    monkeypatch.syspath_prepend(folder)
    job = SMALL | {"measure": [importlib.import_module("drivers_library").score]}
    with pytest.raises(InputError, match=r"node1 cannot run .* 'drivers_library'. Give the worker"):
        mcflow.simulate(**job, scheduler=site.client, store=tmp_path / "s")
    assert not (tmp_path / "s").exists()


def test_late_workers_that_do_not_fit_are_turned_away_and_max_time_holds(empty, tmp_path, caplog):
    def score(snapshot):
        return float(os.path.exists("other_input"))  # noqa: PTH110

    job = SMALL | {"measure": [score], "scheduler": empty.file, "store": tmp_path / "s"}
    assert not mcflow.simulate(**job, max_time=2).done.any()

    (tmp_path / "odd").mkdir()
    (tmp_path / "odd/other_input").touch()
    with ThreadPoolExecutor(1) as pool:
        caplog.clear()
        run = pool.submit(mcflow.simulate, **job, max_time=100)
        wait_until(lambda: "waiting" in caplog.text)
        empty.add_worker("small", "--memory-limit=380MB")
        wait_until(lambda: "turned away" in caplog.text or run.done())
        assert "worker small has" in caplog.text
        empty.add_worker("odd")
        with pytest.raises(ClusterError, match="worker odd gives other values of score"):
            run.result()
    assert done_count(tmp_path / "s") == 0


def test_a_dropped_task_does_not_hold_up_the_next_run(site):
    sgd = SMALL | {"model": Model(step_size=0.01, batch_size=2), "scheduler": site.client}
    assert mcflow.simulate(**sgd).done.all()
    assert not mcflow.simulate(**sgd | {"times": 1e10}, max_time=1.5).done.any()
    assert mcflow.simulate(**sgd, max_time=60).done.all()


def test_a_worker_on_another_python_is_refused_by_name(site, tmp_path):
    site.client.run(exec, "import mcflow.execution.parcel as w; w.build()['Python'] = '3.99'", {})
    try:
        with pytest.raises(InputError, match=r"node1 has Python 3\.99, but this run has 3\.\d+;"):
            mcflow.simulate(**SMALL, scheduler=site.client, store=tmp_path / "s")
    finally:
        site.client.run(exec, "import mcflow.execution.parcel as w; w.build.cache_clear()", {})
    assert not (tmp_path / "s").exists()


def test_a_task_that_would_fill_nine_tenths_of_a_worker_is_refused(site):
    with pytest.raises(InputError, match=r"worker node1 has .* for each thread"):
        mcflow.simulate(**LARGE, scheduler=site.client)


@unix_only
@pytest.mark.parametrize("peer", ["worker", "scheduler"])
def test_a_peer_that_is_frozen_from_the_start(site, peer, tmp_path):
    job = f"n=10, seed=1, scheduler={str(site.file)!r}, store='s', max_time=0.5"
    code = f"import mcflow; assert not mcflow.simulate({job}).done.any()"
    # The waits that would end by themselves are lifted, so that only max_time can end this.
    patient = "from mcflow.execution.cluster import connection as c, workers as r; "
    patient += "c.CONNECT_SECONDS = r.ADMISSION_SECONDS = 9999; "
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    with frozen(getattr(site, peer)):
        command = [sys.executable, "-c", patient + code]
        subprocess.run(command, cwd=tmp_path, env=variables, check=True, timeout=60)


@unix_only
@pytest.mark.parametrize("peer", ["worker", "scheduler"])
def test_a_signal_while_a_peer_is_frozen(site, peer, tmp_path):
    store = tmp_path / "s"
    with start("run", store, *LONG, "--quiet", "--scheduler", site.file) as run:
        wait_until(lambda: done_count(store) > 0)
        with frozen(getattr(site, peer)):
            run.terminate()
            (message,) = run.communicate(timeout=30)[1].splitlines()
    assert "To go on" in message
    assert run.returncode == 143
    assert mcflow.simulate(**SMALL, scheduler=site.client).done.all()


def test_a_task_that_keeps_killing_workers():
    poison = "import os, mcflow.execution.tasks as t; t.Task.__call__ = lambda _: os._exit(9)"
    settings = {"scheduler.allowed-failures": 0, "deploy.lost-worker-timeout": "600s"}
    with (
        dask.config.set({f"distributed.{name}": value for name, value in settings.items()}),
        loopback_cluster(n_workers=1, threads_per_worker=2, preload=[poison]) as cluster,
        Client(cluster) as client,
        pytest.raises(ClusterError, match="likely cause is memory"),
    ):
        mcflow.simulate(**SMALL, scheduler=client)
