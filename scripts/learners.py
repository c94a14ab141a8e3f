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

THETA, STEP = 3, 0.012
JOB = {"n": 200, "theta": THETA, "keep": 1, "realizations": 20, "seed": 1}
MARKS = {
    "t1": ("^", "the window opens"),
    "t_opt": ("o", "best time"),
    "t2": ("v", "the window closes"),
}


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
    """Draws the median t₁, t_opt and t₂ where most realizations have a window, and prints them.

    A median beyond the grid is an arrow at its bound.
    """
    passages = theory.trajectories(results).squeeze("theta")
    share = passages.detected.mean("realization")
    medians = unit * theory.window_quantiles(passages, 0.5).where(share >= 0.5)
    print(medians.assign(share=share).reset_coords(drop=True).to_pandas().dropna(axis=1, how="all"))
    for k, (column, (marker, label)) in enumerate(MARKS.items()):
        look = {"color": plots.COLOURS[k], "ls": ""}
        ax.plot(medians[name], medians[column], marker=marker, mfc="w", ms=4, label=label, **look)
        ax.plot(medians[name], medians[f"{column}_below"], marker="$↓$", **look)
        ax.plot(medians[name], medians[f"{column}_above"], marker="$↑$", **look)
    ax.set(xscale="log", yscale="log", ylim=(0.4, 120))


def draw_theory(models, values, ax, unit=1):
    ends = np.array([(own.windows(THETA) or [(np.nan, np.nan)])[0] for own in models])
    ax.fill_between(values, *(unit * ends.T), color="0.9", lw=0)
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
    grid, sweep = np.geomspace(0.002, 0.7, 120), {"temperature": [0.003, 0.01, 0.03, 0.1, 0.2, 0.3]}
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
    print(theory.window_quantiles(theory.trajectories(results), 0.5).to_dataframe().T.dropna())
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
