"""The studies and the pictures of docs/learners.md: python scripts/learners.py [FOLDER]

It takes about a core-minute. The stores stay in FOLDER (out/learners), so it resumes.
"""

import sys
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import mcflow
import theory
from theory import Model, plots

FULL = Model(gamma=2, step_size=0.05)
LEARNERS = {
    "full batches": FULL,
    "SGD": replace(FULL, batch_size=8),
    "online SGD": replace(FULL, batch_size=8, online=True),
}


def network(problem):
    n, m = problem.inputs.shape
    x, y, rng = problem.inputs * m**0.5, problem.targets * m**0.5, problem.rng
    layers = [rng.standard_normal((2 * n, n)) / n**0.5, rng.standard_normal((n, 2 * n)) / n]
    means, squares = [0, 0], [0, 0]
    for step in range(int(problem.times[-1]) + 1):
        hidden = np.tanh(layers[0] @ x)
        error = layers[1] @ hidden - y
        if step in problem.times:
            loss = np.sum(error**2) / (2 * n * m)
            yield mcflow.Layer(layers[0], problem.teacher, numbers={"train_loss": loss})
        gradients = (layers[1].T @ error * (1 - hidden**2)) @ x.T, error @ hidden.T
        for k, gradient in enumerate(gradients):
            means[k] = 0.9 * means[k] + 0.1 * gradient
            squares[k] = 0.999 * squares[k] + 0.001 * gradient**2
            size = np.sqrt(squares[k] / (1 - 0.999 ** (step + 1))) + 1e-8
            layers[k] = layers[k] - 0.003 * means[k] / (1 - 0.9 ** (step + 1)) / size


def windows(folder):
    """Returns the mean overlap of each learner, over a bar for its median window."""
    figure, job = Figure(figsize=(5, 3.2)), {"n": 200, "theta": 5, "keep": 8, "seed": 1}
    ax = figure.subplots()
    for k, (name, model) in enumerate(LEARNERS.items()):
        store, look = folder / f"{name}.zarr", {"color": plots.COLOURS[k]}
        results = mcflow.simulate(model, times="steps:2:20000:40", store=store, **job)
        passages = theory.trajectories(results, rule="spacing")
        ends = theory.window_quantiles(passages, 0.5).squeeze()
        print(name, {key: float(ends[key]) for key in ("t1", "t_opt", "t2", "t2_above")})
        overlap = results.overlaps.sel(index=0).mean("realization").squeeze()
        ax.plot(results.time, overlap, label=name, **look)
        is_closed, height = bool(np.isfinite(ends.t2)), -0.06 * (k + 1)
        last = ends.t2 if is_closed else results.time[-1]
        ax.plot([ends.t1, last], [height] * 2, lw=3, solid_capstyle="butt", **look)
        ax.plot(last, height, marker="" if is_closed else ">", **look)
    ax.set(xscale="log", xlabel="step", ylabel="top overlap", yticks=np.linspace(0, 1, 6))
    ax.legend()
    return figure


def hidden_layer(folder):
    """Returns the spectrum of a network's hidden layer, and its top right overlap."""
    model, store = Model(gamma=2, observable="singular"), folder / "network.zarr"
    job = {"n": 100, "theta": 6, "times": "steps:1:2000:30", "realizations": 6, "seed": 1}
    results = mcflow.simulate(model, learner=network, store=store, **job)
    stops = theory.stopping(results).sel(rule=["oracle", "spacing", "end"]).squeeze()
    print(stops[["time", "overlap"]].median("realization").to_dataframe()[["time", "overlap"]])
    figure = Figure(figsize=(7.5, 2.9))
    left, right = figure.subplots(1, 2)
    plots.plot_evolution(results, ax=left)
    plots.plot_overlap(results, right)
    return figure


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "out/learners")
    with matplotlib.rc_context(plots.STYLE):
        for name, draw in {"sgd": windows, "network": hidden_layer}.items():
            draw(folder).savefig(folder / f"{name}.png", dpi=170)
    print(f"The pictures are in {folder}.")
