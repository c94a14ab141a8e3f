"""The studies and the pictures of docs/learners.md: python scripts/learners.py [FOLDER]

It takes about a core-minute. The stores stay in FOLDER (out/learners), so it resumes.
"""

import sys
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import mcflow
import theory
from theory import Model, plots

THETA, STEP = 5, 0.012
JOB = {"n": 200, "theta": THETA, "keep": 1, "realizations": 20, "seed": 1}


def two_layers(problem):
    x, y, eta = problem.inputs, problem.targets, 0.04
    first = problem.start
    second = problem.rng.standard_normal(first.shape) / np.sqrt(len(first))
    xx, yx, step = x @ x.T, y @ x.T, 0
    for t in problem.times:
        while step * eta < t:
            error = yx - second @ first @ xx
            first, second = first + eta * second.T @ error, second + eta * error @ first.T
            step += 1
        yield second @ first


def draw_windows(results, name, ax, unit=1):
    """Draws the median times at which the overlap passes a half, and at which it is best."""
    overlaps = results.overlaps.squeeze().transpose(name, "realization", "time").to_numpy()
    times, values = unit * results.time.to_numpy(), results[name].to_numpy()
    good = overlaps >= 0.5
    first, last = times[good.argmax(axis=2)], times[::-1][good[..., ::-1].argmax(axis=2)]
    marks = {"overlap rises to ½": first, "best time": times[overlaps.argmax(axis=2)]}
    for (label, found), marker in zip((marks | {"falls to ½": last}).items(), "^ov", strict=True):
        ax.plot(values, np.median(found, axis=1), marker, mfc="white", ms=4, label=label)
    ax.set(xscale="log", yscale="log", ylim=(0.1, 500))


def draw_theory(models, values, ax, unit=1):
    times = np.geomspace(0.1, 500, 800)
    above = [
        times[own.overlap(THETA, np.ceil(times / unit) if unit < 1 else times) >= 0.5]
        for own in models
    ]
    ends = np.array([own[[0, -1]] if own.size else [np.nan] * 2 for own in above])
    ax.fill_between(values, *ends.T, color="0.9", lw=0)
    ax.plot(values, [unit * own.t_opt(THETA) for own in models], color="0.5", lw=0.8)


def windows(folder):
    figure = Figure(figsize=(7, 2.9))
    left, right = figure.subplots(1, 2, sharey=True)
    times, model = np.geomspace(0.2, 400, 60), Model(gamma=2, step_size=STEP)
    sweep = {"batch_size": [1, 2, 4, 8, 32]}
    job = JOB | {"times": np.unique(np.round(times / STEP)), "sweep": sweep, "realizations": 10}
    draw_theory([model] * 2, [0.8, 40], left, STEP)
    draw_windows(mcflow.simulate(model, **job, store=folder / "sgd.zarr"), "batch_size", left, STEP)
    left.set(xlabel="batch size $b$", ylabel=r"time $t$, or $\eta$ × step", xlim=(0.8, 40))
    left.set_title("SGD, over the full batch as a reference")
    grid, sweep = np.geomspace(0.002, 3, 120), {"temperature": [0.003, 0.01, 0.03, 0.1, 0.3, 1]}
    draw_theory([Model(gamma=2, temperature=value) for value in grid], grid, right)
    heated = mcflow.simulate(
        Model(gamma=2), **JOB, times=times, sweep=sweep, store=folder / "heat.zarr"
    )
    draw_windows(heated, "temperature", right)
    right.set(xlabel="temperature $T$", title="A temperature, over its theory")
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def deeper(folder):
    job = JOB | {"n": 100, "times": "log:0.1:100:22", "realizations": 10}
    model = Model(gamma=2, init="iid")
    results = mcflow.simulate(model, **job, learner=two_layers, store=folder / "two-layers.zarr")
    print(theory.trajectories(results)[["t1", "t_opt", "t2"]].median().to_pandas())
    figure = Figure(figsize=(7, 2.7))
    left, right = figure.subplots(1, 2)
    plots.plot_top(results, left)
    plots.plot_overlap(results, right)
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "out/learners")
    with matplotlib.rc_context(plots.STYLE):
        for name, draw in {"sgd": windows, "two-layers": deeper}.items():
            draw(folder).savefig(folder / f"{name}.png", dpi=170)
    print(f"The pictures are in {folder}.")
