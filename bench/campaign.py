"""What long runs cost beside their arithmetic: python bench/campaign.py"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from timing import FLAGS, header, median, peak_memory, row, seconds, simulate, size

from mcflow.methods.matrix_plan import MatrixPlan


def many_realizations(folder: str) -> None:
    peaks = {}
    for count in (10**5, 10**6):
        job = f"n=20, times=10, realizations={count}, store='{folder}/{count}.zarr'"
        _, peaks[count] = peak_memory(f"mcflow.simulate({job}, progress=False)", "")
    files = len(list(Path(folder, f"{10**6}.zarr").rglob("*")))
    row("10⁶ realizations at N = 20: files and folders", files)
    row("the same: peak memory against 10⁵", f"{peaks[10**6] / peaks[10**5]:.2f}")


def overhead() -> None:
    solve, solving = MatrixPlan.solve_together, []

    def timed(*arguments):
        start = time.thread_time()
        result = solve(*arguments)
        solving[-1] += time.thread_time() - start
        return result

    def run():
        solving.append(0.0)
        simulate(n=size(500), realizations=30)

    MatrixPlan.solve_together = timed
    (total,) = seconds(run)
    MatrixPlan.solve_together = solve
    share = median(100 * (1 - np.array(solving[-total.size :]) / total))
    row("the paper's experiment, 30 realizations: time outside the solver", f"{share}%")


def start_up() -> None:
    def python(*arguments: str, cached: bool = True) -> None:
        with tempfile.TemporaryDirectory() as folder:
            variables = os.environ | ({} if cached else {"NUMBA_CACHE_DIR": folder})
            command = [sys.executable, *arguments]
            subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)

    tiny = partial(python, "-m", "mcflow", "run", "s.zarr", "--n=10", "--quiet")
    imports = partial(python, "-c", "import numba, dask.array, zarr, xarray")
    cached, first, peer = seconds(tiny, partial(tiny, cached=FLAGS.tiny), imports)
    row("a tiny run, in imports of its libraries", median(cached / peer))
    row("the same with an empty kernel cache", median(first / peer))


if __name__ == "__main__":
    header("job", "measured")
    if FLAGS.memory:
        with tempfile.TemporaryDirectory() as folder:
            many_realizations(folder)
    overhead()
    start_up()
