"""The dense method against plain scripts: python bench/dense.py [PLOT]

Prints the table of docs/performance.md, and draws the cost against N into PLOT (out/dense.png).
"""

import importlib.util
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import peers
from matplotlib.figure import Figure
from timing import dgemm_rate, header, peak_memory, print_machine, row, seconds, simulate, spread

from theory.plots import COLOURS, STYLE

TIMES = np.geomspace(0.1, 2000, 32)
THETAS = np.linspace(0.375, 12, 32)
PEERS = {"NumPy": peers.numpy_eigh}
if importlib.util.find_spec("torch"):
    PEERS["PyTorch"] = peers.torch_eigh
# N: realizations, and the peers take every so many times, since their cost is the same for each.
SIZES = {100: (100, 1), 250: (16, 1), 500: (8, 1), 1000: (2, 1), 2000: (1, 4), 4000: (1, 32)}


def one_theta(n: int) -> np.ndarray:
    """Seconds a matrix: mcflow's row, then the peers'."""
    count, stride = SIZES[n]
    ours = partial(simulate, n=n, times=TIMES, realizations=count)
    job = {"n": n, "thetas": [6], "times": TIMES[::stride], "realizations": max(count // 4, 1)}
    table = seconds(
        ours, *(partial(p, **job) for p in PEERS.values()), repeats=3 if n < 4000 else 1
    )
    # A peer that took all the times would spread its draw over them.
    drawing = seconds(lambda: list(peers.noise_parts(n, [], job["realizations"])), repeats=1).item()
    table[1:] -= (1 - 1 / stride) * drawing
    matrices = [count * 32] + [job["realizations"] * 32 / stride] * len(PEERS)
    return table / np.c_[matrices]


def theta_sweeps() -> None:
    ours = partial(simulate, n=500, theta=THETAS, times=TIMES, realizations=4)
    job = {"n": 500, "thetas": THETAS, "times": TIMES[2::4], "realizations": 1}
    whole, peer = seconds(ours, partial(peers.numpy_eigh, **job), repeats=3)
    row("N = 500, 32 θ, all eigenpairs, against NumPy", spread(16 * peer / whole), 15)
    ratios = [
        16 * peers.top_pair_seconds(**job) / seconds(partial(ours, keep=1), repeats=1).item()
        for _ in range(3)
    ]
    row("the same with `--keep 1`, against the faster of `eigh` and `eigsh`", spread(ratios), 20)


def overheads() -> None:
    one, two = np.transpose(
        [
            [seconds(partial(simulate, workers=k), repeats=1, on=k).item() for k in (1, 2)]
            for _ in range(3)
        ]
    )
    row("two workers against one, the paper's experiment", spread(one / two), 1.8)
    before, after = peak_memory("simulate(n=4000, times=[1, 9], realizations=1)", "simulate(n=9)")
    row("peak memory at N = 4000, in N² doubles", f"{(after - before) / 8 / 4000**2:.3g}", "≤ 4")

    def python(*arguments: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, *arguments], cwd=folder, check=True)

    tiny, imports = seconds(
        partial(python, "-m", "mcflow", "run", "s.zarr", "--n=10", "--quiet"),
        partial(python, "-c", "import numba, dask.array, zarr, xarray"),
    )
    row("a tiny run, in imports of its libraries", spread(tiny / imports), "≤ 3")


def plot(costs: dict[int, np.ndarray], rate: float, path: Path) -> None:
    sizes, medians = np.array(list(costs)), np.array([np.median(c, axis=1) for c in costs.values()])
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(3.8, 2.8))
        ax = figure.subplots()
        names = ["mcflow", *(f"{name} eigh" for name in PEERS)]
        for name, cost, colour, marker in zip(names, medians.T, COLOURS, "os^", strict=False):
            ax.loglog(sizes, 1e3 * cost, marker=marker, color=colour, label=name)
        ax.loglog(sizes, 4e3 / 3 * sizes**3 / rate, "k:", label="$4N^3/3$ at dgemm's rate")
        ax.set(xlabel="$N$", ylabel="milliseconds a matrix")
        ax.set_xticks(sizes, map(str, sizes))
        ax.legend()
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)


if __name__ == "__main__":
    print_machine()
    simulate(n=10)
    for peer in PEERS.values():
        peer(n=10, thetas=[6], times=[1], realizations=1)
    rate, costs = 0.0, {}
    for n in SIZES:
        rate, costs[n] = max(rate, dgemm_rate()), one_theta(n)
    header(
        "N", "ms a matrix", *(f"speed against {name}" for name in PEERS), "share of dgemm's rate"
    )
    for n, (ours, *others) in costs.items():
        share = f"{4 / 3 * n**3 / np.median(ours) / rate:.0%}"
        row(n, f"{1e3 * np.median(ours):.3g}", *(spread(peer / ours) for peer in others), share)
    plot(costs, rate, Path(sys.argv[1] if sys.argv[1:] else "out/dense.png"))
    print()
    header("job", "ratio", "target")
    theta_sweeps()
    overheads()
