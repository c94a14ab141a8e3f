"""How often the errors of `theory.scaling` cover the truth: python scripts/scaling_coverage.py

A long run of the paper's model is cut into independent studies. Synthetic studies plant an
exponent under corrections of random size. The stores stay in FOLDER, so the same command resumes.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import xarray as xr

import mcflow
import theory
from theory import Model
from theory.analysis.extrapolation import extrapolate

SIZES = [100, 200, 400, 800, 1600, 3200]
CHOICES = [[200, 800, 3200], [100, 400, 1600, 3200], SIZES]
T2 = round(Model().windows(6)[0][1], 6)
BY_W = {"w": [-np.inf, -2, -1, 0, 1, 2], "times": T2, "realizations": 8000, "seed": 2}
BY_TIME = {"theta": 6, "times": "log:40:1000:8", "realizations": 4000, "seed": 3}
EXPONENTS = [
    ("shift_exponent", {"w": -np.inf}),
    *((f"{name}_exponent", {"w": w}) for name in ("fluctuation", "overlap") for w in (-np.inf, 0)),
]


def report(label: str, sizes: list[int], rows: list[tuple[float, float, float]]) -> None:
    """A row has the miss, the error, and its statistical part."""
    miss, error, statistical = np.abs([row for row in rows if np.isfinite(row[0])]).reshape(-1, 3).T
    shares = [
        f"{(miss < bound).sum() / max(miss.size, 1):4.0%}"
        for bound in (error, 2 * error, 2 * statistical)
    ]
    print(f"{label:32}{len(sizes):6}{miss.size:6}/{len(rows):<5}", *shares, sep="    ", flush=True)


def synthetic(sizes: list[int], noise: float, studies: int = 1000) -> None:
    rng, n, rows = np.random.default_rng(1), np.array(sizes, float), []
    terms, corrections = np.c_[-np.log(n), n**0], np.c_[n ** (-1 / 3), n ** (-2 / 3)]
    for _ in range(studies):
        values = (
            terms @ [2 / 3, 1] + corrections @ rng.normal(size=2) + rng.normal(0, noise, n.size)
        )
        fit = extrapolate(n, values, np.full(n.size, noise), terms, corrections)
        error = np.hypot(fit.statistical, fit.systematic)
        rows.append((fit.estimate - 2 / 3, error, fit.statistical))
    report(f"synthetic, noise {noise}", sizes, rows)


def real(run: xr.Dataset, sizes: list[int], draws: int, wanted: list[tuple[str, dict]]) -> None:
    rows = defaultdict(list)
    for first in range(0, run.sizes["realization"], draws):
        study = run.sel(n=sizes).isel(realization=slice(first, first + draws))
        table = theory.scaling(study, resamples=100)
        for name, point in wanted:
            own = table.sel(point).isel(time=0)
            miss = own[name] - own[f"{name}_theory"]
            label = name + "".join(f", w = {w}" for w in point.values() if name != "t_c")
            rows[label].append(
                (miss.item(), own[f"{name}_error"].item(), own[f"{name}_statistical"].item())
            )
    for label, found in rows.items():
        report(label, sizes, found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/coverage"))
    parser.add_argument("--draws", type=int, default=200, help="of each size in a study")
    options = parser.parse_args()
    print(f"{'':32} sizes  resolved       within 1 error, 2 errors, 2 statistical errors")
    for noise in (0.05, 0.005):
        for sizes in CHOICES:
            synthetic(sizes, noise)
    for name, job, wanted in (
        ("by-w", BY_W, [*EXPONENTS, ("limit", {"w": -np.inf}), ("theta_c", {"w": 0})]),
        ("by-time", BY_TIME, [("t_c", {"theta": 6})]),
    ):
        store = options.folder / f"{name}.zarr"
        run = mcflow.simulate(n=SIZES, **job, method="implicit", keep=1, store=store).load()
        for sizes in CHOICES:
            real(run, sizes, options.draws, wanted)
