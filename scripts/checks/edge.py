"""What the top of the spectrum does in pure noise, and just below the threshold."""

import numpy as np
from scipy.stats import skew

from theory import Model, Spectrum
from theory.finite.edge_law import SKEWED_AT

_SINGULAR = {"observable": "singular"}
_EARLY, _ALL = [0.01, 0.1, 0.3, 1, 3, 10], [0.3, 3, 1000]
_ONE_BLOCK = Spectrum.two_block(0.5, 1)

NOISES = {
    "singular, GOE start, N = 30": (Model(**_SINGULAR), 30, _EARLY),
    "singular, GOE start, N = 200": (Model(**_SINGULAR), 200, _EARLY),
    "singular, GOE start, null modes": (Model(gamma=0.2, noise=0.3, **_SINGULAR), 50, _ALL),
    "the paper's": (Model(), 50, _ALL),
    "iid start": (Model(init="iid"), 50, _ALL),
    "one slow mode": (Model(Spectrum.two_block(0.98)), 50, _ALL),
    "five outputs": (Model(aspect=0.05), 100, _ALL),
    "k = 4": (Model(aspect=4), 25, _ALL),
    "Gaussian inputs": (Model(Spectrum.gaussian()), 30, _ALL),
    "Laplace, k = 0.2": (Model(aspect=0.2, noise_law="laplace"), 50, _ALL),
    "Laplace": (Model(_ONE_BLOCK, noise_law="laplace"), 100, _ALL),
    "student:5": (Model(_ONE_BLOCK, noise_law="student:5"), 100, _ALL),
    "student:3": (Model(noise_law="student:3"), 50, _ALL),
}
# The first row is where `theory/finite/edge_law.py` has its values from.
SKEWED = {
    "one block, N = 27,000": (Model(_ONE_BLOCK), 27_000, 1, 60_000),
    "the paper's, N = 200": (Model(), 200, 160, 10_000),
    "k = 1/2, N = 300": (Model(aspect=0.5), 300, 10, 10_000),
}


def blind_alarms(run):
    """How often the measure `blind` sees an outlier in pure noise, at each time."""
    count = run.size(4000, 20)
    for name, (model, n, times) in run.each(NOISES.items()):
        job = {"n": n, "theta": 0, "times": times, "keep": 1, "realizations": count, "seed": 1}
        overlaps = run.simulate(model, **job, measure="blind").estimated_overlap
        rates = (overlaps > 0).mean("realization").to_numpy()
        run.row({"model": name, "least": rates.min(), "most": rates.max()})
        run.at_most(0.01, rates.max(), count, name)


def skewness(run):
    """The overlap's skewness up to the threshold, against the predicted one."""
    for name, (model, n, t, count) in run.each(SKEWED.items()):
        job = {"n": n, "w": SKEWED_AT, "times": t, "realizations": run.size(count, 20), "seed": 3}
        results = run.simulate(model, **job, method="implicit").squeeze()
        found = skew(results.overlaps.to_numpy())
        predicted = model.prediction(results.theta.to_numpy(), t, n)
        room = 2.5 / np.cbrt(predicted.edge_modes[0])
        for w, own, expected in zip(SKEWED_AT, found, predicted.overlap_skewness, strict=True):
            run.row({"model": name, "w": w, "simulated": own, "predicted": expected})
            run.require(not abs(own - expected) > room, f"{name} at w = {w}")


CHECKS = {"blind-alarms": blind_alarms, "skewness": skewness}
