"""What long runs cost beside their arithmetic: python bench/campaign.py"""

import tempfile
import time
from pathlib import Path

from timing import header, peak_memory, print_machine, row, seconds, simulate

from mcflow.methods.dense import solver as dense


def many_realizations(folder: str) -> None:
    peaks = {}
    for count in (10**5, 10**6):
        job = f"n=20, times=10, realizations={count}, store='{folder}/{count}.zarr'"
        _, peaks[count] = peak_memory(f"mcflow.simulate({job}, progress=False)", "")
    files = len(list(Path(folder, f"{10**6}.zarr").rglob("*")))
    row("10⁶ realizations at N = 20: files and folders", files, "< 5000")
    row("the same: peak memory against 10⁵", f"{peaks[10**6] / peaks[10**5]:.2f}", "< 1.2")


def large_comparison(folder: str) -> None:
    import mcflow

    store = Path(folder, "large.zarr")
    mcflow.simulate(n=50, theta="lin:0:9:16", realizations=1600, store=store, progress=False)
    size = sum(file.stat().st_size for file in store.rglob("*"))
    _, peak = peak_memory(f"theory.compare('{store}')", "")
    row(
        f"`compare` on a store of {size / 1e6:.0f} MB: peak memory in MB",
        f"{peak / 1e6:.0f}",
        "< 400",
    )


def overhead() -> None:
    solve, solving = dense.solve, []

    def timed(*arguments):
        start = time.thread_time()
        result = solve(*arguments)
        solving.append(time.thread_time() - start)
        return result

    dense.solve = timed
    total = seconds(lambda: simulate(realizations=200), repeats=1).item()
    dense.solve = solve
    share = f"{1 - sum(solving) / total:.1%}"
    row(
        "the paper's experiment, 200 realizations, one core: time outside the solver", share, "< 5%"
    )


if __name__ == "__main__":
    print_machine()
    simulate(n=10)
    header("job", "measured", "target")
    with tempfile.TemporaryDirectory() as folder:
        many_realizations(folder)
        large_comparison(folder)
    overhead()
