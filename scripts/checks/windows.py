"""Whether `trajectories` finds no window without a teacher, and keeps the real ones."""

from itertools import product

import numpy as np

import theory
from theory import Model

N, DRAWS, STEP = 60, 200, 0.1
TRANSIENT, STRONG = 3, 10
THETAS = 0, TRANSIENT, STRONG
FALSE_WINDOWS, LOST_WINDOWS, FALSE_ENDS = 0.05, 0.05, 0.2
SHAPES = {
    "symmetric": {},
    "singular": {"observable": "singular"},
    "wide": {"aspect": 0.1},
    "tall": {"aspect": 3},
}
LEARNERS = {
    "flow": {},
    "flow, T = 0.5": {"temperature": 0.5},
    "steps": {"step_size": STEP},
    "steps, T = 0.5": {"step_size": STEP, "temperature": 0.5},
    "momentum": {"step_size": STEP, "momentum": 0.9},
    "momentum, T = 0.05": {"step_size": STEP, "momentum": 0.9, "temperature": 0.05},
    "SGD": {"step_size": STEP, "batch_size": 4},
    "own": {},
    "own, T = 0.5": {},
}


def _langevin(problem, temperature):
    """Yields the weights of the flow at a temperature, as a user would write it."""
    x, a = problem.inputs, problem.start
    rates = np.sum(x * x, axis=1)
    fitted = problem.targets @ x.T / rates
    for span in np.diff(problem.times, prepend=0):
        left = np.exp(-rates * span)
        heat = np.sqrt(temperature * (1 - left**2) / rates / len(x))
        a = fitted + (a - fitted) * left + heat * problem.rng.standard_normal(a.shape)
        yield a


def cold(problem):
    yield from _langevin(problem, 0)


def warm(problem):
    yield from _langevin(problem, 0.5)


OWN = {"own": cold, "own, T = 0.5": warm}


def _grids(results):
    """Yields the windows on 20, 50 and all 200 of the stored times."""
    for count in (20, 50, 200):
        kept = np.linspace(0, results.sizes["time"] - 1, count).round().astype(int)
        yield theory.trajectories(results.isel(time=kept))


def false_windows(run):
    """The share of draws with a window, for each learner and shape, on 20, 50 and 200 times."""
    draws = run.size(DRAWS)
    for learner, shape in run.each(product(LEARNERS, SHAPES)):
        model = Model(gamma=2, **LEARNERS[learner], **SHAPES[shape])
        times = np.geomspace(0.1, 2000, 200)
        if model.step_size:
            times = np.arange(200) + np.geomspace(1, 5000, 200).round()
        job = {"n": N, "theta": THETAS, "times": times, "keep": 1, "realizations": draws, "seed": 1}
        store = run.folder / f"windows {learner} {shape}.zarr"
        results = run.simulate(model, **job, learner=OWN.get(learner), store=store)
        shares = np.array([found.detected.mean("realization") for found in _grids(results)]).T
        cells = (" / ".join(f"{share:.1%}" for share in own) for own in shares)
        row = {f"θ = {theta}": cell for theta, cell in zip(THETAS, cells, strict=True)}
        run.row({"learner": learner, "shape": shape} | row)
        run.at_most(FALSE_WINDOWS, shares[0].max(), draws, f"no teacher, {learner}, {shape}")
        run.at_most(LOST_WINDOWS, 1 - shares[-1].min(), draws, f"lost, {learner}, {shape}")


def window_ends(run):
    """Where heated windows end, and how many close that never should, on 20, 50 and 200 times."""
    draws = run.size(DRAWS)
    for temperature, theta in run.each([(0.5, STRONG), (0.1, TRANSIENT), (0, TRANSIENT)]):
        model = Model(gamma=2, temperature=temperature)
        job = {"n": 100, "theta": theta, "times": "log:0.1:2000:200", "keep": 1, "seed": 1}
        grids = list(_grids(run.simulate(model, **job, realizations=draws)))
        closed = [(found.closed.sum() / found.detected.sum()).item() for found in grids]
        row = {"T": temperature, "θ": theta, "closed": " / ".join(f"{x:.1%}" for x in closed)}
        row["found"] = " / ".join(f"{found.detected.mean():.1%}" for found in grids)
        for name in ("t1", "t2"):
            medians = (theory.window_quantiles(found, 0.5)[name].item() for found in grids)
            row[f"median {name}"] = " / ".join(f"{median:.3g}" for median in medians)
        run.row(row)
        if model.regime(theta) == "strong":
            run.at_most(FALSE_ENDS, max(closed), draws, f"strong windows at T = {temperature}")


CHECKS = {"false-windows": false_windows, "window-ends": window_ends}
