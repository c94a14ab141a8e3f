"""Kill runs at random moments, and check every store that they leave: python scripts/soak.py
[KILLS]

A third of the kills each fall while a store is made, while it fills and while it grows. After each,
what is marked done must have the bits of an unbroken run. So must everything after the last resume.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import mcflow

STUDY = ["--theta=0,6", "--times=log:0.1:100:40", "--seed=7", "--quiet"]
FIRST = ["--n=40,120", "--gamma=1,2", "--realizations=30"]
GROWN = ["--n=40,120,60", "--gamma=1,2", "--realizations=45"]


def command(store: Path, options: list[str]) -> list:
    return [sys.executable, "-m", "mcflow", "run", store, *STUDY, *options]


def kill_soon_after(store: Path, options: list[str], moment, longest: float, rng) -> bool:
    """Returns whether the run was still going."""
    with subprocess.Popen(command(store, options)) as run:
        while run.poll() is None and not moment():
            time.sleep(0.001)
        time.sleep(longest * rng.random() ** 2)
        status = run.poll()  # read first, since on Windows a kill gives the status of a failure
        run.kill()
    assert not status, f"the run failed with status {status}"
    return status is None


def check(store: Path, unbroken) -> bool:
    """Returns whether all is done."""
    if not (store / "zarr.json").exists():
        return False
    found = mcflow.load(store).compute()
    wanted = unbroken.sel(n=found.n, realization=found.realization, index=found["index"])
    for name in ("eigenvalues", "overlaps"):
        np.testing.assert_array_equal(found[name], wanted[name].where(found.done))
    return bool(found.done.all())


def one_life(store: Path, unbroken, rng) -> int:
    """Returns how many kills hit a running process."""
    lock, header = store.with_suffix(".zarr.lock"), store / "zarr.json"

    def chunks() -> int:
        return len(list(store.glob("*/eigenvalues/c.*")))

    hits = kill_soon_after(store, FIRST, lock.exists, 0.25, rng)
    check(store, unbroken)
    before = chunks()
    hits += kill_soon_after(store, FIRST, lambda: chunks() > before, 0.8, rng)
    check(store, unbroken)
    written = header.stat().st_mtime_ns
    hits += kill_soon_after(store, GROWN, lambda: header.stat().st_mtime_ns != written, 0.3, rng)
    check(store, unbroken)
    subprocess.run(command(store, GROWN), check=True)
    assert check(store, unbroken)
    assert not list(store.rglob("*.partial"))
    return hits


if __name__ == "__main__":
    kills, hits, rng = int(sys.argv[1]) if sys.argv[1:] else 100, 0, random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command(Path(folder, "unbroken.zarr"), GROWN), check=True)
        unbroken = mcflow.load(Path(folder, "unbroken.zarr")).compute()
        while hits < kills:
            with tempfile.TemporaryDirectory() as life:
                hits += one_life(Path(life, "s.zarr"), unbroken, rng)
    print(f"{hits} kills; every store had the bits of the unbroken run.")
