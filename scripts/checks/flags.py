"""How often `theory.compare` errs. Realizations are judged in separate runs, and all together."""

from dataclasses import replace

import numpy as np
from sklearn.datasets import load_digits, load_wine

import theory
from theory import Model, Spectrum

SEED = 7
RUNS = {2: 6, 5: 6, 20: 6, 200: 2, 800: 1}  # so many runs of each size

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

_sampled = Spectrum.gaussian
_decaying = _noise((200, 60)) / np.arange(1, 61) ** 0.5
LAYERS = {
    "iid": (Model(init="iid"), 100),
    "iid, power law": (Model(Spectrum.power_law(1), gamma=1.5, init="iid", init_scale=2), 60),
    "k = 1": (Model(aspect=1), 100),
    "k = 1/4": (Model(aspect=0.25), 200),
    "k = 4": (Model(aspect=4, teacher=[0.8, 0.2]), 50),
    "five outputs": (Model(aspect=0.05), 100),
    "k = 10, null modes": (Model(aspect=10, gamma=0.6, noise=0.3, init_scale=0.3), 30),
    "k = 1/2, random teacher": (Model(two_block(0.2), aspect=0.5, teacher="random"), 80),
    "k = 2, momentum": (Model(aspect=2, step_size=1.2, momentum=0.6), 50),
    "k = 1/2, from zero": (Model(Spectrum.power_law(0.5), 2, aspect=0.5, init_scale=0), 100),
    "GOE, loud start": (Model(two_block(0.7, 0.3), init_scale=2, observable="singular"), 100),
    "GOE, no noise": (Model(noise=0, observable="singular"), 80),
    "k = 2, Gaussian inputs": (Model(_sampled(), gamma=3, aspect=2), 60),
    "sampled blocks": (Model(_sampled(two_block(0.5, 0.3)), 2, [0.8, 0.2]), 100),
    "sampled, gamma = 1/2, k = 1/2": (Model(_sampled(two_block(0.5, 0.3)), 0.5, aspect=0.5), 100),
    "sampled power law": (Model(_sampled(Spectrum.power_law(0.5)), 3, aspect=1), 100),
    "sampled covariance": (Model(_sampled(from_data(_decaying).spectrum)), 60),
}

_CROSSING = Model(strengths=[3, 7], teacher=[[0.9, 0.1], [0.1, 0.9]])
_THREE = [6, 4, 2.5]

# These have a count of realizations after their size.
DIRECTIONS = {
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
}
LAWS = {
    f"{law}, N = {n}": (Model(strengths=4, noise_law=law), n, count)
    for n, count in ((100, 800), (250, 160), (500, 80))
    for law in ("rademacher", "laplace", "student:5", "student:6", "student:8")
}


def differs(results, model=None):
    return bool(theory.compare(results, model).flagged.any())


def false_alarms(run, whole, runs):
    """Returns how many of the correct runs of each size differ."""
    parts = {size: [slice(k * size, (k + 1) * size) for k in range(runs[size])] for size in runs}
    return {
        f"R={size}": sum(differs(whole.isel(realization=part)) for part in run.each(own))
        for size, own in run.each(parts.items())
    }


