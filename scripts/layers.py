"""The study and the picture of docs/layers.md: python scripts/layers.py [FOLDER]

It takes about three core-minutes. The stores stay in FOLDER (out/layers), so it resumes.
"""

import sys
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import mcflow
import theory
from mcflow.cli import main
from theory import Model, plots

THETA, NEARLY_BEST = 6, 0.95
W = [-np.inf, -3, -1.5, 0, 1.5, 3]
COUNTS = {1000: 3000, 10**4: 1500, 10**5: 600, 10**6: 200}  # N: realizations


def draw_windows(folder, ax):
    aspects, times = np.geomspace(0.1, 10, 41), np.geomspace(0.05, 1000, 600)
    models = [Model(aspect=k) for k in aspects]
    windows = np.array([model.windows(THETA)[0] for model in models])
    ax.fill_between(aspects, *windows.clip(max=1e9).T, color="0.9", lw=0, label="an outlier")
    job = {"n": 200, "times": "log:0.3:300:31", "keep": 1, "realizations": 30, "seed": 1}
    job |= {"sweep": {"aspect": [0.125, 0.25, 0.5, 1, 2, 4, 8]}, "store": folder / "aspects.zarr"}
    found = theory.trajectories(mcflow.simulate(models[0], theta=THETA, **job)).squeeze("theta")
    medians = theory.window_quantiles(found, 0.5)
    for k, (name, column) in enumerate({"left": "t_opt", "right": "right_t_opt"}.items()):
        sides, colour = [model.sides[k] for model in models], plots.COLOURS[k]
        overlaps = np.array([side.overlap(THETA, times) for side in sides])
        good = [times[own >= NEARLY_BEST * own.max()][[0, -1]] for own in overlaps]
        ax.fill_between(aspects, *np.transpose(good), color=colour, alpha=0.25, lw=0)
        ax.plot(aspects, [side.t_opt(THETA) for side in sides], color=colour, label=name)
        ax.plot(found.aspect, medians[column], "o", color=colour, mfc="white")
    ax.set(xscale="log", yscale="log", xlabel="aspect $K/N$", ylabel="time $t$")
    ax.set(xlim=(0.1, 10), ylim=(0.05, 1000))
    ax.legend(loc="upper right")


def at_reentry(model, counts, store):
    """Runs a sweep over N at the end of the window, prints its fits, and returns its collapse."""
    ((_, t2),) = model.windows(THETA)
    job = {"n": [*counts], "realizations": [*counts.values()], "times": round(t2, 6), "w": W}
    results = mcflow.simulate(model, **job, method="implicit", seed=1, store=store)
    main(["scaling", str(store), "--output", str(store.with_suffix(".pdf"))])
    return theory.collapse(results)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "out/layers")
    fewer = dict([*COUNTS.items()][:3])
    collapsed = {
        "A + Aᵀ": at_reentry(Model(), fewer, folder / "sum.zarr"),
        "K = N/4": at_reentry(Model(aspect=0.25), COUNTS, folder / "singular.zarr"),
    }
    with matplotlib.rc_context(plots.STYLE):
        figure = Figure(figsize=(7, 2.9))
        left, right = figure.subplots(1, 2)
        draw_windows(folder, left)
        collapsed = {name: own.sel(w=W[1:]) for name, own in collapsed.items()}
        plots.plot_collapse(collapsed, "q", right).legend()
        figure.savefig(folder / "layers.png", dpi=170)
    print(f"The picture is in {folder}.")
