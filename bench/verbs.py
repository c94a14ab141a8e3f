"""How the verbs that read a store grow with it: python bench/verbs.py

Each command runs once, in a fresh interpreter on one core. The ratios of time leave out the import
of the libraries, which would hide the growth.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import FLAGS, cores, header, median, row, size

import mcflow

SMALL = {"cases": size(9, 3), "realizations": size(300, 3), "growths": size(2, 1)}
FACTOR = size(10, 2)
TIMES = np.geomspace(0.3, 3000, size(24, 4))
VERBS = {
    "compare": [],
    "export": ["table.csv", "--overwrite"],
    "plot": ["--n=12", "--lambda-minus=0.1"],
    "stopping": [],
    "trajectories": [],
    "scaling": [],
}

_COMMAND = """
import sys, time
import theory.analysis.comparison
from mcflow.cli import main
if sys.argv[1] not in ("compare", "export"):
    import theory.plots
start = time.perf_counter()
main(sys.argv[1:])
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, peak, file=sys.stderr)
"""


class Cost(NamedTuple):
    whole: float  # in seconds
    working: float  # the same after the imports
    megabytes: float


def cost(verb: str, store: Path) -> Cost:
    command = [sys.executable, "-c", _COMMAND, verb, store.name, *VERBS[verb]]
    with cores(1):
        start = time.perf_counter()
        done = subprocess.run(command, cwd=store.parent, capture_output=True, check=True)
    working, kibibytes = map(float, done.stderr.split()[-2:])
    return Cost(time.perf_counter() - start, working, kibibytes * 1024 / 1e6)


def grown_store(store: Path, cases: int, realizations: int, growths: int) -> Path:
    """Returns a store that has all of `TIMES`, the last `growths` of them added one by one."""
    sweep = {"lambda_minus": np.linspace(0.1, 0.5, cases // 3)}
    job = {"realizations": realizations, "keep": 1, "seed": 1, "progress": False}
    for count in range(TIMES.size - growths, TIMES.size + 1):
        mcflow.simulate(n=[8, 12, 16], sweep=sweep, **job, times=TIMES[:count], store=store)
    return store


def growth(folder: Path) -> None:
    small = grown_store(folder / "small.zarr", **SMALL)
    larger = [
        grown_store(folder / f"{name}.zarr", **SMALL | {name: FACTOR * count})
        for name, count in SMALL.items()
    ]
    named = ", ".join(f"{count} {name}" for name, count in SMALL.items())
    header("verb", named, *(f"{FACTOR} times the {name}: time, memory" for name in SMALL))
    cost("plot", small)  # so that the libraries' files are in memory
    for verb in ["stopping"] if FLAGS.tiny else VERBS:
        first, *others = (cost(verb, store) for store in (small, *larger))
        ratios = (
            f"{other.working / first.working:.1f}×, {other.megabytes / first.megabytes:.2f}×"
            for other in others
        )
        row(f"`{verb}`", _text(first), *ratios)


def many_cases(folder: Path) -> None:
    sweep = {"lambda_minus": f"lin:0.05:0.5:{size(50, 2)}", "noise": f"lin:0.5:1.4:{size(10, 2)}"}
    job = {"n": 40, "times": "log:0.3:3000:12", "realizations": 5, "seed": 1, "progress": False}
    header("500 cases of 5 realizations, N = 40, 12 times", "`compare`", "`export`")
    for keep in [1] if FLAGS.tiny else [1, "all"]:
        store = folder / f"keep-{keep}.zarr"
        mcflow.simulate(sweep=sweep, **job, keep=keep, store=store)
        row(f"keep {keep}", *(_text(cost(verb, store)) for verb in ("compare", "export")))


def _text(found: Cost) -> str:
    return f"{median(found.whole)} s, {found.megabytes:.0f} MB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        growth(Path(name))
        many_cases(Path(name))
