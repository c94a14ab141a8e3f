"""Whether the simulated phase boundaries lie on the theory's at the same N."""

from itertools import product

import numpy as np

import theory
from theory import Model, Spectrum

JOB = {"theta": "lin:0:12:49", "times": "log:1:100:9,inf", "keep": 1}
SWEEP = {"lambda_minus": [0.1, 0.2, 0.4, 0.7, 1.0]}
OUTSIDE = {1: 0.317, 2: 0.046}  # the share of a normal law beyond so many errors


def boundaries(run):
    """The simulated phase boundaries, against the theory's at N = 200 and 800."""
    outside = []
    for n in run.each((200, 800)):
        job = JOB | {"n": n, "realizations": run.size(100), "seed": 1}
        found = theory.simulated_phases(run.simulate(**job, sweep=SWEEP))
        for name, value in product(("onset", "final"), SWEEP["lambda_minus"]):
            parts = ("", "_error", "_expected", "_uncertainty", "_limit")
            own, error, expected, doubt, limit = (
                found[name + part].sel(lambda_minus=value).item() for part in parts
            )
            row = {"N": n, "boundary": name, "λ₋": value, "simulated": own, "±": error}
            run.row(row | {"this N": expected, "uncertainty": doubt, "N = ∞": limit})
            outside.append(not abs(own - expected) < 2 * error + doubt)
    run.at_most(OUTSIDE[2], np.mean(outside), len(outside), "boundaries beyond two errors")


FLAT = Spectrum.two_block(0.5, 0.9)  # many times are nearly as good as the best
STUDIES = {
    "heated, so mostly independent": (Model(FLAT, temperature=1), "dense"),
    "implicit, so independent": (Model(FLAT), "implicit"),
    "one path, so correlated": (Model(FLAT), "dense"),
    "the paper's, correlated": (Model(), "dense"),
}


def onset_coverage(run):
    """How often the onset of 20 draws lies within its errors of the onset of 2000."""
    total, draws = run.size(2000, quick=100), 20
    job = {"n": 60, "theta": "lin:0:4:17", "times": "log:0.1:2000:30,inf", "keep": 1, "seed": 1}
    for name, (model, method) in run.each(STUDIES.items()):
        store = run.folder / f"onset {name}.zarr"
        results = run.simulate(model, **job, method=method, realizations=total, store=store).load()
        truth = theory.simulated_phases(results).onset.item()
        parts = (results.isel(realization=slice(k, k + draws)) for k in range(0, total, draws))
        found = [theory.simulated_phases(part) for part in parts]
        misses, errors = np.array([[f.onset - truth, f.onset_error] for f in found]).T
        row = {"times": name, "bias in errors": misses.mean() / errors.mean()}
        for width, allowed in OUTSIDE.items():
            outside = np.mean(~(abs(misses) <= width * errors))
            row[f"within {width}"] = f"{1 - outside:.0%}"
            run.at_most(allowed, outside, len(found), f"{name}, beyond {width} errors")
        run.row(row)


CHECKS = {"phases": boundaries, "onset-coverage": onset_coverage}
