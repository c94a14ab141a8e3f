"""The outlier's return to the bulk at large N: python scripts/scaling_study.py [FOLDER]

Prints the fits for two blocks and a power law, and draws their collapse and a model's two windows.
The stores stay in FOLDER (out/scaling), so the same command resumes.
"""

import argparse
from pathlib import Path

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import mcflow
import theory
from mcflow.cli import main
from theory import Model, Spectrum, plots

# N: realizations. The critical law has a deviation of 1.53, so 1000 give x an error under 0.05.
TWO_BLOCKS = {1000: 20_000, 3000: 8000, 10**4: 12_000, 30_000: 3000, 10**5: 2500, 10**6: 1100}
POWER_LAW = {300: 2000, 1000: 1500, 3000: 600, 10**4: 120}
W = [-np.inf, -3, -1.5, 0, 1.5, 3]


def reentry(model: Model, theta: float, counts: dict[int, int], store: Path) -> xr.Dataset:
    """Prints the fits at the end of the window of `theta`, and returns the collapse."""
    ((_, t2),) = model.windows(theta)
    job = {"n": list(counts), "realizations": list(counts.values()), "w": W, "times": round(t2, 6)}
    ds = mcflow.simulate(model, **job, method="implicit", seed=1, store=store)
    main(["scaling", str(store), "--output", str(store.with_suffix(".pdf"))])
    collapsed = theory.collapse(ds)
    critical = ds.eigenvalues.sel(w=0, index=0).squeeze().load()
    spread = (critical.std("realization", ddof=1) * collapsed.s.sel(w=0) ** 2).squeeze()
    print("At w = 0: N, the mean of x, and its deviation over that of the critical law")
    for n, count in counts.items():
        point, law = collapsed.sel(n=n, w=0).squeeze(), theory.EdgeLaw(0)
        error = np.sqrt((2 + law.excess_kurtosis) / (4 * count))
        ratio = spread.sel(n=n) / law.std
        print(f"{n:9,}  {point.x:6.3f} ± {point.x_error:.3f}  {ratio:.3f} ± {error:.3f}")
    return collapsed


def both_models(folder: Path, quick: bool) -> Figure:
    collapsed = {}
    for label, name, model, theta, counts in (
        ("two blocks", "reentry", Model(), 6, TWO_BLOCKS),
        ("power law", "power-law", Model(Spectrum.power_law(1.5, 0.1)), 4, POWER_LAW),
    ):
        if quick:
            counts = {n: count // 10 for n, count in list(counts.items())[:3]}
        found = reentry(model, theta, counts, folder / f"{name}.zarr")
        collapsed[label] = found.sel(n=[n for n in counts if np.log10(n) % 1 == 0])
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
        both_models(folder, options.quick).savefig(folder / "collapse.png", dpi=170)
        windows = two_windows(folder, *((10**6, 4) if options.quick else (10**7, 10)))
        windows.savefig(folder / "two-windows.png")
    print(f"The pictures are in {folder}.")
