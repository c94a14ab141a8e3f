"""A real scheduler and real workers on loopback, which join late, differ and die."""

import os
import shutil
import subprocess
import sys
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
    wait_until,
)

import mcflow
from mcflow.cluster import ClusterError
from theory import InputError

LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@pytest.fixture
def launch(tmp_path):
    """Starts a scheduler or a worker. Each has a folder of its own, and all are killed at the
    end."""
    file, processes = tmp_path / "scheduler.json", []

    def launch(role, *options, folder=None):
        folder = folder or tmp_path / f"process-{len(processes)}"
        folder.mkdir(exist_ok=True)
        command = [
            sys.executable,
            "-m",
            "dask",
            role,
            *LOOPBACK,
            f"--scheduler-file={file}",
            *options,
        ]
        command += ["--port=0"] if role == "scheduler" else ["--no-nanny", "--nthreads=1"]
        variables = os.environ | {"PYTHONPATH": str(folder)}
        processes.append(
            subprocess.Popen(command, cwd=folder, env=variables, stderr=subprocess.DEVNULL)
        )
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.wait()


def test_waiting_joining_late_a_worker_killed_and_the_scheduler_killed(launch, tmp_path):
    scheduler, store = launch("scheduler"), tmp_path / "s"
    with start("run", store, *LONG, "--quiet", "--scheduler", tmp_path / "scheduler.json") as run:
        assert "waiting" in run.stderr.readline()
        worker = launch("worker")
        wait_until(lambda: done_count(store) > 0)
        worker.kill()
        assert "waiting" in run.stderr.readline()
        before = done_count(store)
        launch("worker")
        wait_until(lambda: done_count(store) > before)
        scheduler.kill()
        assert "scheduler was lost" in run.communicate(timeout=60)[1].splitlines()[-1]
    assert run.returncode == 1
    assert_same_bits(mcflow.simulate(store=store), long_run())


def test_a_worker_with_other_kernels_is_refused_by_name(launch, tmp_path):
    shutil.copytree(Path(mcflow.__file__).parent, tmp_path / "other/mcflow")
    with (tmp_path / "other/mcflow/kernels/qr.py").open("a") as source:
        source.write("# changed\n")
    launch("scheduler")
    launch("worker", "--name=node17", folder=tmp_path / "other")
    with pytest.raises(InputError, match="worker node17 has kernels"):
        mcflow.simulate(n=10, scheduler=tmp_path / "scheduler.json", store=tmp_path / "s")
    assert done_count(tmp_path / "s") == 0


def test_a_client_and_a_task_that_keeps_killing_workers(tmp_path):
    poison = "import os, mcflow.methods.implicit as m; m.solve = lambda *_: os._exit(9)"
    settings = {"scheduler.allowed-failures": 0, "deploy.lost-worker-timeout": "600s"}
    with (
        dask.config.set({f"distributed.{name}": value for name, value in settings.items()}),
        loopback_cluster(n_workers=1, threads_per_worker=2, preload=[poison]) as cluster,
        Client(cluster) as client,
    ):
        job = {"n": 30, "times": [1, 2], "realizations": 3, "seed": 1}
        assert_same_bits(mcflow.simulate(**job, scheduler=client), mcflow.simulate(**job))
        with pytest.raises(InputError, match="each thread of worker"):
            mcflow.simulate(n=200_000, keep=1, scheduler=client)
        with pytest.raises(ClusterError, match="likely cause is memory"):
            mcflow.simulate(**job, method="implicit", scheduler=client)
