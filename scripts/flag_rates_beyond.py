"""How often `theory.compare` errs with several directions, and with noise that is not Gaussian.

    python scripts/flag_rates_beyond.py [directions] [laws]

Each model's realizations are split into runs of 2, 5 and 20, and also judged all together. Each
part takes about two minutes on one core.
"""

import sys
from dataclasses import replace

import numpy as np
import xarray as xr

import mcflow
import theory
from theory import Model, Spectrum

SEED = 7
TIMES = [0, 0.3, 1, 3, 8, 15, 25, 40, 100, 500, np.inf]
RUNS = {2: 2, 5: 2, 20: 2}  # realizations in a run: runs, which share none

_CROSSING = Model(strengths=[3, 7], teacher=[[0.9, 0.1], [0.1, 0.9]])
_THREE = [6, 4, 2.5]

# Each with its size and count of realizations.
MODELS = {
    "directions": {
        "crossing, N = 40": (_CROSSING, 40, 400),
        "crossing, N = 200": (_CROSSING, 200, 200),
        "four equal": (Model(strengths=[5] * 4), 100, 400),
        "close": (Model(strengths=[6, 5.5, 4.5]), 100, 400),
        "sixteen": (Model(strengths=np.linspace(12, 1, 16)), 120, 100),
        "singular values": (replace(_CROSSING, observable="singular"), 80, 400),
        "momentum": (replace(_CROSSING, step_size=1.2, momentum=0.6), 80, 400),
        "random, null modes": (Model(gamma=0.6, strengths=_THREE, teacher="random"), 80, 400),
        "power law": (Model(Spectrum.power_law(1), gamma=1.5, strengths=_THREE), 80, 400),
        "Gaussian inputs": (Model(Spectrum.gaussian(), gamma=3, strengths=_THREE), 80, 400),
        "no noise": (replace(_CROSSING, noise=0, init_scale=0), 40, 80),
        "student:5": (replace(_CROSSING, noise_law="student:5"), 100, 400),
    },
    "laws": {
        f"{law}, N = {n}": (Model(strengths=4, noise_law=law), n, count)
        for n, count in ((100, 800), (250, 160), (500, 80))
        for law in ("rademacher", "laplace", "student:5", "student:6", "student:8")
    },
}


def differs(results: xr.Dataset, model: Model | None = None) -> bool:
    return bool(theory.compare(results, model).flagged.any())


def measure(model: Model, n: int, count: int) -> dict[str, float]:
    """Counts of correct runs that differ, and whether wrong models do on 80 realizations."""
    whole = mcflow.simulate(
        model, n=n, theta=[0, 0.5, 1, 3], times=np.ceil(TIMES[2:]) if model.step_size else TIMES,
        keep="all" if n <= 40 else model.rank, measure="losses", realizations=count, seed=SEED,
        progress=False, workers=1,
    )  # fmt: skip
    row: dict[str, float] = {
        f"R={size}": sum(
            differs(whole.isel(realization=slice(k * size, (k + 1) * size))) for k in range(runs)
        )
        for size, runs in RUNS.items()
    }
    table = theory.compare(whole)
    row["all"] = bool(table.flagged.any())
    for name in ("top", "overlap"):
        value = table[f"{name}_expected" if model.observed.follows_edge_law else f"{name}_limit"]
        row[f"{name}/tolerance"] = float(
            (abs(table[name] - value) / table[f"{name}_tolerance"]).max()
        )
        row[f"{name} agrees"] = float((table[f"{name}_verdict"] == "agrees").mean())
    spectra = whole[["eigenvalues", "overlaps", "done"]].isel(realization=slice(80))
    stronger = [*model.strengths[:-1], 1.1 * model.strengths[-1]]
    row["10% caught"] = differs(spectra, replace(model, strengths=stronger))
    given = not isinstance(model.teacher, str)
    row["swap caught"] = (
        differs(spectra, replace(model, teacher=model.teacher[::-1])) if given else np.nan
    )
    return row


if __name__ == "__main__":
    for part in sys.argv[1:] or MODELS:
        for number, (name, arguments) in enumerate(MODELS[part].items()):
            row = measure(*arguments)
            if not number:
                print(f"{part:22}", *row, sep="  ")
            cells = (f"{value:{len(column)}.2g}" for column, value in row.items())
            print(f"{name:22}", *cells, sep="  ", flush=True)
