"""How often `theory.compare` errs, on many models: python scripts/flag_rates.py

Each model's realizations are split into runs of 2, 5, 20 and 200, and also judged all together.
This takes about two minutes on one core.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr
from sklearn.datasets import load_digits, load_wine

import mcflow
import theory
from theory import Model, Spectrum

SEED = 7
THETAS = [0, 1.5, 2.5, 6, 12]
TIMES = [0, 0.5, 2, 7, 30, 120, 200, 500, 2000, np.inf]
RUNS = {2: 6, 5: 6, 20: 6, 200: 2, 800: 1}  # realizations in a run: runs, which share none

two_block = Spectrum.two_block
_noise = np.random.default_rng(SEED).standard_normal
_wine = load_wine().data


def from_data(table: np.ndarray) -> Model:
    return Model(Spectrum.from_data(table, center=True, normalize=True))


MODELS = {
    "paper, N = 20": (Model(), 20),
    "paper, N = 120": (Model(), 120),
    "paper, N = 300": (Model(), 300),
    "one slow mode": (Model(two_block(0.99)), 100),
    "one very slow mode": (Model(two_block(0.975, 0.02), gamma=3), 40),
    "one fast mode": (Model(two_block(0.0125)), 80),
    "teacher on one slow mode": (Model(two_block(0.98, 0.2), teacher=[0.2, 0.8]), 50),
    "teacher on one fast mode": (Model(two_block(0.025), teacher=[0.9, 0.1]), 40),
    "one null mode": (Model(gamma=0.98, init_scale=3), 50),
    "three blocks": (Model(Spectrum.blocks([2, 0.5, 0.05], [0.02, 0.96, 0.02])), 50),
    "null modes": (Model(gamma=0.4), 70),
    "no initialisation": (Model(gamma=2, init_scale=0), 50),
    "no noise": (Model(two_block(0.9), noise=0), 50),
    "loud noise": (Model(two_block(0.3, 0.5), noise=3), 60),
    "random teacher": (Model(two_block(0.2), teacher="random"), 50),
    "random, one fast mode": (Model(two_block(0.02, 0.05), teacher="random"), 50),
    "random, no noise at all": (Model(teacher="random", noise=0, init_scale=0), 40),
    "rising power law": (Model(Spectrum.power_law(1), gamma=1.5), 60),
    "falling power law": (Model(Spectrum.power_law(-1.5, 0.03)), 60),
    "weight decay": (Model(weight_decay=0.005), 60),
    "momentum": (Model(step_size=1.2, momentum=0.6), 50),
    "Gaussian, gamma = 3": (Model(Spectrum.gaussian(), gamma=3), 90),
    "Gaussian, gamma = 1": (Model(Spectrum.gaussian()), 90),
    "singular values": (Model(observable="singular"), 70),
    "singular, one slow mode": (Model(two_block(0.98), observable="singular"), 50),
    "digits": (from_data(load_digits().data), 64),
    "wine": (from_data(_wine / _wine.std(axis=0)), 13),
    "wide data": (from_data(_noise((25, 50)) / np.arange(1, 51) ** 0.5), 50),
}


def simulate(model: Model, n: int) -> xr.Dataset:
    times = np.unique(np.ceil(TIMES)) if model.step_size else TIMES
    return mcflow.simulate(
        model, n=n, theta=THETAS, times=times, seed=SEED, keep="all" if n <= 100 else 1,
        realizations=max(size * count for size, count in RUNS.items()), progress=False,
    )  # fmt: skip


def runs(whole: xr.Dataset, size: int) -> Iterator[xr.Dataset]:
    for start in range(0, size * RUNS[size], size):
        yield whole.isel(realization=slice(start, start + size))


def differs(results: xr.Dataset, model: Model | None = None) -> bool:
    return bool(theory.compare(results, model).flagged.any())


def measure(model: Model, n: int) -> dict[str, float]:
    """Counts of correct runs that differ, and what becomes of a run of 20 that is made wrong."""
    whole = simulate(model, n)
    row: dict[str, float] = {f"R={size}": sum(map(differs, runs(whole, size))) for size in RUNS}
    run, table = next(runs(whole, 20)), theory.compare(whole)
    louder = replace(model, noise=1.2 * model.noise, init_scale=1.2 * model.init_scale)
    row["theta/1.2 caught"] = differs(run.assign_coords(theta=run["theta"] / 1.2))
    row["noise*1.2 caught"] = differs(run, louder)
    zeroed = (theory.compare(each.assign(overlaps=0 * each["overlaps"])) for each in (run, whole))
    row["zeros agree"] = sum(int((each["verdict"] == "agrees").sum()) for each in zeroed)
    for name in ("top", "overlap"):
        beyond_chance = abs(table[name] - table[f"{name}_expected"]) - 3 * table[f"{name}_error"]
        uncertainty = table[f"{name}_uncertainty"]
        row[f"{name} bias/u"] = float((beyond_chance / uncertainty.where(uncertainty > 1e-9)).max())
    return row


if __name__ == "__main__":
    rows = []
    for name, (model, n) in MODELS.items():
        rows.append(row := measure(model, n))
        if len(rows) == 1:
            print(" " * 24, *row, sep="  ")
        cells = (f"{value:{len(column)}.2g}" for column, value in row.items())
        print(f"{name:24}", *cells, sep="  ", flush=True)
    for size, count in RUNS.items():
        false_alarms = sum(row[f"R={size}"] for row in rows)
        print(f"Correct runs of {size}: {false_alarms} of {count * len(rows)} differ")
