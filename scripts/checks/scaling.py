"""How often the errors of `theory.scaling` cover the truth."""

from collections import defaultdict

import numpy as np

import theory
from theory import Model
from theory.analysis.extrapolation import extrapolate

SIZES = [100, 200, 400, 800, 1600, 3200]
CHOICES = [[200, 800, 3200], [100, 400, 1600, 3200], SIZES]
T2 = round(Model().windows(6)[0][1], 6)
BY_W = {"w": [-np.inf, -2, -1, 0, 1, 2], "times": T2, "seed": 2}
BY_TIME = {"theta": 6, "times": "log:40:1000:8", "seed": 3}
EXPONENTS = [
    ("shift_exponent", {"w": -np.inf}),
    *((f"{name}_exponent", {"w": w}) for name in ("fluctuation", "overlap") for w in (-np.inf, 0)),
]


def report(run, label, sizes, studies):
    """Prints and judges a row. Each study has its miss, its error, and the statistical part."""
    resolved = [study for study in studies if np.isfinite(study[0])]
    miss, error, statistical = np.abs(resolved).reshape(-1, 3).T
    bounds = {"within 1 error": error, "2 errors": 2 * error, "2 statistical": 2 * statistical}
    shares = {name: (miss < bound).sum() / max(miss.size, 1) for name, bound in bounds.items()}
    run.row({"": label, "sizes": len(sizes), "resolved": f"{miss.size}/{len(studies)}"} | shares)
    what = f"{label}, {len(sizes)} sizes"
    run.require(resolved, f"{what}: no study is resolved")
    run.at_most(0.05, 1 - shares["2 errors"], miss.size, f"{what}: misses by over 2 errors")


def synthetic(run, sizes, noise):
    """Plants an exponent under corrections of random size."""
    rng, n, rows = run.rng(1), np.array(sizes, float), []
    terms, corrections = np.c_[-np.log(n), n**0], np.c_[n ** (-1 / 3), n ** (-2 / 3)]
    for _ in range(run.size(1000, 10)):
        values = (
            terms @ [2 / 3, 1] + corrections @ rng.normal(size=2) + rng.normal(0, noise, n.size)
        )
        fit = extrapolate(n, values, np.full(n.size, noise), terms, corrections)
        error = np.hypot(fit.statistical, fit.systematic)
        rows.append((fit.estimate - 2 / 3, error, fit.statistical))
    report(run, f"synthetic, noise {noise}", sizes, rows)


def real(run, whole, sizes, wanted):
    """Cuts a long run into independent studies of 200 realizations."""
    rows = defaultdict(list)
    for first in range(0, whole.sizes["realization"], 200):
        study = whole.sel(n=sizes).isel(realization=slice(first, first + 200))
        table = theory.scaling(study, resamples=100)
        for name, point in wanted:
            own = table.sel(point).isel(time=0)
            miss = own[name] - own[f"{name}_theory"]
            label = name + "".join(f", w = {w}" for w in point.values() if name != "t_c")
            rows[label].append(
                (miss.item(), own[f"{name}_error"].item(), own[f"{name}_statistical"].item())
            )
    for label, found in rows.items():
        report(run, label, sizes, found)


def coverage(run):
    """How often the errors of `scaling` cover the truth. The same command resumes its stores."""
    for noise in (0.05, 0.005):
        for sizes in run.each(CHOICES):
            synthetic(run, sizes, noise)
    for name, job, count, wanted in (
        ("by-w", BY_W, 8000, [*EXPONENTS, ("limit", {"w": -np.inf}), ("theta_c", {"w": 0})]),
        ("by-time", BY_TIME, 4000, [("t_c", {"theta": 6})]),
    ):
        job = job | {"realizations": run.size(count, 20), "store": run.folder / f"{name}.zarr"}
        whole = run.simulate(n=SIZES, **job, method="implicit", keep=1).load()
        for sizes in run.each(CHOICES):
            real(run, whole, sizes, wanted)


CHECKS = {"coverage": coverage}
