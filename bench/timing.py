"""Ratios measured in one run, with the contenders taking turns."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg  # noqa: F401  so that its BLAS is limited and listed too
from threadpoolctl import threadpool_info, threadpool_limits

import mcflow
from mcflow.store.provenance import environment


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Binds every thread, so that storing cannot slip onto a spare core. Linux only."""

    def bind(allowed: set[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), allowed)

    before = os.sched_getaffinity(0)
    bind(set(sorted(before)[:count]))
    yield
    bind(before)


def seconds(*jobs: Callable[[], object], repeats: int = 5, on: int = 1) -> np.ndarray:
    """One row a job, one column a repeat, `on` so many cores with one BLAS thread."""
    table = np.empty((len(jobs), repeats))
    with threadpool_limits(1), cores(on):
        for repeat, row in np.ndindex(repeats, len(jobs)):
            start = time.perf_counter()
            jobs[row]()
            table[row, repeat] = time.perf_counter() - start
    return table


def spread(values: np.ndarray) -> str:
    return f"{np.median(values):.3g} ({np.min(values):.3g} to {np.max(values):.3g})"


def print_machine() -> None:
    kernels = sorted({str(library.get("architecture")) for library in threadpool_info()})
    print(*(f"{name} {value}" for name, value in environment().items()), sep=", ")
    print(f"BLAS kernels: {', '.join(kernels)}. Figures are median (least to most).\n")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def simulate(model=None, workers: int = 1, **job) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/run.zarr"
        mcflow.simulate(model, **job, workers=workers, seed=1, store=store, progress=False)


def lasting(wanted: float, **job) -> int:
    """How many realizations take about so many seconds. This also loads the job's kernels."""
    simulate(**job, realizations=1)
    count = 1
    while True:
        taken = seconds(partial(simulate, **job, realizations=count), repeats=1).item()
        if taken > 0.25:
            return max(round(count * wanted / taken), 1)
        count *= 4


def timed_with_lock(job: Callable[[], object]) -> tuple[float, str]:
    """The seconds on one core, and the share of them for which a thread held Python's lock.

    py-spy samples that from another core. It must be installed and allowed to attach.
    """
    if not (spy := shutil.which("py-spy")):
        return seconds(job, repeats=1).item(), "-"
    with tempfile.TemporaryDirectory() as folder:
        options = f"record --gil --nonblocking --rate 500 --format raw --pid {os.getpid()} --output"
        samples = Path(folder, "samples")
        with subprocess.Popen([spy, *options.split(), samples], stdout=subprocess.PIPE) as sampler:
            sampler.stdout.readline()
            taken = seconds(job, repeats=1).item()
            sampler.send_signal(signal.SIGINT)
            sampler.communicate()
        if not samples.exists():
            return taken, "-"
        held = sum(int(line.split()[-1]) for line in samples.read_text().splitlines())
    return taken, f"{held / 500 / taken:.1%}"


def peak_memory(code: str, warm_up: str) -> tuple[int, int]:
    """The peak bytes of a fresh interpreter after `warm_up`, and then after `code`. Linux only."""
    peak = "print(*(l.split()[1] for l in open('/proc/self/status') if l.startswith('VmHWM')))"
    program = "\n".join(
        ["import mcflow, theory", "from timing import *", warm_up, peak, code, peak]
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent)
    before, after = (1024 * int(word) for word in output.split())
    return before, after
