"""The two studies of docs/beyond.md: python scripts/beyond.py [FOLDER]

The stores and the pictures go to FOLDER (out/beyond), so the same command resumes.
"""

import argparse
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import mcflow
from theory import Model, Spectrum, plots
from theory.model import decoupled_directions
from theory.plots.style import COLOURS, legend_above

IN_TURN = Model(
    Spectrum.blocks([1, 0.1, 0.01, 0.001], [0.25] * 4),
    strengths=[1, 8, 80],
    teacher=np.eye(4)[:3].tolist(),
)
LAWS = ("gaussian", "student:5", "student:3", "student:2.5", "student:2.2")


def in_turn(folder: Path, theta: float = 2) -> Figure:
    times, curve = np.geomspace(0.1, 1e6, 29), np.geomspace(0.1, 1e6, 400)
    job = {"n": 1000, "theta": theta, "times": times, "realizations": 10, "seed": 1}
    ds = mcflow.simulate(IN_TURN, **job, method="lanczos", keep=3, store=folder / "in-turn.zarr")
    overlaps = ds.overlaps.squeeze("theta").sum("index")
    means, errors = overlaps.mean("realization"), overlaps.std("realization", ddof=1) / np.sqrt(10)
    figure = Figure(figsize=(4.5, 2.6))
    ax = figure.subplots()
    for a, direction in enumerate(decoupled_directions(IN_TURN)):
        ax.plot(curve, direction.overlap(theta, curve), color=COLOURS[a], label=f"direction {a}")
        ax.errorbar(times, means[:, a], errors[:, a], fmt="o", color=COLOURS[a], linewidth=0.8)
    ax.set(xscale="log", xlabel="time $t$", ylabel="overlap", ylim=(0, 1))
    legend_above(ax, 3)
    return figure


def heavy_tails(folder: Path) -> Figure:
    times = np.geomspace(0.1, 1000, 41)
    job = {"n": 500, "theta": 6, "times": times, "realizations": 60, "seed": 1, "method": "lanczos"}
    figure = Figure(figsize=(4.5, 2.8))
    ax = figure.subplots()
    for law, colour in zip(LAWS, COLOURS, strict=False):
        store = folder / f"{law.replace(':', '-')}.zarr"
        ds = mcflow.simulate(Model(noise_law=law), **job, store=store)
        overlaps = ds.overlaps.squeeze().to_numpy()
        ax.plot(times, np.median(overlaps, axis=0), "o-", color=colour, label=law)
        seen = [times[row > 0.5] for row in overlaps]
        ends = [own.max() for own in seen if own.size]
        print(law, f"above 1/2 in {len(ends)}; last at", np.quantile(ends, [0.25, 0.5, 0.75]))
    ax.plot(times, Model().overlap(6, times), "k--", linewidth=0.8, label="Gaussian, $N$ = ∞")
    ax.set(xscale="log", xlabel="time $t$", ylabel="median overlap", ylim=(0, 1))
    legend_above(ax, 3)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/beyond"))
    folder = parser.parse_args().folder
    with matplotlib.rc_context(plots.STYLE):
        heavy_tails(folder).savefig(folder / "heavy-tails.png")
        in_turn(folder).savefig(folder / "in-turn.png")
    print(f"The pictures are in {folder}.")
