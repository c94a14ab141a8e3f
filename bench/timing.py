"""How every benchmark measures and prints: all sides warm, taking turns, and the median."""

import argparse
import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scipy.linalg  # noqa: F401  so that its BLAS is limited and listed too
from threadpoolctl import threadpool_info, threadpool_limits

import mcflow
from mcflow.kernels.jit import cpu_features
from mcflow.store.provenance import environment

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
}

_parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
_parser.add_argument("--slow", action="store_true", help="add the jobs that take minutes")
_parser.add_argument("--memory", action="store_true", help="add the figures for memory and files")
_parser.add_argument("--tiny", action="store_true", help="only check that the script runs")
_parser.add_argument("--cpu", action="store_true", help="measure CPU time, for a busy machine")
_jobs = _parser.add_argument_group("for jobs.py")
_jobs.add_argument("--seed", type=int, help="the seed of the draw of jobs (default: a fresh one)")
_jobs.add_argument("--count", type=int, default=60, help="how many jobs to draw (default: 60)")
_jobs.add_argument("--table", action="store_true", help="run the docs' fixed jobs instead")
_jobs.add_argument("--job", nargs="+", metavar="NAME=VALUE", help="run this one job instead")
_jobs.add_argument("--avx2", action="store_true", help="add a column that is held to AVX2")
FLAGS = _parser.parse_args()
if os.environ.get("OPENBLAS_CORETYPE") and not os.environ.get("NUMBA_CPU_NAME"):
    _parser.error("OPENBLAS_CORETYPE would hold back the peers, but not our kernels; unset it")

_STORES = ExitStack()
atexit.register(_STORES.close)


def size(real, tiny=24):
    """Returns `real`, or at most `tiny` when the script is only being checked."""
    return min(real, tiny) if FLAGS.tiny else real


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Binds every thread, so that storing cannot slip onto a spare core. Linux only."""

    def bind(allowed: set[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), allowed)

    before = os.sched_getaffinity(0)
    if not FLAGS.cpu:  # CPU time counts every thread, wherever it runs
        bind(set(sorted(before)[:count]))
    yield
    bind(before)


def seconds(*jobs: Callable[[], object], turns: int = 3, on=1) -> np.ndarray:
    """Returns the seconds of each job (a row) in each turn (a column), with one BLAS thread.

    A first turn is not counted: it loads the kernels, and touches the memory that a job needs.
    `on` is the number of cores, for all jobs or for each.
    """
    table, counts = np.empty((len(jobs), 1 + turns)), np.broadcast_to(on, len(jobs))
    with threadpool_limits(1):
        for turn, job in np.ndindex(1 + turns, len(jobs)):
            with cores(counts[job]):
                table[job, turn] = once(jobs[job])
    return table[:, 1:]


def once(job: Callable[[], object]) -> float:
    """Returns the seconds of one call. With --cpu, they are those of this process's threads."""
    clock = time.process_time if FLAGS.cpu else time.perf_counter
    start = clock()
    job()
    taken = clock() - start
    _STORES.close()  # deleting its results is no part of a job
    return taken


def median(values: np.ndarray, digits: int = 2) -> str:
    """Returns the median over the turns, to so many significant digits and with no exponent."""
    middle = float(f"{np.median(values):.{digits}g}")
    return f"{middle:,.{max(digits - 1 - int(np.floor(np.log10(abs(middle)))), 0)}f}"


def held_to_avx2(measure: Callable, *arguments):
    """Returns what `measure` does in a process whose kernels and BLAS use no more than AVX2."""
    if "+avx2" not in cpu_features():
        sys.exit("The columns for AVX2 need a CPU that has it.")
    with patch.dict(os.environ, AVX2):  # the process starts at the first call
        return _other_process().submit(measure, *arguments).result()


@cache
def _other_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _cpu() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(":")[1].strip() for line in lines if "model name" in line), "a CPU")
    kernels = {
        library["architecture"] for library in threadpool_info() if "architecture" in library
    }
    return f"{model} ({environment()['cpu']}; BLAS kernels {', '.join(sorted(kernels))})"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    """Begins a table, under a line that names the CPU and the libraries."""
    libraries = ", ".join(
        f"{name} {environment()[name]}" for name in ("python", "numpy", "scipy", "numba")
    )
    print("\nThese tiny jobs measure nothing." if FLAGS.tiny else "")
    print(f"Measured on {_cpu()}, with {libraries}{', in CPU time' * FLAGS.cpu}.\n")
    row(*cells)
    print("|---" * len(cells) + "|")


def simulate(model=None, workers: int = 1, **job) -> None:
    store = f"{_STORES.enter_context(tempfile.TemporaryDirectory())}/run.zarr"
    mcflow.simulate(model, **job, workers=workers, seed=1, store=store, progress=False)


def lasting(wanted: float, **job) -> int:
    """Returns how many realizations take about so many seconds, beside a call's fixed cost.

    Where that cost is large, they take four times as long as it, up to eight times `wanted`.
    """
    if FLAGS.tiny:
        return 2

    def taken(count: int) -> float:
        with cores(1):
            return once(partial(simulate, **job, realizations=count))

    first = min(taken(1), taken(1))  # the earlier call loads the kernels
    count = 2 if first > wanted else 4
    while True:
        # A disturbed call would give too few, so only a call of about that length is trusted.
        longer = taken(count)
        # One pause can be most of a short call, and a call may have had to compile a kernel.
        if longer < wanted or longer > 1.5 * count * first:
            longer = min(longer, taken(count))
        each = max(longer - first, first / 10) / (count - 1)
        enough = max(round(np.clip(4 * (first - each), wanted, 8 * wanted) / each), 1)
        if enough <= 2 * count:
            return enough
        count = round(0.7 * enough)


def peak_memory(code: str, warm_up: str) -> tuple[int, int]:
    """Returns the peak bytes of a fresh interpreter after `warm_up`, and then after `code`."""
    peak = "print(*(l.split()[1] for l in open('/proc/self/status') if l.startswith('VmHWM')))"
    program = "\n".join(
        ["import mcflow, theory", "from timing import *", warm_up, peak, code, peak]
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent)
    before, after = (1024 * int(word) for word in output.split())
    return before, after