def plain_row(run, model, n, measure=()):
    """Returns the false alarms, and what becomes of a run of 20 that is made wrong."""
    times = [0, 0.5, 2, 7, 30, 120, 200, 500, 2000, np.inf]
    times = np.unique(np.ceil(times)) if model.step_size else times
    whole = run.simulate(
        model, n=n, theta=[0, 1.5, 2.5, 6, 12], times=times, seed=SEED, measure=measure,
        keep="all" if n <= 100 else 1, realizations=run.size(800, 20), progress=False,
    )  # fmt: skip
    row, table = false_alarms(run, whole, RUNS), theory.compare(whole)
    few = whole.isel(realization=slice(20))
    louder = replace(model, noise=1.2 * model.noise, init_scale=1.2 * model.init_scale)
    row["theta/1.2 caught"] = differs(few.assign_coords(theta=few["theta"] / 1.2))
    row["noise*1.2 caught"] = differs(few, louder)
    zeroed = (theory.compare(each.assign(overlaps=0 * each["overlaps"])) for each in (few, whole))
    row["zeros agree"] = sum(int((each["verdict"] == "agrees").sum()) for each in zeroed)
    names = [name for name in ("top", "overlap", "right_overlap") if name in table]
    row |= dict.fromkeys(f"{name} bias/u" for name in ("top", "overlap", "right_overlap"))
    for name in names:
        beyond_chance = abs(table[name] - table[f"{name}_expected"]) - 3 * table[f"{name}_error"]
        uncertainty = table[f"{name}_uncertainty"]
        row[f"{name} bias/u"] = float((beyond_chance / uncertainty.where(uncertainty > 1e-9)).max())
    run.require(not row["zeros agree"], "overlaps of 0 agree")
    run.require(not any(row[f"{name} bias/u"] > 1 for name in names), "a bias is above u")
    return row


def wider_row(run, model, n, count):
    """Returns the false alarms, and whether wrong models differ on 80 realizations."""
    times = [0, 0.3, 1, 3, 8, 15, 25, 40, 100, 500, np.inf]
    whole = run.simulate(
        model, n=n, theta=[0, 0.5, 1, 3], times=times[2:] if model.step_size else times,
        keep="all" if n <= 40 else model.rank, measure="losses", realizations=run.size(count, 4),
        seed=SEED, progress=False,
    )  # fmt: skip
    table = theory.compare(whole)
    row = false_alarms(run, whole, {2: 2, 5: 2, 20: 2}) | {"R=all": int(table.flagged.any())}
    for name in ("top", "overlap"):
        value = table[f"{name}_expected"]
        miss = abs(table[name] - value) / table[f"{name}_tolerance"]
        row[f"{name}/tolerance"] = float(miss.max())
        row[f"{name} agrees"] = float((table[f"{name}_verdict"] == "agrees").mean())
    spectra = whole[["eigenvalues", "overlaps", "done"]].isel(realization=slice(80))
    stronger = [*model.strengths[:-1], 1.1 * model.strengths[-1]]
    row["10% caught"] = differs(spectra, replace(model, strengths=stronger))
    row["swap caught"] = None
    if not isinstance(model.teacher, str):
        row["swap caught"] = differs(spectra, replace(model, teacher=model.teacher[::-1]))
    return row


def judge(run, row_of, models, misses):
    """No correct run may differ. `misses` has the share of each wrong model that may pass."""
    rows = {}
    for name, arguments in run.each(models.items()):
        rows[name] = row = row_of(run, *arguments)
        run.row({"model": name} | row)
        alarms = sum(count for column, count in row.items() if column.startswith("R="))
        run.require(not alarms, f"{name}: {alarms} correct runs differ")
    for column, bound in misses.items():
        missed = [not row[column] for row in rows.values() if row[column] is not None]
        run.at_most(bound, np.mean(missed), len(missed), f"not {column}")


def plain(run):
    """How often `compare` errs on 28 models with one direction and Gaussian noise."""
    judge(run, plain_row, MODELS, {"theta/1.2 caught": 3 / 28, "noise*1.2 caught": 1 / 28})


def layers(run):
    """How often `compare` errs with an iid start, rectangles and sampled populations."""
    models = {name: (*own, "losses") for name, own in LAYERS.items()}
    judge(run, plain_row, models, {"theta/1.2 caught": 2 / 17, "noise*1.2 caught": 0})


def directions(run):
    """How often `compare` errs with several directions."""
    judge(run, wider_row, DIRECTIONS, {"10% caught": 2 / 12, "swap caught": 0})


def laws(run):
    """How often `compare` errs with noise that is not Gaussian."""
    judge(run, wider_row, LAWS, {"10% caught": 0})


CHECKS = {
    "flags": plain,
    "flags-layers": layers,
    "flags-directions": directions,
    "flags-laws": laws,
}
