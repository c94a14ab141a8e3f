"""The outlier's return to the bulk at large N: python scripts/scaling_study.py [FOLDER]

Prints the fits for two blocks and a power law, and draws their collapse and a model's two windows.
The stores stay in FOLDER (out/scaling), so the same command resumes.
"""

import argparse
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import mcflow
import theory
from mcflow.cli import main
from theory import Model, Spectrum, plots

# N: realizations.
TWO_BLOCKS = {1000: 5000, 3000: 2500, 10**4: 3000, 30_000: 800, 10**5: 700, 10**6: 300}
POWER_LAW = {300: 700, 1000: 500, 3000: 200, 10**4: 40}
CRITICAL = {1000: 30_000, 3000: 15_000, 10**4: 20_000, 30_000: 5000, 10**5: 3000}
W = [-np.inf, -3, -1.5, 0, 1.5, 3]


def at_the_end(
    model: Model, theta: float, counts: dict[int, int], store: Path, quick: bool, **job: Any
) -> xr.Dataset:
    """Runs a sweep at the end of the window of `theta`, and prints its fits."""
    if quick:
        counts = {n: count // 10 for n, count in list(counts.items())[:3]}
    ((_, t2),) = model.windows(theta)
    job |= {"n": list(counts), "realizations": list(counts.values()), "times": round(t2, 6)}
    results = mcflow.simulate(model, **job, method="implicit", store=store)
    main(["scaling", str(store), "--all", "--output", str(store.with_suffix(".pdf"))])
    return results


def overlay(runs: dict[str, xr.Dataset]) -> Figure:
    """Of the sizes that are powers of ten, or it would be crowded."""
    collapsed = {label: theory.collapse(run) for label, run in runs.items()}
    return plots.collapse_figure(
        {label: each.sel(n=np.log10(each.n) % 1 == 0) for label, each in collapsed.items()}
    )


def both_models(folder: Path, quick: bool) -> Figure:
    power_law = Model(Spectrum.power_law(1.5, 0.1))
    blocks = at_the_end(Model(), 6, TWO_BLOCKS, folder / "reentry.zarr", quick, w=W, seed=1)
    power = at_the_end(power_law, 4, POWER_LAW, folder / "power-law.zarr", quick, w=W, seed=1)
    return overlay({"two blocks": blocks, "power law": power})


def print_deviations(run: xr.Dataset) -> None:
    law, top = theory.EdgeLaw(0), run.eigenvalues.sel(index=0).squeeze().load()
    ratios = top.std("realization", ddof=1) * theory.collapse(run).s.squeeze() ** 2 / law.std
    errors = ratios * np.sqrt((2 + law.excess_kurtosis) / (4 * top.count("realization")))
    print("N, and the deviation of x at w = 0 over that of the critical law")
    for n, ratio, error in zip(run.n.values, ratios.values, errors.values, strict=True):
        print(f"{n:9,}  {ratio:.3f} ± {error:.3f}")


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
    store = folder / "critical.zarr"
    print_deviations(at_the_end(Model(), 6, CRITICAL, store, options.quick, w=0, seed=2))
    with matplotlib.rc_context(plots.STYLE):
        both_models(folder, options.quick).savefig(folder / "collapse.png", dpi=170)
        windows = two_windows(folder, *((10**6, 4) if options.quick else (10**7, 10)))
        windows.savefig(folder / "two-windows.png")
    print(f"The pictures are in {folder}.")
