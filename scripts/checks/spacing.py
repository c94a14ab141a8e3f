"""Whether the spacing rule holds its level on any model, and stops near the best time."""

import numpy as np

import theory
from theory import Model, Spectrum

FALSE_ALARMS, LOSS = 0.025, 0.04
POWER_LAW = Spectrum.power_law(1.5, 0.001**0.5)
FLOW, STEPS = [0.3, 3, 30, 300], [3, 30, 300, 1000]
SGD = Model(gamma=2, step_size=0.1, batch_size=20)
# Each has its size and its times.
NOISE = {
    "the paper's, large": (Model(), 500, FLOW),
    "the paper's, small": (Model(), 50, FLOW),
    "power law": (Model(POWER_LAW), 200, FLOW),
    "tall": (Model(aspect=4), 50, FLOW),
    "wide": (Model(aspect=0.25), 300, FLOW),
    "Gaussian inputs": (Model(Spectrum.gaussian(), gamma=2), 100, FLOW),
    "few samples, with decay": (Model(gamma=0.5, weight_decay=0.05), 150, FLOW),
    "a temperature": (Model(gamma=2, temperature=0.5), 100, FLOW),
    "momentum": (Model(step_size=0.1, momentum=0.9, noise_law="rademacher"), 80, STEPS),
    "SGD": (SGD, 60, STEPS),
}
# Each has its θ, its size and its times.
TAUGHT = {
    "the paper's, θ = 6": (Model(), 6, 300, "log:0.1:2000:24"),
    "the paper's, θ = 3": (Model(), 3, 300, "log:0.1:2000:24"),
    "power law, θ = 12": (Model(POWER_LAW), 12, 300, "log:0.1:2000:24"),
    "SGD, θ = 5": (Model(gamma=2, step_size=0.1, batch_size=8), 5, 200, "steps:1:10000:24"),
    "K = 4N, θ = 6": (Model(aspect=4), 6, 200, "log:0.1:2000:24"),
}


def spacing_alarms(run):
    """With no teacher, the share of spectra that have an outlier, and of runs with a window."""
    draws = run.size(1000)
    for name, (model, n, times) in run.each(NOISE.items()):
        results = run.simulate(model, n=n, theta=0, times=times, realizations=draws, seed=1)
        alarms = (theory.count_outliers(results) > 0).mean("realization").to_numpy()
        windows = theory.trajectories(results, rule="spacing").detected.mean().item()
        shares = {"all times": alarms.mean(), "the worst time": alarms.max(), "windows": windows}
        run.row({"model": name, "N": n} | {key: f"{x:.1%}" for key, x in shares.items()})
        for what, share in shares.items():
            run.at_most(FALSE_ALARMS, share, draws, f"no teacher, {name}, {what}")


def spacing_stops(run):
    """The mean overlap at the spacing rule's stop, against the oracle's."""
    for name, (model, theta, n, times) in run.each(TAUGHT.items()):
        job = {"n": n, "theta": theta, "times": times, "keep": 8, "realizations": run.size(100, 2)}
        stops = theory.stopping(run.simulate(model, **job, seed=1)).squeeze()
        oracle, own = stops.sel(rule="oracle"), stops.sel(rule="spacing")
        row = {"oracle": oracle.mean_overlap.item(), "spacing": own.mean_overlap.item()}
        run.row({"model": name} | row | {"loss": f"{own.loss:.3f} ± {own.loss_error:.3f}"})
        run.require(np.all(own.loss <= LOSS), f"the spacing rule loses {own.loss:.3f} on {name}")


CHECKS = {"spacing-alarms": spacing_alarms, "spacing-stops": spacing_stops}
