"""How often the errors of `theory.scaling` cover the truth, and whether SGD reaches its limit."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

import theory
from mcflow.reports.cells import with_error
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
SGD = Model(gamma=2, step_size=0.2, batch_fraction=0.1)
SGD_JOB = {"theta": [0, 8], "times": 50, "keep": 1}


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


def mean_top(run, model, n, count):
    """Returns the mean top eigenvalue of a fresh run and its standard error, over θ."""
    results = run.simulate(model, n=n, realizations=count, **SGD_JOB, seed=5)
    top = results.eigenvalues.isel(index=0, time=0)
    return top.mean("realization"), top.std("realization", ddof=1) / np.sqrt(count)


def sgd_limit(run):
    """Whether the limit that `scaling` fits to SGD holds at four times the largest size."""
    sizes = run.size([50, 70, 100, 140, 200], [10, 20, 30])
    study = run.simulate(SGD, n=sizes, realizations=run.size(1000, 10), **SGD_JOB, seed=4)
    table, fits = theory.scaling_with_fits(study)
    large, count = 4 * sizes[-1], run.size(100, 3)
    top, top_error = mean_top(run, SGD, large, count)
    # This twin is the same SGD at the largest fitted size, but keeps that size's batch.
    twin = replace(SGD, batch_fraction=None, batch_size=SGD.setup.batch_at(sizes[-1]))
    twin_top, twin_error = mean_top(run, twin, large, run.size(10, 3))
    for fit in (fit for fit in fits if fit.name == "limit"):
        theta, line = fit.point["theta"], fit.line
        own = table.sel(theta=theta).isel(time=0)
        # The large run is not at N = ∞ either, so the fit's leading term is taken to its size.
        power = 1 if own.overlap_exponent_theory == 0 else 2 / 3
        expected = line.estimate + (line.fitted[-1] - line.estimate) / 4**power
        error, found = own.limit_error.item(), top.sel(theta=theta).item()
        both = np.hypot(error, top_error.sel(theta=theta).item())
        of_twin = np.hypot(error, twin_error.sel(theta=theta).item())
        misses = {
            "errors from the limit": (found - line.estimate) / both,
            "from the fit": (found - expected) / both,
            "fixed batch, from the fit": (twin_top.sel(theta=theta).item() - expected) / of_twin,
        }
        values = {
            "limit": with_error(line.estimate, error),
            "full batches": f"{own.limit_theory.item():.4f}",
            f"fit at {large}": f"{expected:.4f}",
            f"run at {large}": with_error(found, top_error.sel(theta=theta).item()),
        }
        run.row({"θ": theta} | values | misses)
        run.require(abs(misses["from the fit"]) < 3, f"θ = {theta}: the large run misses the fit")
        if power == 1:
            run.require(abs(misses["errors from the limit"]) < 3, f"θ = {theta}: the limit misses")
        run.require(abs(misses["fixed batch, from the fit"]) > 3, f"θ = {theta}: the twin agrees")
    run.require(table.limit.notnull().all(), "a limit is not fitted")


CHECKS = {"coverage": coverage, "sgd-limit": sgd_limit}
