"""Has scikit-learn's digits set an early-stopping window? python scripts/digits.py [FOLDER]

Writes digits.csv to FOLDER (out/digits), and sets the predicted window beside a simulation.
"""

import sys
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import mcflow
import theory
from theory import plots

THETA = 3


def quantile_text(quantile, name):
    """Returns a quantile of `theory.window_quantiles`, or the bound that the grid shows of it."""
    parts = {"": name, "< ": f"{name}_below", "> ": f"{name}_above"}
    known = {
        sign: quantile[part].item() for sign, part in parts.items() if quantile[part].notnull()
    }
    return "".join(f"{sign}{time:.4g}" for sign, time in known.items())


if __name__ == "__main__":
    folder, table = Path(sys.argv[1] if sys.argv[1:] else "out/digits"), load_digits().data
    folder.mkdir(parents=True, exist_ok=True)
    np.savetxt(folder / "digits.csv", table, fmt="%d", delimiter=",")
    model = theory.Model(theory.Spectrum.from_data(table, center=True, normalize=True))
    ds = mcflow.simulate(model, theta=THETA, times="log:0.1:1e6:57", realizations=400, seed=1)

    passages, compared = theory.trajectories(ds), theory.compare(ds).squeeze()
    ((t1, t2),), best = model.windows(THETA), model.best_stop(THETA)
    peak = compared.isel(time=compared.overlap.argmax("time"))
    print("| | theory, N = ∞ | simulation: median (10% to 90%) |\n|---|---|---|")
    spread = theory.window_quantiles(passages).squeeze("theta")
    for name, predicted in (("t1", t1), ("t_opt", best.time), ("t2", t2)):
        low, middle, high = (quantile_text(own, name) for _, own in spread.groupby("quantile"))
        print(f"| {name} | {predicted:.4g} | {middle} ({low} to {high}) |")
    found = f"mean {peak.overlap:.3f} ± {peak.overlap_error:.3f}"
    print(f"| best overlap | {best.overlap:.3f} | {found} |")
    last = compared.isel(time=-1)
    print(
        f"An outlier in {int(passages.detected.sum())} of 400. {int(compared.flagged.sum())} times "
        f"are flagged. At the last, the top is {last.top:.0f} and the edge {last.edge:.0f}."
    )

    with matplotlib.rc_context(plots.STYLE):
        figure = Figure(figsize=(7, 2.4))
        left, right = figure.subplots(1, 2)
        plots.plot_top(ds, left).set(ylim=(1, None), yscale="log")
        left.legend(loc="upper left")
        plots.plot_overlap(ds, right)
        figure.suptitle("Points: simulation. Theory: solid at $N$ = ∞, dashed at $N$ = 64.", size=8)
        figure.savefig(folder / "digits.png")
