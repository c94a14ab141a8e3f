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
    for name, predicted in (("t1", t1), ("t_opt", best.time), ("t2", t2)):
        low, middle, high = np.nanquantile(passages[name], [0.1, 0.5, 0.9])
        print(f"| {name} | {predicted:.4g} | {middle:.4g} ({low:.4g} to {high:.4g}) |")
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
