"""The re-entry transition of the paper's model at large N: python scripts/scaling_study.py [FOLDER]

Prints the exponents and the edge law's means, and draws the collapse and a model with two windows.
The stores stay in FOLDER (out/scaling), so the same command resumes.
"""

import argparse
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import mcflow
import theory
from mcflow.cli import main
from theory import Model, Spectrum, plots

# N: realizations. The critical law has a deviation of 1.53, so 1000 give x an error under 0.05.
FULL = {1000: 20_000, 10_000: 12_000, 100_000: 2500, 1_000_000: 1100}
QUICK = {1000: 2000, 10_000: 1000, 100_000: 400}
W = [-np.inf, -3, -1.5, 0, 1.5, 3]


def reentry(folder: Path, counts: dict[int, int]) -> Figure:
    ((_, t2),) = Model().windows(6)
    store = folder / "reentry.zarr"
    sizes = {"n": list(counts), "realizations": list(counts.values())}
    ds = mcflow.simulate(**sizes, w=W, times=round(t2, 6), method="implicit", seed=1, store=store)
    main(["scaling", str(store), "--output", str(folder / "collapse.pdf")])
    collapsed = theory.collapse(ds)
    for w, name in ((-np.inf, "Tracy-Widom"), (0, "the critical law")):
        point = collapsed.sel(n=max(counts), w=w).squeeze()
        print(
            f"N = {max(counts)}, w = {w}: mean x {point.x:.3f} ± {point.x_error:.3f}; {name} has "
            f"{point.x_theory:.3f}; 3 errors + 1/s is {3 * point.x_error + 1 / point.s:.3f}"
        )
    return plots.collapse_figure(collapsed)


def two_windows(folder: Path, n: int, realizations: int) -> Figure:
    model = Model(Spectrum.two_block(0.98, 0.01), gamma=1.5, teacher=[0.05, 0.95])
    times = [1, 1.5, 2, 2.4, 2.8, 4, 8, 16, 32, 50, 70, 100, 140, 250, 400]
    job = {"theta": 3.6, "times": times, "realizations": realizations, "method": "implicit"}
    ds = mcflow.simulate(model, n=n, **job, seed=1, store=folder / "windows.zarr")
    figure = Figure(figsize=(3.8, 2.7))
    ax = plots.plot_overlap(ds, figure.subplots())
    for window in model.windows(3.6):
        ax.axvspan(*window, color="0.92", linewidth=0, zorder=0)
    ax.set(yscale="log", ylim=(1e-6, 1), title=f"$N$ = {n:,}. Solid: $N$ = ∞. Dashed: this $N$.")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/scaling"))
    parser.add_argument("--quick", action="store_true", help="smaller sizes, for a few minutes")
    options = parser.parse_args()
    folder = options.folder / ("quick" if options.quick else "full")
    with matplotlib.rc_context(plots.STYLE):
        reentry(folder, QUICK if options.quick else FULL).savefig(folder / "collapse.png")
        windows = two_windows(folder, *((10**6, 4) if options.quick else (10**7, 10)))
        windows.savefig(folder / "two-windows.png")
    print(f"The pictures are in {folder}.")
